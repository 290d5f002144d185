"""Choosing cells, for `tl.sample` and the viewer. Each strategy returns rows of the table, the most wanted first."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from operator import call
from typing import Any

import numpy as np
import pandas as pd

from .._cells import obs
from .._cells.matrix import choose_markers, map_blocks, marker_columns, marker_values, stored_matrix
from .._cells.table import CellTable
from .._labels.label_set import LabelSet
from .._learning import drift, selection
from .._learning.classifier import ClassifierSpec
from .._utils import keys
from .._utils.parallel import thread_map
from .batches import behind
from .features import Features
from .fit import Fit, TrainingSet
from .predict import stored_model
from .prior import Prior, prior_scores
from .recent import features_for_round
from .states import StateFit

# A model looks at this many cells a round, fresh ones each time, so a round takes as long on a cohort as on a core.
_CANDIDATES = 20_000
_MOST_LABELS = 5_000


@dataclass
class Round:
    """What a strategy has to go on."""

    cells: CellTable
    labels: LabelSet
    open_rows: np.ndarray
    """The cells that may be chosen."""
    n: int
    rng: np.random.Generator
    prior: Prior | None = None
    groupby: str | None = None
    high: Sequence[str] = ()
    low: Sequence[str] = ()
    ready_fit: Fit | None = None
    """A fit to these labels, if the caller has one."""
    state_fit: StateFit | None = None
    """The same for a state."""

    @property
    def samples(self) -> np.ndarray:
        """The sample of every cell, as a number."""
        return self.cells.samples.codes

    @cached_property
    def fit(self) -> Fit:
        """To the labels so far."""
        return self.ready_fit or quick_fit(features_for_round(self.cells), self.labels, self.rng)

    def candidates(self, space: Features) -> tuple[np.ndarray, np.ndarray]:
        """Rows and features of a draw of the open cells, spread over the samples."""
        drawn = selection.evenly(self.samples[self.open_rows], max(_CANDIDATES, 2 * self.n), self.rng)
        return space.of(self.only_cells(self.open_rows[drawn], self.n))

    def only_cells(self, rows: np.ndarray, fewest: int = 0) -> np.ndarray:
        """`rows` without the objects that the model takes for no cells, unless that leaves under the `fewest`."""
        if self.labels.question.state is not None:
            return rows
        if keys.NOT_A_CELL in self.labels.labels.categories and (debris := self.fit.debris) is not None:
            space = self.fit.training.space
            kept = rows[debris.chance(np.nan_to_num(space.usable(rows)), space.sizes[rows]) < 0.5]
        elif keys.predicted() in self.cells.table.obs:
            kept = rows[~self.cells.table.obs[keys.predicted()].iloc[rows].isin([keys.NOT_A_CELL]).to_numpy()]
        else:
            return rows
        return kept if len(kept) >= fewest else rows


@dataclass(frozen=True)
class _Opinion:
    """What a model makes of the candidates."""

    rows: np.ndarray
    features: np.ndarray
    strange: np.ndarray
    """The positions of those unlike any labelled cell, in samples that have many such."""
    probabilities: np.ndarray
    n_labels: np.ndarray
    gated: bool = False
    """Whether a marker table has a say in it."""


def quick_fit(space: Features, labels: LabelSet, rng: np.random.Generator) -> Fit:
    """The default fit, on a bounded number of labels."""
    return Fit(TrainingSet.gather(space, labels).thinned(_MOST_LABELS, rng), ClassifierSpec(), rng)


def open_rows(labels: LabelSet, strategy: str) -> np.ndarray:
    """The cells that a strategy may choose. An audit speaks also for those that failed QC."""
    barred = labels.excluded if strategy == "audit" else labels.failed_qc
    return np.flatnonzero(~(barred | labels.sampled | labels.audit | labels.outside | labels.seen))


def check_n(n: int, available: int) -> None:
    """Refuse a number of cells that cannot be chosen."""
    if isinstance(n, bool) or not isinstance(n, int | np.integer) or n < 1:
        raise ValueError(f"n={n!r} is not a number of cells. Give a whole number of 1 or more.")
    if n > available:
        raise ValueError(
            f"n={n:,} is more than the {available:,} cells that are left: the others are labelled, "
            "already sampled, excluded, unmeasured or flagged by QC. Ask for fewer."
        )


def choose(this: Round, strategy: str) -> np.ndarray:
    """`n` cells by a strategy, made up with random ones. Fewer only if no more are measured, and real cells."""
    if strategy in ("auto", "uncertain", "random") and (newest := behind(this.labels, this.samples)) is not None:
        rows = this.open_rows[newest[this.open_rows]]
        this = replace(this, open_rows=rows) if len(rows) >= this.n else this
    is_boundary = this.labels.question.state is not None and strategy in ("auto", "uncertain")
    offered = pd.unique((near_boundary if is_boundary else STRATEGIES[strategy])(this))[: this.n]
    chosen, left = this.only_cells(_measured(this.cells, offered)), this.open_rows
    while len(chosen) < this.n and len(left := np.setdiff1d(left, offered, assume_unique=True)):
        offered = random(replace(this, open_rows=left, n=max(this.n - len(chosen), 2 * len(offered))))
        chosen = np.concatenate([chosen, this.only_cells(_measured(this.cells, offered))])
    return chosen[: this.n]


def _measured(cells: CellTable, rows: np.ndarray) -> np.ndarray:
    return rows[np.isfinite(marker_values(cells.table, cells.markers, cells.layer, rows)).any(axis=1)]


def auto(this: Round) -> np.ndarray:
    """Cells that stand for the tissue, until there is a model; then those that it would learn most from."""
    wanted = [np.empty(0, dtype=np.intp) if this.prior is None else _expected_types(this, this.prior)]
    opinion = _opinion(this)
    if opinion is not None and opinion.gated:
        wanted.append(opinion.rows[selection.typical(opinion.probabilities, opinion.n_labels, this.n)])
    if opinion is None or (opinion.gated and not opinion.n_labels.any()):
        rows, features = this.candidates(this.fit.training.space)
        n = max(this.n - sum(map(len, wanted)), 0)
        return np.concatenate([*wanted, rows[selection.representatives(features, this.samples[rows], n, this.rng)]])
    rows, samples, strange = opinion.rows, this.samples[opinion.rows], opinion.strange
    if len(strange):
        typical = selection.representatives(opinion.features[strange], samples[strange], -(-this.n // 2), this.rng)
        wanted.append(rows[strange[typical]])
    wanted.append(rows[selection.informative(opinion.probabilities, opinion.n_labels, this.n)])
    return np.concatenate(wanted)


def uncertain(this: Round) -> np.ndarray:
    """The closest calls, whatever their type."""
    opinion = _opinion(this)
    if opinion is None:
        raise ValueError("strategy='uncertain' needs labels of at least two types. Start with strategy='auto'.")
    return opinion.rows[selection.best(-selection.margins(opinion.probabilities), this.samples[opinion.rows], this.n)]


def near_boundary(this: Round) -> np.ndarray:
    """For a state, cells on both sides of its boundary."""
    return (this.state_fit or StateFit.of(this.cells, this.labels)).most_telling(this.open_rows, this.n, this.rng)


def cluster(this: Round) -> np.ndarray:
    """Equal draws from every cluster."""
    if this.groupby is None and keys.CLUSTER not in this.cells.table.obs:
        raise ValueError("strategy='cluster' needs clusters. Run ff.tl.cluster, or name your own with groupby=.")
    clusters = obs.as_names(obs.column(this.cells.table, this.groupby or keys.CLUSTER, "groupby")).codes
    rows = this.open_rows[clusters[this.open_rows] >= 0]
    return rows[selection.per_cluster(clusters[rows], this.samples[rows], this.n, this.rng)]


def marker(this: Round) -> np.ndarray:
    """The cells whose least fitting marker fits best. Every cell is looked at, since the type may be very rare."""
    if not this.high and not this.low:
        raise ValueError("strategy='marker' needs markers to hunt by, such as high=['FOXP3'], low=['CD8'].")
    names = choose_markers(this.cells.table, [*this.high, *this.low])
    columns, high = marker_columns(this.cells.table, names), [name in this.high for name in names]
    scales = list(
        map(
            selection.middle_and_spread,
            marker_values(this.cells.table, names, this.cells.layer, obs.survey(this.cells.table)).T,
        )
    )

    def least_fit(values: np.ndarray, _: np.ndarray) -> np.ndarray:
        return np.min([selection.marker_fit(values[:, c], high[i], *scales[i]) for i, c in enumerate(columns)], axis=0)

    fit = np.empty(this.cells.table.n_obs, dtype=np.float32)
    for rows, part in map_blocks(least_fit, stored_matrix(this.cells.table, this.cells.layer), this.samples, "Hunting"):
        fit[rows] = part
    return this.open_rows[selection.best(fit[this.open_rows], this.samples[this.open_rows], this.n)]


def random(this: Round) -> np.ndarray:
    """Random cells, equally many from each sample."""
    return this.open_rows[selection.evenly(this.samples[this.open_rows], this.n, this.rng)]


STRATEGIES = {strategy.__name__: strategy for strategy in (auto, cluster, uncertain, marker, random)}


def _opinion(this: Round) -> _Opinion | None:
    """From a fit to the labels so far; while they are too few for that, from the table's own model."""
    training = this.fit.training
    if len(training.cell_types) > 1:
        return _own_opinion(this, training)
    model = stored_model(this.cells.table, keys.DEFAULT)
    if model is None or not set(model.markers) <= set(this.cells.table.var_names):
        return None
    rows, features, strange = _candidates_beside(this, Features.of_model(this.cells, model), model.examples)
    return _Opinion(rows, features, strange, model.predict_proba(features), np.zeros(len(model.cell_types)))


def _candidates_beside(this: Round, space: Features, examples: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The rows and features of the candidates, and which are strange beside the `examples`."""
    rows, features = this.candidates(space)
    far, samples = drift.far_markers(features, examples), this.samples[rows]
    return rows, features, np.flatnonzero((far & drift.drifted(far, samples)[samples]).any(axis=1))


def _own_opinion(this: Round, training: TrainingSet) -> _Opinion | None:
    """Within a lineage, only on its leaves, and only once labels or markers tell those apart."""
    tree, names, n_labels = this.labels.tree, training.cell_types, training.n_labels
    asked = np.flatnonzero(tree.members(this.labels.question.within, names).any(axis=0))
    if len(asked) < 2:
        if not tree.inner.isdisjoint(this.labels.question.within):
            return None
        asked = np.flatnonzero([name != keys.NOT_A_CELL or len(names) == 2 for name in names])
    lineage = tree.common_ancestor(names[i] for i in asked)
    below = {node for i in asked for node in tree.lineage(names[i])} - set(tree.lineage(lineage) if lineage else [])
    gated = training.hints.rules is not None and not below.isdisjoint(tree.rules)
    if lineage and not gated and np.count_nonzero(n_labels[asked]) < 2:
        return None
    # The two take about as long, and neither needs the other.
    steps: list[Callable[[], Any]] = [
        lambda: this.fit.classifier,
        lambda: _candidates_beside(this, training.space, training.hints.familiar(training.features)),
    ]
    classifier, (rows, features, strange) = thread_map(call, steps, this.cells.n_jobs)
    votes = np.vstack(list(thread_map(classifier.predict_proba, np.array_split(features, 2), this.cells.n_jobs)))
    if len(asked) < len(names):
        votes = votes[:, asked] / (votes[:, asked].sum(axis=1, keepdims=True) + 1e-30)
    return _Opinion(rows, features, strange, votes, n_labels[asked], gated)


def _expected_types(this: Round, prior: Prior) -> np.ndarray:
    """Good candidates, in turn, for the types that the prior expects and that nobody has labelled yet."""
    rows, _ = this.candidates(this.fit.training.space)
    scores = prior_scores(this.cells.table, prior, rows, layer=this.cells.layer)
    if isinstance(prior, str) and prior in this.cells.table.obs and this.fit.training.cell_types:
        # Clusters need not be named as the labels are, so go by which of them hold a labelled cell.
        covered = set(obs.as_names(this.cells.table.obs[prior].iloc[this.fit.training.rows]).categories)
    else:
        covered = set(this.fit.training.cell_types)
    scores = scores.drop(columns=[name for name in scores if name in covered])
    each = int(np.clip(this.n // (2 * max(scores.shape[1], 1)), 1, 3))
    best = np.argsort(-scores.to_numpy(), axis=0, kind="stable")[:each]
    return pd.unique(rows[best.ravel()])[: this.n]
