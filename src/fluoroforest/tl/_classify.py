from __future__ import annotations

from collections.abc import Sequence
from copy import deepcopy

import numpy as np

from .._cells import results
from .._cells.table import CellTable, Data, copy_if, get_table
from .._classify.fit import fit
from .._classify.predict import call_cells, check_min_confidence
from .._classify.scores import store_cv
from .._labels.label_set import LabelSet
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

    With markers in the tree of types (:func:`fluoroforest.pp.add_types`) it needs no label. Such a first map is
    provisional, and has no cross-validation and no expected accuracy.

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
    spec = ClassifierSpec(classifier, balance)
    check_min_confidence(min_confidence)
    data = copy_if(copy, data)
    table = get_table(data, table_key)
    results.record(table, key_added)
    labels = LabelSet.of(table, label_key)
    fitted = fit(CellTable(table, markers, layer, library_key), labels, spec, rng, n_jobs)

    # The default folds calibrate the model, so other folds change the scores and never the calls.
    by_default = n_folds is None and groupby is None
    scored = fitted.out_of_fold if by_default else fitted.cross_validated(n_folds, groupby, deepcopy(fitted.rng))

    call_cells(fitted.training.space, labels, fitted.model, min_confidence, key_added, n_jobs)
    if len(scored[0]):
        store_cv(fitted, *scored, groupby, key_added)
    return data if copy else None
