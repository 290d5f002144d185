from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.patheffects import withStroke

from .._cells import obs
from .._cells.table import Data, get_table
from .._classify.pca import principal_components
from .._labels import states
from .._labels.label_set import LabelSet
from .._utils import keys
from .._utils.docs import shared_arguments
from ._common import canvas, columns, points

MOST_CELLS = 200_000


@shared_arguments
def pca(
    data: Data,
    color: str | None = None,
    *,
    sampled: bool = True,
    markers: Sequence[str] | None = None,
    layer: str | None = None,
    level: int | None = None,
    state: str | None = None,
    key: str = keys.DEFAULT,
    table_key: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Show the cells on their first two principal components, with a ring on those chosen for labelling.

    The components are those of :func:`~fluoroforest.tl.cluster` if it has run, unless `markers` or `layer` is given.
    Of a large table, 200,000 random cells are drawn beside all the sampled ones.

    Parameters
    ----------
    data
    color
        An ``obs`` column or a marker; the calls by default, if there are any.
    sampled
        Whether to ring the cells in ``obs["ff_sampled"]``. Audit cells get no ring, so that they stay blind.
    markers
        The markers to project; the features by default.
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
    >>> adata = ff.datasets.cells()
    >>> ff.pp.normalize(adata)
    >>> ff.tl.sample(adata, 100)
    >>> ax = ff.pl.pca(adata)
    """
    table = get_table(data, table_key)
    key = states.results_key(table, key, state)
    ringed = LabelSet.of(table).sampled & ~LabelSet.of(table).audit & sampled
    rows = np.union1d(obs.survey(table, MOST_CELLS), np.flatnonzero(ringed))
    column = columns.default_column(table, key) if color is None else color
    values = (
        pd.Categorical([None] * len(rows))
        if column is None
        else columns.cell_values(table, column, key, layer, level)[rows]
    )
    palette = columns.palette(table, getattr(values, "categories", []), key, column)
    coloring = points.Coloring.of(values, palette)
    xy = np.asarray(table.obsm.get(keys.PCA, np.empty((table.n_obs, 0))))[rows, :2]
    if markers is not None or layer is not None or xy.shape[1] < 2 or not np.isfinite(xy).all():
        xy = principal_components(table, markers, layer, rows=rows)

    entries = canvas.dots(palette)
    if ringed.any():
        entries.append(canvas.dot(canvas.INK, f"Sampled ({ringed.sum():,})", markerfacecolor="none"))
    legend_width, legend_height = canvas.legend_size([entry.get_label() for entry in entries])
    ax = canvas.one_panel(ax, 5.8 + max(legend_width, 0.8), max(5.2, legend_height))
    low, high = points.bounds(xy)
    margin = np.where(high > low, 0.03 * (high - low), 1)
    ax.set(xlim=(low[0] - margin[0], high[0] + margin[0]), ylim=(low[1] - margin[1], high[1] + margin[1]))
    points.draw_cells(ax, xy, coloring.codes, coloring.colors, float(np.clip(170 / np.sqrt(len(xy)), 1, 5)))
    if ringed.any():
        marked = ringed[rows]
        fills = coloring.colors[coloring.codes[marked]]
        rings = ax.scatter(xy[marked, 0], xy[marked, 1], s=16, c=fills, edgecolors=canvas.INK, linewidths=0.6, zorder=3)
        rings.set_path_effects([withStroke(linewidth=2.2, foreground="white")])  # or a dense cloud hides them
    canvas.describe(ax, x="PC 1", y="PC 2")
    if coloring.scale is None:
        canvas.side_legend(ax, entries)
    else:
        canvas.colorbar(ax, coloring.scale, canvas.plain(columns.heading(str(column), key)))
        if entries:
            ax.legend(handles=entries, fontsize=canvas.FONT, frameon=False, loc="upper right")
    return ax
