import pandas as pd

from .._cells import obs
from .._cells.table import Data, get_table
from .._classify import earlier_calls
from .._labels import snapshots
from .._utils import keys
from .._utils.docs import shared_arguments


@shared_arguments
def changes(
    data: Data, *, library_key: str | None = None, key: str = keys.DEFAULT, table_key: str | None = None
) -> pd.DataFrame:
    """Which earlier calls the last ``classify`` or ``predict`` changed, labelled cells aside.

    ``obs["ff_changed_from"]`` has the earlier answer of each such cell.

    Parameters
    ----------
    data
    library_key
    key
    table_key

    Returns
    -------
    A row for each ``sample`` and change from ``before`` to ``after``, with its ``cells`` and their ``share`` of the
    sample. The commonest come first.

    Examples
    --------
    >>> import fluoroforest as ff
    >>> adata = ff.datasets.cells()
    >>> for step in (20, 10):
    ...     ff.pp.add_labels(adata, adata.obs["cell_type"][::step])
    ...     ff.tl.classify(adata)
    >>> by_sample = ff.get.changes(adata).groupby("sample", observed=True)["share"].sum()
    """
    table = get_table(data, table_key)
    snapshots.calls(table, key)
    return earlier_calls.changes(table, key, obs.samples(table, library_key))
