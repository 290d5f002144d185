"""What every figure shares: its axes, text, legend and scales."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, cast

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator
from matplotlib.transforms import offset_copy
from mpl_toolkits.axes_grid1.anchored_artists import AnchoredSizeBar

from ..._utils import keys

type Panels = Axes | Sequence[Axes] | np.ndarray | None

FONT = 9
INK, MUTED, FAINT = "#222222", "#666666", "#dddddd"
ROW = 0.24
"""Inches for each row of a plot that lists names."""
_LONGEST_NAME = 40
_LEGEND_ROWS = 26


def plain(name: object) -> str:
    """A user's name as matplotlib should show it: never as a formula, and not so long that it squeezes the plot."""
    text = " ".join(str(name).split())
    if len(text) > _LONGEST_NAME:
        text = f"{text[: _LONGEST_NAME // 2]}…{text[-_LONGEST_NAME // 2 + 1 :]}"
    return text.replace("$", r"\$")


def room_for(names: Iterable[object]) -> float:
    """About how many inches the longest of these names takes."""
    return 0.35 + 0.072 * max((len(plain(name)) for name in names), default=0)


def one_panel(ax: Axes | None, width: float, height: float) -> Axes:
    """The user's Axes, or that of a new figure."""
    if ax is not None and not isinstance(ax, Axes):
        raise TypeError(f"ax= takes one matplotlib Axes, but got {type(ax).__name__}.")
    return panels(ax, 1, 1, (width, height))[0]


def panels(ax: Panels, count: int, columns: int, size: tuple[float, float], gap: float = 0.15) -> list[Axes]:
    """`count` Axes: those of a new figure, those given, or a grid inside the one given, `gap` of a panel apart."""
    rows = math.ceil(count / columns)
    if ax is None:
        figure = plt.figure(figsize=size, layout="compressed" if count == 1 else "constrained")
        grid = figure.add_gridspec(rows, columns)
        axes = [figure.add_subplot(grid[i]) for i in range(count)]
    elif isinstance(ax, Axes) and count > 1:
        ax.set_axis_off()
        width, height = 1 / (columns + gap * (columns - 1)), 1 / (rows + gap * (rows - 1))
        corners = [
            (i % columns * width * (1 + gap), 1 - height - i // columns * height * (1 + gap)) for i in range(count)
        ]
        axes = [ax.inset_axes((*corner, width, height)) for corner in corners]
    else:
        axes = list(np.ravel(np.asarray(ax, dtype=object)))
        if not all(isinstance(panel, Axes) for panel in axes):
            raise TypeError(f"ax= takes a matplotlib Axes or a list of them, but got {type(ax).__name__}.")
        if len(axes) != count:
            raise ValueError(f"This plot has {count} panels, but ax= has {len(axes)}. Give {count}, or a single Axes.")
    for panel in axes:
        panel.grid(False)
        panel.tick_params(labelsize=FONT)
        panel.spines[["top", "right"]].set_visible(False)
    return axes


def figure_of(ax: Axes) -> Figure:
    """The whole figure, even from inside a subfigure."""
    return cast(Figure, ax.get_figure(root=True))


def describe(ax: Axes, title: str = "", x: str = "", y: str = "") -> None:
    """Set the title and the names of the axes."""
    ax.set_title(title, fontsize=FONT + 1)
    ax.set_xlabel(x, fontsize=FONT)
    ax.set_ylabel(y, fontsize=FONT)


def name_rows(ax: Axes, names: Sequence[object], colors: Iterable[str] | None = None) -> None:
    """Put names down the left side, from the top, each with a square of its colour."""
    ax.set_yticks(range(len(names)), [plain(name) for name in names])
    ax.set_ylim(len(names) - 0.5, -0.5)
    ax.tick_params(axis="y", length=0)
    if colors is not None:
        ax.spines["left"].set(position=("outward", 3), visible=False)
        ax.tick_params(axis="y", length=7, width=7)
        for tick, color in zip(ax.yaxis.get_major_ticks(), colors, strict=True):
            tick.tick1line.set_markeredgecolor(color)


def note_rows(ax: Axes, notes: Sequence[str], heading: str) -> None:
    """Put a short note, such as a count, to the right of each row."""
    side = ax.secondary_yaxis("right")
    side.set_yticks(range(len(notes)), notes)
    side.set_ylabel(heading, fontsize=FONT, color=MUTED)
    side.tick_params(length=0, labelsize=FONT - 1, labelcolor=MUTED)
    side.spines["right"].set_visible(False)


def name_columns(ax: Axes, names: Sequence[object]) -> None:
    """Put names along the bottom."""
    ax.set_xticks(range(len(names)), [plain(name) for name in names], rotation=90)
    ax.tick_params(axis="x", length=0)


def share_axis(ax: Axes) -> None:
    """Show x as a percentage, with guide lines."""
    ax.xaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
    ax.xaxis.set_major_formatter(lambda share, _: f"{100 * share:g}%")
    ax.grid(axis="x", color=FAINT, linewidth=0.6)
    ax.set_axisbelow(True)


def dot(color: Any, label: str, marker: str = "o", **style: Any) -> Line2D:
    """An entry for a legend."""
    return Line2D([], [], **{"color": color, "label": label, "marker": marker, "linestyle": "", **style})


def dots(palette: Mapping[str, str], marker: str = "o") -> list[Line2D]:
    """A legend's entries for names with their colours."""
    edge = {"markeredgecolor": MUTED, "markeredgewidth": 0.3}  # or a white channel would not show
    return [dot(color, plain(name), marker, **edge) for name, color in palette.items()]


def legend_size(names: Sequence[object]) -> tuple[float, float]:
    """The inches that a legend of these names needs."""
    columns = math.ceil(len(names) / _LEGEND_ROWS)
    return columns * (room_for(names) + 0.2), 0.6 + 0.175 * math.ceil(len(names) / max(columns, 1))


def side_legend(owner: Axes | Figure, entries: Sequence[Line2D]) -> None:
    """A legend to the right of an Axes, or of all the panels of a figure."""
    if not entries:
        return
    place: dict[str, Any] = {"loc": "upper left", "bbox_to_anchor": (1.01, 1), "borderaxespad": 0}
    owner.legend(
        entries,
        [str(entry.get_label()) for entry in entries],
        ncols=math.ceil(len(entries) / _LEGEND_ROWS),
        fontsize=FONT,
        frameon=False,
        handletextpad=0.2,
        labelspacing=0.35,
        columnspacing=0.8,
        **({"loc": "outside right upper"} if isinstance(owner, Figure) else place),
    )


def foot_legend(ax: Axes, entries: Sequence[Line2D], columns: int = 3) -> None:
    """A legend of a few entries in a row below the x axis."""
    below = offset_copy(ax.transAxes, figure_of(ax), y=-30, units="points")
    place: dict[str, Any] = {"loc": "upper center", "bbox_to_anchor": (0.5, 0), "bbox_transform": below}
    ax.legend(
        handles=entries, ncols=columns, fontsize=FONT, frameon=False, handletextpad=0.4, columnspacing=1.2, **place
    )


def colorbar(ax: Axes, scale: ScalarMappable, label: str, **options: Any) -> None:
    """A slim colour bar beside the Axes."""
    width, height = np.array(ax.bbox.size) / ax.figure.dpi
    length = min(1, 1.6 / height)
    bar = ax.figure.colorbar(scale, cax=ax.inset_axes((1 + 0.12 / width, 1 - length, 0.12 / width, length)), **options)
    bar.set_label(label, fontsize=FONT)
    bar.ax.tick_params(labelsize=FONT - 1)
    bar.ax.spines[:].set_visible(False)


def heatmap(
    ax: Axes | None, values: pd.DataFrame, palette: Mapping[str, str], cell: float = 0.21, **scale: Any
) -> Axes:
    """A grid of values with its rows and columns named. Missing values are grey."""
    width = max(cell * values.shape[1], 2.5) + room_for(values.index) + 1.3
    ax = one_panel(ax, width, max(max(cell, ROW) * len(values), 1.3) + room_for(values.columns) + 0.7)
    ax.imshow(values.to_numpy(dtype=float), aspect="auto", interpolation="nearest", **scale)
    ax.set_facecolor("#bbbbbb")
    ax.spines[:].set_visible(False)
    name_rows(ax, list(values.index), [palette[name] for name in values.index])
    name_columns(ax, list(values.columns))
    ax.hlines(np.arange(len(values) - 1) + 0.5, -0.5, values.shape[1] - 0.5, color="white", linewidth=0.6)
    ax.vlines(np.arange(values.shape[1] - 1) + 0.5, -0.5, len(values) - 0.5, color="white", linewidth=0.6)
    return ax


def scale_bar(ax: Axes, width: float, unit: str, per_step: float = 1) -> None:
    """A bar of a round length below the Axes, for a view `width` wide whose every step is `per_step` of `unit`."""
    most = width * per_step / 3.5
    power = 10 ** math.floor(math.log10(most))
    length = max(step * power for step in (1, 2, 5) if step * power <= most * 1.001)
    text = f"{length / 1000:g} mm" if unit == keys.MICRONS and length >= 1000 else f"{length:g} {plain(unit)}".strip()
    bar = AnchoredSizeBar(
        ax.transData,
        length / per_step,
        text,
        "upper right",
        pad=0,
        color=INK,
        frameon=False,
        size_vertical=width / 200,
        fontproperties={"size": FONT - 1},
        bbox_to_anchor=(1, 0),
        bbox_transform=offset_copy(ax.transAxes, figure_of(ax), y=-3, units="points"),
    )
    ax.add_artist(bar)


type Region = tuple[float, float, float, float]


def check_region(region: Region) -> Region:
    """Refuse what is not (left, top, right, bottom)."""
    edges = np.asarray(region, dtype=float)
    if edges.shape != (4,) or not np.isfinite(edges).all() or (edges[2:] <= edges[:2]).any():
        raise ValueError(f"region={region!r} is not (left, top, right, bottom), with left < right and top < bottom.")
    return region
