"""What the pages of one viewer share: the labels, the queue and the model."""

import itertools
import threading
from typing import Any

import numpy as np

from .._cells.colors import NOT_A_CELL_COLOR
from .._cells.stains import decisions
from .._labels.editor import LabelEditor
from .._labels.label_set import LabelSet
from .._utils import keys
from .background import Learned, Learner
from .loop import Loop
from .pace import pace
from .page import Page, Send
from .payloads import cards, examples
from .queue import Queue
from .readers import BLIND_MODES, Reader
from .readers import MODES as READER_MODES
from .samples import Tissue


class Session:
    """Whatever changes it holds `lock`."""

    def __init__(self, book: LabelEditor, tissue: Tissue, learner: Learner, rng: np.random.Generator) -> None:
        self.book, self.tissue, self.learner = book, tissue, learner
        self.lock, self.finished = threading.RLock(), threading.Event()
        self.pages: dict[str, Page] = {}
        self.queue, self.fit = Queue(rng), Learned()
        self._serial, self._n_fits = itertools.count(1), 0
        self._exhausted = self._running_out = False
        self._problem: str | None = None
        self._fitted: object = None
        self._audited: dict[str, Any] | None = None
        self._first_of_place = np.unique(tissue.place_of, return_index=True)[1]
        self.loop = Loop(self._learn, lambda: self._running_out, self._learned)
        self._signed_off: dict[str, bool] = {}
        self._follow_sign_offs()

    def page(self, name: str, send: Send) -> Page:
        """The page of that name. A new one begins with the audit, if that is what was sampled first."""
        with self.lock:
            if name not in self.pages:
                now = self.now()
                self.pages[name] = Page(
                    name, send, "audit" if now.audit[self.queue.waiting(now)[:1]].any() else "useful"
                )
            return self.pages[name]

    def now(self) -> LabelSet:
        """The table's labels and flags, which the notebook too may have changed."""
        with self.lock:
            self._follow_sign_offs()
            now = self.book.now().snapshot()
            self.queue.add_sampled(np.flatnonzero((now.sampled | now.audit) & ~now.seen), now.rounds)
            return now

    def state(self, page: Page) -> dict[str, Any]:
        """All that a page shows and that can change."""
        with self.lock:
            now = self.now()
            return self._shared_state(now) | self._own_state(now, page)

    def announce(self) -> None:
        """Send each page its state."""
        with self.lock:
            if pages := [page for page in self.pages.values() if page.present]:
                now = self.now()
                shared, self._running_out = self._shared_state(now), False
                for page in pages:
                    page.send({"state": shared | self._own_state(now, page)})

    def shown(self, page: Page) -> tuple[LabelSet, Learned]:
        """The labels and the advice that a page may show."""
        return Reader(self.now(), self.book.journal.annotator).visible(page.mode), self._advice(page)

    def cards(self, page: Page, reader: Reader, rows: list[int], reasons: list[str | None]) -> list[dict[str, Any]]:
        """What a page is told of some cells."""
        found = cards(self.tissue, reader.visible(page.mode), self._advice(page), rows, reasons)
        self.learner.add_evidence(found)
        if page.mode not in BLIND_MODES:
            reviews = page.mode == "disagreements" or self.book.journal.read_only
            reader.add_readings([card for card in found if reviews or card["label"]])
        return found

    def _advice(self, page: Page) -> Learned:
        return Learned() if page.mode in READER_MODES else self.fit

    def rows(self, rows: object) -> np.ndarray:
        """Rows from the page, checked."""
        found = np.asarray(rows)
        if found.ndim != 1 or found.dtype.kind != "i" or found.min() < 0 or found.max() >= self.tissue.table.n_obs:
            raise ValueError("These are not cells of the table. Reload the page.")
        return found

    def unseen_audit(self, now: LabelSet) -> np.ndarray:
        """The cells that may leave the audit, in the queue's order. Were skipped ones to go, it would flatter."""
        rows, skipped = self.queue.waiting(now, "audit"), self.book.journal.contents.skipped
        if not skipped or not (now.audit & now.seen).any():
            return rows
        return rows[~self.tissue.table.obs_names[rows].isin(skipped)]

    def _follow_sign_offs(self) -> None:
        """Those of the journal, which another reader may add to at any time."""
        if (decided := self.book.journal.contents.signed_off) != self._signed_off:
            for i, place in enumerate(self.tissue.places):
                if place.name in decided and decided[place.name] != self._signed_off.get(place.name):
                    self.book.now().set_signed_off(np.flatnonzero(self.tissue.place_of == i), decided[place.name])
            self._signed_off = dict(decided)

    def _shared_state(self, now: LabelSet) -> dict[str, Any]:
        fit = self.fit
        drawn, audited = int((now.audit & ~now.excluded).sum()), int((now.audit & now.seen & ~now.excluded).sum())
        signed = now.signed_off[self._first_of_place]
        return self._tallies(now) | {
            "serial": next(self._serial),
            "labelled": int((now.answered & ~now.excluded).sum()),
            "excluded": int(now.excluded.sum()),
            "audit": {
                "drawn": drawn,
                "labelled": audited,
                "fewest": drawn - len(self.unseen_audit(now)),
                "result": self._audited if audited == drawn else None,
            },
            "model": {
                "version": self._n_fits,
                "source": fit.advice and fit.advice.source,
                "labels": fit.n_labels,
                "accuracy": fit.accuracy,
                "problem": self._problem,
            },
            "question": now.question.state and {"marker": now.question.state, "within": now.question.within},
            "gate": fit.gate,
            "signed_off": [place.name for place, done in zip(self.tissue.places, signed, strict=True) if done],
        }

    def _tallies(self, now: LabelSet) -> dict[str, Any]:
        """The answers on offer, each with its count and its examples."""
        types, labelled = self.book.types, np.flatnonzero(now.answered & ~now.excluded)
        totals = np.bincount(now.labels.codes[labelled], minlength=len(now.labels.categories))
        counts = dict(zip(now.labels.categories, totals.tolist(), strict=True))
        *offered, unknown = (
            {"name": name, **types.styles[name], "count": counts.get(name, 0), "lineage": now.tree.lineage(name)}
            for name in (*now.cell_types, keys.UNKNOWN)
        )
        not_a_cell: dict[str, Any] = {
            "name": keys.NOT_A_CELL,
            "key": ";",
            "color": NOT_A_CELL_COLOR,
            "lineage": [keys.NOT_A_CELL],
        }
        not_a_cell |= {"count": counts.get(keys.NOT_A_CELL, 0)}
        return {
            "types": offered,
            "unknown": unknown,
            "not_a_cell": not_a_cell if keys.NOT_A_CELL in types.reserved else None,
            "counted": len(labelled),
            "examples": examples(self.tissue, now),
        }

    def _own_state(self, now: LabelSet, page: Page) -> dict[str, Any]:
        trainable, is_open = now.trainable, now.open
        suspects = [row for row in self.fit.suspects if trainable[row] and row not in self.book.reviewed]
        similar = [row for row in page.similar if is_open[row]]
        journal = self.book.journal
        reader = Reader(now, journal.annotator)
        pending = reader.pending()
        if page.mode in pending:
            rest = reader.in_order(pending[page.mode])
        else:
            rest = np.array(suspects, np.intp) if page.mode == "suspects" else self.queue.waiting(now, page.mode)
        rows = np.concatenate([np.array(similar, np.intp), rest[~np.isin(rest, similar)]])
        hand, elsewhere = self.queue.deal(page, rows, self.learner.shown_ahead)
        reason = {"suspects": "suspect", "audit": "useful"}.get(page.mode, page.mode)
        choosing = page.mode == "useful" and not self._exhausted and not self._problem
        self._running_out |= choosing and len(hand) < self.learner.running_out
        # The most useful cells never run out, unless the user sampled a round of them.
        n_left = (int(now.sampled[rest].sum()) or None) if page.mode == "useful" else len(rest)
        # A count that fell with an answer would tell what the other reader had said.
        return (self._tallies(reader.visible(page.mode)) if page.mode in BLIND_MODES else {}) | {
            "revision": f"{journal.contents.n_actions} {page.mode if page.mode in pending else ''}",
            "mode": page.mode,
            "queue": self.cards(page, reader, hand, ["similar" if row in similar else reason for row in hand]),
            "pending": {mode: len(rows) for mode, rows in pending.items()},
            "pace": pace(journal.contents.seconds.get(journal.annotator, []), n_left, int(now.answered.sum())),
            "elsewhere": elsewhere,
            "suspects": len(suspects),
            "skipped": len(page.skipped),
            "choosing": choosing,
        }

    def _learn(self) -> None:
        with self.lock:
            now = self.now()
            self.tissue.follow_verdicts(now.table)
            n_wanted = self.learner.n_wanted(now, self.queue.n_spare(now), self._running_out)
            offered = sorted({*self.queue.rows.tolist(), *self.queue.held("useful")})
        fit = self.learner.fit(now)
        if n_wanted:
            chosen = self.learner.choose(fit, offered, n_wanted)
            with self.lock:
                self.queue.add(chosen)
                self._exhausted = not len(chosen)
        rows = np.flatnonzero(now.trainable)
        inputs: tuple[object, ...] = (
            rows.tobytes(),
            now.labels[rows].tolist(),
            now.cell_types,
            now.tree,
            int(now.excluded.sum()),
        )
        inputs = (*inputs, decisions(self.tissue.table))
        if inputs != self._fitted:
            # A prior or a state's boundary is quick, and worth waiting for; a model is not.
            if n_wanted and len(rows) and now.question.state is None:
                self.announce()
            self.fit, self._fitted = self.learner.advise(fit), inputs
            self._n_fits += 1
        self._audited = self.learner.audited(now, self.fit.advice)

    def _learned(self, problem: str | None) -> None:
        self._problem = problem
        try:
            self.announce()
        except ValueError as error:  # the table has been replaced
            for page in list(self.pages.values()):
                page.send({"error": str(error)})
        if self._running_out:  # a page that came meanwhile took the new cells
            self.loop.wake()
