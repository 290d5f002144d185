"""From a table's labels to a model: the one fit behind `classify`, `sample` and the viewer."""

import hashlib
import json
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from .._cells import obs
from .._cells.table import CellTable
from .._labels.label_set import LabelSet
from .._learning.calibration import fit_power, selection_factor, sharpen
from .._learning.classifier import Classifier, ClassifierSpec, marker_importance
from .._learning.model import Model
from .._learning.selection import evenly
from .._learning.validation import N_FOLDS, grouped_folds, out_of_fold, stratified_folds
from .._utils import keys
from .._utils.messages import listed, named
from .features import Features

MOST_TYPES = 200
_EXAMPLES = 1_000
_MOST_SUSPECTS = 2_000


@dataclass(frozen=True)
class TrainingSet:
    """The cells to learn from."""

    space: Features
    labels: LabelSet
    cell_types: list[str]
    rows: np.ndarray
    features: np.ndarray
    codes: np.ndarray
    """Positions in `cell_types`."""

    @classmethod
    def gather(cls, space: Features, labels: LabelSet) -> Self:
        """The training set, however small."""
        rows = np.flatnonzero(labels.trainable)
        # In order of name, so that the order of the table's rows does not change the model.
        rows, features = space.of(rows[space.table.obs_names[rows].argsort()])
        codes, names = pd.factorize(labels.labels[rows].astype(object), sort=True)
        if len(names) > MOST_TYPES:
            raise ValueError(
                f"obs[{labels.question.label!r}] has {len(names):,} different labels, and the limit is {MOST_TYPES} "
                "types. Is it the column of cell types?"
            )
        return cls(space, labels, list(names), rows, features, codes)

    def thinned(self, most: int, rng: np.random.Generator) -> Self:
        """At most `most` of the cells, evenly from the types."""
        kept = evenly(self.codes, most, rng)
        return replace(self, rows=self.rows[kept], features=self.features[kept], codes=self.codes[kept])

    def tissue(self) -> np.ndarray:
        """The features of some random cells that are not among them."""
        rows = np.setdiff1d(obs.survey(self.space.table), self.rows)
        return self.space.of(rows[~self.labels.excluded[rows]])[1]


@dataclass(frozen=True)
class Fit:
    """What follows from a training set. Each part is computed when first used, so choosing cells pays for no folds."""

    training: TrainingSet
    spec: ClassifierSpec
    rng: np.random.Generator
    n_jobs: int | None = None

    @cached_property
    def classifier(self) -> Classifier:
        """Fitted on every labelled cell."""
        return self.spec.fit(self.training.features, self.training.codes, len(self.training.cell_types), self.rng)

    @cached_property
    def out_of_fold(self) -> tuple[np.ndarray, np.ndarray]:
        """The default folds, and every labelled cell's votes from the other folds."""
        return self.cross_validated(None, None, self.rng)

    @cached_property
    def model(self) -> Model:
        """The classifier, calibrated by the out-of-fold votes, with all that it needs to type other tables."""
        space, features, codes = self.training.space, self.training.features, self.training.codes
        votes, classifier, cell_types = self.out_of_fold[1], self.classifier, self.training.cell_types
        examples = evenly(codes, _EXAMPLES, self.rng)
        return Model(
            cell_types=cell_types,
            importance=marker_importance(classifier, features[examples], codes[examples], len(cell_types), self.rng),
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
            power=fit_power(votes, codes) * selection_factor(votes, classifier.predict_proba(self.training.tissue())),
            examples=features[examples],
            fingerprints=np.sort(space.fingerprints(self.training.rows)),
            training=self.digest,
        )

    @property
    def digest(self) -> str:
        """A short text that tells this training set and method from any other."""
        training = self.training
        described = training.features.tobytes() + training.codes.tobytes()
        return hashlib.sha256(described + str((training.cell_types, self.spec)).encode()).hexdigest()[:16]

    def cross_validated(
        self, n_folds: int | None, groupby: str | None, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """Folds, stratified or grouped, and the out-of-fold votes."""
        training = self.training
        groups = None if groupby is None else obs.groups(training.space.table, groupby, "groupby").codes[training.rows]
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
        return folds, out_of_fold(self.spec, training.features, training.codes, folds, rng, self.n_jobs)


def fit(
    cells: CellTable, labels: LabelSet, spec: ClassifierSpec, rng: int | np.random.Generator | None, n_jobs: int | None
) -> Fit:
    """The fit to a table's labels, if it has enough of them."""
    obs.check_unique_cells(cells.table)
    training, label_key = TrainingSet.gather(Features.to_train(cells), labels), labels.question.label
    if not training.cell_types:
        raise ValueError(
            f"There are no labels to learn from in obs[{label_key!r}]; Unknown, audit, excluded and unmeasured cells "
            "do not count. "
            f"Label cells with {named('ff.tl.annotate')} or {named('ff.pp.add_labels')}, "
            f"or name a column with {named('label_key')}."
        )
    if len(training.cell_types) == 1:
        raise ValueError(
            f"Every label is of one type, {training.cell_types[0]!r}, and a model needs at least two. "
            "Label some cells of another type, if only as 'Other'."
        )
    check_distinct(training.cell_types, label_key)
    return Fit(training, spec, np.random.default_rng(rng), n_jobs)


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
