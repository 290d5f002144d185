from functools import partial

import numpy as np

from .._cells.table import CellTable, Data, copy_if, get_table
from .._classify.features import Features
from .._classify.panels import adapted
from .._classify.predict import check_model, model_digest
from .._classify.routes import Routes
from .._classify.scores import scores_record
from .._labels import snapshots
from .._labels.label_set import LabelSet
from .._learning.model import Model
from .._utils import keys
from .._utils.docs import shared_arguments
from .._utils.messages import log, progress
from .._utils.parallel import serial_blas, thread_map

_CELLS_AT_ONCE = 50_000


@shared_arguments
@serial_blas
def evaluate(
    data: Data,
    model: Model,
    *,
    label_key: str = keys.LABEL,
    layer: str | None = None,
    library_key: str | None = None,
    batch_key: str | None = None,
    key_added: str = keys.DEFAULT,
    table_key: str | None = None,
    copy: bool = False,
) -> Data | None:
    """Score a model on labelled cells that it was not trained on, such as those of held-out images.

    Cells that it was trained on are recognised by their measurements and left out. A labelled type that the
    model does not know counts as an error.

    Parameters
    ----------
    data
    model
        From :func:`train` or :meth:`fluoroforest.Model.load`.
    label_key
    layer
        As in :func:`predict`.
    library_key
    batch_key
    key_added
    table_key
    copy

    Returns
    -------
    Sets ``uns["ff"]["evaluation"]``. Read it with ``scores="evaluation"`` in :func:`fluoroforest.get.cv_metrics`
    and :func:`fluoroforest.get.confusion`.

    Examples
    --------
    >>> import fluoroforest as ff
    >>> adata = ff.datasets.cells(900)
    >>> model = ff.tl.train(adata[adata.obs["sample"] != "core3"], label_key="cell_type")
    >>> ff.tl.evaluate(adata, model, label_key="cell_type")
    >>> scores = ff.get.cv_metrics(adata, scores="evaluation")
    """
    check_model(model)
    data = copy_if(copy, data)
    table = get_table(data, table_key)
    model = adapted(model, table)
    space = Features.of_model(CellTable(table, None, layer, library_key, batch_key), model)
    labels = LabelSet.of(table, label_key)
    labelled = np.flatnonzero(labels.called)
    parts = np.array_split(labelled, len(labelled) // _CELLS_AT_ONCE + 1)
    found = progress(
        thread_map(partial(_call_unseen, Routes.plan(space, model, labels.tree)), parts), "Evaluating", len(parts)
    )
    seen, rows, calls = map(np.concatenate, zip(*found, strict=True))
    if not len(rows):
        raise ValueError(
            f"There is nothing to evaluate on: obs[{label_key!r}] has {len(labelled):,} labels, and the model was "
            f"trained on {seen.sum():,} of those cells. Label other cells, or use ff.tl.cross_validate."
        )
    log.info(f"Evaluating on {len(rows):,} labelled cells, leaving out {seen.sum():,} that the model was trained on.")

    truth = labels.labels[rows].remove_unused_categories()
    names = [*model.cell_types, *sorted(set(truth.categories) - set(model.cell_types))]
    scores = scores_record(names, truth.set_categories(names).codes, calls, np.zeros(len(rows), dtype=int))
    snapshots.store(labels, key_added, {keys.EVALUATION: {**scores, "model": model_digest(model)}})
    return data if copy else None


def _call_unseen(routes: Routes, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Which of `rows` the model was trained on; the others that have measurements; and its calls of those."""
    seen = np.isin(routes.space.fingerprints(rows), routes.model.fingerprints)
    probabilities = routes.predict_rows(rows[~seen])
    measured = ~np.isnan(probabilities[:, 0])
    return seen, rows[~seen][measured], probabilities[measured].argmax(axis=1)
