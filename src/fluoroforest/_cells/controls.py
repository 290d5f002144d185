"""Leaving instrument controls, blanks and empty channels out of the default features."""

import numpy as np
from anndata import AnnData

from .._utils import keys
from .._utils.messages import listed, log
from .kinds import kinds
from .matrix import dense

_VALUES_AT_ONCE = 1 << 22


def mark_features(table: AnnData) -> None:
    """Set ``var["ff_kind"]`` and ``var["ff_feature"]``, which is False for controls and empty channels; log those."""
    table.var[keys.KIND] = kinds(table)
    controls = (table.var[keys.KIND] == keys.CONTROL).to_numpy(dtype=bool)
    empty = _empty_columns(table) & ~controls
    table.var[keys.FEATURE] = ~(controls | empty)
    unused = {"controls and blanks": table.var_names[controls], "empty channels": table.var_names[empty]}
    if found := [f"{kind} ({listed(names, 20)})" for kind, names in unused.items() if len(names)]:
        log.info("Left out of the default features: %s. See var[%r].", " and ".join(found), keys.FEATURE)


def _empty_columns(table: AnnData) -> np.ndarray:
    """Which columns are zero or missing in every cell."""
    if table.X is None or not table.n_obs:
        return np.zeros(table.n_vars, dtype=bool)
    empty = np.ones(table.n_vars, dtype=bool)
    start, step = 0, 256  # the first few cells nearly always settle it
    while start < table.n_obs and empty.any():
        empty &= ~(np.abs(dense(table.X[start : start + step])) > 0).any(axis=0)
        start, step = start + step, max(256, _VALUES_AT_ONCE // table.n_vars)
    return empty
