"""A second reader's queues: which cells they hold, what may be seen of those, and whose answer a label is."""

import copy
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from .._cells import obs
from .._labels.label_set import LabelSet
from .._labels.readings import Readings, answer_frame
from .._utils import keys

BLIND_MODES = ("second", "reread")
MODES = (*BLIND_MODES, "disagreements")
"""None of them shows the model's opinion."""


class Reader:
    """The labels as one person at the viewer has to do with them."""

    def __init__(self, now: LabelSet, annotator: str | None) -> None:
        self.now, self.annotator, self.readings = now, annotator, Readings(now)
        self._again = f"{annotator}-reread"

    def pending(self) -> dict[str, np.ndarray]:
        """The cells of each queue that this person can use."""
        found, readings = {}, self.readings
        if self.annotator is not None:
            rows = np.flatnonzero(self.now.seen & ~self.now.excluded)
            own = readings.of(self.annotator).codes[rows] >= 0
            # Whoever settled a cell has seen the others' answers.
            settled = np.asarray(readings.settled_by[rows] == readings.spelt(self.annotator))
            found["second"] = rows[~own & ~settled]
            found["reread"] = rows[own & (readings.of(self._again).codes[rows] < 0)]
        if self.annotator is not None or readings.are_named:
            found["disagreements"] = readings.disputed()
        return found

    def in_order(self, rows: np.ndarray) -> np.ndarray:
        """The audit's cells first. Otherwise at random, so that half a queue is still a fair sample of it."""
        return rows[np.lexsort((obs.name_hashes(self.now.table, rows), ~self.now.audit[rows]))]

    def visible(self, mode: str) -> LabelSet:
        """The labels that a page may show: during a blind reading, only those of that reading."""
        if mode not in BLIND_MODES:
            return self.now
        blind = copy.copy(self.now)
        blind.labels = self.readings.of(self.annotator if mode == "second" else self._again)
        return blind

    def answers(
        self, mode: str, rows: np.ndarray, names: Sequence[str | None], was: Sequence[str | None]
    ) -> pd.DataFrame:
        """Labels as this person's readings or, where they overrule others' that the page showed, as decisions."""
        readings, own = self.readings, self.readings.of(self.annotator).codes[rows] >= 0
        removes, shown = pd.isna(np.array(names, object)), pd.notna(np.array(was, object))
        if mode == "disagreements":
            shown = np.ones(len(rows), dtype=bool)
        settles = shown & readings.read_by_others(self.annotator, rows) & (mode not in BLIND_MODES)
        if (settles & removes).any():
            decided = np.asarray(readings.settled_by[rows] == readings.spelt(self.annotator))
            if (settles & removes & ~decided & ~own).any():
                raise ValueError("That is another reader's label. You can overrule it with a type, but not remove it.")
            settles &= ~removes | decided
        who = [self._again if mode == "reread" and read else self.annotator for read in own]
        return answer_frame(rows, who, settles, names, None)

    def replaced(self, answers: pd.DataFrame) -> np.ndarray:
        """The label that each answer would replace: this person's reading, or for a decision the settled one."""
        settled = np.array(self.now.names(answers["row"].to_numpy()), dtype=object)
        return np.where(answers["settles"], settled, self.readings.held(answers))

    def add_readings(self, cards: list[dict[str, Any]]) -> None:
        """Say on each cell's card what every reader answered, and who settled it."""
        if not self.readings.are_named:
            return
        rows = np.array([card["row"] for card in cards], dtype=np.intp)
        given = {name: obs.names_of(own[rows]) for name, own in self.readings.by_annotator.items()}
        for i, (card, decider) in enumerate(zip(cards, obs.names_of(self.readings.settled_by[rows]), strict=True)):
            readings = [[name, own[i]] for name, own in given.items() if own[i] is not None]
            if decider or {name for name, _ in readings} - {self.readings.spelt(self.annotator), keys.UNNAMED}:
                card.update(readings=readings, settled_by=decider)
