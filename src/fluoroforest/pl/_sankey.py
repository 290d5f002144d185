from collections.abc import Mapping

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection

from .._cells.table import Data, get_table
from .._utils import keys
from .._utils.docs import shared_arguments
from ._common import canvas, columns

_BAR = 0.025


@shared_arguments
def sankey(
    data: Data,
    left: str = keys.CLUSTER,
    right: str | None = None,
    *,
    level: int | None = None,
    key: str = keys.DEFAULT,
    table_key: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Show how the cells of each cluster divide among the types.

    A ribbon is as thick as the number of cells in it. Excluded cells, and those that lack either value, are left out.

    Parameters
    ----------
    data
    left, right
        Two ``obs`` columns; by default the clusters and the calls.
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
    >>> ff.tl.cluster(adata, method="kmeans")
    >>> ax = ff.pl.sankey(adata, right="cell_type")
    """
    table = get_table(data, table_key)
    if left == keys.CLUSTER and left not in table.obs:
        raise ValueError("This table has no clusters. Run ff.tl.cluster first, or name another column with left=.")
    right = columns.required_column(table, right, key, "right")
    counts = columns.cross_counts(
        columns.counted_categories(table, left, key, "left"),
        columns.counted_categories(table, right, key, "right", level),
    )
    counts = _untangled(counts.loc[counts.any(axis=1), counts.any(axis=0)])
    if counts.empty:
        raise ValueError(f"No cell has a value in both obs[{left!r}] and obs[{right!r}]. Choose other columns.")
    colors = columns.palette(table, counts.columns, key, right)
    shares, most = counts / counts.to_numpy().sum(), max(counts.shape)
    width = 4.5 + canvas.room_for(counts.index) + canvas.room_for(counts.columns)
    ax = canvas.one_panel(ax, width, max(4.5, 0.32 * most + 0.5))
    # Gaps as tall as a line of text keep the names of rare groups apart.
    height = 1 + 1.1 * min(1, most / 15)
    starts = _nodes(ax, shares.sum(axis=1), height, 0, {name: colors.get(name, "#555555") for name in counts.index})
    ends = _nodes(ax, shares.sum(axis=0), height, 1, colors)
    _ribbons(ax, shares.to_numpy(), starts, ends, list(colors.values()))
    ax.set(xlim=(-_BAR, 1 + _BAR), ylim=(height + 0.02, -0.04))
    ax.set_axis_off()
    for column, side in ((left, "left"), (right, "right")):
        ax.set_title(canvas.plain(columns.heading(column, key)), loc=side, fontsize=canvas.FONT + 1)  # type: ignore[arg-type]
    return ax


def _untangled(counts: pd.DataFrame) -> pd.DataFrame:
    """Put each cluster opposite the type that most of its cells have."""
    if counts.empty:
        return counts
    flows = counts.to_numpy()
    return counts.iloc[np.lexsort((flows @ np.arange(flows.shape[1]) / flows.sum(axis=1), flows.argmax(axis=1)))]


def _nodes(ax: Axes, shares: pd.Series, height: float, x: int, colors: Mapping[str, str]) -> np.ndarray:
    """Draw one side's bars and names. Returns the top of each bar."""
    gap = (height - 1) / len(shares)
    sizes = shares.to_numpy()
    tops = np.cumsum(sizes + gap) - sizes - gap / 2
    fills = list(colors.values())
    ax.bar(x - _BAR * (1 - x), sizes, _BAR, tops, align="edge", color=fills, edgecolor=fills, linewidth=0.5)
    for name, middle in zip(shares.index, tops + sizes / 2, strict=True):
        place = 1 + 1.5 * _BAR if x else -1.5 * _BAR
        ax.text(place, middle, canvas.plain(name), ha="left" if x else "right", va="center", fontsize=canvas.FONT)
    return tops


def _ribbons(ax: Axes, shares: np.ndarray, starts: np.ndarray, ends: np.ndarray, colors: list[str]) -> None:
    leaving, arriving = starts[:, None] + shares.cumsum(axis=1) - shares, ends + shares.cumsum(axis=0) - shares
    x = np.linspace(0, 1, 40)
    ease = x * x * (3 - 2 * x)
    outlines, fills = [], []
    for i, j in sorted(zip(*np.nonzero(shares), strict=True), key=lambda pair: shares[pair]):
        top = leaving[i, j] + (arriving[i, j] - leaving[i, j]) * ease
        outlines.append(np.column_stack([np.r_[x, x[::-1]], np.r_[top, top[::-1] + shares[i, j]]]))
        fills.append(colors[j])
    # Snapped to pixels, a ribbon of one cell would look like one of hundreds.
    ax.add_collection(PolyCollection(outlines, facecolors=fills, linewidths=0, alpha=0.6, snap=False))
