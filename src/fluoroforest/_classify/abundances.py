"""The share of each type in groups of cells: as called, and as the stored audit corrects it."""

from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from .._cells import obs, results
from .._labels import snapshots
from .._labels.label_set import LabelSet
from .._learning import audit_intervals, group_tests
from .._utils import keys
from .._utils.messages import named, warn
from .audit import AuditTable
from .counts import count_answers, merged_types, naming_at

# Up to this share of a group's cells may lie outside the audit. They could be anything, and widen the intervals.
_MOST_UNCOVERED = 0.01


def audit_table(labels: LabelSet, key: str, level: int | None) -> AuditTable:
    """The audit of the calls that a table holds."""
    if keys.predicted(key) not in labels.table.obs:
        raise ValueError(f"There are no calls in obs[{keys.predicted(key)!r}]. Run ff.tl.classify first.")
    calls = obs.as_names(labels.table.obs[keys.predicted(key)])
    return AuditTable(labels, calls, naming_at(labels.table, level, merged_types(labels, key)))


def findings(cells: AuditTable, key: str, level: int | None, label_key: str) -> dict[str, Any]:
    """All that ``tl.audit`` stores."""
    shares = corrected(cells, key, np.zeros(len(cells.kept), np.int8), 1)
    return cells.accuracy() | {
        "depth": level or 0,
        "label_key": label_key,
        "cell_types": np.array(cells.types, dtype=object),
        "abundances": {name: frame.to_numpy()[0] for name, frame in shares.items()},
    }


def current_audit(
    table: AnnData, key: str, level: int | None = None, anew: bool = False
) -> tuple[dict[str, Any], AuditTable] | None:
    """The stored audit, if it is still of these cells. At another level, or `anew`, it is read off the labels."""
    if keys.AUDIT_RESULT not in results.record(table, key):
        return None
    stored = _complete(results.record(table, key)[keys.AUDIT_RESULT])
    cells = audit_table(LabelSet.or_default(table, stored["label_key"], key), key, level)
    audited, present = stored["n_cells"] + stored["n_uncovered"], cells.kept.sum()
    if audited != present:
        again = named("ff.tl.audit")
        warn(f"The audit was of {audited:,} cells, but there are now {present:,}. Run {again} again for estimates.")
        return None
    snapshots.load(table, keys.AUDIT_RESULT, key)
    types = set(map(str, stored["cell_types"])) - {keys.NOT_A_CELL}
    if not anew and stored["depth"] == (level or 0) and set(cells.types) <= types <= _names_in_use(table, key, cells):
        return stored, cells
    if snapshots.is_stale(table, keys.AUDIT_RESULT, key) or not (cells.drawn & cells.known).any():
        return None
    return findings(cells, key, level, stored["label_key"]), cells


def corrected(cells: AuditTable, key: str, groups: np.ndarray, n_groups: int) -> dict[str, pd.DataFrame]:
    """``estimate``, ``low`` and ``high`` as groups × types. They are missing where the audit does not reach."""
    found = audit_intervals.abundances(cells.census(key, groups, n_groups))
    sizes, outside = (np.bincount(groups[cells.kept] + 1, which, n_groups + 1)[1:] for which in (None, ~cells.covered))
    covered = (outside <= _MOST_UNCOVERED * sizes)[:, None]
    return {
        name: pd.DataFrame(np.where(covered, shares, np.nan), columns=cells.types)
        for name, shares in found._asdict().items()
    }


def add_sample_variation(
    shares: dict[str, pd.DataFrame], table: AnnData, answers: pd.Categorical, groups: np.ndarray, units: pd.Categorical
) -> None:
    """Widen the intervals of each group that holds several `units`, by how much those differ."""
    n_units = len(units.categories)
    pieces, pairs = pd.factorize(np.where(groups >= 0, groups.astype(np.intp) * n_units + units.codes, -1))
    counts = count_answers(table, answers, pieces, len(pairs))
    counts = counts[(pairs >= 0) & counts.any(axis=1)]
    for group, own in counts.groupby(pairs[counts.index] // n_units):
        if len(own) > 1:
            by_type = own.reindex(columns=shares["estimate"].columns, fill_value=0).to_numpy()
            below, above = group_tests.between_samples(by_type, own.sum(axis=1).to_numpy())
            estimate, low, high = (shares[name].loc[group] for name in audit_intervals.Interval._fields)
            shares["low"].loc[group] = np.maximum(estimate - np.hypot(estimate - low, below), 0)
            shares["high"].loc[group] = np.minimum(estimate + np.hypot(high - estimate, above), 1)


def _names_in_use(table: AnnData, key: str, cells: AuditTable) -> set[str]:
    """The types that a stored audit may have, unless some were merged since. Those that it never met may be gone."""
    stored = results.record(table, key)[keys.AUDIT_RESULT]
    never_met = np.asarray(stored["abundances"]["estimate"]) == 0
    return {*cells.types, *map(str, np.asarray(stored["cell_types"])[never_met])}


def _complete(stored: dict[str, Any]) -> dict[str, Any]:
    """With the fields that format 1 lacked."""
    can_call = stored["n_labelled"] / (stored["n_labelled"] + stored["n_unknown"])
    return {"callable": can_call, "depth": 0, "n_uncovered": 0, "n_not_cells": 0} | dict(stored)
