"""A running viewer, as the user holds it."""

import os
import signal
import socket
import sys
import threading
import webbrowser
from contextlib import suppress
from pathlib import Path
from typing import Any

from .._labels.journal import Journal
from .._utils.messages import named, typed_as, warn
from .notebook import in_notebook, watch_variables
from .protocol import Protocol
from .session import Session

_open: dict[tuple[object, ...], Viewer] = {}


class Viewer:
    """What :func:`fluoroforest.tl.annotate` returns. Labels are saved as they are made, so closing it is optional."""

    journal: Path
    """The file that holds the labels."""
    url: str | None
    """The address of the page, token included; None for a widget."""
    finished: bool
    """Whether :meth:`wait` ended because the person pressed Finish."""

    def __init__(self, session: Session, sock: socket.socket | None, data: object) -> None:
        self._session, self._protocol = session, Protocol(session)
        self.journal, self.url = session.book.journal.path, None
        self.finished, self._seat = False, _seat(session.book.journal)
        self._server: Any = None
        self._widget: Any = None
        self._shown_in: int | None = None
        if sock is None:
            from .widget import Widget

            self._widget = Widget(self._protocol)
        else:
            from .server import Server

            self._server = Server(self._protocol, sock)
            self.url = self._server.url
        self._stop_watching = watch_variables(data, self._data_replaced) if in_notebook() else lambda: None
        session.loop.start()
        _open[self._seat] = self

    def wait(self) -> None:
        """Block until the person presses Finish on the page or Ctrl+C, then close."""
        if self._server is None:
            raise ValueError(
                f"A widget cannot work while its notebook waits. Give {named('port')} to label on a page instead."
            )
        on_main = threading.current_thread() is threading.main_thread()
        before = signal.signal(signal.SIGTERM, signal.default_int_handler) if on_main else None
        try:
            with suppress(KeyboardInterrupt):
                while not self._session.finished.wait(0.2):  # on Windows, only a wait that ends sees Ctrl+C
                    pass
                self.finished = _open.get(self._seat) is self
        finally:
            if before is not None:
                signal.signal(signal.SIGTERM, before)
            self.close()

    def close(self) -> None:
        """Stop the page and the retraining."""
        self._close(
            "The typed table and the report are being written: see the terminal."
            if typed_as and self.finished
            else None
        )

    def _close(self, why: str | None) -> None:
        if _open.get(self._seat) is not self:
            return
        del _open[self._seat]
        self._stop_watching()
        self._protocol.close(why)
        self._session.finished.set()
        if self._server is not None:
            self._server.close()
        self._session.loop.stop()

    def _data_replaced(self, variable: str) -> None:
        """Further labels would go to a table that the user can no longer reach."""
        why = (
            f"`{variable}` now holds other data than the viewer was opened on. Run ff.tl.annotate on it to get your "
            f"labels back and go on, or ff.pp.add_labels({variable}, {str(self.journal)!r})."
        )
        self._close(why)
        warn(f"The viewer has closed. {why}")

    def __enter__(self) -> Viewer:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"Viewer({'open' if _open.get(self._seat) is self else 'closed'}, journal={str(self.journal)!r})"

    def _ipython_display_(self) -> None:
        from IPython import get_ipython
        from IPython.display import display

        # As the last line of a cell, `annotate` would otherwise show it twice.
        cell = getattr(get_ipython(), "execution_count", None)
        if self._widget is not None and cell != self._shown_in:
            self._shown_in = cell
            display(self._widget)

    def _open_browser(self) -> None:
        # Without a screen, `webbrowser` would start a text browser in the terminal.
        if sys.platform != "linux" or any(os.environ.get(name) for name in ("DISPLAY", "WAYLAND_DISPLAY", "BROWSER")):
            threading.Thread(target=webbrowser.open, args=[self._server.one_time_url()], daemon=True).start()


def close_viewer_of(journal: Journal) -> None:
    """Close this process's viewer of the same person on a journal, as when a notebook cell is run again."""
    if _seat(journal) in _open:
        _open[_seat(journal)].close()


def _seat(journal: Journal) -> tuple[object, ...]:
    return journal.path, journal.annotator, journal.state, journal.read_only
