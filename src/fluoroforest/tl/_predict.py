from collections.abc import Mapping

from .._cells import obs
from .._cells.table import CellTable, Data, copy_if, get_table
from .._classify.features import Features
from .._classify.panels import adapted
from .._classify.predict import call_cells, check_min_confidence, check_model
from .._classify.states import call_states
from .._labels.label_set import LabelSet
from .._learning.model import Model
from .._utils import keys
from .._utils.docs import shared_arguments
from .._utils.parallel import serial_blas


@shared_arguments
@serial_blas
def predict(
    data: Data,
    model: Model,
    *,
    min_confidence: float = 0,
    rename: Mapping[str, str] | None = None,
    label_key: str = keys.LABEL,
    layer: str | None = None,
    library_key: str | None = None,
    batch_key: str | None = None,
    key_added: str = keys.DEFAULT,
    n_jobs: int | None = None,
    table_key: str | None = None,
    copy: bool = False,
) -> Data | None:
    """Call a type for every cell.

    The model scales the raw values by its own recipe, so new data needs no :func:`~fluoroforest.pp.normalize`.
    Every stain is checked in every sample. Where one failed or is not in the panel, cells are typed without it, and a
    warning says which types that costs.

    Parameters
    ----------
    data
    model
        From :func:`train` or :meth:`fluoroforest.Model.load`. Its markers are matched by name, whatever their case,
        punctuation or dye.
    min_confidence
    rename
        The model's names for markers that the table calls otherwise, such as ``{"CD8a": "CD8"}``.
    label_key
        The ``obs`` column of labels, which take the place of predictions in ``ff_cell_type``.
    layer
        The values that the recipe starts from. By default the layer that the model was trained from,
        usually ``"ff_raw"``, and ``X`` if the table has no such layer.
    library_key
    batch_key
    key_added
    n_jobs
    table_key
    copy

    Returns
    -------
    Sets ``ff_cell_type``, ``ff_predicted``, ``ff_confidence`` and one ``ff_prob_<type>`` per type in ``obs``, and
    ``model`` and ``expected_accuracy`` in ``uns["ff"]``. Removes the columns and scores of any earlier model.

    Examples
    --------
    >>> import fluoroforest as ff
    >>> adata = ff.datasets.cells()
    >>> model = ff.tl.train(adata[::10], label_key="cell_type")
    >>> ff.tl.predict(adata, model, min_confidence=0.6)
    """
    check_model(model)
    check_min_confidence(min_confidence)
    data = copy_if(copy, data)
    table = get_table(data, table_key)
    obs.check_unique_cells(table)
    model = adapted(model, table, rename)
    cells = CellTable(table, None, layer, library_key, batch_key, n_jobs)
    space = Features.of_model(cells, model)
    call_cells(space, LabelSet.of(table, label_key), model, min_confidence, key_added)
    if key_added == keys.DEFAULT:
        call_states(cells, model.states)
    return data if copy else None
