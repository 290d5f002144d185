from typing import Literal

import pandas as pd

from .._cells.table import Data, get_table
from .._labels import snapshots
from .._utils import keys
from .._utils.docs import shared_arguments
from .._utils.messages import check_choice


@shared_arguments
def learning_curve(
    data: Data, *, by: Literal["labels", "type"] = "labels", key: str = keys.DEFAULT, table_key: str | None = None
) -> pd.DataFrame:
    """The results of :func:`fluoroforest.tl.learning_curve`.

    Parameters
    ----------
    data
    by
        ``"labels"`` for the curve, ``"type"`` for the prospects of each type.
    key
    table_key

    Returns
    -------
    By labels, a frame indexed by the number trained on, with the cross-validated ``accuracy`` and ``macro_f1`` and
    their standard deviations over the folds. By type, the most promising first: its ``n_labels``, its cross-validated
    ``f1``, the ``gain`` in F1 on the tissue to expect from twice the labels, and whether to ``label_more``.
    In both, ``attrs["go_on"]`` tells whether any type is worth more labels, and ``attrs["advice"]`` says it in words.

    Examples
    --------
    >>> import fluoroforest as ff
    >>> adata = ff.datasets.cells()
    >>> adata.obs["ff_label"] = adata.obs["cell_type"].sample(150, random_state=0)
    >>> ff.tl.learning_curve(adata)
    >>> wanted = ff.get.learning_curve(adata, by="type").query("label_more").index
    """
    check_choice("by", by, ["labels", "type"])
    stored = snapshots.load(get_table(data, table_key), keys.LEARNING_CURVE, key)
    if by == "labels":
        frame = pd.DataFrame(stored["scores"]).set_index("n_labels")
        frame = frame[["accuracy", "accuracy_sd", "macro_f1", "macro_f1_sd"]]
    else:
        frame = pd.DataFrame(stored["types"], pd.Index(list(stored["cell_types"]), name="cell_type"))
        frame = frame[["n_labels", "f1", "gain", "label_more"]].sort_values("gain", ascending=False, kind="stable")
    frame.attrs.update(go_on=bool(stored["go_on"]), advice=str(stored["advice"]))
    return frame
