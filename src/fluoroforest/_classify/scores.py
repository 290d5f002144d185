"""Scores on labelled cells, in the form that ``uns`` holds."""

from typing import Any, Literal

import numpy as np
from anndata import AnnData

from .._cells import obs, results
from .._learning.calibration import fit_power, sharpen
from .._learning.classifier import ClassifierSpec
from .._learning.validation import N_FOLDS, confusion_matrix, grouped_folds, out_of_fold, stratified_folds
from .._utils import keys
from .._utils.messages import check_choice
from .fit import Labelled

Scores = Literal["cv", "evaluation"]

_MOST_SUSPECTS = 2_000


def cross_validated(
    labelled: Labelled,
    method: ClassifierSpec,
    n_folds: int | None,
    groupby: str | None,
    rng: np.random.Generator,
    n_jobs: int | None,
) -> tuple[np.ndarray, np.ndarray]:
    """Folds, stratified or grouped, and the out-of-fold votes."""
    groups = None if groupby is None else obs.groups(labelled.space.table, groupby, "groupby").codes[labelled.rows]
    most = len(labelled.rows) if groups is None else len(np.unique(groups))
    n_folds = min(N_FOLDS, max(most, 2)) if n_folds is None else n_folds
    if not isinstance(n_folds, int | np.integer) or n_folds < 2:
        raise ValueError(f"n_folds={n_folds!r} is not a number of folds. Give a whole number of 2 or more.")
    if n_folds > most:
        units = "labelled cells" if groups is None else f"groups of obs[{groupby!r}] with labels"
        raise ValueError(f"{n_folds} folds need as many {units}, but there are {most}. Label more, or lower n_folds.")
    folds = stratified_folds(labelled.codes, n_folds, rng) if groups is None else grouped_folds(groups, n_folds)
    return folds, out_of_fold(method, labelled.features, labelled.codes, folds, rng, n_jobs)


def store_cv(
    labelled: Labelled, method: ClassifierSpec, folds: np.ndarray, votes: np.ndarray, groupby: str | None, key: str
) -> None:
    """Store a cross-validation: its scores, and the labels that it doubts."""
    table = labelled.space.table
    codes, calls = labelled.codes, votes.argmax(axis=1)
    probabilities = sharpen(votes.copy(), fit_power(votes, codes))
    doubt = probabilities.max(axis=1) - probabilities[np.arange(len(codes)), codes]
    # A type's only label is always called wrongly, which says nothing against it.
    suspects = np.flatnonzero((calls != codes) & (np.bincount(codes)[codes] > 1))
    suspects = suspects[np.argsort(-doubt[suspects], kind="stable")[:_MOST_SUSPECTS]]
    record = {
        **scores_record(labelled.cell_types, codes, calls, folds),
        "groupby": groupby or "",
        "training": labelled.digest(method),
        "suspects": {
            "cell": table.obs_names[labelled.rows[suspects]].to_numpy(dtype=object),
            "label": codes[suspects],
            "suggested": calls[suspects],
            "score": doubt[suspects],
        },
    }
    results.store(table, key, {keys.CV: record}, labelled.label_key)
    results.store_params(
        table, "cross_validate", {"n_folds": record["n_folds"], "groupby": groupby, **vars(method)}, key
    )


def scores_record(cell_types: list[str], labels: np.ndarray, calls: np.ndarray, folds: np.ndarray) -> dict[str, Any]:
    """The confusion matrix, and accuracy over the folds."""
    accuracy = np.bincount(folds, labels == calls) / np.bincount(folds)
    return {
        "cell_types": np.array(cell_types, dtype=object),
        "confusion": confusion_matrix(labels, calls, len(cell_types)),
        "fold_accuracy": accuracy,
        "accuracy": float(accuracy.mean()),
        "accuracy_sd": float(accuracy.std(ddof=1)) if len(accuracy) > 1 else np.nan,
        "n_folds": len(accuracy),
    }


def load_scores(table: AnnData, scores: Scores, key: str) -> dict[str, Any]:
    """The stored scores of cross-validation or of evaluation."""
    check_choice("scores", scores, [keys.CV, keys.EVALUATION])
    return results.load(table, scores, key)
