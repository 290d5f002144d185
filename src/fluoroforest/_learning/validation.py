"""Cross-validation: folds, out-of-fold votes and scores."""

from collections.abc import Callable

import numpy as np

from .._utils.messages import progress
from .._utils.parallel import thread_map
from .classifier import Classifier

N_FOLDS = 5


def stratified_folds(codes: np.ndarray, n_folds: int, rng: np.random.Generator) -> np.ndarray:
    """A fold for every cell, dealt out type by type. Unlike scikit-learn's, it takes types with few cells."""
    folds = np.empty(len(codes), dtype=int)
    folds[np.lexsort((rng.random(len(codes)), codes))] = np.arange(len(codes)) % n_folds
    return folds


def grouped_folds(groups: np.ndarray, n_folds: int) -> np.ndarray:
    """A fold for every cell that keeps each group whole."""
    from sklearn.model_selection import GroupKFold

    folds = np.empty(len(groups), dtype=int)
    for fold, (_, held_out) in enumerate(GroupKFold(n_folds).split(groups, groups=groups)):
        folds[held_out] = fold
    return folds


def out_of_fold(
    fit_without: Callable[[int, np.random.Generator], Classifier],
    features: np.ndarray,
    folds: np.ndarray,
    n_types: int,
    rng: np.random.Generator,
    n_jobs: int | None = None,
) -> np.ndarray:
    """Every cell's votes from a classifier that was fitted without its fold."""
    rngs = rng.spawn(folds.max(initial=-1) + 1)
    votes = np.empty((len(folds), n_types), dtype=np.float32)

    def run(fold: int) -> None:
        votes[folds == fold] = fit_without(fold, rngs[fold]).predict_proba(features[folds == fold])

    list(progress(thread_map(run, range(len(rngs)), n_jobs), "Cross-validating", len(rngs)))
    return votes


def confusion_matrix(labels: np.ndarray, calls: np.ndarray, n_types: int) -> np.ndarray:
    """Counts of cells, labels × calls."""
    return np.bincount(labels.astype(int) * n_types + calls, minlength=n_types**2).reshape(n_types, n_types)


def type_scores(confusion: np.ndarray) -> dict[str, np.ndarray]:
    """Precision, recall, F1 and the number of labels of each type. A ratio of no cells is 0."""
    right, called, labelled = np.diag(confusion), confusion.sum(axis=0), confusion.sum(axis=1)
    return {
        "precision": right / np.maximum(called, 1),
        "recall": right / np.maximum(labelled, 1),
        "f1": 2 * right / np.maximum(called + labelled, 1),
        "support": labelled,
    }
