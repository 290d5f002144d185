import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.lines import Line2D

from .. import get
from .._cells.table import Data, get_table
from .._classify.abundances import current_audit
from .._labels import states
from .._utils import keys
from .._utils.docs import shared_arguments
from ._common import canvas, columns, wording


@shared_arguments
def abundances(
    data: Data,
    groupby: str | None = None,
    *,
    level: int | None = None,
    state: str | None = None,
    key: str = keys.DEFAULT,
    table_key: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Show each type's share of the cells: as called and, after an audit, corrected, with its 95% interval.

    Parameters
    ----------
    data
    groupby
        An ``obs`` column, such as ``"sample"``, for one stacked bar per group. These show the calls, uncorrected.
    level
    state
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
    >>> ff.tl.classify(adata, label_key="cell_type")
    >>> ax = ff.pl.abundances(adata)
    >>> ax = ff.pl.abundances(adata, "sample")
    """
    table = get_table(data, table_key)
    key = states.results_key(table, key, state)
    if groupby is not None:
        columns.categories(table, groupby, key, "groupby")  # refuses a column with too many groups
    shares = get.abundances(table, groupby=groupby, level=level, key=key)
    palette = columns.palette(table, shares.index.get_level_values(-1).unique(), key)
    provisional = "Provisional calls, made with no labels" * shares.attrs["provisional"]
    if groupby is not None:
        groups = columns.in_order(shares.index.get_level_values(0).unique())
        ax = _stacked(ax, shares["called"].unstack().loc[groups, list(palette)].fillna(0), palette, groupby)
        ax.set_title(provisional, fontsize=canvas.FONT + 1)
        if "reason" in shares:  # a bar that lacks a type must not read as none of it
            lost = (shares["reason"] != "").groupby(level=0).any()
            canvas.name_rows(ax, [f"{name} *" if lost[name] else name for name in groups])
            ax.set_xlabel(f"{ax.get_xlabel()}\n* Some types could not be called here, for a failed or absent stain")
        return ax
    shares = shares.sort_values("called", ascending=False, kind="stable")
    ax = _bars(ax, shares, [palette[name] for name in shares.index])
    if shares["estimate"].notna().any() and (audit := current_audit(table, key, level)):
        _intervals(ax, shares)
        title = wording.audited(audit[0])
    else:
        title = "As called; not corrected by an audit"
    title = f"{provisional}\n{title}".strip()
    ax.set_xlim(0, np.fmin(1, 1.05 * shares[["called", "high"]].max(axis=None)))
    canvas.describe(
        ax, title, "Share of all cells" if state is None else f"Share of the cells asked about {canvas.plain(state)}"
    )
    return ax


def _bars(ax: Axes | None, shares: pd.DataFrame, colors: list[str]) -> Axes:
    ax = canvas.one_panel(ax, 5.8 + canvas.room_for(shares.index), 1.3 + max(canvas.ROW * 1.15 * len(shares), 1.2))
    ax.barh(np.arange(len(shares)), shares["called"], 0.7, color=colors)
    canvas.name_rows(ax, list(shares.index), colors)
    canvas.note_rows(ax, [_in_percent(share) for share in shares["called"]], "Called")
    canvas.share_axis(ax)
    return ax


def _in_percent(share: float) -> str:
    return "not called" if np.isnan(share) else "<0.1%" if 0 < share < 0.001 else f"{share:.1%}"


def _intervals(ax: Axes, shares: pd.DataFrame) -> None:
    y = np.arange(len(shares))
    ax.hlines(y, shares["low"], shares["high"], color=canvas.INK, linewidth=1.2)
    ax.scatter(shares["estimate"], y, s=18, color="white", edgecolors=canvas.INK, zorder=3, clip_on=False)
    label = "Corrected by the audit, with 95% interval"
    corrected = Line2D([], [], color=canvas.INK, marker="o", markerfacecolor="white", markersize=4.5, label=label)
    canvas.foot_legend(ax, [canvas.dot(canvas.MUTED, "Called", "s"), corrected])


def _stacked(ax: Axes | None, shares: pd.DataFrame, palette: dict[str, str], groupby: str) -> Axes:
    legend_width, legend_height = canvas.legend_size(list(palette))
    height = max(1 + 0.2 * len(shares), legend_height + 0.5)
    ax = canvas.one_panel(ax, 5.8 + canvas.room_for(shares.index) + legend_width, height)
    ends = shares.cumsum(axis=1)
    for name, color in palette.items():
        spans = enumerate(zip(ends[name] - shares[name], ends[name], strict=True))
        boxes = [[(a, y - 0.42), (b, y - 0.42), (b, y + 0.42), (a, y + 0.42)] for y, (a, b) in spans]
        ax.add_collection(PolyCollection(boxes, facecolors=color, linewidths=0))
    ax.set_xlim(0, 1)
    canvas.name_rows(ax, list(shares.index))
    canvas.share_axis(ax)
    canvas.side_legend(ax, canvas.dots(palette, "s"))
    canvas.describe(ax, x="Share of the cells, as called", y=canvas.plain(groupby))
    return ax
