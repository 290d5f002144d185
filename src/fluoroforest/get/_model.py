from dataclasses import replace

from .._cells.table import Data, get_table
from .._classify.states import stored_rules
from .._labels import snapshots
from .._learning.model import Model, from_stored
from .._utils import keys
from .._utils.docs import shared_arguments


@shared_arguments
def model(data: Data, *, key: str = keys.DEFAULT, table_key: str | None = None) -> Model:
    """The model that made the stored calls, with the table's states.

    Parameters
    ----------
    data
    key
    table_key

    Examples
    --------
    >>> import fluoroforest as ff
    >>> adata = ff.datasets.cells(500)
    >>> ff.tl.classify(adata, label_key="cell_type")
    >>> ff.get.model(adata).save("model.npz")
    """
    table = get_table(data, table_key)
    return replace(from_stored(snapshots.load(table, keys.MODEL, key), f"uns[{key!r}]"), states=stored_rules(table))
