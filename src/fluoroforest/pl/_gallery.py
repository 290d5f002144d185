from collections.abc import Mapping, Sequence
from typing import Any, Literal

import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib.axes import Axes
from matplotlib.offsetbox import AnnotationBbox, DrawingArea, HPacker, TextArea, VPacker
from matplotlib.patches import Rectangle
from scipy.ndimage import distance_transform_edt

from .._cells import obs
from .._cells.table import Data, get_table
from .._imaging.slide import Slide
from .._labels import states
from .._labels.label_set import LabelSet
from .._tissue.locate import locate_cells
from .._utils import keys
from .._utils.docs import shared_arguments
from .._utils.messages import check_choice
from .._utils.parallel import thread_map
from ._common import canvas, columns, composite

MOST_CELLS = 2000
_MARKERS_PER_TYPE = 2
_REFERENCE_CELLS = 16
_TILE = 128
_GAP = 4


@shared_arguments
def gallery(
    data: Data,
    groupby: str | None = None,
    *,
    groups: str | Sequence[str] | None = None,
    cells: Any | None = None,
    n: int = 8,
    select: Literal["random", "confident", "uncertain"] = "random",
    markers: str | Sequence[str] | Mapping[str, Any] | None = None,
    size: int | None = None,
    level: int | None = None,
    state: str | None = None,
    key: str = keys.DEFAULT,
    table_key: str | None = None,
    rng: int | np.random.Generator | None = 0,
    ax: Axes | None = None,
) -> Axes:
    """Show a row of example cells for each type, outlined in white among their neighbours.

    A marker has the same contrast in every picture, so dim stays dim. Audit cells and excluded cells are never shown.

    Parameters
    ----------
    data
        A SpatialData, or an AnnData that remembers its images.
    groupby
        The ``obs`` column of the rows; the calls by default. ``"ff_label"`` shows the labelled cells.
    groups
        Only these rows.
    cells
        Draw only from these cells: row numbers, a boolean for each row, or names, such as the index of
        :func:`~fluoroforest.get.suspect_labels`.
    n
        The number of cells in a row.
    select
        ``"random"`` cells, which are a fair picture of the calls, or the most ``"confident"`` or ``"uncertain"``.
    markers
        Channels, or a mapping from channel to colour, for every row. By default each row has the two markers that
        most set it apart, and the nuclear stain.
    size
        The side of a picture in pixels; by default about three cells.
    level
    state
    key
    table_key
    rng
    ax
        Where to draw.

    Returns
    -------
    The Axes.

    Examples
    --------
    >>> import fluoroforest as ff
    >>> ax = ff.pl.gallery(ff.datasets.tissue(), "cell_type", groups=["Treg", "CD8 T"])
    """
    table, slides = get_table(data, table_key), composite.slides_of(data, table_key)
    key = states.results_key(table, key, state)
    check_choice("select", select, ("random", "confident", "uncertain"))
    column = columns.required_column(table, groupby, key, "groupby")
    types = columns.counted_categories(table, column, key, "groupby", level)
    names = columns.chosen(groups, types.categories, "groups")
    if not 1 <= n <= MOST_CELLS // len(names):
        raise ValueError(
            f"n={n} is out of range: a gallery of {len(names)} rows takes 1 to {MOST_CELLS // len(names)}."
        )
    if size is not None and not 4 <= size <= 512:
        raise ValueError(f"size={size} is out of range. Give the side of one picture, from 4 to 512 pixels.")
    places, random = locate_cells(data, table_key, slides), np.random.default_rng(rng)
    visible = places["image"].notna().to_numpy() & places["x"].notna().to_numpy() & ~LabelSet.of(table).audit
    wanted = visible & np.isin(np.arange(table.n_obs), obs.rows_of(table, cells))
    candidates = {name: rows[wanted[rows]] for name, rows in columns.rows_by_group(types).items()}
    picked = {name: _pick(table, candidates[name], n, select, key, random) for name in names if len(candidates[name])}
    if not picked:
        raise ValueError("None of these cells can be shown: they are audit cells, or have no place in any image.")

    # Cells from the whole tissue share in setting the contrast, or a row with no signal would be stretched to show one.
    reference = places.iloc[_pick(table, np.flatnonzero(visible), _REFERENCE_CELLS, "random", key, random)]
    shown = {name: places.iloc[rows] for name, rows in picked.items()}
    used = [slides[name] for name in pd.concat([reference, *shown.values()])["image"].unique()]
    shared = [name for name in used[0].channels if all(name in slide.channels for slide in used)]
    colors = _row_colors(table, types, list(picked), markers, shared)
    size = size or _three_cells(slides, reference)
    every = list(dict.fromkeys(marker for row in colors.values() for marker in row))
    views = {name: _read(slides, shown[name], list(colors[name]), size) for name in picked}
    pools = [(every, _read(slides, reference, every, size)[0]), *((list(colors[r]), views[r][0]) for r in picked)]
    limits = {
        marker: max(composite.bright_limit(pixels[:, row.index(marker)]) for row, pixels in pools if marker in row)
        for marker in every
    }

    n = max(map(len, picked.values()))
    ax = canvas.one_panel(
        ax, 0.85 * n + canvas.room_for(picked) + canvas.room_for(every) + 0.3, 0.85 * len(picked) + 0.6
    )
    mosaic = np.vstack([_row_of_tiles(*views[name], colors[name], limits, n) for name in picked])
    ax.imshow(mosaic, extent=(-0.5, n - 0.5, len(picked) - 0.5, -0.5))
    ax.set_xticks([])
    ax.spines[:].set_visible(False)
    palette = columns.palette(table, types.categories, key, column)
    canvas.name_rows(ax, list(picked), [palette[name] for name in picked])
    if markers is None:
        for row, name in enumerate(picked):
            _name_markers(ax, (n - 0.5, row), colors[name])
    else:
        canvas.side_legend(ax, canvas.dots(next(iter(colors.values())), "s"))
    scales = {slide.pixel_size for slide in used}
    width = f"{size * scale:.0f} {keys.MICRONS}" if len(scales) == 1 and (scale := scales.pop()) else f"{size} pixels"
    canvas.describe(ax, "Random cells" if select == "random" else f"The most {select} cells", f"Each {width} wide")
    return ax


def _pick(table: AnnData, rows: np.ndarray, n: int, select: str, key: str, rng: np.random.Generator) -> np.ndarray:
    if select == "random":
        return rng.choice(rows, min(n, len(rows)), replace=False)
    if keys.confidence(key) not in table.obs:
        raise ValueError(f"select={select!r} needs obs[{keys.confidence(key)!r}]. Run ff.tl.classify first.")
    sure = table.obs[keys.confidence(key)].iloc[rows].to_numpy(dtype=float, na_value=np.nan)
    return rows[np.argsort(-sure if select == "confident" else sure, kind="stable")[:n]]


def _row_colors(
    table: AnnData, types: pd.Categorical, rows: list[str], markers: Any, channels: list[str]
) -> dict[str, dict[str, Any]]:
    if markers is not None:
        return dict.fromkeys(rows, composite.channel_colors(markers, channels))
    scores = composite.marker_scores(table, types, channels)
    best = {name: list(scores.loc[name].sort_values(ascending=False).index[:_MARKERS_PER_TYPE]) for name in rows}
    fallback = composite.stains(channels)[:_MARKERS_PER_TYPE]
    return {
        name: composite.channel_colors(composite.with_nuclei(best[name] or fallback, channels), channels)
        for name in rows
    }


def _three_cells(slides: Mapping[str, Slide], cells: pd.DataFrame) -> int:
    """The pixels across three typical cells."""
    areas = _read(slides, cells, [], 128)[1].sum(axis=(1, 2))
    return int(np.clip(3.5 * np.sqrt(np.median(areas[areas > 0])), 16, 256)) if areas.any() else 64


def _read(
    slides: Mapping[str, Slide], cells: pd.DataFrame, markers: list[str], size: int
) -> tuple[np.ndarray, np.ndarray]:
    """The pixels (cell, marker, y, x) round each cell, and which of them (cell, y, x) are its own."""

    def read(cell: Any) -> tuple[np.ndarray, np.ndarray]:
        slide = slides[cell.image]
        ys, xs = (slice(round(centre) - size // 2, round(centre) - size // 2 + size) for centre in (cell.y, cell.x))
        planes = [list(slide.channels).index(name) for name in markers]
        own = slide.read_mask(ys, xs) == cell.mask_id if cell.mask_id else np.zeros((size, size), dtype=bool)
        return slide.read(ys, xs, planes) if planes else np.empty((0, size, size)), own

    pixels, own = zip(*thread_map(read, cells.itertuples()), strict=True)
    return np.stack(pixels), np.stack(own)


def _row_of_tiles(
    pixels: np.ndarray, own: np.ndarray, colors: Mapping[str, Any], limits: Mapping[str, float], n: int
) -> np.ndarray:
    tiles = np.full((n, _TILE + _GAP, _TILE + _GAP, 3), 255, dtype=np.uint8)
    inside = slice(_GAP // 2, _GAP // 2 + _TILE)
    for tile, planes, cell in zip(tiles, pixels, own, strict=False):
        picture = composite.blend(planes, list(colors.values()), [(0, limits[name]) for name in colors])
        tile[inside, inside] = composite.enlarged(picture, _TILE, _TILE)
        # Outside the cell, where it hides none of its membrane, and edged with dark to show on a bright stain.
        distance = distance_transform_edt(composite.enlarged(cell, _TILE, _TILE) < 128) * cell.any()
        tile[inside, inside][(distance > 3.5) & (distance <= 5)] //= 3
        tile[inside, inside][(distance > 1.5) & (distance <= 3.5)] = 255
    return np.hstack(list(tiles))


def _name_markers(ax: Axes, place: tuple[float, float], colors: Mapping[str, Any]) -> None:
    lines: list[Any] = []
    for name, color in colors.items():
        swatch = DrawingArea(6, 6)
        swatch.add_artist(Rectangle((0, 0), 6, 6, facecolor=color, edgecolor=canvas.MUTED, linewidth=0.3))
        text = TextArea(canvas.plain(name), textprops={"size": canvas.FONT - 1})
        lines.append(HPacker(children=[swatch, text], align="center", pad=0, sep=3))
    row_points = abs(np.diff(ax.transData.transform([(0, 0), (0, 1)])[:, 1])[0]) * 72 / ax.figure.dpi
    stacked = row_points >= len(lines) * (canvas.FONT + 1)
    box = VPacker(children=lines, pad=0, sep=1) if stacked else HPacker(children=lines, pad=0, sep=5)
    ax.add_artist(
        AnnotationBbox(box, place, (4, 0), boxcoords="offset points", box_alignment=(0, 0.5), frameon=False, pad=0)
    )
