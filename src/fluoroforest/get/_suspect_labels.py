import numpy as np
import pandas as pd

from .._cells import obs
from .._cells.table import Data, get_table
from .._classify.scores import load_scores
from .._utils import keys
from .._utils.docs import shared_arguments


@shared_arguments
def suspect_labels(
    data: Data, n: int | None = 30, *, key: str = keys.DEFAULT, table_key: str | None = None
) -> pd.DataFrame:
    """The labels most worth a second look: those that a model fitted without them contradicts most firmly.

    Parameters
    ----------
    data
    n
        How many at most; None for all that cross-validation contradicts.
    key
    table_key

    Returns
    -------
    A frame indexed by cell, likeliest slip first, with ``label``, ``suggested`` and ``score``: by how much the
    suggested type is more probable than the label.

    Examples
    --------
    >>> import fluoroforest as ff
    >>> adata = ff.datasets.cells(500)
    >>> ff.tl.classify(adata, label_key="cell_type")
    >>> suspects = ff.get.suspect_labels(adata, 10)
    """
    if n is not None and (not isinstance(n, int | np.integer) or n < 0):
        raise ValueError(f"n={n!r} is not a number of cells. Give a whole number, or None for all.")
    table = get_table(data, table_key)
    obs.check_unique_cells(table)
    found = load_scores(table, "cv", key)
    names, suspects = np.asarray(found["cell_types"], dtype=object), found["suspects"]
    frame = pd.DataFrame(
        {"label": names[suspects["label"]], "suggested": names[suspects["suggested"]], "score": suspects["score"]},
        index=pd.Index(list(suspects["cell"]), name="cell"),
    )
    return frame[table.obs_names.get_indexer(frame.index) >= 0][:n]
