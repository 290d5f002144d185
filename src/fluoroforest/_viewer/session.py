"""The state of one viewer, and what a person can do to it."""

import itertools
import threading
from collections.abc import Callable
from typing import Any

import numpy as np
import shapely

from .._labels.editor import LabelEditor
from .._labels.label_set import LabelSet
from .._utils import keys
from .._utils.messages import check_choice
from .background import Learned, Learner
from .loop import Loop
from .payloads import cards, examples
from .queue import MODES, Queue
from .samples import Tissue

_FIRST_ROUND = 50
_LATER_ROUNDS = 12
_LOW_WATER = 12
_SHOWN_AHEAD = 8
_SIMILAR = 12


class Session:
    """Methods that change anything are called with `lock` held."""

    def __init__(self, book: LabelEditor, tissue: Tissue, learner: Learner, rng: np.random.Generator) -> None:
        self.book, self.tissue, self.learner = book, tissue, learner
        self.lock, self.finished = threading.RLock(), threading.Event()
        self.listeners: list[Callable[[dict[str, Any]], None]] = []
        self.queue, self.fit = Queue(rng), Learned()
        self._serial, self._n_fits, self._n_waiting = itertools.count(1), 0, 0
        self._exhausted = False
        self._problem: str | None = None
        self._fitted: object = None
        self.loop = Loop(self._learn, lambda: self._n_waiting < _LOW_WATER / 2, self._learned)

    def now(self) -> LabelSet:
        """The table's labels and flags, which the notebook too may have changed."""
        with self.lock:
            now = self.book.now().snapshot()
            self.queue.add_sampled(np.flatnonzero((now.sampled | now.audit) & ~now.answered), now.rounds)
            return now

    def state(self) -> dict[str, Any]:
        """All that the page shows and that can change."""
        with self.lock:
            now, fit, colors = self.now(), self.fit, self.book.types.colors
            labelled = np.flatnonzero((now.labels.codes >= 0) & ~now.excluded)
            totals = np.bincount(now.labels.codes[labelled], minlength=len(now.labels.categories))
            counts = dict(zip(now.labels.categories, totals.tolist(), strict=True))
            suspects = self.queue.doubted(now, fit.suspects)
            upcoming = self.queue.upcoming(now, suspects, _SHOWN_AHEAD)
            self._n_waiting = len(self.queue.waiting(now))
            shown = cards(self.tissue, now, fit, [row for row, _ in upcoming], [reason for _, reason in upcoming])
            audit = now.audit & ~now.excluded
            return {
                "serial": next(self._serial),
                "types": [
                    {"name": name, "color": colors[name], "count": counts.get(name, 0)} for name in now.cell_types
                ],
                "unknown": {
                    "name": keys.UNKNOWN,
                    "color": colors[keys.UNKNOWN],
                    "count": counts.get(keys.UNKNOWN, 0),
                },
                "labelled": len(labelled),
                "excluded": int(now.excluded.sum()),
                "audit": {"drawn": int(audit.sum()), "labelled": int(audit[labelled].sum())},
                "model": {
                    "version": self._n_fits,
                    "source": fit.advice and fit.advice.source,
                    "labels": fit.n_labels,
                    "accuracy": fit.accuracy,
                    "problem": self._problem,
                },
                "mode": self.queue.mode,
                "queue": shown,
                "suspects": len(suspects),
                "skipped": len(self.queue.skipped),
                "choosing": self.queue.mode == "useful" and not self._exhausted and not self._problem,
                "examples": examples(self.tissue, now),
                "undo": self.book.steps[-1].text if self.book.steps else None,
                "signed_off": [name for name, done in self.book.journal.contents.signed_off.items() if done],
            }

    def announce(self) -> None:
        """Send the state to every page."""
        if self.listeners:
            state = self.state()
            for listener in list(self.listeners):
                listener({"state": state})

    def rows(self, rows: object) -> np.ndarray:
        """Rows from the page, checked."""
        found = np.asarray(rows)
        if found.ndim != 1 or found.dtype.kind != "i" or found.min() < 0 or found.max() >= self.tissue.table.n_obs:
            raise ValueError("These are not cells of the table. Reload the page.")
        return found

    def label(
        self, rows: list[int], types: list[str | None], was: list[str | None], suggested: list[str | None], via: str
    ) -> None:
        """Label cells. `was` and `suggested` are what the page showed of each."""
        found, now = self.rows(rows), self.book.now()
        if not len(rows) == len(set(rows)) == len(types) == len(was) == len(suggested):
            raise ValueError("Each cell needs exactly one type.")
        if any(now.audit[row] and shown is not None for row, shown in zip(rows, suggested, strict=True)):
            raise ValueError(
                "This cell has just been drawn for the audit, which is blind. It is shown again without a suggestion."
            )
        for row, label, shown, wanted in zip(rows, now.names(found), was, types, strict=True):
            if label not in (None, shown, wanted):
                raise ValueError(f"{self.tissue.spot(row)['name']} has meanwhile been labelled {label} elsewhere.")
        self.book.label(found, types, suggested, via)
        self.queue.reviewed |= {row for row, shown in zip(rows, was, strict=True) if shown is not None}

    def skip(self, row: int) -> None:
        """Pass over a cell for now."""
        self.book.note("skip", name=self.tissue.spot(self.rows([row])[0])["name"])
        self.queue.skipped.add(row)

    def undo(self) -> dict[str, Any] | None:
        """Take back the last step, and say what it was."""
        step = self.book.undo()
        if step is None:
            return None
        self.queue.reviewed.discard(step.row)  # type: ignore[arg-type]
        return {"text": step.text, "row": step.row}

    def set_mode(self, mode: str) -> None:
        """Choose what the queue offers. Skipped cells come round again."""
        check_choice("mode", mode, MODES)
        self.queue.mode, self.queue.similar, self.queue.skipped = mode, [], set()

    def more_like(self, row: int) -> int:
        """Put the cells that most resemble one at the front of the queue. Returns how many."""
        now = self.now()
        if now.audit[self.rows([row])[0]]:
            raise ValueError("Audit cells are blind, and the suggestions for similar cells would give this one away.")
        candidates = np.flatnonzero(now.open)
        self.queue.similar = self.tissue.most_like(row, candidates[candidates != row], _SIMILAR).tolist()
        return len(self.queue.similar)

    def draw_audit(self, n: int) -> None:
        """Draw cells for a blind audit, and offer them."""
        self.book.add_audit(self.learner.draw_audit(self.now(), n))
        self.set_mode("audit")

    def exclude(self, place: int, polygon: list[list[float]] | None, excluded: bool) -> int:
        """Rule out, or in again, the cells of a place or those inside a polygon. Returns how many changed."""
        if polygon is None:
            return self.book.exclude(np.flatnonzero(self.tissue.place_of == place), excluded)
        rows = np.sort(self.tissue.places[place].rows)
        region = shapely.make_valid(shapely.Polygon(polygon), method="structure")
        shapely.prepare(region)
        return self.book.exclude(rows[shapely.contains_xy(region, *self.tissue.xy[rows].T)], excluded)

    def sign_off(self, place: int, signed_off: bool) -> None:
        """Note that a person has looked over a sample."""
        self.book.note("sign_off", sample=self.tissue.places[place].name, signed_off=bool(signed_off))

    def set_display(self, channels: dict[str, dict[str, Any]]) -> None:
        """Remember how channels are shown."""
        kinds: dict[str, type] = {"low": float, "high": float, "on": bool, "color": str}
        checked = {
            name: {k: kind(given[k]) for k, kind in kinds.items() if given[k] is not None}
            for name, given in channels.items()
        }
        self.book.note("display", channels=checked)

    def _learn(self) -> None:
        now = self.now()
        with self.lock:
            is_low, offered = len(self.queue.waiting(now)) < _LOW_WATER, self.queue.rows.tolist()
        fit = self.learner.fit(now)
        if is_low:
            chosen = self.learner.choose(
                fit, offered + list(self.queue.skipped), _LATER_ROUNDS if now.trainable.any() else _FIRST_ROUND
            )
            with self.lock:
                self.queue.add(chosen)
                self._exhausted = not len(chosen)
        rows = np.flatnonzero(now.trainable)
        inputs = (rows.tobytes(), now.labels[rows].tolist(), now.cell_types, int(now.excluded.sum()))
        if inputs != self._fitted:
            # A prior is quick, and worth waiting for; a model is not.
            if is_low and len(rows):
                self.announce()
            self.fit, self._fitted = self.learner.advise(fit), inputs
            self._n_fits += 1

    def _learned(self, problem: str | None) -> None:
        self._problem = problem
        try:
            self.announce()
        except ValueError as error:  # the table has been replaced
            for listener in list(self.listeners):
                listener({"error": str(error)})
