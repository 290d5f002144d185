import textwrap

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from .. import get
from .._cells.table import Data, get_table
from .._utils import keys
from .._utils.docs import shared_arguments
from ._common import canvas, columns

_CURVES = {
    "accuracy": ("Agreement with the labels", "#74879a", "s"),
    "macro_f1": ("Mean F1 of the types", "#22303e", "o"),
}


@shared_arguments
def learning_curve(
    data: Data, *, key: str = keys.DEFAULT, table_key: str | None = None, ax: canvas.Panels = None
) -> Figure:
    """Show whether more labels would help, and of which types, after :func:`fluoroforest.tl.learning_curve`.

    Parameters
    ----------
    data
    key
    table_key
    ax
        Two Axes, or one to hold both panels.

    Returns
    -------
    The Figure: cross-validated scores by the number of labels, with a band of one s.d., and each type's expected gain.

    Examples
    --------
    >>> import fluoroforest as ff
    >>> adata = ff.datasets.cells()
    >>> adata.obs["ff_label"] = adata.obs["cell_type"].sample(300, random_state=0)
    >>> ff.tl.classify(adata)
    >>> ff.tl.learning_curve(adata)
    >>> figure = ff.pl.learning_curve(adata)
    """
    table = get_table(data, table_key)
    curve, types = get.learning_curve(table, key=key), get.learning_curve(table, key=key, by="type")
    size = 9 + canvas.room_for(types.index), 1.5 + max(canvas.ROW * len(types), 2.6)
    left, right = canvas.panels(ax, 2, 2, size, gap=0.5)
    _draw_curve(left, curve)
    _draw_gains(right, types, list(columns.palette(table, types.index, key).values()))
    figure = canvas.figure_of(left)
    if ax is None:
        figure.suptitle(textwrap.fill(curve.attrs["advice"], 125), fontsize=canvas.FONT + 1, parse_math=False)
    return figure


def _draw_curve(ax: Axes, curve: pd.DataFrame) -> None:
    for column, (label, color, marker) in _CURVES.items():
        mean, spread = curve[column], curve[f"{column}_sd"]
        ax.plot(curve.index, mean, color=color, marker=marker, markersize=4, label=label)
        ax.fill_between(curve.index, mean - spread, mean + spread, color=color, alpha=0.15, linewidth=0)
    ax.set(xlim=(0, None), ylim=(0, 1))
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    ax.grid(axis="y", color=canvas.FAINT, linewidth=0.6)
    ax.legend(loc="lower right", fontsize=canvas.FONT, frameon=False)
    canvas.describe(ax, x="Labels trained on", y="Cross-validation on the labelled cells")


def _draw_gains(ax: Axes, types: pd.DataFrame, colors: list[str]) -> None:
    fills = np.where(types["label_more"], colors, canvas.FAINT).tolist()
    ax.barh(np.arange(len(types)), 100 * types["gain"], 0.7, color=fills)
    ax.set_xlim(0, max(5, 105 * types["gain"].max()))
    canvas.name_rows(ax, list(types.index), colors)
    canvas.note_rows(ax, [f"{count:,.0f}" for count in types["n_labels"]], "Labels so far")
    canvas.describe(ax, x="Points of F1 to expect from twice the labels\n(in colour: worth labelling more)")
