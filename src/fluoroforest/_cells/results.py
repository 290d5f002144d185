"""The record of a model's results in ``uns``: storing fields, and reading them back as snapshots."""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from .._utils import keys
from .._utils.messages import warn
from . import obs
from .table import detach

FORMAT_VERSION = 1

_MADE_BY = {
    keys.MODEL: "ff.tl.classify or ff.tl.predict",
    keys.EXPECTED_ACCURACY: "ff.tl.classify or ff.tl.predict",
    keys.CV: "ff.tl.classify or ff.tl.cross_validate",
    keys.EVALUATION: "ff.tl.evaluate",
    keys.AUDIT_RESULT: "ff.tl.audit",
    keys.LEARNING_CURVE: "ff.tl.learning_curve",
}


def record(table: AnnData, key: str = keys.DEFAULT) -> dict[str, Any]:
    """A shallow copy of ``uns[key]``; empty if there is none."""
    if not isinstance(key, str) or not key or keys.escape(key) != key:
        raise ValueError(f"The key {key!r} cannot name stored results. Use letters, digits and underscores.")
    found = table.uns.get(key)
    if found is None:
        return {}
    if not isinstance(found, Mapping) or keys.VERSION not in found:
        raise ValueError(f"uns[{key!r}] holds something other than fluoroforest's results. Choose another key.")
    if found[keys.VERSION] > FORMAT_VERSION:
        raise ValueError(
            f"uns[{key!r}] has format version {found[keys.VERSION]}, from a newer fluoroforest. "
            f"This one reads up to version {FORMAT_VERSION}: upgrade fluoroforest."
        )
    return dict(found)


def store(table: AnnData, key: str, fields: Mapping[str, Any], label_key: str | None = None) -> None:
    """Set fields of ``uns[key]``; None removes one. With `label_key`, note the labels that they follow from."""
    found = record(table, key)
    used = {field: note for field, note in found.get(keys.LABELS_USED, {}).items() if field not in fields}
    if label_key is not None:
        digests = {audit: _digest(table, label_key, audit) for audit in {f == keys.AUDIT_RESULT for f in fields}}
        for field in (field for field, value in fields.items() if value is not None):
            used[field] = {"label_key": label_key, "digest": digests[field == keys.AUDIT_RESULT]}
    merged = {**found, **fields, keys.VERSION: FORMAT_VERSION, keys.LABELS_USED: used}
    detach(table)
    table.uns[key] = {field: value for field, value in merged.items() if value is not None}


def store_params(table: AnnData, step: str, params: Mapping[str, Any], key: str = keys.DEFAULT) -> None:
    """Note the arguments of a step, for the methods paragraph of a report."""
    # As JSON, since uns cannot save tuples, None or names with a slash.
    text = json.dumps(params, default=lambda value: value.tolist() if hasattr(value, "tolist") else str(value))
    store(table, key, {keys.PARAMS: {**record(table, key).get(keys.PARAMS, {}), step: text}})


def load_params(table: AnnData, key: str = keys.DEFAULT) -> dict[str, dict[str, Any]]:
    """The arguments of each step that has run."""
    return {step: json.loads(text) for step, text in record(table, key).get(keys.PARAMS, {}).items()}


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
    return note is not None and note["digest"] != _digest(table, note["label_key"], field == keys.AUDIT_RESULT)


def calls(table: AnnData, key: str = keys.DEFAULT) -> pd.Categorical:
    """The answer for every cell, with a warning if the labels have changed since."""
    if keys.cell_type(key) not in table.obs:
        raise ValueError(f"There are no calls in obs[{keys.cell_type(key)!r}]. Run {_MADE_BY[keys.MODEL]} first.")
    if keys.MODEL in record(table, key):
        load(table, keys.MODEL, key)
    return obs.as_names(table.obs[keys.cell_type(key)])


def _digest(table: AnnData, label_key: str, with_audit_cells: bool) -> str:
    """A fingerprint of which cell has which label, whatever the order of rows."""
    labels = obs.labels_or_default(table, label_key)
    rows = np.flatnonzero((labels.codes >= 0) & (with_audit_cells | ~obs.flag(table, keys.AUDIT)))
    types = pd.util.hash_array(labels.categories.to_numpy(dtype=object), categorize=False) | np.uint64(1)
    return f"{obs.name_hashes(table, rows) @ types[labels.codes[rows]]:016x}"
