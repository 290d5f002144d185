import pandas as pd

from .._cells import results
from .._cells.table import Data, get_table
from .._classify.disagreements import Disagreement
from .._labels import snapshots
from .._utils import keys
from .._utils.docs import shared_arguments


@shared_arguments
def disagreements(data: Data, *, key: str = keys.DEFAULT, table_key: str | None = None) -> pd.DataFrame:
    """Where the labels or the cells contradict the markers in the tree of types.

    Parameters
    ----------
    data
    key
    table_key

    Returns
    -------
    A row for each, with ``cell_type``, ``markers``, a ``message`` and its ``kind``: ``"other markers"`` where a type's
    labelled cells break its rules, ``"no candidates"`` for a type that is not found, and ``"fits no type"`` for a group
    of at least 3% of the cells.

    Examples
    --------
    >>> import fluoroforest as ff
    >>> adata = ff.datasets.cells()
    >>> ff.pp.add_types(adata, {"Tumour": "PanCK+", "Immune": "CD45+"})
    >>> ff.tl.classify(adata)
    >>> ff.get.disagreements(adata)["kind"][0]
    'fits no type'
    """
    table = get_table(data, table_key)
    if keys.DISAGREEMENTS not in results.record(table, key):
        raise ValueError("No markers have been checked. Give the types' markers to ff.pp.add_types, then classify.")
    snapshots.load(table, keys.MODEL, key)  # warns if the labels have changed
    found = results.record(table, key)[keys.DISAGREEMENTS]
    return pd.DataFrame({name: list(map(str, found[name])) for name in Disagreement._fields})
