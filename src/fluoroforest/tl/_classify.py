from collections.abc import Sequence
from copy import deepcopy

import numpy as np

from .._cells import results
from .._cells.table import CellTable, Data, copy_if, get_table
from .._classify.disagreements import store_disagreements
from .._classify.fit import fit
from .._classify.predict import call_cells, check_min_confidence
from .._classify.scores import store_cv
from .._classify.states import StateFit, call_state, call_states
from .._labels import states
from .._labels.label_set import LabelSet
from .._labels.unread_journal import point_to_journal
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
    state: str | None = None,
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
    state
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
    ``model``, ``cv`` and ``expected_accuracy`` in ``uns["ff"]``. It also calls
    every state, or with `state` that one alone, in ``obs["ff_state_<marker>"]``.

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
    results.record(table, states.results_key(table, key_added, state))
    cells = CellTable(table, markers, layer, library_key, n_jobs=n_jobs)
    labels = LabelSet.of(table, label_key, state=state)
    if state is not None:
        if (classifier, balance, min_confidence, n_folds, groupby, markers) != (
            "guided_forest",
            None,
            0,
            None,
            None,
            None,
        ):
            raise ValueError("A state rests on its own marker. Leave out the arguments that shape the model of types.")
        call_state(StateFit.of(cells, labels))
        return data if copy else None
    point_to_journal(labels)
    fitted = fit(cells, labels, spec, rng)

    # The default folds calibrate the model, so other folds change the scores and never the calls.
    by_default = n_folds is None and groupby is None
    scored = fitted.out_of_fold if by_default else fitted.cross_validated(n_folds, groupby, deepcopy(fitted.rng))

    call_cells(fitted.training.space, labels, fitted.model, min_confidence, key_added)
    if len(scored[0]):
        store_cv(fitted, *scored, groupby, key_added)
    store_disagreements(fitted, key_added)
    if key_added == keys.DEFAULT:
        call_states(cells)
    return data if copy else None
