from __future__ import annotations

import numpy as np
from anndata import AnnData

from .._cells import obs, results
from .._cells.table import CellTable, Data, copy_if, get_table
from .._classify.audit import AuditTable
from .._classify.features import Features
from .._classify.fit import check_distinct
from .._classify.predict import stored_model
from .._labels import snapshots
from .._labels.label_set import LabelSet
from .._learning import audit_intervals
from .._utils import keys
from .._utils.docs import shared_arguments
from .._utils.messages import log, named, warn

# How often a truly uniform draw may be refused as uneven.
_FALSE_ALARMS = 1e-6


@shared_arguments
def audit(
    data: Data,
    *,
    label_key: str = keys.LABEL,
    key: str = keys.DEFAULT,
    table_key: str | None = None,
    copy: bool = False,
) -> Data | None:
    """Measure the accuracy of the calls, and correct each type's abundance, from the labelled audit cells.

    Draw the cells with ``ff.tl.sample(data, 200, strategy="audit")``, in one batch or several, and label them. They
    are compared with ``ff_predicted`` and stand for the cells without a label. Other labelled cells count as known,
    and excluded cells not at all. Audit cells left open or marked Unknown could be anything, so they widen the
    intervals.

    Parameters
    ----------
    data
    label_key
        The ``obs`` column with the labels of the audit cells.
    key
    table_key
    copy

    Returns
    -------
    Sets ``uns[key]["audit"]``. It has the ``accuracy`` over all ``n_cells``, with its 95% interval from
    ``accuracy_low`` to ``accuracy_high``, and the counts of audit cells ``n_drawn``, ``n_labelled``, ``n_correct``,
    ``n_unknown`` and ``n_open``. :func:`fluoroforest.get.abundances` reads the rest.

    Examples
    --------
    >>> import fluoroforest as ff
    >>> cells = ff.datasets.cells()
    >>> ff.tl.sample(cells, 150)
    >>> ff.tl.sample(cells, 200, strategy="audit")
    >>> cells.obs["ff_label"] = cells.obs["cell_type"].where(cells.obs["ff_sampled"])
    >>> ff.tl.classify(cells)
    >>> ff.tl.audit(cells)
    >>> accuracy = cells.uns["ff"]["audit"]["accuracy"]
    """
    data = copy_if(copy, data)
    table = get_table(data, table_key)
    labels = LabelSet.of(table, label_key)
    cells = AuditTable(labels, key)
    _check(table, cells, label_key, key)

    n_cells, found, census = len(cells.label), cells.findings(), cells.census()
    wrong = audit_intervals.wrong_calls(int(cells.unseen.sum()), int(cells.blank.sum()), cells.late.sum(), found)
    accuracy, high, low = (float(1 - ((cells.known & ~cells.right).sum() + count) / n_cells) for count in wrong)
    shares = {name: count[0] / n_cells for name, count in audit_intervals.abundances(census)._asdict().items()}
    n_unknown, n_labelled = int((cells.drawn & cells.unknown).sum()), int(found.drawn - found.blank)
    result = {
        "accuracy": accuracy,
        "accuracy_low": low,
        "accuracy_high": high,
        "level": audit_intervals.LEVEL,
        "n_cells": n_cells,
        "n_drawn": int(found.drawn),
        "n_labelled": n_labelled,
        "n_correct": n_labelled - int(found.wrong),
        "n_unknown": n_unknown,
        "n_open": int(found.blank) - n_unknown,
        "label_key": label_key,
        "cell_types": np.array(cells.types, dtype=object),
        "abundances": shares,
    }

    snapshots.store(labels, key, {keys.AUDIT_RESULT: result})
    results.store_params(table, "audit", {"label_key": label_key}, key)
    log.info(f"Audited accuracy: {accuracy:.1%} (95% interval {low:.1%} to {high:.1%}), from {n_labelled:,} cells.")
    if result["n_open"]:
        warn(f"{result['n_open']:,} of {found.drawn:,} audit cells have no label yet, which widens every interval.")
    return data if copy else None


def _check(table: AnnData, cells: AuditTable, label_key: str, key: str) -> None:
    if not cells.drawn.any():
        raise ValueError('There are no audit cells. Draw them with ff.tl.sample(data, 200, strategy="audit").')
    if not (cells.drawn & cells.known).any():
        raise ValueError(
            f"None of the {cells.drawn.sum():,} audit cells has a type in obs[{label_key!r}]. "
            f"Label them with {named('ff.tl.annotate')} or {named('ff.pp.add_labels')}, "
            f"or name their column with {named('label_key')}."
        )
    check_distinct([cells.types[i] for i in np.union1d(cells.label, cells.call) if i >= 0], label_key)
    # The Dvoretzky-Kiefer-Wolfowitz bound.
    if 2 * np.exp(-2 * cells.drawn.sum() * cells.unevenness(obs.samples(table)) ** 2) < _FALSE_ALARMS:
        raise ValueError(
            "The audit cells lie in some samples far more than in others, so they do not stand for this table. "
            "Were samples added after they were drawn? Audit the subset that they were drawn from, or delete "
            f"obs[{keys.AUDIT!r}] and draw a new audit."
        )
    if n_learned := _learned_audit_cells(table, key):
        raise ValueError(
            f"The model was trained on {n_learned:,} of the audit cells before they were drawn. "
            "Run ff.tl.classify again, which leaves them out."
        )
    if snapshots.is_stale(table, keys.MODEL, key):
        warn("Labels have changed since the cells were typed. This audits the old calls: ff.tl.classify renews them.")


def _learned_audit_cells(table: AnnData, key: str) -> int:
    """How many it learned, as it can where its labels came from another column, such as named clusters."""
    model = stored_model(table, key)
    if model is None or not set(model.markers) <= set(table.var_names):
        return 0
    layer = model.source if model.source is not None and model.source in table.layers else None
    unscaled = Features(CellTable(table), model.recipe, layer, obs.samples(table), staining=np.empty(0))
    return int(np.isin(unscaled.fingerprints(np.flatnonzero(LabelSet.of(table).audit)), model.fingerprints).sum())
