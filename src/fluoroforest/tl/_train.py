from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from .._cells.table import CellTable, Data, get_table
from .._classify.fit import fit
from .._classify.states import stored_rules
from .._labels.label_set import LabelSet
from .._learning.classifier import Balance, ClassifierName, ClassifierSpec
from .._learning.model import Model
from .._utils import keys
from .._utils.docs import shared_arguments
from .._utils.parallel import serial_blas


@shared_arguments
@serial_blas
def train(
    data: Data,
    *,
    classifier: ClassifierName = "guided_forest",
    balance: Balance = None,
    label_key: str = keys.LABEL,
    markers: Sequence[str] | None = None,
    layer: str | None = None,
    rng: int | np.random.Generator | None = 0,
    n_jobs: int | None = None,
    table_key: str | None = None,
) -> Model:
    """Fit a model to the labelled cells, and calibrate its probabilities on folds that it has not seen.

    Cells labelled Unknown, audit cells and excluded cells are left out.

    Parameters
    ----------
    data
    classifier
    balance
    label_key
    markers
    layer
    rng
    n_jobs
    table_key

    Returns
    -------
    The model. `data` is not changed.

    Examples
    --------
    >>> import fluoroforest as ff
    >>> model = ff.tl.train(ff.datasets.cells(500), label_key="cell_type")
    >>> model.n_labels
    500
    """
    spec, table = ClassifierSpec(classifier, balance), get_table(data, table_key)
    model = fit(CellTable(table, markers, layer, n_jobs=n_jobs), LabelSet.of(table, label_key), spec, rng).model
    return replace(model, states=stored_rules(table))
