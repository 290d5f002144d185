"""Drawing cells as dots: one by one where they are few, and painted into an image where they are many."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize, to_rgba_array
from scipy import ndimage

from .canvas import FAINT

MOST_DOTS = 50_000
"""In one figure. Matplotlib takes seconds for each further hundred thousand."""
_SHADES = 256
_PAINTED_DPI = 300
_WIDEST_DOT = 5


@dataclass(frozen=True)
class Coloring:
    """A colour for every cell. Code -1 is for cells that are only the backdrop."""

    codes: np.ndarray
    colors: np.ndarray
    scale: ScalarMappable | None = None

    @classmethod
    def of(cls, values: pd.Categorical | np.ndarray, palette: Mapping[str, str]) -> Self:
        """Colour numbers on a scale, or names by a palette. Names that it lacks become the backdrop."""
        if isinstance(values, pd.Categorical):
            codes = values.set_categories(list(palette)).codes
            return cls(codes, to_rgba_array([*palette.values(), FAINT]))
        finite = np.isfinite(values)
        low, high = robust_range(values[finite])
        scale = ScalarMappable(Normalize(low, high), "viridis")
        shades = np.clip((values - low) / (high - low) * _SHADES, 0, _SHADES - 1)
        colors = np.vstack([scale.cmap(np.arange(_SHADES)), to_rgba_array(FAINT)])
        return cls(np.where(finite, shades, -1).astype(np.int16), colors, scale)


def robust_range(values: np.ndarray, tail: float = 0.01) -> tuple[float, float]:
    """A range that a few outliers cannot stretch, and that is never empty."""
    if not len(values):
        return 0, 1
    low, high = np.quantile(values[:: len(values) // 200_000 + 1], [tail, 1 - tail])
    if low == high:
        low, high = values.min(), values.max()
    return float(low), float(high if high > low else low + 1)


def bounds(xy: np.ndarray) -> np.ndarray:
    """The least x and y, and the greatest."""
    return np.array([[xy[:, 0].min(), xy[:, 1].min()], [xy[:, 0].max(), xy[:, 1].max()]])


def spacing(xy: np.ndarray) -> float:
    """The usual distance between neighbours, counting only the area that holds tissue."""
    some = xy[:: len(xy) // 100_000 + 1]
    bins = max(1, int(np.sqrt(len(some) / 12)))
    counts, xs, ys = np.histogram2d(some[:, 0], some[:, 1], bins=bins)
    return float(np.sqrt(np.count_nonzero(counts) * (xs[1] - xs[0]) * (ys[1] - ys[0]) / len(xy)))


def draw_cells(
    ax: Axes, xy: np.ndarray, codes: np.ndarray, colors: np.ndarray, diameter: float, most: int = MOST_DOTS
) -> None:
    """Draw dots `diameter` points wide within the limits that the Axes has, the backdrop first."""
    limits = ax.get_xlim(), ax.get_ylim()
    for rows in (np.flatnonzero(codes < 0), np.flatnonzero(codes >= 0)):
        # Shuffled, or a table that is sorted by type would show its last type on top of all others.
        np.random.default_rng(0).shuffle(rows)
        if len(rows) > most:
            _paint(ax, xy, rows, codes, colors, diameter)
        elif len(rows):
            x, y = xy[rows].T
            ax.scatter(x, y, s=diameter**2, c=colors[codes[rows]], linewidths=0, rasterized=len(rows) > 2000)
    ax.set(xlim=limits[0], ylim=limits[1])


def points_across(ax: Axes) -> Sequence[float]:
    """The width and height of the Axes, in points."""
    ax.apply_aspect()
    return list(np.array(ax.bbox.size) * 72 / ax.figure.dpi)


def _paint(ax: Axes, xy: np.ndarray, rows: np.ndarray, codes: np.ndarray, colors: np.ndarray, diameter: float) -> None:
    per_point = min(_PAINTED_DPI / 72, _WIDEST_DOT / diameter)
    width, height = (max(1, round(points * per_point)) for points in points_across(ax))
    (left, right), (bottom, top) = ax.get_xlim(), ax.get_ylim()
    x = ((xy[:, 0] - left) * (width / (right - left))).clip(0, width - 1).astype(np.int32)
    y = ((xy[:, 1] - bottom) * (height / (top - bottom))).clip(0, height - 1).astype(np.int32)
    turn = np.full(height * width, -1, dtype=np.int32)
    turn[(y * width + x)[rows]] = np.arange(len(rows))
    # The greatest turn within a dot's reach is the dot that would have been drawn last.
    across = max(1, round(diameter * per_point))
    offsets = np.arange(across) - (across - 1) / 2
    turn = ndimage.maximum_filter(
        turn.reshape(height, width), footprint=np.hypot(offsets, offsets[:, None]) <= across / 2
    )
    picture = np.round(colors * 255).astype(np.uint8)[codes[rows[turn]]]
    picture[turn < 0] = 0
    extent = (left, right, bottom, top)
    ax.imshow(picture, origin="lower", extent=extent, aspect=ax.get_aspect(), interpolation="nearest", zorder=1)
