import numpy as np
import pandas as pd

from .._cells.table import Data, get_table
from .._classify.predict import stored_model
from .._labels import snapshots, states
from .._labels.type_tree import TypeTree
from .._utils import keys
from .._utils.docs import shared_arguments


@shared_arguments
def probabilities(
    data: Data,
    *,
    level: int | None = None,
    state: str | None = None,
    key: str = keys.DEFAULT,
    table_key: str | None = None,
) -> pd.DataFrame:
    """The calibrated probability of every type for every cell.

    Parameters
    ----------
    data
    level
    state
    key
    table_key

    Returns
    -------
    Cells × types, under the types' own names. A lineage has the sum of its leaves. A cell with no
    measurements has NaN.

    Examples
    --------
    >>> import fluoroforest as ff
    >>> adata = ff.datasets.cells(500)
    >>> ff.tl.classify(adata, label_key="cell_type")
    >>> expected_counts = ff.get.probabilities(adata).sum()
    """
    table = get_table(data, table_key)
    key = states.results_key(table, key, state)
    called, model = snapshots.calls(table, key), stored_model(table, key)
    # `concat` drops uns and with it the model, but the calls still spell out the names.
    names = called.categories if model is None else model.cell_types
    prefix = keys.probability("", key)
    spelled = {keys.probability(name, key): name for name in names}
    columns = [column for column in table.obs if str(column).startswith(prefix)]
    found = table.obs[columns].set_axis(
        [spelled.get(column, column.removeprefix(prefix)) for column in columns], axis=1
    )
    if level is None:
        return found
    tree = TypeTree.of(table)
    lineages = found.columns.groupby(np.array([tree.at_level(name, level) for name in found.columns], dtype=object))
    return pd.DataFrame({name: found[leaves].sum(axis=1, min_count=1) for name, leaves in lineages.items()})
