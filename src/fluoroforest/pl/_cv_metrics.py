from typing import Literal

import numpy as np
from matplotlib.axes import Axes

from .. import get
from .._cells.table import Data, get_table
from .._utils import keys
from .._utils.docs import shared_arguments
from ._common import canvas, columns, wording

# Shades of slate, which no type has.
_SCORES = {"precision": ("Precision", "#b9c4cf"), "recall": ("Recall", "#74879a"), "f1": ("F1", "#22303e")}
_BAR = 0.26


@shared_arguments
def cv_metrics(
    data: Data,
    *,
    scores: Literal["cv", "evaluation"] = "cv",
    level: int | None = None,
    key: str = keys.DEFAULT,
    table_key: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Show precision, recall and F1 for each type, and how many labels they rest on.

    These describe the labelled cells. Where those were chosen for being hard, the tissue as a whole does better.

    Parameters
    ----------
    data
    scores
    level
    key
    table_key
    ax
        Where to draw.

    Returns
    -------
    The Axes.

    Examples
    --------
    >>> import fluoroforest as ff
    >>> adata = ff.datasets.cells()
    >>> ff.tl.cross_validate(adata, label_key="cell_type")
    >>> ax = ff.pl.cv_metrics(adata)
    """
    table = get_table(data, table_key)
    metrics = get.cv_metrics(table, level=level, key=key, scores=scores)
    types = columns.in_order(metrics.index)
    metrics = metrics.loc[types]
    ax = canvas.one_panel(ax, 5.2 + canvas.room_for(types), 1.6 + max(0.32 * len(types), 1.2))
    for place, (column, (label, color)) in enumerate(_SCORES.items(), start=-1):
        ax.barh(np.arange(len(types)) + place * _BAR, metrics[column], _BAR, color=color, label=label)
    for row in np.flatnonzero(metrics["f1"] == 0).tolist():  # or the row would seem to have been left out
        ax.text(0.01, row, "0%", va="center", fontsize=canvas.FONT - 1, color=canvas.MUTED)
    ax.set_xlim(0, 1)
    canvas.name_rows(ax, types, columns.palette(table, types, key).values())
    canvas.note_rows(ax, [f"{count:,.0f}" for count in metrics["support"]], "Labels")
    canvas.share_axis(ax)
    canvas.foot_legend(ax, [canvas.dot(color, label, "s") for label, color in _SCORES.values()])
    canvas.describe(ax, wording.scored(table, key, scores, level), "Score")
    return ax
