from collections.abc import Sequence
from typing import Any, Literal

from matplotlib.axes import Axes

from .._cells.matrix import choose_markers
from .._cells.table import Data, get_table
from .._labels import states
from .._utils import keys
from .._utils.docs import shared_arguments
from .._utils.messages import check_choice
from ._common import canvas, columns
from ._common.profiles import by_peak, group_profiles

_STRONG_Z = 2.5


@shared_arguments
def marker_panel(
    data: Data,
    groupby: str | None = None,
    *,
    values: Literal["z", "scaled", "mean"] = "z",
    markers: Sequence[str] | None = None,
    layer: str | None = None,
    level: int | None = None,
    state: str | None = None,
    key: str = keys.DEFAULT,
    table_key: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Show how much of each marker each type or cluster has.

    Every cell counts, except the excluded ones.

    Parameters
    ----------
    data
    groupby
        The ``obs`` column of the rows, such as ``"ff_cluster"``; the calls by default.
    values
        ``"z"`` is the mean z-score of the group's cells. ``"scaled"`` is the mean, from 0 in the lowest group to 1 in
        the highest. ``"mean"`` is the mean as it is.
    markers
        The columns, in order. By default the features, each placed by the group in which it is highest.
    layer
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
    >>> ax = ff.pl.marker_panel(ff.datasets.cells(), "cell_type")
    """
    table = get_table(data, table_key)
    key = states.results_key(table, key, state)
    check_choice("values", values, ("z", "scaled", "mean"))
    column = columns.required_column(table, groupby, key, "groupby")
    groups = columns.counted_categories(table, column, key, "groupby", level)
    means, scores = group_profiles(table, groups, choose_markers(table, markers), layer)
    span = means.max() - means.min()
    views: dict[str, Any] = {
        "z": (scores, "Mean z-score", {"cmap": "RdBu_r", "vmin": -_STRONG_Z, "vmax": _STRONG_Z}),
        "scaled": ((means - means.min()) / span.where(span > 0, 1), "Mean, scaled by marker", {"vmin": 0, "vmax": 1}),
        "mean": (means, "Mean", {}),
    }
    shown, label, scale = views[values]
    if markers is None:
        shown = shown[by_peak(scores).columns]
    ax = canvas.heatmap(ax, shown, columns.palette(table, shown.index, key, column), **{"cmap": "viridis", **scale})
    canvas.colorbar(ax, ax.images[-1], label, extend="both" if values == "z" else "neither")
    canvas.describe(ax, y=canvas.plain(columns.heading(column, key)))
    return ax
