"""The page on a loopback port. Others may be logged in to the same machine, so every request needs the token."""

import asyncio
import json
import secrets
import socket
import struct
import threading
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from aiohttp import WSCloseCode, WSMsgType, web

from .._utils.messages import named
from . import assets
from .protocol import Protocol

_LOOPBACK_NAMES = ("127.0.0.1", "localhost", "::1")


def listen(port: int | None) -> socket.socket:
    """A socket on the loopback address; on any free port if `port` is None."""
    if port is not None and (not isinstance(port, int) or not 0 <= port < 2**16):
        raise ValueError(f"{named('port', port)} is not a port. Give a number from 1024 to 65535, or leave it out.")
    try:
        return socket.create_server(("127.0.0.1", port or 0))
    except OSError as error:
        raise ValueError(f"Port {port} cannot be used: {error.strerror}. Choose another, or leave it out.") from error


class Server:
    """Serves one page and its WebSocket, from a thread of its own."""

    def __init__(self, protocol: Protocol, sock: socket.socket) -> None:
        self._protocol, self._token = protocol, secrets.token_urlsafe(24)
        self._origin = f"http://127.0.0.1:{sock.getsockname()[1]}"
        self.url = f"{self._origin}/?token={self._token}"
        self._tickets: list[str] = []
        self._sockets: set[web.WebSocketResponse] = set()
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, name="fluoroforest-server", daemon=True)
        self._thread.start()
        asyncio.run_coroutine_threadsafe(self._start(sock), self._loop).result()

    def one_time_url(self) -> str:
        """A URL for a browser's command line, which other users can read: it works only once."""
        self._tickets.append(secrets.token_urlsafe(24))
        return f"{self._origin}/?token={self._tickets[-1]}"

    def close(self) -> None:
        """Tell the pages, and stop."""
        asyncio.run_coroutine_threadsafe(self._stop(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    async def _start(self, sock: socket.socket) -> None:
        app = web.Application()
        app.add_routes([web.get("/", self._page), web.get("/socket", self._socket)])
        self._runner = web.AppRunner(app, access_log=None, shutdown_timeout=1)
        await self._runner.setup()
        await web.SockSite(self._runner, sock).start()

    async def _stop(self) -> None:
        await asyncio.gather(*(ws.close() for ws in list(self._sockets)))
        await self._runner.cleanup()

    def _check(self, request: web.Request) -> None:
        # Any port will do, since an SSH tunnel may use another at the browser's end.
        if request.url.host not in _LOOPBACK_NAMES or request.headers.get("Origin") not in (
            None,
            f"http://{request.host}",
        ):
            raise web.HTTPForbidden(text="This viewer answers only its own page, at 127.0.0.1 or localhost.")
        token = request.query.get("token", "").encode(errors="replace")
        for ticket in self._tickets:
            if secrets.compare_digest(token, ticket.encode()):
                self._tickets.remove(ticket)
                raise web.HTTPSeeOther(f"/?token={self._token}")
        if not secrets.compare_digest(token, self._token.encode()):
            raise web.HTTPForbidden(text="Open the whole address that fluoroforest printed, with its token.")

    async def _page(self, request: web.Request) -> web.Response:
        self._check(request)
        nonce = secrets.token_urlsafe(16)
        policy = (
            f"default-src 'none'; script-src 'nonce-{nonce}'; style-src 'nonce-{nonce}'; img-src data:; "
            "connect-src 'self'; frame-ancestors 'none'; base-uri 'none'; form-action 'none'"
        )
        headers = {"Content-Security-Policy": policy, "Referrer-Policy": "no-referrer", "Cache-Control": "no-store"}
        return web.Response(text=assets.page(nonce), content_type="text/html", headers=headers)

    async def _socket(self, request: web.Request) -> web.WebSocketResponse:
        self._check(request)
        ws = web.WebSocketResponse(compress=False, timeout=1)
        await ws.prepare(request)
        outbox: asyncio.Queue[bytes] = asyncio.Queue()

        def send(message: dict[str, Any], buffers: Sequence[bytes] = ()) -> None:
            with suppress(RuntimeError):  # the server has stopped
                self._loop.call_soon_threadsafe(outbox.put_nowait, _frame(message, buffers))

        async def deliver() -> None:
            with suppress(ConnectionError):
                while True:
                    await ws.send_bytes(await outbox.get())

        delivery = asyncio.create_task(deliver())
        self._sockets.add(ws)
        try:
            async for received in ws:
                if received.type is WSMsgType.TEXT:
                    await asyncio.to_thread(self._protocol.receive, received.json(), send)
            # After a link that dropped, the page will be back for its cells.
            if ws.close_code in (WSCloseCode.OK, WSCloseCode.GOING_AWAY):
                await asyncio.to_thread(self._protocol.hang_up, send)
        finally:
            self._sockets.discard(ws)
            delivery.cancel()
        return ws


def _frame(message: dict[str, Any], buffers: Sequence[bytes]) -> bytes:
    """The length of a JSON head, the head, then the buffers whose sizes it lists."""
    head = json.dumps({**message, "sizes": [len(buffer) for buffer in buffers]}).encode()
    return b"".join([struct.pack("<I", len(head)), head, *buffers])
