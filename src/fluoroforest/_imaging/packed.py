"""A mask compressed in memory, small enough to be saved inside a table."""

from itertools import product
from typing import Any

import imagecodecs
import numpy as np

from .._utils.parallel import thread_map
from .lazy import LazyArray

_TILE = 512


class PackedMask(LazyArray):
    """Compressed tiles, row by row in `data`. Tile `i` is ``data[offsets[i]:offsets[i + 1]]``."""

    def __init__(self, data: np.ndarray, offsets: np.ndarray, shape: tuple[int, int], dtype: Any) -> None:
        self.data, self.offsets = data, offsets
        self.shape, self.dtype, self.chunks = shape, np.dtype(dtype), (_TILE, _TILE)

    @classmethod
    def of(cls, mask: Any) -> PackedMask:
        """Pack any mask, reading a band of it at a time."""
        if isinstance(mask, cls):
            return mask

        bands = thread_map(lambda top: _packed(np.asarray(mask[top : top + _TILE, :])), range(0, mask.shape[0], _TILE))
        return cls.of_tiles([tile for band in bands for tile in band], mask.shape, mask.dtype)

    @classmethod
    def of_tiles(cls, tiles: list[bytes], shape: tuple[int, int], dtype: Any) -> PackedMask:
        """The mask of compressed tiles, row by row."""
        return cls(np.frombuffer(b"".join(tiles), np.uint8), np.cumsum([0, *map(len, tiles)]), shape, dtype)

    def read(self, ys: slice, xs: slice) -> np.ndarray:
        """The ids of a window."""
        ids = np.empty((ys.stop - ys.start, xs.stop - xs.start), self.dtype)
        for top, left in product(*(range(s.start // _TILE * _TILE, s.stop, _TILE) for s in (ys, xs))):
            i = top // _TILE * -(-self.shape[1] // _TILE) + left // _TILE
            unpacked = imagecodecs.zstd_decode(self.data[self.offsets[i] : self.offsets[i + 1]].tobytes())
            tile = np.frombuffer(unpacked, self.dtype).reshape(min(_TILE, self.shape[0] - top), -1)
            part = tile[max(ys.start - top, 0) : ys.stop - top, max(xs.start - left, 0) : xs.stop - left]
            ids[max(top - ys.start, 0) :, max(left - xs.start, 0) :][: part.shape[0], : part.shape[1]] = part
        return ids


class Canvas:
    """A mask that is drawn from the top down. Only the rows being drawn are not compressed yet."""

    def __init__(self, shape: tuple[int, int]) -> None:
        self._shape, self._top, self._rows = shape, 0, np.zeros((0, shape[1]), np.uint32)
        self._tiles: list[bytes] = []

    def window(self, ys: slice, xs: slice) -> np.ndarray:
        """Pixels to draw on. No later window may start above this one."""
        if ys.stop > self._top + len(self._rows):
            while self._top + _TILE <= ys.start:
                self._pack_band()
            rows = np.zeros((ys.stop - self._top, self._shape[1]), np.uint32)
            rows[: len(self._rows)] = self._rows
            self._rows = rows
        return self._rows[ys.start - self._top : ys.stop - self._top, xs]

    def finished(self) -> PackedMask:
        """The mask, once windows have reached its last row."""
        while len(self._rows):
            self._pack_band()
        return PackedMask.of_tiles(self._tiles, self._shape, np.uint32)

    def _pack_band(self) -> None:
        self._tiles += _packed(self._rows[:_TILE])
        self._rows, self._top = self._rows[_TILE:], self._top + _TILE


def _packed(band: np.ndarray) -> list[bytes]:
    tiles = (band[:, left : left + _TILE].tobytes() for left in range(0, band.shape[1], _TILE))
    return [bytes(imagecodecs.zstd_encode(tile, level=1)) for tile in tiles]
