from __future__ import annotations

import pandas as pd

from .._cells.table import Data, get_table
from .._classify.scores import Scores, load_scores
from .._learning.validation import type_scores
from .._utils import keys
from .._utils.docs import shared_arguments


@shared_arguments
def cv_metrics(
    data: Data, *, scores: Scores = "cv", key: str = keys.DEFAULT, table_key: str | None = None
) -> pd.DataFrame:
    """Precision, recall and F1 of each type, on the labelled cells.

    Parameters
    ----------
    data
    scores
    key
    table_key

    Returns
    -------
    A frame indexed by type, with ``precision``, ``recall``, ``f1`` and ``support`` (the number of labels).
    Its ``attrs`` hold ``accuracy`` and ``accuracy_sd`` over the folds, and ``n_folds``.

    Examples
    --------
    >>> import fluoroforest as ff
    >>> adata = ff.datasets.cells(500)
    >>> ff.tl.cross_validate(adata, label_key="cell_type")
    >>> ff.get.cv_metrics(adata).attrs["n_folds"]
    5
    """
    found = load_scores(get_table(data, table_key), scores, key)
    frame = pd.DataFrame(type_scores(found["confusion"]), pd.Index(list(found["cell_types"]), name="cell_type"))
    frame = frame[frame["support"] > 0]
    frame.attrs = {
        "accuracy": float(found["accuracy"]),
        "accuracy_sd": float(found["accuracy_sd"]),
        "n_folds": int(found["n_folds"]),
    }
    return frame
