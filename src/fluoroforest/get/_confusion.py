import numpy as np
import pandas as pd

from .._cells.table import Data, get_table
from .._classify.scores import Scores, load_scores
from .._labels.type_tree import TypeTree
from .._utils import keys
from .._utils.docs import shared_arguments


@shared_arguments
def confusion(
    data: Data,
    *,
    scores: Scores = "cv",
    level: int | None = None,
    key: str = keys.DEFAULT,
    table_key: str | None = None,
) -> pd.DataFrame:
    """How often each label was called as each type.

    Parameters
    ----------
    data
    scores
    level
    key
    table_key

    Returns
    -------
    Counts of cells, with the labels as rows and the calls as columns.

    Examples
    --------
    >>> import fluoroforest as ff
    >>> adata = ff.datasets.cells(500)
    >>> ff.tl.cross_validate(adata, label_key="cell_type")
    >>> missed = ff.get.confusion(adata).loc["Treg", "CD4 T"]
    """
    table = get_table(data, table_key)
    found, tree = load_scores(table, scores, key), TypeTree.of(table)
    codes, names = pd.factorize(pd.Index([tree.at_level(name, level) for name in found["cell_types"]]))
    merge = np.eye(len(names), dtype=int)[codes]
    return pd.DataFrame(merge.T @ found["confusion"] @ merge, names.rename("label"), names.rename("called"))
