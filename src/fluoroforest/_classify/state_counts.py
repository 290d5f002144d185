"""The states in a table of counts: beside each count, how many of those cells are positive and how many negative."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from anndata import AnnData

from .._cells import obs, results
from .._cells.grouping import combinations
from .._formats import numbers
from .._formats.counts import COUNT, REASON, SAMPLE, TYPE
from .._labels import snapshots, states
from .._labels.type_tree import TypeTree
from .._utils import keys
from .._utils.messages import listed, named
from .counts import count_answers
from .sample_counts import SampleCounts

_ANSWERS = (keys.POSITIVE, keys.NEGATIVE)
_PROVISIONAL = " (provisional)"
_COLUMN = re.compile(rf"(.+) ({'|'.join(_ANSWERS)}) cells({re.escape(_PROVISIONAL)})?")


def is_provisional(table: AnnData, marker: str) -> bool:
    """Whether a state's calls rest on no answer."""
    return bool(results.record(table, keys.state(marker)).get(keys.PROVISIONAL))


def state_columns(names: Iterable[object]) -> list[str]:
    """Those of the columns of a table of counts that count a state."""
    return [name for name in map(str, names) if _COLUMN.fullmatch(name)]


def with_states(frame: pd.DataFrame, table: AnnData, key: str, library_key: str | None) -> pd.DataFrame:
    """The table's counts with two columns for each state, which are empty where it was called in no cell."""
    for marker in states.called(table):
        by = {SAMPLE: obs.samples(table, library_key), TYPE: obs.as_names(table.obs[keys.cell_type(key)])}
        groups, found = combinations(by, table.n_obs)
        counts = count_answers(table, snapshots.calls(table, keys.state(marker)), groups, len(found))
        counts = counts.reindex(columns=list(_ANSWERS), fill_value=0).set_axis(pd.MultiIndex.from_frame(found))
        counts = counts[counts.any(axis=1)].reindex(pd.MultiIndex.from_frame(frame[[SAMPLE, TYPE]])).astype("Int64")
        suffix = _PROVISIONAL * is_provisional(table, marker)
        frame = frame.assign(**{f"{marker} {answer} cells{suffix}": counts[answer].array for answer in _ANSWERS})
    return frame


@dataclass(frozen=True)
class CountedState:
    """One state of a table of counts."""

    marker: str
    frame: pd.DataFrame
    answers: pd.DataFrame
    """For each row of `frame`, its positive and its negative cells."""
    provisional: bool

    @property
    def within(self) -> list[str]:
        """The types in which it was called; none if those are all."""
        has_cells = (self.frame[COUNT] > 0) & (self.frame[TYPE] != keys.NOT_A_CELL)
        types = list(self.frame.loc[self.answers.any(axis=1), TYPE].unique())
        return [] if self.frame.loc[has_cells, TYPE].isin(types).all() else types

    def by_sample(
        self, tree: TypeTree | None = None, of: Sequence[str] = (), columns: Mapping[str, pd.Categorical] | None = None
    ) -> SampleCounts:
        """Among the cells `of` some types. The `columns` have a value for each row."""
        frame, tree, types = self.frame, tree or TypeTree(), list(self.frame[TYPE])
        tree.check_known(of, set(types), "of")
        asked = frame[TYPE].isin(self.within or types).to_numpy() & (
            tree.members(of, types).any(axis=0) if of else True
        )
        if not asked.any():
            raise ValueError(f"{self.marker} was called in {listed(self.within)}, and not in {listed(of)}.")
        samples = pd.Categorical(frame[SAMPLE], frame[SAMPLE].unique())
        rows, about = combinations({"": samples, **(columns or {})}, len(frame))
        counts = self.answers.mul(asked, axis=0).groupby(rows).sum().astype(int)
        n_cells = np.bincount(rows, frame[COUNT].fillna(0) * asked).astype(int)
        names, totals = about.pop("").to_numpy(object), counts.sum(axis=1).to_numpy()
        lost = (totals == 0) & (n_cells + np.bincount(rows, (frame[REASON] != "") & asked) > 0)
        why = [
            f"{self.marker} was not called in {name}" * is_lost
            for name, is_lost in zip(names, lost.tolist(), strict=True)
        ]
        found = SampleCounts(names, about, counts, totals, pd.DataFrame(dict.fromkeys(_ANSWERS, why), dtype=object))
        return replace(found, totals=np.where(lost, n_cells, totals))


def counted_states(frame: pd.DataFrame) -> dict[str, CountedState]:
    """The states in what `read_counts` gave."""
    found: dict[str, CountedState] = {}
    for name in state_columns(frame.columns):
        marker, answer, provisional = next(_COLUMN.finditer(numbers.unguard(name))).groups()
        values = pd.to_numeric(frame[name], errors="coerce").astype(float)
        if (odd := frame[name].notna() & ~((values >= 0) & (values % 1 == 0))).any():
            raise ValueError(f"The column {name} of the table of counts has {frame[name][odd].iloc[0]!r} as a count.")
        state = found.get(marker) or CountedState(marker, frame, pd.DataFrame(0.0, frame.index, _ANSWERS), False)
        state.answers[answer] += values.fillna(0)
        found[marker] = replace(state, provisional=state.provisional or bool(provisional))
    return found


def counted_state(frame: pd.DataFrame, state: str) -> CountedState:
    """The one that the user named."""
    found = counted_states(frame)
    if (marker := states.spelt_in(found, state)) is None:
        raise ValueError(
            f"{named('state', state)} is not a state of this table of counts, which has {listed(found)}. "
            "Answer it, and type the cells again."
        )
    return found[marker]
