"""One image with its cell mask, read a window at a time."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._utils.messages import named
from .lazy import padded_window


@dataclass(frozen=True)
class Slide:
    """Arrays that are read only when sliced: numpy, zarr, dask or the like. Picklable, and safe on many threads."""

    name: str
    channels: Sequence[str]
    levels: Sequence[Any]
    """The pyramid, each level (channel, y, x), from full resolution down."""
    mask: Any | None = None
    """Cell ids (y, x) on the grid of ``levels[0]``, with 0 for the background."""
    nuclei: Any | None = None
    """The same for nuclei, whose ids need not be their cells'."""
    pixel_size: float | None = None
    """In µm."""
    object_ids: Any | None = None
    """Where the mask is drawn from polygons, their own ids: mask id ``i`` is ``object_ids[i - 1]``."""

    @property
    def shape(self) -> tuple[int, int]:
        """Height and width at full resolution."""
        return self.levels[0].shape[1], self.levels[0].shape[2]

    def read(self, ys: slice, xs: slice, channels: Sequence[int] | None = None, level: int = 0) -> np.ndarray:
        """Pixels (channel, y, x) of a window, in that level's own pixels. What lies outside the image is 0."""
        return padded_window(self.levels[level], ys, xs, slice(None) if channels is None else list(channels))

    def read_mask(self, ys: slice, xs: slice) -> np.ndarray:
        """Cell ids (y, x) of a window. What lies outside the image is 0."""
        if self.mask is None:
            raise ValueError(
                f"The image {self.name!r} has no mask. Give {named('masks')}, or run {named('ff.pp.segment')}."
            )
        return padded_window(self.mask, ys, xs)
