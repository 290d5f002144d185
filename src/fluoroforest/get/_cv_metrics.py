import numpy as np
import pandas as pd

from .._cells import results
from .._cells.table import Data, get_table
from .._classify.scores import Scores
from .._learning.validation import type_scores
from .._utils import keys
from .._utils.docs import shared_arguments
from ._confusion import confusion


@shared_arguments
def cv_metrics(
    data: Data,
    *,
    scores: Scores = "cv",
    level: int | None = None,
    key: str = keys.DEFAULT,
    table_key: str | None = None,
) -> pd.DataFrame:
    """Precision, recall and F1 of each type, on the labelled cells.

    Parameters
    ----------
    data
    scores
    level
    key
    table_key

    Returns
    -------
    A frame indexed by type, with ``precision``, ``recall``, ``f1`` and ``support`` (the number of labels).
    Its ``attrs`` hold ``accuracy`` and ``accuracy_sd`` over the folds, and ``n_folds``. At a `level`,
    the folds are pooled, and there is no standard deviation.

    Examples
    --------
    >>> import fluoroforest as ff
    >>> adata = ff.datasets.cells(500)
    >>> ff.tl.cross_validate(adata, label_key="cell_type")
    >>> ff.get.cv_metrics(adata).attrs["n_folds"]
    5
    """
    table = get_table(data, table_key)
    counts, found = confusion(table, scores=scores, level=level, key=key), results.record(table, key)[scores]
    frame = pd.DataFrame(type_scores(counts.to_numpy()), counts.index.rename("cell_type"))
    frame = frame[frame["support"] > 0]
    frame.attrs = {
        "accuracy": float(np.trace(counts) / counts.to_numpy().sum() if level else found["accuracy"]),
        "accuracy_sd": np.nan if level else float(found["accuracy_sd"]),
        "n_folds": int(found["n_folds"]),
    }
    return frame
