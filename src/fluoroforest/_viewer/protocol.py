"""The messages between a page and its session, the same over a WebSocket and a notebook's comm.

A request is ``{"id", "op", "args"}``. Its reply has that ``id`` and either ``error`` or ``result``, perhaps with binary
buffers. Before the reply to an action, and after each retraining, every page is sent the new ``{"state"}``.
"""

import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any

import numpy as np

from .._utils.messages import log
from .display_defaults import COLORS, default_display
from .image_windows import Pixels
from .payloads import cards, points
from .session import Session

Send = Callable[..., None]
"""Takes a message and, optionally, a list of buffers. It may be called from any thread."""
Reply = tuple[Any, list[bytes]]

_GALLERY_PAIRS = 6


class Protocol:
    """Actions run at once and in order. Queries run on threads, so that no image keeps a label waiting."""

    def __init__(self, session: Session) -> None:
        self.session, self.pixels = session, Pixels(session.tissue)
        self._actions: dict[str, Callable[..., Any]] = {
            "label": session.label,
            "skip": session.skip,
            "undo": session.undo,
            "add_type": session.book.add_type,
            "rename_type": session.book.rename_type,
            "set_mode": session.set_mode,
            "more_like": session.more_like,
            "draw_audit": session.draw_audit,
            "exclude": session.exclude,
            "sign_off": session.sign_off,
            "set_display": session.set_display,
        }
        self._queries: dict[str, Callable[..., Reply]] = {
            "hello": self._hello,
            "cell": self._cell,
            "window": self._window,
            "points": self._points,
            "gallery": self._gallery,
        }
        self._threads = ThreadPoolExecutor(4, "fluoroforest-viewer")
        self._display = self._threads.submit(default_display, session.tissue, self.pixels)
        self._closed = threading.Event()

    def receive(self, message: dict[str, Any], send: Send) -> None:
        """Answer one request."""
        op = message.get("op")
        if self._closed.is_set():
            send({"id": message.get("id"), "error": "This viewer has been closed.", "closed": True})
        elif op in ("ping", "finish"):
            send({"id": message.get("id"), "result": None})
            if op == "finish":
                self.session.finished.set()
        elif op in self._queries:
            self._threads.submit(self._answer, self._queries[op], message, send)
        else:
            self._answer(lambda **args: self._act(str(op), args), message, send)

    def close(self) -> None:
        """Refuse further requests."""
        with self.session.lock:
            self._closed.set()
        self._threads.shutdown(wait=False, cancel_futures=True)

    def _answer(self, work: Callable[..., Reply], message: dict[str, Any], send: Send) -> None:
        try:
            result, buffers = work(**message.get("args", {}))
        except Exception as error:  # whatever went wrong, the page must not wait for ever or show "saved"
            log.debug("The viewer could not answer %r.", message.get("op"), exc_info=True)
            text = str(error) if isinstance(error, ValueError | OSError) else f"{type(error).__name__}: {error}"
            send({"id": message.get("id"), "error": text, "disk": isinstance(error, OSError)})
        else:
            send({"id": message.get("id"), "result": result}, buffers)

    def _act(self, op: str, args: dict[str, Any]) -> Reply:
        if op not in self._actions:
            raise ValueError(f"The request {op!r} is not known. Reload the page.")
        with self.session.lock:
            self.session.book.catch_up()
            result = self._actions[op](**args)
            self.session.loop.wake()
            with suppress(ValueError):  # the action is saved, whatever has happened to the table since
                self.session.announce()
        return result, []

    def _hello(self) -> Reply:
        session, tissue, display = self.session, self.session.tissue, self._display.result()
        remembered = session.book.journal.contents.display
        return {
            **display,
            "channels": [
                channel | {"default": channel} | remembered.get(channel["name"], {}) for channel in display["channels"]
            ],
            "colors": COLORS,
            "markers": tissue.markers,
            "histograms": tissue.histograms(),
            "places": tissue.describe_places(),
            "journal": str(session.book.journal.path),
            "notices": session.book.notices,
            "state": session.state(),
        }, []

    def _cell(self, row: int) -> Reply:
        session = self.session
        return cards(session.tissue, session.now(), session.fit, session.rows([row]).tolist(), [None])[0], []

    def _window(self, place: int, box: list[int], step: int, channels: list[int], smooth: bool, mask: bool) -> Reply:
        slide = self.session.tissue.places[place].slide
        if slide is None:
            raise ValueError("This sample has no image.")
        return self.pixels.window(slide, box, step, channels, smooth * self._display.result()["blur"], mask)

    def _points(self, place: int, box: list[float] | None, calls: bool, most: int) -> Reply:
        return points(self.session.tissue, self.session.now(), self.session.fit, place, box, calls, most)

    def _gallery(self, types: list[str], order: str, start: int, n: int) -> Reply:
        now, fit = self.session.now(), self.session.fit
        if order == "labelled":
            rows = np.flatnonzero(now.trainable & now.labels.isin(types))
        else:
            rows = np.empty(0, dtype=np.intp) if fit.advice is None else fit.advice.gallery(types, order, now.open)
        page = rows[start : start + min(n, 200)].tolist()
        return {
            "cells": cards(self.session.tissue, now, fit, page, [None] * len(page)),
            "total": len(rows),
            "key_markers": [] if fit.advice is None else fit.advice.key_markers(types),
            "pairs": [] if fit.advice is None else fit.advice.confused_pairs(_GALLERY_PAIRS),
        }, []
