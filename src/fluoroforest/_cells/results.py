"""The record of a model's results in ``uns``: its fields, and the arguments of each step."""

import json
from collections.abc import Mapping
from typing import Any

from anndata import AnnData

from .._utils import keys
from .table import detach

FORMAT_VERSION = 2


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


def store(table: AnnData, key: str, fields: Mapping[str, Any], notes: Mapping[str, Any] | None = None) -> None:
    """Set fields of ``uns[key]``; None removes one. `notes` say which labels a field follows from."""
    found = record(table, key)
    used = {field: note for field, note in found.get(keys.LABELS_USED, {}).items() if field not in fields}
    merged = {**found, **fields, keys.VERSION: FORMAT_VERSION, keys.LABELS_USED: {**used, **(notes or {})}}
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


def model_keys(table: AnnData) -> list[str]:
    """The keys of ``uns`` that hold a model's results."""
    return [k for k, v in table.uns.items() if isinstance(v, Mapping) and {keys.VERSION, keys.LABELS_USED} <= set(v)]
