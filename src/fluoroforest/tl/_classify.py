from __future__ import annotations

from collections.abc import Sequence
from copy import deepcopy

import numpy as np

from .._cells import results
from .._cells.table import Data, copy_if, get_table
from .._classify.fit import fit_model, labelled_cells
from .._classify.predict import call_cells, check_min_confidence
from .._classify.scores import cross_validated, store_cv
from .._learning.classifier import Balance, ClassifierName, ClassifierSpec
from .._utils import keys
from .._utils.docs import shared_arguments
from .._utils.parallel import serial_blas


@shared_arguments
@serial_blas
def classify(
    data: Data,
    *,
    classifier: ClassifierName = "guided_forest",
    balance: Balance = None,
    min_confidence: float = 0,
    n_folds: int | None = None,
    groupby: str | None = None,
    label_key: str = keys.LABEL,
    markers: Sequence[str] | None = None,
    layer: str | None = None,
    library_key: str | None = None,
    key_added: str = keys.DEFAULT,
    rng: int | np.random.Generator | None = 0,
    n_jobs: int | None = None,
    table_key: str | None = None,
    copy: bool = False,
) -> Data | None:
    """Type every cell from the labelled ones: train, predict and cross-validate in one call.

    Parameters
    ----------
    data
    classifier
    balance
    min_confidence
    n_folds
    groupby
        An ``obs`` column whose groups cross-validation holds out whole. Otherwise folds are stratified.
    label_key
    markers
    layer
    library_key
    key_added
    rng
    n_jobs
    table_key
    copy

    Returns
    -------
    Sets ``ff_cell_type``, ``ff_predicted``, ``ff_confidence`` and one ``ff_prob_<type>`` per type in ``obs``, and
    ``model``, ``cv`` and ``expected_accuracy`` in ``uns["ff"]``.

    Examples
    --------
    >>> import fluoroforest as ff
    >>> adata = ff.datasets.cells()
    >>> ff.pp.add_labels(adata, adata.obs["cell_type"][::10])
    >>> ff.tl.classify(adata)
    >>> counts = adata.obs["ff_cell_type"].value_counts()
    """
    method, generator = ClassifierSpec(classifier, balance), np.random.default_rng(rng)
    check_min_confidence(min_confidence)
    data = copy_if(copy, data)
    table = get_table(data, table_key)
    results.record(table, key_added)
    labelled = labelled_cells(table, label_key, markers, layer)

    # The default folds calibrate the model, so other folds change the scores and never the calls.
    scored = None
    if n_folds is not None or groupby is not None:
        scored = cross_validated(labelled, method, n_folds, groupby, deepcopy(generator), n_jobs)
    folds, votes = cross_validated(labelled, method, None, None, generator, n_jobs)
    model = fit_model(labelled, method, votes, generator)

    call_cells(labelled.space, model, min_confidence, label_key, library_key, key_added, n_jobs)
    store_cv(labelled, method, *(scored or (folds, votes)), groupby, key_added)
    return data if copy else None
