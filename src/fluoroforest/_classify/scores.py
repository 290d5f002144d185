"""Scores on labelled cells, in the form that ``uns`` holds."""

from typing import Any, Literal

import numpy as np
from anndata import AnnData

from .._cells import results
from .._labels import snapshots
from .._learning.validation import confusion_matrix
from .._utils import keys
from .._utils.messages import check_choice
from .fit import Fit, suspects_of

Scores = Literal["cv", "evaluation"]


def store_cv(fit: Fit, folds: np.ndarray, votes: np.ndarray, groupby: str | None, key: str) -> None:
    """Store a cross-validation: its scores, and the labels that it doubts."""
    training, table = fit.training, fit.training.space.table
    codes, calls = training.codes, votes.argmax(axis=1)
    suspects, doubt = suspects_of(votes, codes)
    # A type that only the marker table knows has no score.
    used, recoded = np.unique([codes, calls], return_inverse=True)
    codes, calls = recoded.reshape(2, -1)
    record = {
        **scores_record([training.cell_types[i] for i in used], codes, calls, folds),
        "groupby": groupby or "",
        "training": fit.digest,
        "suspects": {
            "cell": table.obs_names[training.rows[suspects]].to_numpy(dtype=object),
            "label": codes[suspects],
            "suggested": calls[suspects],
            "score": doubt,
        },
    }
    snapshots.store(training.labels, key, {keys.CV: record})
    results.store_params(
        table, "cross_validate", {"n_folds": record["n_folds"], "groupby": groupby, **vars(fit.spec)}, key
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
    return snapshots.load(table, scores, key)
