from collections.abc import Sequence

import numpy as np

from .._cells import results
from .._cells.table import CellTable, Data, copy_if, get_table
from .._classify.fit import fit
from .._classify.scores import store_cv
from .._labels.label_set import LabelSet
from .._learning.classifier import Balance, ClassifierName, ClassifierSpec
from .._utils import keys
from .._utils.docs import shared_arguments
from .._utils.parallel import serial_blas


@shared_arguments
@serial_blas
def cross_validate(
    data: Data,
    *,
    n_folds: int | None = None,
    groupby: str | None = None,
    classifier: ClassifierName = "guided_forest",
    balance: Balance = None,
    label_key: str = keys.LABEL,
    markers: Sequence[str] | None = None,
    layer: str | None = None,
    key_added: str = keys.DEFAULT,
    rng: int | np.random.Generator | None = 0,
    n_jobs: int | None = None,
    table_key: str | None = None,
    copy: bool = False,
) -> Data | None:
    """Score a method on the labelled cells, each called by a model that was fitted without it.

    The scores describe the labelled cells. Those that :func:`sample` chose are the hard ones, so accuracy over
    the tissue is usually higher; :func:`audit` measures that.

    Parameters
    ----------
    data
    n_folds
    groupby
        An ``obs`` column, such as ``"sample"``, whose groups are held out whole. Otherwise folds are stratified.
    classifier
    balance
    label_key
    markers
    layer
    key_added
    rng
    n_jobs
    table_key
    copy

    Returns
    -------
    Sets ``uns["ff"]["cv"]``. Read it with :func:`fluoroforest.get.cv_metrics` and :func:`fluoroforest.get.confusion`.

    Examples
    --------
    >>> import fluoroforest as ff
    >>> adata = ff.datasets.cells(500)
    >>> ff.tl.cross_validate(adata, label_key="cell_type", groupby="sample")
    >>> scores = ff.get.cv_metrics(adata)
    """
    spec = ClassifierSpec(classifier, balance)
    data = copy_if(copy, data)
    table = get_table(data, table_key)
    results.record(table, key_added)
    fitted = fit(CellTable(table, markers, layer, n_jobs=n_jobs), LabelSet.of(table, label_key), spec, rng)
    store_cv(fitted, *fitted.cross_validated(n_folds, groupby, fitted.rng), groupby, key_added)
    return data if copy else None
