from typing import Literal

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PatchCollection
from matplotlib.patches import Rectangle
from matplotlib.ticker import PercentFormatter

from .. import get
from .._cells.table import Data, get_table
from .._utils import keys
from .._utils.docs import shared_arguments
from ._common import canvas, columns, wording


@shared_arguments
def confusion(
    data: Data,
    *,
    scores: Literal["cv", "evaluation"] = "cv",
    normalize: bool = False,
    level: int | None = None,
    key: str = keys.DEFAULT,
    table_key: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Show which types are taken for which: labels in rows, and the calls of a model that did not see them in columns.

    A square's shade is its share of the row, so that rare types show as clearly as common ones.

    Parameters
    ----------
    data
    scores
    normalize
        Write percentages of each row in the squares, instead of numbers of cells.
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
    >>> ff.tl.cross_validate(adata, label_key="cell_type", groupby="sample", n_folds=3)
    >>> ax = ff.pl.confusion(adata)
    """
    table = get_table(data, table_key)
    counts = get.confusion(table, level=level, key=key, scores=scores)
    types = columns.in_order(counts.index)
    counts = counts.loc[types, types]
    shares = counts.div(counts.sum(axis=1).clip(lower=1), axis=0)
    numbers = (100 * shares if normalize else counts).to_numpy()
    cell = max(0.12 + 0.068 * len(f"{numbers.max():.0f}"), min(0.5, 4.2 / len(counts)))
    ax = canvas.heatmap(ax, shares, columns.palette(table, counts.index, key), cell, cmap="Blues", vmin=0, vmax=1)
    for row, column in zip(*np.nonzero(counts.to_numpy()), strict=True):
        text = f"{numbers[row, column]:.0f}" if numbers[row, column] >= 1 else "<1"
        ink = "white" if shares.iloc[row, column] > 0.55 else canvas.INK
        ax.text(column, row, text, ha="center", va="center", color=ink, fontsize=canvas.FONT - 1.5, in_layout=False)
    diagonal = [Rectangle((i - 0.5, i - 0.5), 1, 1) for i in range(len(types))]
    ax.add_collection(PatchCollection(diagonal, facecolor="none", edgecolor=canvas.MUTED, linewidth=0.6, zorder=3))
    canvas.colorbar(ax, ax.images[-1], "Share of the row", format=PercentFormatter(1))
    canvas.describe(ax, wording.scored(table, key, scores, level), "Predicted", "Label")
    return ax
