from __future__ import annotations

import pandas as pd

from .._cells.table import Data, get_table
from .._classify.scores import Scores, load_scores
from .._utils import keys
from .._utils.docs import shared_arguments


@shared_arguments
def confusion(
    data: Data, *, scores: Scores = "cv", key: str = keys.DEFAULT, table_key: str | None = None
) -> pd.DataFrame:
    """How often each label was called as each type.

    Parameters
    ----------
    data
    scores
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
    found = load_scores(get_table(data, table_key), scores, key)
    names = list(found["cell_types"])
    return pd.DataFrame(found["confusion"], pd.Index(names, name="label"), pd.Index(names, name="called"), copy=True)
