"""Arrays whose pixels are made only when a window is asked for."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

Window = tuple[slice, slice]


class LazyArray:
    """An image (channel, y, x) or a mask (y, x) that slices like numpy. Subclasses supply `read`."""

    shape: tuple[int, ...]
    dtype: np.dtype
    chunks: tuple[int, ...]
    """The blocks that are read whole, so that windows along their edges waste nothing."""
    origin: dict[str, Any] | None = None
    """How to open these pixels again, if they are in a file."""

    def read(self, *window: Any, **kwargs: Any) -> np.ndarray:
        """The pixels of ``(channels, ys, xs)``, or ``(ys, xs)`` of a mask: a list, and slices inside the array."""
        raise NotImplementedError

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return len(self.shape)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self[...], dtype=dtype)

    def __getitem__(self, key: Any) -> np.ndarray:
        keys = list(key) if isinstance(key, tuple) else [key]
        at = next((i for i, part in enumerate(keys) if part is Ellipsis), len(keys))
        keys[at : at + 1] = [slice(None)] * (self.ndim - len(keys) + (at < len(keys)))
        window: list[Any] = []
        within: list[Any] = []
        if self.ndim == 3:
            channels = np.arange(self.shape[0])[keys[0]]
            window.append(np.atleast_1d(channels).tolist())
            within.append(slice(None) if channels.ndim else 0)
        for part, size in zip(keys[self.ndim - 2 :], self.shape[-2:], strict=True):
            wanted = range(size)[part]
            ends = [wanted] if isinstance(wanted, int) else [*wanted[:1], *wanted[-1:]]
            window.append(slice(min(ends), max(ends) + 1) if ends else slice(0, 0))
            within.append(0 if isinstance(wanted, int) else slice(None, None, wanted.step))
        shape = [len(part) if isinstance(part, list) else part.stop - part.start for part in window]
        return (self.read(*window) if all(shape) else np.empty(shape, self.dtype))[tuple(within)]


class Channels(LazyArray):
    """Chosen channels of any image array."""

    def __init__(self, image: Any, channels: Sequence[int]) -> None:
        self.image, self.channels = image, list(channels)
        self.shape, self.dtype = (len(channels), *image.shape[1:]), image.dtype
        self.chunks = (image.chunks[0] if isinstance(image, LazyArray) else 1, *block_shape(image))
        if origin := getattr(image, "origin", None):
            self.origin = origin | {"channels": [origin.get("channels", range(image.shape[0]))[c] for c in channels]}

    def read(self, channels: list[int], ys: slice, xs: slice) -> np.ndarray:
        """The pixels of a window."""
        return np.asarray(self.image[[self.channels[c] for c in channels], ys, xs])


class Stack(LazyArray):
    """The channels of several images of one size, one after another."""

    def __init__(self, images: Sequence[Any]) -> None:
        self.planes = [(image, channel) for image in images for channel in range(image.shape[0])]
        self.shape = (len(self.planes), *images[0].shape[1:])
        self.dtype, self.chunks = np.result_type(*(image.dtype for image in images)), (1, *block_shape(images[0]))

    def read(self, channels: list[int], ys: slice, xs: slice) -> np.ndarray:
        """The pixels of a window."""
        window = np.empty((len(channels), ys.stop - ys.start, xs.stop - xs.start), self.dtype)
        for out, (image, channel) in zip(window, (self.planes[c] for c in channels), strict=True):
            out[:] = image[channel, ys, xs]
        return window


class ChannelsLast(LazyArray):
    """An array (y, x, channel) as an image."""

    def __init__(self, image: Any) -> None:
        self.image, self.dtype = image, image.dtype
        self.shape, self.chunks = (image.shape[2], *image.shape[:2]), (image.shape[2], 1, image.shape[1])

    def read(self, channels: list[int], ys: slice, xs: slice) -> np.ndarray:
        """The pixels of a window."""
        return self.image[ys, xs, :].transpose(2, 0, 1)[channels]


class Padded(LazyArray):
    """An image or a mask on a larger ground of 0, with its first pixel at `corner` (top, left)."""

    def __init__(self, array: Any, corner: Sequence[int], shape: Sequence[int]) -> None:
        self.array, self.corner, self.dtype = array, corner, array.dtype
        self.shape, self.chunks = (*array.shape[:-2], *shape), array.chunks

    def read(self, *window: Any) -> np.ndarray:
        """The pixels of a window."""
        ys, xs = (slice(part.start - at, part.stop - at) for part, at in zip(window[-2:], self.corner, strict=True))
        return padded_window(self.array, ys, xs, *window[:-2])


class Resampled(LazyArray):
    """A mask on another grid. `matrix` takes x, y on the new grid to x, y on the mask's; pixel 0 spans 0 to 1."""

    def __init__(self, mask: Any, matrix: np.ndarray, shape: tuple[int, int]) -> None:
        self.mask, self.matrix = mask, matrix
        self.shape, self.dtype, self.chunks = shape, mask.dtype, (1, 1)

    def read(self, ys: slice, xs: slice) -> np.ndarray:
        """The id under the centre of each pixel of a window."""
        y, x = (axis + 0.5 for axis in np.ogrid[ys, xs])
        cols, rows = (np.floor(a * x + b * y + c).astype(np.intp) for a, b, c in self.matrix[:2])
        inside = (rows >= 0) & (rows < self.mask.shape[0]) & (cols >= 0) & (cols < self.mask.shape[1])
        ids = np.zeros(inside.shape, self.dtype)
        if inside.any():
            rows, cols = rows[inside], cols[inside]
            top, left = rows.min(), cols.min()
            ids[inside] = np.asarray(self.mask[top : rows.max() + 1, left : cols.max() + 1])[rows - top, cols - left]
        return ids


def padded_window(array: Any, ys: slice, xs: slice, *leading: slice | list[int]) -> np.ndarray:
    """A window of an array, with 0 where it lies outside."""
    inside, padding = [], [(0, 0)] * len(leading)
    for wanted, size in zip((ys, xs), array.shape[-2:], strict=True):
        start, stop = (min(max(edge, 0), size) for edge in (wanted.start, wanted.stop))
        before = min(max(-wanted.start, 0), wanted.stop - wanted.start)
        inside.append(slice(start, stop))
        padding.append((before, wanted.stop - wanted.start - before - (stop - start)))
    window = np.asarray(array[(*leading, *inside)])
    return np.pad(window, padding) if np.any(padding) else window


def block_shape(array: Any) -> tuple[int, int]:
    """The height and width of the blocks in which an array is stored; 1 by 1 if any window is as cheap as another."""
    height, width = (getattr(array, "chunksize", None) or getattr(array, "chunks", None) or (1, 1))[-2:]
    return height, width


def window_shape(array: Any, side: int = 2048) -> tuple[int, int]:
    """A window of whole blocks with about `side`² pixels: a square of tiles, or a band of strips."""
    (height, width), (block_height, block_width) = array.shape[-2:], block_shape(array)
    across = max(1, min(width, block_width * max(1, side // block_width)))
    return max(1, min(height, block_height * max(1, side * side // across // block_height))), across


def windows(array: Any, side: int = 2048) -> Iterator[Window]:
    """Windows that cover an array and decode each of its blocks once."""
    (height, width), (down, across) = array.shape[-2:], window_shape(array, side)
    for top in range(0, height, down):
        for left in range(0, width, across):
            yield slice(top, min(top + down, height)), slice(left, min(left + across, width))
