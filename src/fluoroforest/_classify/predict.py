"""Applying a model to every cell of a table, and storing its calls."""

import hashlib

import numpy as np
import pandas as pd
from anndata import AnnData

from .._cells import obs, results
from .._cells.colors import store_categories, type_colors
from .._cells.table import detach
from .._labels import audit_design, snapshots
from .._labels.label_set import LabelSet
from .._labels.level_columns import store_levels
from .._labels.type_tree import TypeTree
from .._learning.model import Model, from_stored, to_stored
from .._utils import keys
from .._utils.messages import log
from . import earlier_calls, levels
from .features import Features
from .routes import Routes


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


def call_cells(space: Features, known: LabelSet, model: Model, min_confidence: float, key: str) -> None:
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
    routes = Routes.plan(space, model, known.tree)
    called, confidence, columns = routes.predict()

    names = [*sorted({*model.cell_types, *labels.categories, *known.tree.inner} - {keys.UNKNOWN}), keys.UNKNOWN]
    unknown = len(names) - 1
    predicted = _recode(called, model.cell_types, names, unknown)
    routes.back_off(predicted, names, confidence, columns)
    answer, doubtful = predicted.copy(), np.flatnonzero(~(confidence >= min_confidence))
    answer[doubtful] = levels.backed_off(known.tree, names, doubtful, model.cell_types, columns, min_confidence)
    routes.back_off(answer, names)
    codes = {keys.cell_type(key): answer, keys.predicted(key): predicted}
    numbers = {keys.confidence(key): confidence}
    numbers |= {keys.probability(name, key): column for name, column in zip(model.cell_types, columns, strict=True)}
    earlier_calls.keep_signed_off(known, key, names, codes, numbers, routes.missing)
    given = _recode(labels.codes, list(labels.categories), names, unknown)
    given = levels.likeliest_leaves(known.tree, names, given, model.cell_types, columns)
    answer[:] = np.where(excluded, unknown, np.where(given != unknown, given, answer))
    counted = ~excluded & (predicted != unknown)
    if keys.NOT_A_CELL in names:
        counted &= answer != names.index(keys.NOT_A_CELL)
    expected = float(confidence[counted].mean(dtype=np.float64)) if counted.any() else np.nan
    colors = type_colors(table, names, key)
    if keys.AUDIT_RESULT in results.record(table, key) and not _same_calls(table, key, predicted, names):
        outdated.append(keys.AUDIT_RESULT)

    audit_design.settle(known)
    detach(table)
    for name in [name for name in table.obs if str(name).startswith(keys.probability("", key))]:
        del table.obs[name]
    earlier_calls.note_changes(known, key, pd.Categorical.from_codes(answer, names))
    for name, values in codes.items():
        store_categories(table, name, obs.as_names(pd.Categorical.from_codes(values, names)), colors)
    store_levels(table, known.tree, key)
    columns.clear()
    for name in list(numbers):
        table.obs[name] = numbers.pop(name)  # one at a time, since pandas copies each

    results.store(table, key, dict.fromkeys([*outdated, keys.DRIFT]))
    results.store(
        table, key, {keys.NO_ESTIMATE: model.no_estimate or None, keys.PROVISIONAL: model.provisional or None}
    )
    estimate = None if model.no_estimate else expected
    snapshots.store(known, key, {keys.MODEL: to_stored(model), keys.EXPECTED_ACCURACY: estimate})
    if model.no_estimate:
        log.info(f"There is no expected accuracy. {model.no_estimate}")
    results.store_params(table, "train", model.params, key)
    results.store_params(table, "predict", {"min_confidence": min_confidence, "label_key": label_key}, key)
    routes.store(key)


def _scores_of_other_models(table: AnnData, model: Model, key: str) -> list[str]:
    """The stored fields that do not describe this model."""
    found, outdated = results.record(table, key), []
    if found.get(keys.EVALUATION, {}).get("model") != model_digest(model):
        outdated.append(keys.EVALUATION)
    of_training = (keys.CV, keys.LEARNING_CURVE, keys.DISAGREEMENTS)
    return outdated + [field for field in of_training if found.get(field, {}).get("training") != model.training]


def _same_calls(table: AnnData, key: str, codes: np.ndarray, names: list[str]) -> bool:
    """An audit is of calls, which even the same model changes when it is given other values."""
    before = table.obs.get(keys.predicted(key))
    return before is not None and np.array_equal(obs.as_names(before).set_categories(names).codes, codes)


def _recode(codes: np.ndarray, old: list[str], new: list[str], missing: int) -> np.ndarray:
    return np.array([*map(new.index, old), missing], dtype=np.int16)[codes]
