from __future__ import annotations

from .. import _keys, _results
from .._data import Data, get_table
from .._docs import shared_arguments
from .._learning.model import Model, from_stored


@shared_arguments
def model(data: Data, *, key: str = _keys.DEFAULT, table_key: str | None = None) -> Model:
    """The model that made the stored calls.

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
    return from_stored(_results.load(get_table(data, table_key), _keys.MODEL, key), f"uns[{key!r}]")
