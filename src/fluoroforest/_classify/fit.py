"""From a table's labels to a model: the one fit behind `classify`, `sample` and the viewer."""

import hashlib
import json
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from .._cells import obs
from .._cells.kinds import of_kind
from .._cells.table import CellTable
from .._labels.label_set import LabelSet
from .._labels.own_calls import check_learnable
from .._learning.calibration import Calibration, calibrate, fit_power, sharpen
from .._learning.classifier import Classifier, ClassifierSpec, marker_importance
from .._learning.debris import Debris
from .._learning.hints import Hints
from .._learning.model import Model
from .._learning.selection import evenly
from .._learning.validation import N_FOLDS, grouped_folds, out_of_fold, stratified_folds
from .._utils import keys
from .._utils.messages import listed, named
from .._utils.names import marker_key
from .features import Features
from .rules import has_rules, rules_of, types_to_learn

MOST_TYPES = 200
_EXAMPLES = 1_000
_TISSUE_IN_MODEL = 2_000
_TISSUE_FOR_DEBRIS = 5_000
_MOST_SUSPECTS = 2_000


@dataclass(frozen=True)
class TrainingSet:
    """The cells to learn from. Those whose label names a lineage are kept apart from the others, in `hints`."""

    space: Features
    labels: LabelSet
    cell_types: list[str]
    """Leaves of the tree. Some may have no label of their own."""
    rows: np.ndarray
    features: np.ndarray
    codes: np.ndarray
    """Positions in `cell_types`."""
    coarse_rows: np.ndarray
    hints: Hints

    @classmethod
    def gather(cls, space: Features, labels: LabelSet) -> Self:
        """The training set, however small."""
        tree, markers = labels.tree, space.recipe.markers
        rows, features = _in_order_of_name(space, np.flatnonzero(labels.trainable))
        answers, names = pd.factorize(labels.labels[rows].astype(object), sort=True)
        cell_types = types_to_learn(tree, names, markers)
        if len(cell_types) > MOST_TYPES:
            raise ValueError(
                f"obs[{labels.question.label!r}] has {len(names):,} different labels, and the limit is {MOST_TYPES} "
                "types. Is it the column of cell types?"
                if len(names) > MOST_TYPES
                else f"The study has {len(cell_types):,} types, and the limit is {MOST_TYPES}. Merge some."
            )
        codes = pd.Index(cell_types, dtype=object).get_indexer(names)[answers]
        fine, tissue = codes >= 0, features[:0]
        if has_rules(tree, markers):
            tissue = _in_order_of_name(space, _surveyed(space, labels))[1]
        rules = rules_of(tree, cell_types, markers, tissue) if len(tissue) and cell_types else None
        allowed = tree.members(names, cell_types)[answers[~fine]]
        lineages = tree.members(sorted(tree.inner), cell_types)
        hints = Hints(features[~fine], allowed, lineages, rules, tissue, _unnamed_states(space, labels, cell_types))
        return cls(space, labels, cell_types, rows[fine], features[fine], codes[fine], rows[~fine], hints)

    @property
    def n_labels(self) -> np.ndarray:
        """How many labels name each type itself."""
        return np.bincount(self.codes, minlength=len(self.cell_types))

    def thinned(self, most: int, rng: np.random.Generator) -> Self:
        """At most `most` of the cells, evenly from the types, and as many from the lineages."""
        kept, coarse = evenly(self.codes, most, rng), self.hints.some_labels(most, rng)
        fine = replace(self, rows=self.rows[kept], features=self.features[kept], codes=self.codes[kept])
        return replace(fine, coarse_rows=self.coarse_rows[coarse], hints=self.hints.of_cells(coarse))

    def debris(self, kept: np.ndarray | slice = slice(None)) -> Debris | None:
        """What the `kept` labels teach of objects that are no cells; None if nobody has met one."""
        if keys.NOT_A_CELL not in self.cell_types:
            return None
        space, code = self.space, self.cell_types.index(keys.NOT_A_CELL)
        rows, tissue = space.of(obs.survey(space.table, _TISSUE_FOR_DEBRIS))
        labelled = self.features[kept], space.sizes[self.rows[kept]]
        return Debris.fit(code, self.codes[kept], labelled, (tissue, space.sizes[rows])) if len(rows) else None

    def tissue(self) -> tuple[np.ndarray, np.ndarray]:
        """The rows and features of some random cells that are not among them."""
        rows = np.setdiff1d(_surveyed(self.space, self.labels), np.append(self.rows, self.coarse_rows))
        return self.space.of(rows)


def _unnamed_states(space: Features, labels: LabelSet, cell_types: list[str]) -> np.ndarray | None:
    """The markers of states, but for those in a type's name or rules."""
    ruled = {marker for ways in labels.tree.rules.values() for way in ways for marker in way}
    names = " ".join(map(marker_key, cell_types))
    states = [
        marker
        for marker in of_kind(space.table, space.recipe.markers, keys.STATE)
        if marker not in ruled and marker_key(marker) not in names
    ]
    return np.isin(space.recipe.markers, states) if states else None


def _surveyed(space: Features, labels: LabelSet) -> np.ndarray:
    rows = obs.survey(space.table)
    return rows[~labels.excluded[rows]]


def _in_order_of_name(space: Features, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """So that the order of the table's rows does not change the model."""
    return space.of(rows[space.table.obs_names[rows].argsort()])


@dataclass(frozen=True)
class Fit:
    """What follows from a training set. Each part is computed when first used, so choosing cells pays for no folds."""

    training: TrainingSet
    spec: ClassifierSpec
    rng: np.random.Generator
    seed: int = field(init=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "seed", int(self.rng.integers(2**63)))

    @cached_property
    def classifier(self) -> Classifier:
        """Fitted on every labelled cell."""
        # The folds draw from `rng` by the number of labels. The trees must not, if a few more are to keep them.
        training, rng = self.training, np.random.default_rng(self.seed)
        return self.spec.fit(training.features, training.codes, len(training.cell_types), rng, training.hints)

    @cached_property
    def debris(self) -> Debris | None:
        """It has the last word on "Not a cell", since the classifier knows nothing of size."""
        return self.training.debris()

    @cached_property
    def out_of_fold(self) -> tuple[np.ndarray, np.ndarray]:
        """The default folds, and every labelled cell's votes from the other folds. Empty without two labels."""
        if len(self.training.rows) < 2:
            return np.empty(0, dtype=int), np.empty((0, len(self.training.cell_types)), dtype=np.float32)
        return self.cross_validated(None, None, self.rng)

    @cached_property
    def model(self) -> Model:
        """The classifier, calibrated by the out-of-fold votes, with all that it needs to type other tables."""
        training = self.training
        space, features, codes, cell_types = training.space, training.features, training.codes, training.cell_types
        classifier, calibration = self.classifier, self._calibration()
        examples = evenly(codes, _EXAMPLES, self.rng)
        hints = training.hints.thinned(_EXAMPLES, _TISSUE_IN_MODEL, self.rng)
        typical = hints.with_examples(features[examples], codes[examples], classifier.predict_proba, self.rng)
        return Model(
            cell_types=cell_types,
            importance=marker_importance(classifier, *typical, len(cell_types), self.rng),
            params={
                "label_key": self.training.labels.question.label,
                "layer": None if space.layer == keys.RAW else space.layer,
                "markers": space.recipe.markers,
                **vars(self.spec),
                "n_trees": len(classifier.forest.roots),
            },
            measurement=json.loads(space.table.uns.get(keys.QUANTIFY, "{}")),
            recipe=space.recipe,
            source=space.source,
            classifier=classifier,
            power=calibration.power,
            examples=hints.familiar(features[examples]),
            fingerprints=np.sort(space.fingerprints(np.append(training.rows, training.coarse_rows))),
            training=self.digest,
            example_codes=codes[examples],
            hints=hints,
            parents=dict(training.labels.tree.parents),
            no_estimate=_why_no_estimate(calibration, len(codes) + len(training.coarse_rows)),
            stain_reference=space.stains.reference,
            debris=self.debris,
        )

    def _calibration(self) -> Calibration:
        training, labels = self.training, self.training.labels
        answers = np.count_nonzero(labels.answered & ~labels.audit & ~labels.excluded)
        rows, tissue = training.tissue()
        return calibrate(
            self.out_of_fold[1],
            training.codes,
            training.space.with_debris(self.debris, rows, self.classifier.predict_proba(tissue)),
            gated=training.hints.rules is not None,
            own_choice=2 * labels.sampled[training.rows].sum() < len(training.rows),
            doubts=(answers - labels.trainable.sum() + len(training.coarse_rows)) / max(answers, 1),
        )

    @property
    def digest(self) -> str:
        """A short text that tells this training set and method from any other."""
        training, hints = self.training, self.training.hints
        rules = [] if hints.rules is None else [hints.rules.members, hints.rules.asked]
        parts = [training.features, training.codes, hints.coarse, hints.allowed, hints.lineages, *rules]
        described = b"".join(part.tobytes() for part in parts)
        return hashlib.sha256(described + str((training.cell_types, self.spec)).encode()).hexdigest()[:16]

    def cross_validated(
        self, n_folds: int | None, groupby: str | None, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """Folds, stratified or grouped, and the out-of-fold votes."""
        training = self.training
        features, codes, n_types = training.features, training.codes, len(training.cell_types)
        of_cell = None if groupby is None else obs.groups(training.space.table, groupby, "groupby").codes
        groups = None if of_cell is None else of_cell[training.rows]
        most = len(training.rows) if groups is None else len(np.unique(groups))
        n_folds = min(N_FOLDS, max(most, 2)) if n_folds is None else n_folds
        if not isinstance(n_folds, int | np.integer) or n_folds < 2:
            raise ValueError(f"{named('n_folds', n_folds)} is not a number of folds. Give a whole number of 2 or more.")
        if n_folds > most:
            units = "labelled cells" if groups is None else f"groups of obs[{groupby!r}] with labels"
            raise ValueError(
                f"{n_folds} folds need as many {units}, but there are {most}. Label more, or lower n_folds."
            )
        folds = stratified_folds(training.codes, n_folds, rng) if groups is None else grouped_folds(groups, n_folds)

        def fit_without(fold: int, rng: np.random.Generator) -> Classifier:
            kept, hints = folds != fold, training.hints
            if of_cell is not None:
                hints = hints.of_cells(~np.isin(of_cell[training.coarse_rows], of_cell[training.rows[~kept]]))
            return self.spec.fit(features[kept], codes[kept], n_types, rng, hints)

        votes = out_of_fold(fit_without, features, folds, n_types, rng, training.space.cells.n_jobs)
        for held in (folds == fold for fold in np.unique(folds)):
            votes[held] = training.space.with_debris(training.debris(~held), training.rows[held], votes[held])
        return folds, votes


def fit(cells: CellTable, labels: LabelSet, spec: ClassifierSpec, rng: int | np.random.Generator | None) -> Fit:
    """The fit to a table's labels, if it has enough of them."""
    obs.check_unique_cells(cells.table)
    check_learnable(labels)
    training, label_key = TrainingSet.gather(Features.to_train(cells), labels), labels.question.label
    if not training.cell_types:
        raise ValueError(
            f"There are no labels to learn from in obs[{label_key!r}]; Unknown, audit, excluded and unmeasured cells "
            f"do not count. Label cells with {named('ff.tl.annotate')} or {named('ff.pp.add_labels')}, "
            f"name a column with {named('label_key')}, or give the types' markers with {named('ff.pp.add_types')}."
        )
    if len(training.cell_types) == 1 and not labels.trainable.any():
        raise ValueError(
            f"Only {training.cell_types[0]!r} has markers, and a model needs at least two types. "
            "Give the markers of another type, or label some cells."
        )
    if len(training.cell_types) == 1:
        raise ValueError(
            f"Every label is of one type, {training.cell_types[0]!r}, and a model needs at least two. "
            "Label some cells of another type, if only as 'Other'."
        )
    check_distinct(training.cell_types, label_key)
    return Fit(training, spec, np.random.default_rng(rng))


def _why_no_estimate(calibration: Calibration, n_labels: int) -> str:
    offered = f"that {named('ff.tl.sample')} or the viewer offers"
    if calibration.obvious:
        return (
            "The labelled cells are clearer than most, so they cannot show how often the others are called wrongly. "
            f"Label about 100 of the close calls {offered}, or audit."
        )
    if not n_labels:
        return f"These calls are provisional: they rest on the marker table alone. Label the cells {offered}."
    if calibration.untested:
        return f"Too few labels name a single type to test the model. Label more of the cells {offered}."
    return ""


def suspects_of(votes: np.ndarray, codes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The labels that out-of-fold votes contradict, most firmly first, and by how much."""
    probabilities = sharpen(votes.copy(), fit_power(votes, codes))
    doubt = probabilities.max(axis=1) - probabilities[np.arange(len(codes)), codes]
    # A type's only label is always called wrongly, which says nothing against it.
    suspects = np.flatnonzero((votes.argmax(axis=1) != codes) & (np.bincount(codes)[codes] > 1))
    suspects = suspects[np.argsort(-doubt[suspects], kind="stable")[:_MOST_SUSPECTS]]
    return suspects, doubt[suspects]


def check_distinct(cell_types: list[str], label_key: str) -> None:
    """Refuse names that would share a column of probabilities; they are nearly always one type typed two ways."""
    columns = pd.Index([keys.escape(name).casefold() for name in cell_types])
    if alike := [repr(name) for name, twin in zip(cell_types, columns.duplicated(keep=False), strict=True) if twin]:
        raise ValueError(
            f"These types in obs[{label_key!r}] differ only in case or spacing: {listed(alike)}. "
            "Spell each type one way, or give them names that differ more."
        )
