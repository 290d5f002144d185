"""Results that follow from labels: noting which, and reading them back with a warning if those have changed."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from .._cells import obs, results
from .._cells.results import load_params, model_keys, record
from .._utils import keys
from .._utils.messages import warn
from . import states
from .label_set import LabelSet

_MADE_BY = {
    keys.MODEL: "ff.tl.classify or ff.tl.predict",
    keys.RULE: "ff.tl.classify",
    keys.EXPECTED_ACCURACY: "ff.tl.classify or ff.tl.predict",
    keys.CV: "ff.tl.classify or ff.tl.cross_validate",
    keys.EVALUATION: "ff.tl.evaluate",
    keys.AUDIT_RESULT: "ff.tl.audit",
    keys.LEARNING_CURVE: "ff.tl.learning_curve",
}


def store(labels: LabelSet, key: str, fields: Mapping[str, Any]) -> None:
    """Set fields of ``uns[key]``, and note the labels that they follow from. None removes one."""
    digests = {audit: labels.digest(audit) for audit in {field == keys.AUDIT_RESULT for field in fields}}
    notes = {
        field: {"label_key": labels.question.label, "digest": digests[field == keys.AUDIT_RESULT]}
        for field, value in fields.items()
        if value is not None
    }
    results.store(labels.table, key, fields, notes)


def load(table: AnnData, field: str, key: str = keys.DEFAULT) -> Any:
    """One field of ``uns[key]``, with a warning if the labels have changed since it was computed."""
    found = record(table, key)
    if field not in found:
        raise ValueError(f"There is no {field!r} in uns[{key!r}]. Run {_MADE_BY[field]} first.")
    if is_stale(table, field, key):
        warn(f"The labels have changed since these results were computed. Run {_MADE_BY[field]} again to update them.")
    return found[field]


def is_stale(table: AnnData, field: str, key: str = keys.DEFAULT) -> bool:
    """Whether the labels differ from those that a field was computed from."""
    note = record(table, key).get(keys.LABELS_USED, {}).get(field)
    if note is None:
        return False
    return note["digest"] != LabelSet.or_default(table, note["label_key"], key).digest(field == keys.AUDIT_RESULT)


def calls(table: AnnData, key: str = keys.DEFAULT) -> pd.Categorical:
    """The answer for every cell, with a warning if the labels have changed since."""
    if keys.cell_type(key) not in table.obs:
        raise ValueError(f"There are no calls in obs[{keys.cell_type(key)!r}]. Run {_MADE_BY[keys.MODEL]} first.")
    for field in {keys.MODEL, keys.RULE} & set(record(table, key)):
        load(table, field, key)
    return obs.as_names(table.obs[keys.cell_type(key)])


def _label_columns(table: AnnData) -> set[str]:
    """The ``obs`` columns of labels, among them the user's own that a model learnt from."""
    steps = [step for key in model_keys(table) for step in load_params(table, key).values()]
    answers = (LabelSet.of(table, state=marker).question.label for marker in states.declared(table))
    return {keys.LABEL, *answers, *(str(step.get("label_key")) for step in steps)} & set(table.obs.columns)


def decided_cells(table: AnnData) -> np.ndarray:
    """Which cells a person has labelled or excluded."""
    return np.any([obs.excluded(table), *(LabelSet.of(table, name).seen for name in _label_columns(table))], axis=0)
