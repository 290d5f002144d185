"""From a table's labels to a model."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from anndata import AnnData

from .._cells import obs
from .._learning.calibration import fit_power, selection_factor
from .._learning.classifier import ClassifierSpec, marker_importance
from .._learning.model import Model
from .._learning.selection import evenly
from .._utils import keys
from .._utils.messages import listed
from .features import Features, survey

MOST_TYPES = 200
_EXAMPLES = 1_000


@dataclass(frozen=True)
class Labelled:
    """The cells to learn from."""

    space: Features
    label_key: str
    cell_types: list[str]
    rows: np.ndarray
    features: np.ndarray
    codes: np.ndarray
    """Positions in `cell_types`."""

    def tissue(self) -> np.ndarray:
        """The features of some random cells that are not among them."""
        return self.space.of(np.setdiff1d(survey(self.space.table), self.rows))[1]

    def digest(self, method: ClassifierSpec) -> str:
        """A short text that tells this training set and method from any other."""
        described = self.features.tobytes() + self.codes.tobytes() + str((self.cell_types, method)).encode()
        return hashlib.sha256(described).hexdigest()[:16]


def usable_labels(table: AnnData, label_key: str) -> pd.Categorical:
    """The labels that name a type, on cells that are neither excluded nor in the audit."""
    labels = obs.labels(table, label_key)
    barred = obs.excluded(table) | obs.flag(table, keys.AUDIT) | (labels == keys.UNKNOWN)
    return pd.Categorical.from_codes(np.where(barred, -1, labels.codes), dtype=labels.dtype, validate=False)


def labelled_cells(
    table: AnnData, label_key: str = keys.LABEL, markers: Sequence[str] | None = None, layer: str | None = None
) -> Labelled:
    """The training set of a table, if it has one that a model can be fitted to."""
    obs.check_unique_cells(table)
    labelled = gather(Features.to_train(table, markers, layer), label_key)
    if not labelled.cell_types:
        raise ValueError(
            f"There are no labels to learn from in obs[{label_key!r}]; Unknown, audit, excluded and unmeasured cells "
            "do not count. Label cells with ff.tl.annotate or ff.pp.add_labels, or name a column with label_key=."
        )
    if len(labelled.cell_types) == 1:
        raise ValueError(
            f"Every label is of one type, {labelled.cell_types[0]!r}, and a model needs at least two. "
            "Label some cells of another type, if only as 'Other'."
        )
    check_distinct(labelled.cell_types, label_key)
    return labelled


def gather(space: Features, label_key: str) -> Labelled:
    """The training set, however small."""
    labels = usable_labels(space.table, label_key)
    rows = np.flatnonzero(labels.codes >= 0)
    # In order of name, so that the order of the table's rows does not change the model.
    rows, features = space.of(rows[space.table.obs_names[rows].argsort()])
    codes, names = pd.factorize(labels[rows].astype(object), sort=True)
    if len(names) > MOST_TYPES:
        raise ValueError(
            f"obs[{label_key!r}] has {len(names):,} different labels, and the limit is {MOST_TYPES} types. "
            "Is it the column of cell types?"
        )
    return Labelled(space, label_key, list(names), rows, features, codes)


def fit_model(labelled: Labelled, method: ClassifierSpec, votes: np.ndarray, rng: np.random.Generator) -> Model:
    """Fit on every labelled cell, calibrated by their out-of-fold `votes`."""
    space, features, codes, n_types = labelled.space, labelled.features, labelled.codes, len(labelled.cell_types)
    classifier = method.fit(features, codes, n_types, rng)
    examples = evenly(codes, _EXAMPLES, rng)
    return Model(
        cell_types=labelled.cell_types,
        importance=marker_importance(classifier, features[examples], codes[examples], n_types, rng),
        params={
            "label_key": labelled.label_key,
            "layer": None if space.layer == keys.RAW else space.layer,
            "markers": space.recipe.markers,
            **vars(method),
            "n_trees": len(classifier.forest.roots),
        },
        measurement=json.loads(space.table.uns.get(keys.QUANTIFY, "{}")),
        recipe=space.recipe,
        source=space.source,
        classifier=classifier,
        power=fit_power(votes, codes) * selection_factor(votes, classifier.predict_proba(labelled.tissue())),
        examples=features[examples],
        fingerprints=np.sort(space.fingerprints(labelled.rows)),
        training=labelled.digest(method),
    )


def check_distinct(cell_types: list[str], label_key: str) -> None:
    """Refuse names that would share a column of probabilities; they are nearly always one type typed two ways."""
    columns = pd.Index([keys.escape(name).casefold() for name in cell_types])
    if alike := [repr(name) for name, twin in zip(cell_types, columns.duplicated(keep=False), strict=True) if twin]:
        raise ValueError(
            f"These types in obs[{label_key!r}] differ only in case or spacing: {listed(alike)}. "
            "Spell each type one way, or give them names that differ more."
        )
