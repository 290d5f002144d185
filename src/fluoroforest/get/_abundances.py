from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from .._cells import obs, results
from .._cells.table import Data, get_table
from .._classify.audit import AuditTable, called_counts
from .._labels import snapshots
from .._labels.label_set import LabelSet
from .._learning import audit_intervals
from .._utils import keys
from .._utils.docs import shared_arguments
from .._utils.messages import warn


@shared_arguments
def abundances(
    data: Data, *, groupby: str | None = None, key: str = keys.DEFAULT, table_key: str | None = None
) -> pd.DataFrame:
    """The share of each type: as called and, after :func:`fluoroforest.tl.audit`, corrected for the model's errors.

    Parameters
    ----------
    data
    groupby
        An ``obs`` column, such as ``"sample"``, for shares within each of its groups. A group's own audit cells
        are few, so these figures also assume that it errs roughly as the others do, in proportion to the model's
        doubts. They do not hold for a sample on which the model is confidently wrong.
    key
    table_key

    Returns
    -------
    A frame indexed by type, or by group and type, of shares of the cells that are not excluded. ``called`` is the
    share in ``ff_cell_type``, ``estimate`` the corrected share, and ``low`` to ``high`` its 95% interval. The last
    three are missing without an audit, which ``attrs["audited"]`` tells, and for Unknown, which is no type of cell.

    Examples
    --------
    >>> import fluoroforest as ff
    >>> cells = ff.datasets.cells()
    >>> cells.obs["ff_label"] = cells.obs["cell_type"].sample(300, random_state=0)
    >>> ff.tl.classify(cells)
    >>> by_sample = ff.get.abundances(cells, groupby="sample")["called"].unstack()
    """
    table = get_table(data, table_key)
    calls = snapshots.calls(table, key)
    groups = None if groupby is None else obs.groups(table, groupby, "groupby")
    counts = called_counts(table, calls, groups)
    group_names = pd.Index([""] if groups is None else groups.categories, name=groupby)
    sizes = np.maximum(counts.sum(axis=1, keepdims=True), 1)
    columns = {"called": pd.DataFrame(counts / sizes, group_names, calls.categories)}
    types = [name for name in calls.categories if name != keys.UNKNOWN]

    if audit := _audit_of(table, key, by_group=groups is not None):
        audited, shares = list(map(str, audit["cell_types"])), audit["abundances"]
        if groups is not None:
            cells = AuditTable(LabelSet.of(table, audit["label_key"]), key)
            found = audit_intervals.abundances(cells.census(groups))
            audited, shares = cells.types, {name: count / sizes for name, count in found._asdict().items()}
        types = list(dict.fromkeys(types + audited))
        columns |= {name: pd.DataFrame(np.atleast_2d(share), group_names, audited) for name, share in shares.items()}
    if keys.UNKNOWN in calls.categories and columns["called"][keys.UNKNOWN].any():
        types.append(keys.UNKNOWN)

    index = pd.MultiIndex.from_product([group_names[counts.any(axis=1)], types], names=[groupby, "cell_type"])
    frame = pd.DataFrame({name: wide.stack().reindex(index) for name, wide in columns.items()})
    frame = frame.reindex(columns=["called", "estimate", "low", "high"]).fillna({"called": 0})
    frame = frame.droplevel(0) if groups is None else frame
    frame.attrs["audited"] = bool(audit)
    return frame


def _audit_of(table: AnnData, key: str, by_group: bool) -> Mapping[str, Any] | None:
    if keys.AUDIT_RESULT not in results.record(table, key):
        return None
    audited, present = results.record(table, key)[keys.AUDIT_RESULT]["n_cells"], (~obs.excluded(table)).sum()
    if audited != present:
        warn(f"The audit was of {audited:,} cells, but there are now {present:,}. Run ff.tl.audit again for estimates.")
        return None
    audit = snapshots.load(table, keys.AUDIT_RESULT, key)
    # Figures by group are read off the labels, which must still be those that were audited.
    return None if by_group and snapshots.is_stale(table, keys.AUDIT_RESULT, key) else audit
