"""The messages between a page and its session, the same over a WebSocket and a notebook's comm.

A request is ``{"page", "id", "op", "args"}``. Its reply has that ``page`` and ``id`` and either ``error`` or
``result``, perhaps with binary buffers. Before the reply to an action, and after each retraining, every page is sent
its new ``{"state"}``. An action that arrives again gets the same reply, and is not done again.
"""

import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any

import numpy as np

from .._cells.colors import VIEWER_COLORS
from .._utils.messages import log, typed_as
from .actions import Actions
from .display_defaults import default_display
from .image_windows import Pixels
from .markers import MarkerGuide
from .page import Page, Send
from .payloads import cards, points
from .readers import Reader
from .session import Session
from .stains import StainReview

Reply = tuple[Any, list[bytes]]

_GALLERY_PAIRS = 6
_MOST_CARDS = 200


class Protocol:
    """Actions run at once and in order. Queries run on threads, so that no image keeps a label waiting."""

    def __init__(self, session: Session) -> None:
        self.session, self.pixels = session, Pixels(session.tissue)
        self._stains = StainReview(session.tissue)
        self._queries: dict[str, Callable[..., Reply]] = {
            "hello": self._hello,
            "state": lambda page: (session.state(page), []),
            "layout": lambda page: (self._guide(page).layout(), []),
            "cells": self._cells,
            "window": self._window,
            "points": self._points,
            "gallery": self._gallery,
            "stains": lambda page, place: (self._stains.of_place(session.now().table, place), []),
            "stain_evidence": self._stain_evidence,
        }
        self._threads = ThreadPoolExecutor(4, "fluoroforest-viewer")
        self._display = self._threads.submit(default_display, session.tissue, self.pixels)
        self._farewell: dict[str, Any] | None = None

    def receive(self, message: dict[str, Any], send: Send, in_thread: bool = True) -> None:
        """Answer one request. Without `in_thread`, a query too is answered before this returns."""
        op, name = message.get("op"), str(message.get("page"))
        if self._farewell is not None:
            return send(self._farewell)
        try:
            page = self.session.page(name, send)
        except ValueError as error:  # the table has been replaced
            return send({"page": name, "id": message.get("id"), "error": str(error)})
        was_away, page.deliver, page.heard = not page.present, send, time.monotonic()
        if op in self._queries and in_thread:
            self._threads.submit(self._query, page, message)
        elif op in self._queries:
            self._query(page, message)
        elif op in ("ping", "leave", "finish"):
            if op == "leave":
                page.leave()
            if self._others_wrote() or was_away or op == "leave":
                self._announce()
            page.send({"id": message.get("id"), "result": None})
            if op == "finish":
                self.session.finished.set()
        else:
            self._act(page, message)
        return None

    def hang_up(self, send: Send) -> None:
        """The pages behind a connection have been closed, so others may have their cells."""
        for page in list(self.session.pages.values()):
            if page.deliver is send:
                page.leave()
        self._announce()

    def close(self, why: str | None) -> None:
        """Tell the pages, and refuse further requests."""
        with self.session.lock:
            self._farewell = {"closed": True, "why": why}
            for send in {page.deliver for page in self.session.pages.values()}:
                send(self._farewell)
            self.session.pages.clear()
        self._threads.shutdown(wait=False, cancel_futures=True)

    def _query(self, page: Page, message: dict[str, Any]) -> None:
        page.send(*_reply(message, lambda **args: self._queries[message["op"]](page, **args)))

    def _act(self, page: Page, message: dict[str, Any]) -> None:
        def work(**args: Any) -> Reply:
            op = str(message.get("op"))
            if op.startswith("_") or not hasattr(Actions, op):
                raise ValueError(f"The request {op!r} is not known. Reload the page.")
            self.session.book.catch_up()
            return getattr(Actions(self.session, page), op)(**args), []

        with self.session.lock:
            if self._farewell is None:
                if message.get("id") not in page.replies:
                    page.replies[message.get("id")] = _reply(message, work)[0]
                self._announce()
                page.send(page.replies[message.get("id")])

    def _others_wrote(self) -> bool:
        """Follow other readers while this one is idle. A fault is reported at the next action."""
        with self.session.lock, suppress(ValueError, OSError):
            return self.session.book.catch_up()
        return False

    def _announce(self) -> None:
        with suppress(ValueError):  # an action is saved, whatever has happened to the table since
            self.session.announce()
        self.session.loop.wake()

    def _hello(self, page: Page) -> Reply:
        session, tissue, display = self.session, self.session.tissue, self._display.result()
        remembered = session.book.journal.contents.display
        self._others_wrote()
        state = session.state(page)
        session.loop.wake()  # the page may have taken the last spare cells
        return {
            **display,
            "channels": [
                channel | {"default": channel} | remembered.get(channel["name"], {}) for channel in display["channels"]
            ],
            "colors": VIEWER_COLORS,
            "layout": self._guide(page).layout(),
            "markers": tissue.markers,
            "histograms": tissue.histograms(),
            "places": tissue.describe_places(),
            "journal": str(session.book.journal.path),
            "annotator": session.book.journal.annotator,
            "read_only": session.book.journal.read_only,
            "notices": session.book.notices,
            "options": session.book.journal.contents.options_of(session.book.journal.annotator),
            "command": bool(typed_as),
            "state": state,
        }, []

    def _guide(self, page: Page) -> MarkerGuide:
        now, fit = self.session.shown(page)
        return MarkerGuide(self.session.tissue.markers, now, fit.advice)

    def _cells(self, page: Page, rows: list[int]) -> Reply:
        session, found = self.session, self.session.rows(rows[:_MOST_CARDS]).tolist()
        return session.cards(
            page, Reader(session.now(), session.book.journal.annotator), found, [None] * len(found)
        ), []

    def _window(
        self, page: Page, place: int, box: list[int], step: int, channels: list[int], smooth: bool, mask: bool
    ) -> Reply:
        slide = self.session.tissue.places[place].slide
        if slide is None:
            raise ValueError("This sample has no image.")
        return self.pixels.window(slide, box, step, channels, smooth * self._display.result()["blur"], mask)

    def _points(self, page: Page, place: int, box: list[float] | None, calls: bool, most: int) -> Reply:
        return points(self.session.tissue, *self.session.shown(page), place, box, calls, most)

    def _stain_evidence(self, page: Page, place: int, marker: str) -> Reply:
        return self._stains.evidence(self.session.now().table, place, marker, self._display.result()["diameter"]), []

    def _gallery(self, page: Page, types: list[str], order: str, start: int, n: int) -> Reply:
        now, fit = self.session.shown(page)
        if order == "labelled":
            rows = np.flatnonzero(now.trainable & now.labels.isin(types))
        else:
            rows = np.empty(0, dtype=np.intp) if fit.advice is None else fit.advice.gallery(types, order, now.open)
        # Only a draw of the cells has been predicted.
        share = (
            1
            if order == "labelled" or not len(rows) or not fit.advice
            else len(fit.advice.pool) / (~now.excluded).sum()
        )
        rivals = fit.advice.rivals(types[0]) if fit.advice is not None and len(types) == 1 else []
        shown = rows[start : start + min(n, _MOST_CARDS)].tolist()
        return {
            "cells": cards(self.session.tissue, now, fit, shown, [None] * len(shown)),
            "total": len(rows),
            "in_all": round(len(rows) / share),
            "markers": {"lead": [], "deciding": []} | self._guide(page).between([*types, *rivals]),
            "pairs": [] if fit.advice is None else fit.advice.confused_pairs(_GALLERY_PAIRS),
        }, []


def _reply(message: dict[str, Any], work: Callable[..., Reply]) -> Reply:
    try:
        result, buffers = work(**message.get("args", {}))
    except Exception as error:  # whatever went wrong, the page must not wait for ever or show "saved"
        log.debug("The viewer could not answer %r.", message.get("op"), exc_info=True)
        text = str(error) if isinstance(error, ValueError | OSError) else f"{type(error).__name__}: {error}"
        return {"id": message.get("id"), "error": text, "disk": isinstance(error, OSError)}, []
    return {"id": message.get("id"), "result": result}, buffers
