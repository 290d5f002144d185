import numpy as np

from .._cells import obs, results
from .._cells.table import CellTable, Data, copy_if, get_table
from .._classify import abundances
from .._classify.audit import AuditTable, describe
from .._classify.counts import renamed
from .._classify.features import Features
from .._classify.fit import check_distinct
from .._classify.predict import stored_model
from .._labels import snapshots, states
from .._labels.agreement import audit_fields
from .._labels.label_set import LabelSet
from .._utils import keys
from .._utils.docs import shared_arguments
from .._utils.messages import listed, log, named, warn


@shared_arguments
def audit(
    data: Data,
    *,
    level: int | None = None,
    state: str | None = None,
    label_key: str = keys.LABEL,
    key: str = keys.DEFAULT,
    table_key: str | None = None,
    copy: bool = False,
) -> Data | None:
    """Measure the accuracy of the calls, and correct each type's abundance, from the labelled audit cells.

    Draw the cells with ``ff.tl.sample(data, 200, strategy="audit")``, in one batch or several, and label them. They
    are compared with ``ff_predicted`` and stand for the cells without a label. The figures speak of the cells that
    the reader can call, and of the tissue that was there to be drawn from; a further draw covers what was added since.
    Audit cells that are left open could be anything, so they widen the intervals.

    Parameters
    ----------
    data
    level
    state
    label_key
        The ``obs`` column with the labels of the audit cells.
    key
    table_key
    copy

    Returns
    -------
    Sets ``uns[key]["audit"]``. Of the ``n_cells`` that it covers, the reader can call the share ``callable``. On those
    the ``accuracy`` has a 95% interval from ``accuracy_low`` to ``accuracy_high``. ``n_uncovered`` cells, in the
    samples ``uncovered``, are left out. The audit cells are counted in ``n_drawn``, ``n_labelled``, ``n_correct``,
    ``n_unknown``, ``n_not_cells`` and ``n_open``. :func:`fluoroforest.get.abundances` reads the rest.
    If two readers called ``n_read_twice`` of them, ``reader_agreement`` is their agreement with each other, and
    ``model_agreement`` the model's with them.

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
    labels, key = LabelSet.of(table, label_key, state=state), states.results_key(table, key, state)
    cells = abundances.audit_table(labels, key, level)
    _check_cells(labels, cells)
    _check_model(labels, key)

    result = abundances.findings(cells, key, level, labels.question.label) | audit_fields(labels, level, key)

    snapshots.store(labels, key, {keys.AUDIT_RESULT: result | {"summary": describe(result)}})
    results.store_params(table, "audit", {"label_key": labels.question.label, "level": level}, key)
    log.info(describe(result))
    if n_open := result["n_open"]:
        warn(f"{n_open:,} of {result['n_drawn']:,} audit cells have no label yet, which widens every interval.")
    return data if copy else None


def _check_cells(labels: LabelSet, cells: AuditTable) -> None:
    label_key, draw = labels.question.label, 'ff.tl.sample(data, 200, strategy="audit"), or in the viewer'
    if not (labels.audit & ~labels.excluded).any():
        raise ValueError(f"There are no audit cells. Draw them with {draw}.")
    if not cells.drawn.any():
        raise ValueError(
            "The audit cells do not stand for this table. It was filtered by cell type, which kept or dropped them by "
            "their own labels, or they were drawn from only a part of each sample. "
            f"Audit the table that they were drawn from, or draw new ones with {draw}."
        )
    if not (cells.drawn & cells.known).any():
        raise ValueError(
            f"None of the {cells.drawn.sum():,} audit cells has a type in obs[{label_key!r}]. "
            f"Label them with {named('ff.tl.annotate')} or {named('ff.pp.add_labels')}, "
            f"or name their column with {named('label_key')}."
        )
    check_distinct([cells.types[i] for i in np.union1d(cells.label, cells.call) if i >= 0], label_key)


def _check_model(labels: LabelSet, key: str) -> None:
    table = labels.table
    if n_learned := _learned_audit_cells(labels, key):
        raise ValueError(
            f"The model was trained on {n_learned:,} of the audit cells before they were drawn. "
            "Run ff.tl.classify again, which leaves them out."
        )
    if snapshots.is_stale(table, keys.MODEL, key):
        if merged := renamed(obs.as_names(table.obs[keys.cell_type(key)]), labels.labels, labels.trainable, least=2):
            changes = listed([f"{old} is now {new}" for old, new in merged.items()])
            raise ValueError(f"The calls have types that the labels no longer do: {changes}. Run ff.tl.classify again.")
        warn("Labels have changed since the cells were typed. This audits the old calls: ff.tl.classify renews them.")


def _learned_audit_cells(labels: LabelSet, key: str) -> int:
    """How many it learned, as it can where its labels came from another column, such as named clusters."""
    table, model = labels.table, stored_model(labels.table, key)
    if model is None or not set(model.markers) <= set(table.var_names):
        return 0
    layer = model.source if model.source is not None and model.source in table.layers else None
    unscaled = Features(CellTable(table), model.recipe, layer, obs.samples(table), staining=np.empty(0))
    return int(np.isin(unscaled.fingerprints(np.flatnonzero(labels.audit)), model.fingerprints).sum())
