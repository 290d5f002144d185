import math
from collections.abc import Sequence
from itertools import product

import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from .._cells import obs
from .._cells.table import Data, get_table
from .._labels import states
from .._utils import keys
from .._utils.docs import shared_arguments
from .._utils.messages import warn
from ._common import canvas, points
from ._common import columns as _columns
from ._common.canvas import Region, check_region

MOST_PANELS = 100


@shared_arguments
def spatial(
    data: Data,
    color: str | Sequence[str] | None = None,
    *,
    groups: str | Sequence[str] | None = None,
    samples: str | Sequence[str] | None = None,
    region: Region | None = None,
    size: float = 1,
    ncols: int | None = None,
    library_key: str | None = None,
    layer: str | None = None,
    level: int | None = None,
    state: str | None = None,
    key: str = keys.DEFAULT,
    table_key: str | None = None,
    ax: canvas.Panels = None,
) -> Axes | Figure:
    """Map the cells of each sample, coloured by type.

    Parameters
    ----------
    data
        An AnnData or a SpatialData, with positions in ``obsm["spatial"]``.
    color
        An ``obs`` column or a marker; the calls by default. Several are drawn side by side, and a name that they share
        has one colour.
    groups
        Colour only these types, on top of the other cells in grey.
    samples
        The samples to draw; by default all, up to 100 panels.
    region
        Draw only ``(left, top, right, bottom)``, in the unit of the positions.
    size
        The width of a dot, as a multiple of the default.
    ncols
        The number of panels in a row.
    library_key
    layer
    level
    state
    key
    table_key
    ax
        One Axes for each panel, or one to hold them all.

    Returns
    -------
    The Axes, or the Figure if there are several panels.

    Examples
    --------
    >>> import fluoroforest as ff
    >>> adata = ff.datasets.cells()
    >>> ff.tl.classify(adata, label_key="cell_type")
    >>> figure = ff.pl.spatial(adata)
    >>> figure = ff.pl.spatial(adata, ["ff_cell_type", "FOXP3"], groups="Treg", samples="core1")
    """
    table = get_table(data, table_key)
    key = states.results_key(table, key, state)
    if not size > 0:
        raise ValueError(f"size={size!r} leaves nothing to see. Give a positive number.")
    xy = obs.positions(table)
    names: Sequence[str | None] = [color] if isinstance(color, str) else [None] if color is None else list(color)
    columns = [_columns.required_column(table, name, key, "color") for name in names or [None]]
    values = {name: _columns.cell_values(table, name, key, layer, level) for name in columns}
    named = [name for name in values if isinstance(values[name], pd.Categorical)]
    types = [category for name in named for category in values[name].categories]  # type: ignore[union-attr]
    palette = _columns.palette(table, types, key, named[0] if len(named) == 1 else None)
    palette = {name: palette[name] for name in _columns.chosen(groups, palette, "groups")}
    colorings = {name: points.Coloring.of(found, palette) for name, found in values.items()}
    cells = _cells_by_sample(table, xy, library_key, samples, region, max(1, MOST_PANELS // len(values)))

    count = len(cells) * len(values)
    ncols = min(count, max(1, ncols or len(values) * math.ceil(math.sqrt(count) / len(values) + (count == 3))))
    inches = _figure_size(count, ncols, _usual_aspect(xy, cells), list(palette), len(values) > len(named))
    axes = canvas.panels(ax, count, ncols, inches)
    for i, (panel, (sample, name)) in enumerate(zip(axes, product(cells, values), strict=True)):
        rows, coloring = cells[sample], colorings[name]
        here, codes = xy.take(rows, axis=0), coloring.codes[rows]
        step = points.spacing(here)
        width = _frame(panel, here, step, region)
        diameter = size * _dot_width(step / width * points.points_across(panel)[0], codes)
        points.draw_cells(panel, here, codes, coloring.colors, diameter, points.MOST_DOTS // count)
        canvas.scale_bar(panel, width, _unit(table, rows))
        title = [sample] * (sample != "all") + [_columns.heading(name, key)] * (len(values) > 1 or sample == "all")
        panel.set_title(": ".join(map(canvas.plain, title)), fontsize=canvas.FONT, pad=3)
        if coloring.scale is not None and (len(values) > 1 or i == ncols - 1):
            canvas.colorbar(panel, coloring.scale, canvas.plain(_columns.heading(name, key)))
    figure = canvas.figure_of(axes[0])
    canvas.side_legend(figure if ax is None and count > 1 else axes[ncols - 1], canvas.dots(palette))
    return axes[0] if count == 1 else figure


def _cells_by_sample(
    table: AnnData,
    xy: np.ndarray,
    library_key: str | None,
    samples: str | Sequence[str] | None,
    region: Region | None,
    most: int,
) -> dict[str, np.ndarray]:
    library_key = _columns.sample_column(table, library_key)
    shown = np.isfinite(xy[:, 0]) & np.isfinite(xy[:, 1])
    if region is not None:
        left, top, right, bottom = check_region(region)
        shown &= (xy[:, 0] >= left) & (xy[:, 0] <= right) & (xy[:, 1] >= top) & (xy[:, 1] <= bottom)
    every = _columns.rows_by_group(obs.samples(table, library_key))
    names = _columns.chosen(samples, _columns.in_order(every), "samples")
    cells = {name: every[name][shown[every[name]]] for name in names}
    cells = {name: rows for name, rows in cells.items() if len(rows)}
    if not cells:
        raise ValueError(f"No cell has a position{'' if region is None else f' inside region={region}'} to draw it at.")
    if samples is None and len(cells) > most:
        warn(f"Only the first {most} of {len(cells):,} samples are drawn. Choose others with samples=[...].")
        return dict(list(cells.items())[:most])
    return cells


def _usual_aspect(xy: np.ndarray, cells: dict[str, np.ndarray]) -> float:
    """The height of a typical sample for each unit of its width."""
    sizes = np.array([np.ptp(xy[rows[:: len(rows) // 1000 + 1]], axis=0) for rows in cells.values()]) + 1e-9
    return float(np.clip(np.quantile(sizes[:, 1] / sizes[:, 0], 0.75), 0.3, 1.6))


def _figure_size(count: int, ncols: int, aspect: float, legend: list[str], with_colorbar: bool) -> tuple[float, float]:
    side = float(np.clip(12 / ncols, 1.8, 6 / math.sqrt(aspect)))
    legend_width, legend_height = canvas.legend_size(legend)
    height = math.ceil(count / ncols) * (side * aspect + 0.45)
    return ncols * side + legend_width + 0.8 * with_colorbar, max(height, legend_height)


def _frame(ax: Axes, xy: np.ndarray, margin: float, region: Region | None) -> float:
    """Show the tissue as its image does, with y down. Returns the width in view."""
    (left, top), (right, bottom) = points.bounds(xy) + np.array([[-margin], [margin]])
    if region is not None:
        left, top, right, bottom = region
    ax.set(xlim=(left, right), ylim=(bottom, top), aspect="equal", anchor="N", xticks=[], yticks=[])
    ax.set_axis_off()
    return right - left


def _dot_width(touching: float, codes: np.ndarray) -> float:
    """In points. Dots touch; those of a rare type grow until they show, but never to cover more than a tenth."""
    coloured = max(int(np.count_nonzero(codes >= 0)), 1) / len(codes)
    return float(np.clip(max(touching, min(2, touching * math.sqrt(0.1 / coloured))), 0.4, 9))


def _unit(table: AnnData, rows: np.ndarray) -> str:
    unit = table.obs[keys.SPATIAL_UNIT].iloc[rows[0]] if keys.SPATIAL_UNIT in table.obs else None
    return unit if isinstance(unit, str) else "units"
