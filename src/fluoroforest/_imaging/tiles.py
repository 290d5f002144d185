"""Cutting an image into tiles that suit how it is stored, and handing them to tasks unread."""

from collections.abc import Iterator, Sequence
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from .._utils.parallel import is_dask
from .lazy import block_shape, windows

# Larger windows come fresh from the system each time, at a page fault for every few thousand pixels.
_BYTES_PER_READ = 1 << 21
_BYTES_PER_TASK = 1 << 27


class Tile(NamedTuple):
    """A rectangle of pixels."""

    ys: slice
    xs: slice

    @property
    def shape(self) -> tuple[int, int]:
        """Height and width."""
        return self.ys.stop - self.ys.start, self.xs.stop - self.xs.start

    def grown(self, margin: int, shape: tuple[int, int]) -> Tile:
        """With a margin all round, as far as an image of that shape reaches."""
        return Tile(
            *(slice(max(s.start - margin, 0), min(s.stop + margin, n)) for s, n in zip(self, shape, strict=True))
        )

    def within(self, outer: Tile) -> Tile:
        """Counted from the corner of `outer`."""
        return Tile(*(slice(s.start - o.start, s.stop - o.start) for s, o in zip(self, outer, strict=True)))


def reading_grid(*arrays: Any, side: int = 1024) -> list[Tile]:
    """Tiles of about `side`² pixels, made of whole blocks of each array so that none is decoded twice."""
    shape = arrays[0].shape[-2:]
    blocks = [block_shape(array) for array in arrays if not isinstance(array, np.ndarray)]
    # Whole rows of an array in memory need no copy.
    layout = SimpleNamespace(shape=shape, chunks=np.max(blocks or [(1, shape[1])], axis=0).tolist())
    return [Tile(*window) for window in windows(layout, side)]


def square_grid(shape: tuple[int, int], side: int) -> list[Tile]:
    """Square tiles, row by row, however the image is stored."""
    return [Tile(*window) for window in windows(SimpleNamespace(shape=shape, chunks=(side, side)), side)]


def is_one_block(array: Any) -> bool:
    """Whether any window of an array costs as much as a whole plane."""
    return block_shape(array) == tuple(array.shape[-2:])


class _UnreadMask:
    def __init__(self, mask: Any, tile: Tile) -> None:
        self.mask, self.tile = mask, tile

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self.mask[tuple(self.tile)], dtype=dtype)

    def __reduce__(self) -> Any:
        # A worker can open a file itself. Of a mask in memory, it is sent the window and not the whole.
        in_a_file = getattr(self.mask, "origin", None)
        return (_UnreadMask, (self.mask, self.tile)) if in_a_file else (np.asarray, (np.asarray(self),))


class _UnreadImage:
    def __init__(self, image: Any, channels: Sequence[int], tile: Tile) -> None:
        self.image, self.channels, self.tile = image, channels, tile

    def __iter__(self) -> Iterator[np.ndarray]:
        for group in _groups(self.image, self.tile, self.channels, _BYTES_PER_READ):
            yield from np.asarray(self.image[_index(group), *self.tile])


def mask_window(mask: Any, tile: Tile) -> Any:
    """Part of a (y, x) array, to pass to `run_tasks`. The task gets its values with ``np.asarray``."""
    return mask[tuple(tile)] if isinstance(mask, np.ndarray) or is_dask(mask) else _UnreadMask(mask, tile)


def image_window(image: Any, channels: Sequence[int], tile: Tile) -> Any:
    """Part of a (channel, y, x) array, to pass to `run_tasks`. The task iterates over its planes."""
    if isinstance(image, np.ndarray) or is_dask(image):
        return image[_index(channels), *tile]
    return _UnreadImage(image, channels, tile)


def channels_per_task(image: Any, channels: Sequence[int], tile: Tile) -> list[Sequence[int]]:
    """`channels` in groups, where a task would hold them all at once, or where one tile would leave cores idle."""
    return _groups(image, tile, channels, _BYTES_PER_TASK) if is_dask(image) or is_one_block(image) else [channels]


def _groups(image: Any, tile: Tile, channels: Sequence[int], most_bytes: int) -> list[Sequence[int]]:
    together = (getattr(image, "chunksize", None) or getattr(image, "chunks", None) or (1,))[0]
    size = together * max(1, most_bytes // (together * tile.shape[0] * tile.shape[1] * np.dtype(image.dtype).itemsize))
    return [channels[i : i + size] for i in range(0, len(channels), size)]


def _index(channels: Sequence[int]) -> slice | list[int]:
    # A slice makes no copy of an array in memory.
    run = range(channels[0], channels[-1] + 1)
    return slice(run.start, run.stop) if list(channels) == list(run) else list(channels)
