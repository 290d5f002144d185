import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba_array
from scipy.ndimage import binary_dilation

from .._cells.table import Data, cell_tables, get_table, is_spatialdata
from .._imaging.outlines import boundaries
from .._imaging.pyramid import read_shrunk, step_to_fit
from .._imaging.slide import Slide
from .._labels import states
from .._tissue.locate import locate_cells
from .._utils import keys
from .._utils.docs import shared_arguments
from ._common import canvas, composite
from ._common import columns as _columns
from ._common.canvas import Region, check_region

MOST_PIXELS = 2560
"""Along one side. A larger view is shrunk, and has no outlines."""
_LEAST_PIXELS = 1200
_DEFAULT_MARKERS = 4
_UNTYPED = "#bbbbbb"


@shared_arguments
def channels(
    data: Data,
    markers: str | Sequence[str] | Mapping[str, Any] | None = None,
    *,
    image: str | None = None,
    region: Region | None = None,
    color: str | None = None,
    groups: str | Sequence[str] | None = None,
    outlines: bool = True,
    fill: float = 0,
    limits: Mapping[str, tuple[float, float]] | None = None,
    level: int | None = None,
    state: str | None = None,
    key: str = keys.DEFAULT,
    table_key: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Show markers as a colour composite, with each cell outlined in the colour of its type.

    Parameters
    ----------
    data
        A SpatialData, or an AnnData that remembers its images.
    markers
        Up to seven channels and a nuclear stain, or a mapping from channel to colour. By default the nuclear stain and
        the best marker of each of the four commonest types.
    image
        Which image; the first by default.
    region
        Draw only ``(left, top, right, bottom)``, in pixels. Outlines need a view of at most 2,560 pixels a side.
    color
        The ``obs`` column that colours the outlines; the calls by default.
    groups
        Outline only these types.
    outlines
        Whether to draw outlines.
    fill
        How strongly to tint each outlined cell with its colour, from 0 to 1. Dense tissue is easier to read this way.
    limits
        The values shown as black and as brightest, by channel; by default 0 and the view's 99.5th percentile.
    level
    state
    key
    table_key
    ax
        Where to draw.

    Returns
    -------
    The Axes, in the image's pixels.

    Examples
    --------
    >>> import fluoroforest as ff
    >>> sdata = ff.datasets.tissue()
    >>> ax = ff.pl.channels(sdata, ["PanCK", "CD31", "CD45"], color="cell_type")
    """
    if not 0 <= fill <= 1:
        raise ValueError(f"fill={fill!r} is out of range. Give 0 for bare outlines, up to 1 for solid cells.")
    slides = composite.slides_of(data, table_key)
    slide = slides[_columns.chosen(image, slides, "image")[0]]
    ys, xs = _window(slide, region)
    has_table = not is_spatialdata(data) or bool(cell_tables(data) or color or table_key)
    table = get_table(data, table_key) if has_table else AnnData()
    key = states.results_key(table, key, state)
    column = _columns.default_column(table, key) if color is None else color
    types = None if column is None else _columns.categories(table, column, key, "color", level)
    wanted = _columns.chosen(groups, [] if types is None else types.categories, "groups")
    if markers is None:
        markers = _telling_markers(table, types, wanted, slide)
    colors = composite.channel_colors(markers, slide.channels)
    if limits:
        _columns.chosen(list(limits), colors, "limits")

    step = step_to_fit(max(ys.stop - ys.start, xs.stop - xs.start), MOST_PIXELS)
    box = [xs.start // step, ys.start // step, *(math.ceil((s.stop - s.start) / step) for s in (xs, ys))]
    pixels = read_shrunk(slide, [list(slide.channels).index(name) for name in colors], box, step)
    automatic = {name: (0.0, composite.bright_limit(plane)) for name, plane in zip(colors, pixels, strict=True)}
    picture = composite.blend(pixels, list(colors.values()), list({**automatic, **(limits or {})}.values()))
    entries, title = canvas.dots(colors, "s"), canvas.plain(slide.name)
    if outlines and slide.mask is not None and step > 1:
        title += " (too wide for outlines: choose a region)"
    elif outlines and slide.mask is not None:
        by_id = pd.Series(pd.Categorical([]))
        if types is not None:
            cells = locate_cells(data, table_key, slides)
            here = (cells["image"] == slide.name).to_numpy()
            by_id = pd.Series(types[here], cells["mask_id"].to_numpy()[here])
        palette = _columns.palette(table, [] if types is None else types.categories, key, column)
        picture, drawn = _outline(
            picture, slide.read_mask(ys, xs), by_id, {n: palette[n] for n in wanted}, groups is None, fill
        )
        ring: dict[str, Any] = {"markerfacecolor": "none", "markeredgewidth": 1.6}
        entries += [canvas.dot(palette[name], canvas.plain(name), **ring) for name in drawn]

    aspect = float(np.clip(picture.shape[0] / picture.shape[1], 0.3, 1.5))
    legend_width, legend_height = canvas.legend_size([entry.get_label() for entry in entries])
    ax = canvas.one_panel(ax, 8 + legend_width, max(8 * aspect + 0.3, legend_height))
    extent = (xs.start - 0.5, xs.stop - 0.5, ys.stop - 0.5, ys.start - 0.5)
    ax.imshow(np.round(picture * 255).astype(np.uint8), extent=extent)
    ax.set_axis_off()
    unit = keys.MICRONS if slide.pixel_size else keys.PIXELS
    canvas.scale_bar(ax, xs.stop - xs.start, unit, slide.pixel_size or 1)
    canvas.side_legend(ax, entries)
    canvas.describe(ax, title)
    return ax


def _window(slide: Slide, region: Region | None) -> tuple[slice, slice]:
    height, width = slide.shape
    left, top, right, bottom = (0, 0, width, height) if region is None else check_region(region)
    ys = slice(max(0, math.floor(top)), min(height, math.ceil(bottom)))
    xs = slice(max(0, math.floor(left)), min(width, math.ceil(right)))
    if ys.start >= ys.stop or xs.start >= xs.stop:
        raise ValueError(
            f"region={region} lies outside {slide.name!r}, which is {width} pixels wide and {height} high."
        )
    return ys, xs


def _telling_markers(table: AnnData, types: pd.Categorical | None, wanted: list[str], slide: Slide) -> list[str]:
    """The best marker of each of the commonest types, then their second best, until there are enough."""
    found: list[str] = []
    if types is not None:
        scores = composite.marker_scores(table, types, slide.channels)
        commonest = types.value_counts()[wanted].drop(keys.UNKNOWN, errors="ignore").sort_values(ascending=False)
        for name in np.resize(commonest.index, min(_DEFAULT_MARKERS, scores.shape[1])) if len(commonest) else []:
            found.append(scores.loc[name].drop(found).idxmax())
    return composite.with_nuclei(found or composite.stains(slide.channels)[:_DEFAULT_MARKERS], slide.channels)


def _outline(
    picture: np.ndarray, mask: np.ndarray, types: pd.Series, palette: dict[str, str], with_untyped: bool, fill: float
) -> tuple[np.ndarray, list[str]]:
    """The picture with outlines, enlarged where that makes them finer, and the types that it shows."""
    zoom = int(np.clip(_LEAST_PIXELS // max(mask.shape), 1, 8))
    mask = mask.repeat(zoom, axis=0).repeat(zoom, axis=1)
    picture = composite.enlarged(picture, *mask.shape) * np.float32(0.8 / 255)  # dimmed, for the outlines to show
    edge = boundaries(mask)
    if zoom >= 4:
        edge = binary_dilation(edge) & (mask != 0)
    types = types[~types.index.duplicated()].cat.set_categories(list(palette))
    inside = mask != 0 if fill else edge
    codes = np.append(types.cat.codes, -1)[types.index.get_indexer(mask[inside])]
    opacity = (np.where(edge[inside], 1, fill) * (with_untyped | (codes >= 0)))[:, None]
    colors = to_rgba_array([*palette.values(), _UNTYPED])[codes, :3]
    picture[inside] = (1 - opacity) * picture[inside] + opacity * colors
    return picture, [list(palette)[code] for code in np.unique(codes) if code >= 0]
