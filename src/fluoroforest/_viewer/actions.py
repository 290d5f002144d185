"""What a person can do on a page. Each public method is one request."""

from typing import Any

import numpy as np
import shapely

from .._labels import audit_design
from .._labels.editor import Step
from .._utils.messages import check_choice
from .page import Page
from .queue import MODES
from .readers import Reader
from .session import Session

_SIMILAR = 12
_CHANNEL_SETTINGS: dict[str, type] = {"low": float, "high": float, "on": bool, "color": str, "pinned": bool}


class Actions:
    """Called with the session's lock held."""

    def __init__(self, session: Session, page: Page) -> None:
        self._session, self._page = session, page
        self._book, self._tissue, self._queue = session.book, session.tissue, session.queue

    def label(
        self,
        rows: list[int],
        types: list[str | None],
        was: list[str | None],
        suggested: list[str | None],
        via: str,
        seconds: float | None = None,
    ) -> None:
        """Label cells. `was` and `suggested` are what the page showed of each, for `seconds`."""
        found, now = self._session.rows(rows), self._book.now()
        reader = Reader(now, self._book.journal.annotator)
        if not len(rows) == len(set(rows)) == len(types) == len(was) == len(suggested):
            raise ValueError("Each cell needs exactly one type.")
        answers = reader.answers(self._page.mode, found, types, was)
        for row, label, shown, wanted, hint in zip(rows, reader.replaced(answers), was, types, suggested, strict=True):
            name = self._tissue.spot(row)["name"]
            if now.audit[row] and hint is not None:
                raise ValueError(f"{name} has just been drawn for the audit, which is blind to suggestions.")
            if now.excluded[row] and wanted is not None:
                raise ValueError(f"{name} is excluded. Include it in the Overview to label it.")
            if label not in (None, shown, wanted):
                raise ValueError(f"{name} has meanwhile been labelled {label} elsewhere.")
        self._did(self._book.label(answers, suggested, via, None if seconds is None else max(float(seconds), 0)))

    def keep(self, row: int) -> None:
        """Stand by a label that the model doubts."""
        self._did(self._book.keep(self._session.rows([row])))

    def skip(self, row: int) -> None:
        """Pass over a cell for now."""
        self._book.note("skip", name=self._tissue.spot(self._session.rows([row])[0])["name"])
        self._page.skipped.add(row)

    def undo(self) -> dict[str, Any] | None:
        """Take back this page's last step, and say what it was."""
        if not self._page.steps:
            return None
        self._book.now()
        step = self._page.steps.pop()
        try:
            step.undo()
        except OSError:  # it can be tried again
            self._page.steps.append(step)
            raise
        return {"text": step.text, "rows": step.rows}

    def add_type(self, name: str) -> str | None:
        """Offer another type. Returns its name, which for a type that exists is its first spelling."""
        self._did(self._book.add_type(name))
        return self._book.types.find(name.strip())

    def move_type(self, name: str, parent: str | None) -> None:
        """Put a type under another, or at the top."""
        self._did(self._book.move_type(name, parent))

    def rename_type(self, old: str, new: str) -> None:
        """Rename a type, or merge it into another."""
        self._did(self._book.rename_type(old, new))

    def set_mode(self, mode: str) -> None:
        """Choose what the queue offers. Skipped cells come round again."""
        check_choice("mode", mode, [*MODES, *Reader(self._book.now(), self._book.journal.annotator).pending()])
        self._queue.release(self._page)
        self._page.mode, self._page.similar, self._page.skipped = mode, [], set()

    def take_over(self) -> None:
        """Label here the cells that were given to other pages."""
        self._queue.take_over(self._page)

    def more_like(self, row: int) -> int:
        """Put the cells that most resemble one at the front of the queue. Returns how many."""
        now = self._session.now()
        if now.audit[self._session.rows([row])[0]]:
            raise ValueError("Audit cells are blind, and the suggestions for similar cells would give this one away.")
        is_free = now.open
        is_free[[row, *self._queue.held("useful", but=self._page)]] = False
        self._page.similar = self._tissue.most_like(row, np.flatnonzero(is_free), _SIMILAR).tolist()
        return len(self._page.similar)

    def draw_audit(self, n: int) -> None:
        """Draw cells for a blind audit, and offer them."""
        (rows, chance), mode = self._session.learner.draw_audit(self._session.now(), n), self._page.mode
        self._book.add_audit(rows, chance)
        self.set_mode("audit")

        def undo() -> None:
            self._cancel_audit(np.intersect1d(rows, self._session.unseen_audit(self._session.now())))
            self.set_mode(mode)

        self._did(Step(f"drawing {len(rows):,} audit cells", undo))

    def shrink_audit(self, n: int) -> None:
        """Leave `n` cells in the audit. Those go that would have come last, which is a random choice."""
        now = self._session.now()
        unseen, drawn = self._session.unseen_audit(now), int((now.audit & ~now.excluded).sum())
        if not drawn - len(unseen) <= n <= drawn:
            raise ValueError(f"The audit can keep {drawn - len(unseen):,} to {drawn:,} cells: those seen must stay.")
        dropped = unseen[len(unseen) - (drawn - n) :]
        rounds, chance = now.rounds[dropped], audit_design.read(now).chance
        self._cancel_audit(dropped)
        if n == 0:
            self.set_mode("useful")

        def undo() -> None:
            if self._book.now().answered[dropped].any():
                raise ValueError("Some of the cells that left the audit have since been labelled, so they stay out.")
            self._book.add_audit(dropped, chance, rounds)

        self._did(Step(f"taking {len(dropped):,} cells out of the audit", undo) if len(dropped) else None)

    def exclude(self, place: int, polygon: list[list[float]] | None, excluded: bool) -> int:
        """Rule out, or in again, the cells of a place or those inside a polygon. Returns how many changed."""
        rows = np.flatnonzero(self._tissue.place_of == place)
        if polygon is not None:
            region = shapely.make_valid(shapely.Polygon(polygon), method="structure")
            shapely.prepare(region)
            rows = rows[shapely.contains_xy(region, *self._tissue.xy[rows].T)]
        rows = rows[self._book.now().excluded[rows] != excluded]
        if len(rows):
            self._did(self._book.exclude(rows, excluded))
        return len(rows)

    def sign_off(self, place: int, signed_off: bool) -> None:
        """Note that a person has looked over a sample."""
        name, rows = self._tissue.places[place].name, np.flatnonzero(self._tissue.place_of == place)
        self._did(self._book.sign_off(name, self._tissue.cells.library_key, rows, bool(signed_off)))

    def set_stain(self, place: int, marker: str, verdict: str | None) -> None:
        """Overrule the stain check in a place's sample, or with None leave the marker to it again."""
        check_choice("marker", marker, self._tissue.table.var_names)
        sample = self._tissue.cells.samples.categories[self._tissue.sample_of_place[place]]
        self._did(self._book.set_stain(sample, marker, verdict))

    def set_display(self, channels: dict[str, dict[str, Any]], options: dict[str, bool | str | list[str]]) -> None:
        """Remember what has changed in how channels are shown."""
        checked = {
            name: {k: kind(given[k]) for k, kind in _CHANNEL_SETTINGS.items() if given.get(k) is not None}
            for name, given in channels.items()
        }
        for name, value in options.items():
            if not all(isinstance(part, bool | str) for part in (value if isinstance(value, list) else [value])):
                raise ValueError(f"The option {name!r} cannot be {value!r}. Reload the page.")
        self._book.note("display", channels=checked, options=options)

    def _cancel_audit(self, rows: np.ndarray) -> None:
        self._book.cancel_audit(rows)
        self._queue.forget(rows)

    def _did(self, step: Step | None) -> None:
        if step is not None:
            self._page.steps.append(step)
