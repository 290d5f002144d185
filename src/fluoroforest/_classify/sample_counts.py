"""Counts of answers by sample, with their denominator: all that a comparison or a cohort's report is made from."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import pandas as pd
from anndata import AnnData

from .._cells import obs
from .._cells.grouping import combinations
from .._cells.stains import doubted
from .._formats import counts as counts_file
from .._labels.type_tree import TypeTree
from .._utils import keys
from .._utils.messages import listed, named
from .counts import Naming, answers_within, count_answers, why_uncounted


@dataclass(frozen=True)
class SampleCounts:
    """A row for each sample, or for each part of one where the columns of `about` differ within it."""

    samples: np.ndarray
    about: pd.DataFrame
    """What else is known of each row, such as its patient and its group."""
    counts: pd.DataFrame
    totals: np.ndarray
    reasons: pd.DataFrame
    """For the types, at any level, that could not be called somewhere: why, or "" where they were."""
    doubts: pd.DataFrame = field(default_factory=pd.DataFrame)
    """Likewise for the types whose marker is unclear somewhere."""

    @classmethod
    def of_table(
        cls,
        table: AnnData,
        key: str = keys.DEFAULT,
        library_key: str | None = None,
        columns: Mapping[str, pd.Categorical] | None = None,
        within: Sequence[str] | None = None,
    ) -> Self:
        """Count a table's answers. The `columns` have a value for each cell."""
        rows, about = combinations({"": obs.samples(table, library_key), **(columns or {})}, table.n_obs)
        counts = count_answers(table, answers_within(table, key, within), rows, len(about))
        groups = pd.Categorical(rows, range(len(about)))
        reasons = why_uncounted(table, groups, key, within).reset_index(drop=True)
        doubts = doubted(table, groups, key).reset_index(drop=True)
        return cls(about.pop("").to_numpy(object), about, counts, counts.sum(axis=1).to_numpy(), reasons, doubts)

    @classmethod
    def of_frame(cls, frame: pd.DataFrame, columns: Mapping[str, pd.Categorical] | None = None) -> Self:
        """From `read_counts`. The `columns` have a value for each of its rows."""
        samples = pd.Categorical(frame[counts_file.SAMPLE], frame[counts_file.SAMPLE].unique())
        rows, about = combinations({"": samples, **(columns or {})}, len(frame))
        wide = frame.assign(row=rows).pivot(index="row", columns=counts_file.TYPE).rename_axis(None)
        counts = wide[counts_file.COUNT][frame[counts_file.TYPE].unique()].astype(float).dropna(axis=1, how="all")
        counts = counts.drop(columns=keys.NOT_A_CELL, errors="ignore").fillna(0).astype(int).rename_axis(columns=None)
        reasons = wide[counts_file.REASON].fillna("").loc[:, lambda found: (found != "").any()]
        return cls(about.pop("").to_numpy(object), about, counts, counts.sum(axis=1).to_numpy(), reasons)

    def among(self, tree: TypeTree, level: int | None, of: Sequence[str] = ()) -> Self:
        """The types at a level, as shares of all cells or `of` some types. Vaguer answers count only in the totals."""
        tree.check_known(of, self.counts.columns, "of")
        names, reasons = list(self.counts.columns), self.reasons
        inside = self.counts.loc[:, tree.members(of, names).any(axis=0)] if of else self.counts
        counts = replace(self, counts=inside).renamed(lambda name: tree.at_level(name, level)).counts
        vague = [name for name in counts if name in tree.inner and len(tree.lineage(name)) != level]
        counts = counts.drop(columns=[keys.UNKNOWN, *vague], errors="ignore")
        if of and not tree.members(of, list(counts.columns)).any(axis=0).all():
            raise ValueError(
                f"{named('level', level)} is above {listed(of)} in the tree. Give a deeper level, or none."
            )
        if of and len(counts.columns) < 2:
            raise ValueError(
                f"Nothing is counted within {listed(of)}, so its share would always be 100%. Give {named('of')} a type "
                "that has subtypes, or several types."
            )
        for lost in reasons.filter(of):  # without a denominator there is no share
            own = reasons.reindex(columns=counts.columns.union(of), fill_value="")
            reasons = own.mask(own == "", reasons[lost], axis=0)
        return replace(self, counts=counts, totals=inside.sum(axis=1).to_numpy(), reasons=reasons)

    def renamed(self, naming: Naming) -> Self:
        """With the answers that get one name as one."""
        return replace(self, counts=self.counts.T.groupby(list(map(naming, self.counts)), sort=False).sum().T)

    def only(self, answer: str) -> Self:
        """One answer, as a share of all. A state's negatives would only repeat the test of its positives."""
        return replace(self, counts=self.counts.reindex(columns=[answer], fill_value=0))

    @property
    def why_missing(self) -> pd.DataFrame:
        """The `reasons`, in the shape of `counts`."""
        return self.reasons.reindex(index=self.counts.index, columns=self.counts.columns, fill_value="")

    @property
    def is_doubted(self) -> pd.DataFrame:
        """Which of the `counts` may be low for a dead stain."""
        return self.doubts.reindex(index=self.counts.index, columns=self.counts.columns, fill_value="") != ""

    def long(self, tree: TypeTree) -> pd.DataFrame:
        """As `read_counts` gives them."""
        types = self.counts.columns.union(self.reasons.columns, sort=False)
        whole = replace(self, counts=self.counts.reindex(columns=types, fill_value=0))
        counts, reasons = whole.counts.to_numpy().ravel(), whole.why_missing.to_numpy().ravel()
        columns = np.repeat(self.samples, len(types)), np.tile(types, len(self.samples)), counts, reasons
        frame = pd.DataFrame(dict(zip(counts_file.COLUMNS, columns, strict=True)))
        frame[counts_file.COUNT] = frame[counts_file.COUNT].astype("Int64").mask(reasons != "")
        if tree.inner:
            frame[counts_file.LINEAGE] = [counts_file.THEN.join(tree.lineage(name)[:-1]) for name in columns[1]]
        return frame[frame[counts_file.TYPE].isin(self.counts.columns) | (reasons != "")]
