"""Each person's own labels, and the settled label that follows from them."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property

import numpy as np
import pandas as pd

from .._cells import obs
from .._cells.table import detach
from .._utils import keys
from . import taken_back
from .label_set import LabelSet, with_names

ANSWER = ["row", "annotator", "settles", "label", "accepted"]
"""The columns of a frame of answers. ``annotator`` is None for labels that nobody signed."""

_LONGEST_NAME = 60


class Readings:
    """Until a study has a named annotator, its only reading is the label itself, and no further column exists."""

    def __init__(self, labels: LabelSet) -> None:
        self.labels, self.table = labels, labels.table
        self._label_key = labels.question.label

    @cached_property
    def by_annotator(self) -> dict[str, pd.Categorical]:
        """Each reader's labels, in order of name. Labels that no reader accounts for are those of ``unnamed``."""
        known = {keys.escape(name): str(name) for name in self.table.uns.get(keys.ANNOTATORS, ())}
        columns = self.labels.reading_columns
        found = {known.get(name, name): obs.as_labels(self.table.obs[column]) for name, column in columns.items()}
        decided = self._column(keys.settled_by(self._label_key)).codes >= 0
        if len(rows := np.flatnonzero(self.labels.answered & ~self.labels.read & ~decided)):
            found[keys.UNNAMED] = with_names(found.get(keys.UNNAMED, self._blank()), rows, self.labels.labels[rows])
        return dict(sorted(found.items()))

    @cached_property
    def settled_by(self) -> pd.Categorical:
        """Who decided each cell's label; missing where it follows from the readings."""
        stored = self._column(keys.settled_by(self._label_key))
        if not self.are_named:
            return stored
        # A label that its readings do not explain was written straight into the table, and is somebody's decision.
        rows = np.flatnonzero(self.labels.answered & self.labels.read & (stored.codes < 0))
        edited = rows[np.array(self.labels.names(rows), object) != np.array(self._consensus(rows), object)]
        stored[~self.labels.answered] = np.nan
        return with_names(stored, edited, keys.UNNAMED) if len(edited) or len(stored.categories) else stored

    @property
    def are_named(self) -> bool:
        """Whether the study keeps its readers apart."""
        return bool(self.labels.reading_columns) or keys.settled_by(self._label_key) in self.table.obs

    def spelt(self, annotator: object) -> str:
        """A reader's name as the table spells it."""
        name = annotator if isinstance(annotator, str) else keys.UNNAMED
        return next((known for known in self.by_annotator if annotator_key(known) == annotator_key(name)), name)

    def of(self, annotator: str | None) -> pd.Categorical:
        """One reader's labels."""
        return self.by_annotator[name] if (name := self.spelt(annotator)) in self.by_annotator else self._blank()

    def read_by_others(self, annotator: str | None, rows: np.ndarray) -> np.ndarray:
        """Which of some cells have a label that is not this reader's alone."""
        others = [own for name, own in self.by_annotator.items() if name != self.spelt(annotator)]
        return np.any([own.codes[rows] >= 0 for own in (*others, self.settled_by)], axis=0)

    def disputed(self) -> np.ndarray:
        """The rows of the cells to which readers gave different types, and which nobody has settled."""
        rows = np.flatnonzero(self.labels.read & (self.settled_by.codes < 0) & ~self.labels.excluded)
        distinct, which = self._combinations(rows)
        return rows[np.array([len(names - {keys.UNKNOWN}) > 1 for names in distinct], dtype=bool)[which]]

    def answers(self, rows: np.ndarray | None = None) -> pd.DataFrame:
        """Every reading and decision of some cells, or of all, with the columns `ANSWER`."""
        rows = np.flatnonzero(self.labels.answered | self.labels.read) if rows is None else rows
        accepted = self._column(keys.accepted(self._label_key))
        parts = [(rows[own.codes[rows] >= 0], name, own) for name, own in self.by_annotator.items()]
        decided = rows[self.settled_by.codes[rows] >= 0]
        at = np.concatenate([*(read for read, _, _ in parts), decided])
        who = np.array([name for read, name, _ in parts for _ in read] + obs.names_of(self.settled_by[decided]), object)
        who[who == keys.UNNAMED] = None
        names = [name for read, _, own in parts for name in obs.names_of(own[read])] + self.labels.names(decided)
        return answer_frame(at, who, np.arange(len(at)) >= len(at) - len(decided), names, obs.names_of(accepted[at]))

    def held(self, answers: pd.DataFrame) -> np.ndarray:
        """The label that each of the `answers` would replace, or None."""
        rows, settles = answers["row"].to_numpy(int), answers["settles"].to_numpy(bool)
        found = np.full(len(answers), None, dtype=object)
        for name, at in self._grouped(answers).items():
            found[at] = obs.names_of(self.of(name)[rows[at]])
        # A decision replaces no reading. One without a name is a plain change of the label.
        decided = settles & ((self.settled_by.codes[rows] >= 0) | answers["annotator"].isna().to_numpy())
        found[settles] = None
        found[decided] = self.labels.names(rows[decided])
        return found

    def opposite(self, answers: pd.DataFrame) -> pd.DataFrame:
        """The answers that would take back `answers`, which are one for each cell and not yet stored."""

        def voices(frame: pd.DataFrame, any_decider: bool) -> list[tuple[int, bool, str]]:
            rows = frame[["row", "settles", "annotator"]].to_numpy()
            return [(row, settles, "" if settles and any_decider else self.spelt(who)) for row, settles, who in rows]

        before, given = self.answers(answers["row"].to_numpy(int)), set(voices(answers, True))
        before = before[np.array([voice in given for voice in voices(before, True)], dtype=bool)]
        restored = set(voices(before, False))
        new = answers[np.array([voice not in restored for voice in voices(answers, False)], dtype=bool)]
        return pd.concat([new.assign(label=None, accepted=None), before], ignore_index=True)

    def store(self, answers: pd.DataFrame, colors: dict[str, str] | None = None) -> None:
        """Write `answers`, of which the later win, and settle their cells anew. A label of None takes one back."""
        rows = np.unique(answers["row"].to_numpy(int))
        detach(self.table)
        if self.are_named or answers["annotator"].notna().any() or answers["settles"].any():
            labels = self._store_by_reader(answers, rows)
        else:
            labels = answers.drop_duplicates("row", keep="last").set_index("row")["label"][rows].tolist()
        self.labels.set_labels(rows, labels, colors)
        self._forget()
        self._store_accepted(answers)
        taken_back.note(self.table, answers)

    def settle(self, rows: np.ndarray) -> None:
        """Give disputed cells the label that follows from their readings, as after a change to the tree of types."""
        if len(rows):
            self.labels.set_labels(rows, self._consensus(rows))
            self._forget()

    def _store_by_reader(self, answers: pd.DataFrame, rows: np.ndarray) -> list[str | None]:
        """Write readings and decisions, and give the label that each of `rows` then has."""
        labels = np.array(self.labels.names(rows), dtype=object)
        deciders = np.array(obs.names_of(self.settled_by[rows]), dtype=object)
        changed = {keys.UNNAMED} & set(self.by_annotator)
        readings = answers[~answers["settles"].to_numpy(bool)]
        for name, at in self._grouped(readings).items():
            own = readings.iloc[at]
            self.by_annotator[name] = with_names(self.of(name), own["row"].to_numpy(int), own["label"])
            changed.add(name)
        for name in sorted(changed):
            self.table.obs[keys.reading(name, self._label_key)] = self.by_annotator[name]
        known = {*map(str, self.table.uns.get(keys.ANNOTATORS, ())), *changed}
        self.table.uns[keys.ANNOTATORS] = sorted(known)

        for row, annotator, label in answers.loc[answers["settles"], ["row", "annotator", "label"]].to_numpy():
            i, name = np.searchsorted(rows, row), self.spelt(annotator)
            if isinstance(label, str):
                labels[i], deciders[i] = label, name
            elif deciders[i] == name:
                deciders[i] = None
        self._store_if_used(keys.settled_by(self._label_key), rows, deciders)
        return np.where(pd.isna(deciders), np.array(self._consensus(rows), dtype=object), labels).tolist()

    def _store_accepted(self, answers: pd.DataFrame) -> None:
        """A cell is marked while any of its readings may be an accepted suggestion."""
        column, rows = keys.accepted(self._label_key), answers["row"].to_numpy(int)
        marked = answers["accepted"].notna().to_numpy() & answers["label"].notna().to_numpy()
        if column in self.table.obs:
            alone = np.sum([own.codes[rows] >= 0 for own in self.by_annotator.values()], axis=0) <= 1
            self._store_if_used(column, rows[alone & ~answers["settles"].to_numpy(bool)], None)
        self._store_if_used(column, rows[marked], answers["accepted"][marked])

    def _store_if_used(self, column: str, rows: np.ndarray, names: Iterable[str | None] | None) -> None:
        if column in self.table.obs or (names is not None and any(isinstance(name, str) for name in names)):
            self.table.obs[column] = with_names(self._column(column), rows, names)

    def _consensus(self, rows: np.ndarray) -> list[str | None]:
        distinct, which = self._combinations(rows)
        # A reader's Unknown does not contradict another's type.
        called = [sorted(names - {keys.UNKNOWN} or names) for names in distinct]
        settled = [self.labels.tree.common_ancestor(names) for names in called]
        return [settled[i] for i in which]

    def _combinations(self, rows: np.ndarray) -> tuple[list[set[str]], np.ndarray]:
        """The different sets of readings that these cells have, and which of them each has."""
        readings = list(self.by_annotator.values()) or [self._blank()]
        distinct, which = np.unique([own.codes[rows] for own in readings], axis=1, return_inverse=True)
        sets = [{own.categories[c] for own, c in zip(readings, codes, strict=True) if c >= 0} for codes in distinct.T]
        return sets, which.ravel()

    def _grouped(self, answers: pd.DataFrame) -> dict[str, np.ndarray]:
        """The positions of each reader's answers."""
        codes, names = pd.factorize(answers["annotator"].to_numpy(object, na_value=keys.UNNAMED))
        spellings = defaultdict(list)
        for code, name in enumerate(names):
            spellings[annotator_key(name)].append(code)
        return {self.spelt(min(names[own])): np.flatnonzero(np.isin(codes, own)) for own in spellings.values()}

    def _column(self, name: str) -> pd.Categorical:
        return obs.as_names(self.table.obs[name]) if name in self.table.obs else self._blank()

    def _blank(self) -> pd.Categorical:
        return obs.no_names(self.table.n_obs)

    def _forget(self) -> None:
        for name in ("by_annotator", "settled_by"):
            vars(self).pop(name, None)


def answer_frame(rows: Sequence[int] | np.ndarray, *fields: object) -> pd.DataFrame:
    """A frame with the columns `ANSWER`, each from one value for all rows or one each."""
    values = np.empty((len(ANSWER), len(rows)), dtype=object)
    for own, given in zip(values, (rows, *fields), strict=True):
        own[:] = given
    values[pd.isna(values)] = None
    kinds = {"row": int, "settles": bool}
    return pd.DataFrame(
        {name: pd.Series(own, dtype=kinds.get(name, object)) for name, own in zip(ANSWER, values, strict=True)}
    )


def clean_annotator(name: object) -> str:
    """A person's name as it is stored."""
    if not isinstance(name, str):
        raise TypeError(f"An annotator is named by text, such as 'AB', but got {name!r}.")
    if not 0 < len(tidy := " ".join(name.split())) <= _LONGEST_NAME:
        raise ValueError(f"An annotator's name needs 1 to {_LONGEST_NAME} characters, but got {name[:80]!r}.")
    return tidy


def annotator_key(name: str) -> str:
    """What two spellings of one person's name share. SpatialData refuses columns that differ only in case."""
    return keys.escape(name).casefold()
