"""Applying a model to every cell of a table, and storing its calls."""

import hashlib
from functools import partial

import numpy as np
import pandas as pd
from anndata import AnnData

from .._cells import obs, results
from .._cells.colors import store_categories, type_colors
from .._cells.matrix import map_blocks, marker_columns, stored_matrix
from .._cells.table import detach
from .._labels import audit_design, snapshots
from .._labels.label_set import LabelSet
from .._labels.type_tree import TypeTree
from .._learning.model import Model, from_stored, to_stored
from .._utils import keys
from .._utils.messages import log
from . import levels
from .drift import warn_of_drift
from .features import Features


def check_model(model: object) -> None:
    """Refuse what is not a model."""
    if not isinstance(model, Model):
        raise TypeError(
            f"Expected a Model, but got {type(model).__name__}. Get one from ff.tl.train or ff.Model.load(path)."
        )


def check_min_confidence(min_confidence: float) -> None:
    """Refuse a threshold that is not a probability."""
    if not 0 <= min_confidence <= 1:
        raise ValueError(f"min_confidence={min_confidence!r} is not a probability. Give a number from 0 to 1.")


def stored_model(table: AnnData, key: str) -> Model | None:
    """The model whose calls the table holds."""
    stored = results.record(table, key).get(keys.MODEL)
    return None if stored is None else from_stored(stored, f"uns[{key!r}]")


def model_digest(model: Model) -> str:
    """A short text that tells models apart."""
    forest = model.classifier.forest
    parts = (forest.threshold, forest.children, model.fingerprints, model.recipe.center)
    return hashlib.sha256(b"".join(part.tobytes() for part in parts) + str(model.cell_types).encode()).hexdigest()[:16]


def call_cells(
    space: Features, known: LabelSet, model: Model, min_confidence: float, key: str, n_jobs: int | None
) -> None:
    """Predict every cell, and replace all of a model's outputs."""
    table, label_key = space.table, known.question.label
    if label_key in (keys.cell_type(key), keys.predicted(key)):
        raise ValueError(
            f"The calls would overwrite the labels in obs[{label_key!r}]. "
            "Choose another key_added=, or copy the labels to another column and name that."
        )
    if model.parents and not known.tree.parents:
        TypeTree(model.parents).store(table)
        known = LabelSet(table, known.question)
    labels, excluded = known.labels, known.excluded
    outdated = _scores_of_other_models(table, model, key)
    drift = np.array(warn_of_drift(space, model), dtype=object)
    called, confidence, columns = _predict(space, model, n_jobs)

    names = [*sorted({*model.cell_types, *labels.categories, *known.tree.inner} - {keys.UNKNOWN}), keys.UNKNOWN]
    unknown = len(names) - 1
    predicted = _recode(called, model.cell_types, names, unknown)
    answer, doubtful = predicted.copy(), np.flatnonzero(~(confidence >= min_confidence))
    answer[doubtful] = levels.backed_off(known.tree, names, doubtful, model.cell_types, columns, min_confidence)
    given = _recode(labels.codes, list(labels.categories), names, unknown)
    given = levels.likeliest_leaves(known.tree, names, given, model.cell_types, columns)
    answer = np.where(excluded, unknown, np.where(given != unknown, given, answer))
    counted = ~excluded & (called >= 0)
    expected = float(confidence[counted].mean(dtype=np.float64)) if counted.any() else np.nan
    colors = type_colors(table, names, key)
    if keys.AUDIT_RESULT in results.record(table, key) and not _same_calls(table, key, predicted, names):
        outdated.append(keys.AUDIT_RESULT)

    audit_design.settle(known)
    detach(table)
    for name in [name for name in table.obs if str(name).startswith(keys.probability("", key))]:
        del table.obs[name]
    for name, codes in ((keys.cell_type(key), answer), (keys.predicted(key), predicted)):
        store_categories(table, name, obs.as_names(pd.Categorical.from_codes(codes, names)), colors)
    levels.store_levels(table, known.tree, key)
    table.obs[keys.confidence(key)] = confidence
    for name in model.cell_types:
        table.obs[keys.probability(name, key)] = columns.pop(0)  # one at a time, since pandas copies each

    results.store(table, key, {**dict.fromkeys(outdated), keys.DRIFT: drift if len(drift) else None})
    results.store(
        table, key, {keys.NO_ESTIMATE: model.no_estimate or None, keys.PROVISIONAL: model.provisional or None}
    )
    estimate = None if model.no_estimate else expected
    snapshots.store(known, key, {keys.MODEL: to_stored(model), keys.EXPECTED_ACCURACY: estimate})
    if model.no_estimate:
        log.info(f"There is no expected accuracy. {model.no_estimate}")
    results.store_params(table, "train", model.params, key)
    results.store_params(table, "predict", {"min_confidence": min_confidence, "label_key": label_key}, key)


def _scores_of_other_models(table: AnnData, model: Model, key: str) -> list[str]:
    """The stored fields that do not describe this model."""
    found, outdated = results.record(table, key), []
    if found.get(keys.EVALUATION, {}).get("model") != model_digest(model):
        outdated.append(keys.EVALUATION)
    return outdated + [f for f in (keys.CV, keys.LEARNING_CURVE) if found.get(f, {}).get("training") != model.training]


def _same_calls(table: AnnData, key: str, codes: np.ndarray, names: list[str]) -> bool:
    """An audit is of calls, which even the same model changes when it is given other values."""
    before = table.obs.get(keys.predicted(key))
    return before is not None and np.array_equal(obs.as_names(before).set_categories(names).codes, codes)


def _predict(space: Features, model: Model, n_jobs: int | None) -> tuple[np.ndarray, np.ndarray, list[np.ndarray]]:
    """Each cell's type code (-1 without measurements), its probability, and one array of probabilities per type."""
    table = space.table
    called, confidence = np.empty(table.n_obs, dtype=np.int16), np.empty(table.n_obs, dtype=np.float32)
    columns = [np.empty(table.n_obs, dtype=np.float32) for _ in model.cell_types]
    work = partial(_predict_block, model, marker_columns(table, model.markers), space.staining)
    matrix = stored_matrix(table, space.layer)
    for rows, (codes, top, by_type) in map_blocks(work, matrix, space.batches.codes, "Typing cells", n_jobs):
        called[rows], confidence[rows] = codes, top
        for column, part in zip(columns, by_type, strict=True):
            column[rows] = part
    return called, confidence, columns


def _predict_block(
    model: Model, columns: np.ndarray, staining: np.ndarray, values: np.ndarray, batches: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    result = model.predict_proba(model.recipe.apply(values.take(columns, axis=1), staining, batches))
    return np.where(np.isnan(result[:, 0]), -1, result.argmax(axis=1)), result.max(axis=1), result.T


def _recode(codes: np.ndarray, old: list[str], new: list[str], missing: int) -> np.ndarray:
    return np.array([*map(new.index, old), missing], dtype=np.int16)[codes]
