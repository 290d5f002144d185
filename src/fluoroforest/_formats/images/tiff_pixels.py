"""Windows of a TIFF's pixels, read straight from its tiles or strips.

tifffile supplies the offsets and the decoder. Going through zarr instead costs more than decoding a small tile does.
"""

import math
import os
import threading
from collections.abc import Callable, Sequence
from itertools import product
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from cachetools import LRUCache

from ..._imaging.lazy import LazyArray

# No codec shrinks even a blank tile this much, so a header that needs it is wrong.
_MAX_COMPRESSION = 100_000

# Blocks of which only a part was wanted: the next crop is likely to need them again.
_recent: LRUCache = LRUCache(256 << 20, getsizeof=lambda block: block.nbytes)
_recent_lock = threading.Lock()


class Page:
    """Where the pixels of one TIFF page lie. The file is open only during a read, so any thread may read."""

    def __init__(self, page: Any, data_offset: int | None = None) -> None:
        """`data_offset` puts the page elsewhere, for the planes that a large ImageJ file lists no page for."""
        key = page.keyframe
        self.path, self.dtype = Path(page.parent.filehandle.path), key.dtype
        separate, _, self.height, self.width, self.interleaved = key.shaped
        self.n_samples = separate * self.interleaved
        self._stored_as = key.dtype.newbyteorder(page.parent.byteorder)
        self._decode, self._tables = key.decode, page.jpegtables
        self._offsets, self._sizes = np.array(page.dataoffsets, np.int64), np.array(page.databytecounts, np.int64)
        self.block = (key.tilelength, key.tilewidth) if key.is_tiled else (max(key.rowsperstrip, 1), self.width)
        self._grid = (math.ceil(self.height / self.block[0]), math.ceil(self.width / self.block[1]))
        self._token, self.version = object(), _version(self.path.stat())

        if len(self._offsets) != len(self._sizes) or len(self._offsets) < separate * math.prod(self._grid):
            raise self._damaged(f"its header claims {self.width:,} × {self.height:,} pixels, more than the file holds")
        end = (self._offsets + self._sizes).max() + (0 if data_offset is None else data_offset - self._offsets[0])
        if end > page.parent.filehandle.size:
            raise self._damaged(f"it is truncated: its pixels end at byte {end:,}, past the end of the file")
        claimed = self.height * self.width * self.n_samples * np.min(key.bitspersample) // 8
        if self._sizes.all() and claimed > self._sizes.sum() * (1 if key.compression == 1 else _MAX_COMPRESSION):
            raise self._damaged(f"its header claims {self.width:,} × {self.height:,} pixels, more than the file holds")

        in_one_piece = (self._offsets[1:] == (self._offsets + self._sizes)[:-1]).all() and self._sizes.all()
        plain = key.compression == key.predictor == key.fillorder == 1 and key.bitspersample == 8 * self.dtype.itemsize
        self._start = None
        if plain and in_one_piece and not key.is_tiled:
            self._start, self.block = int(data_offset or self._offsets[0]), (1, self.width)

    def read(self, outs: Sequence[tuple[int, np.ndarray]], ys: slice, xs: slice) -> None:
        """Fill each array of `outs` with the window of the sample that it is paired with."""
        with self.path.open("rb", buffering=0) as file:
            if _version(os.fstat(file.fileno())) != self.version:
                raise ValueError(f"{self.path} has changed since it was opened. Open it again with ff.io.read_images.")
            fill = self._fill_from_blocks if self._start is None else self._fill_from_rows
            if self.interleaved > 1:
                fill(file, 0, outs, ys, xs)
            else:
                for sample, out in outs:
                    fill(file, sample, [(0, out)], ys, xs)

    def _fill_from_rows(self, file: Any, plane: int, outs: Sequence[Any], ys: slice, xs: slice) -> None:
        pixel = self.interleaved * self.dtype.itemsize
        row, first = self.width * pixel, outs[0][1]
        start = (self._start or 0) + (plane * self.height + ys.start) * row
        # A seek costs about as much as reading a few thousand bytes.
        whole_rows = (self.width - first.shape[1]) * pixel < 8192
        shape = (len(first), self.width if whole_rows else first.shape[1], self.interleaved)
        direct = len(outs) == 1 and first.dtype == self._stored_as and (*first.shape, 1) == shape
        rows = first[..., None] if direct else np.empty(shape, self._stored_as)
        step = max(1, (1 << 28) // row) if whole_rows else 1
        for i in range(0, len(rows), step):
            file.seek(start + i * row + (0 if whole_rows else xs.start * pixel))
            if file.readinto(part := rows[i : i + step]) != part.nbytes:
                raise self._damaged("it is truncated")
        for sample, out in () if direct else outs:
            out[:] = rows[:, xs if whole_rows else slice(None), sample]

    def _fill_from_blocks(self, file: Any, plane: int, outs: Sequence[Any], ys: slice, xs: slice) -> None:
        down, across = self.block
        for top, left in product(
            range(ys.start // down * down, ys.stop, down), range(xs.start // across * across, xs.stop, across)
        ):
            bottom, right = min(top + down, self.height), min(left + across, self.width)
            y0, y1, x0, x1 = max(top, ys.start), min(bottom, ys.stop), max(left, xs.start), min(right, xs.stop)
            index = (plane * self._grid[0] + top // down) * self._grid[1] + left // across
            whole = (y0, y1, x0, x1) == (top, bottom, left, right)
            block = self._decoded(file, index) if whole else self._remembered(file, index)
            for sample, out in outs:
                part = block[y0 - top : y1 - top, x0 - left : x1 - left, sample]
                out[y0 - ys.start : y1 - ys.start, x0 - xs.start : x1 - xs.start] = part

    def _remembered(self, file: BinaryIO, index: int) -> np.ndarray:
        with _recent_lock:
            block = _recent.get((self._token, index))
        if block is None:
            block = self._decoded(file, index)
            if block.nbytes <= _recent.maxsize:
                with _recent_lock:
                    _recent[self._token, index] = block
        return block

    def _decoded(self, file: BinaryIO, index: int) -> np.ndarray:
        if not self._sizes[index]:  # writers may leave out blank tiles
            return np.broadcast_to(self.dtype.type(0), (*self.block, self.interleaved))
        file.seek(self._offsets[index])
        try:
            return self._decode(file.read(self._sizes[index]), index, jpegtables=self._tables)[0][0]
        except (RuntimeError, ValueError) as error:
            raise self._damaged(f"its pixels cannot be decoded ({error})") from error

    def _damaged(self, cause: str) -> ValueError:
        return ValueError(f"{self.path} is damaged: {cause}. Copy or export it again.")


class TiffArray(LazyArray):
    """Pages of one size as an image, with a channel for each sample of each page."""

    def __init__(self, pages: Sequence[Page], reopen: tuple[Callable[..., Any], tuple[Any, ...]]) -> None:
        self._planes = [(page, sample) for page in pages for sample in range(page.n_samples)]
        self._reopen = reopen
        self.shape, self.dtype = (len(self._planes), pages[0].height, pages[0].width), pages[0].dtype
        self.chunks = (pages[0].interleaved, *pages[0].block)
        self._versions = {page.path: page.version for page in pages}
        self.files = frozenset(self._versions)

    def is_current(self) -> bool:
        """Whether its files are still those that were opened."""
        return all(path.exists() and _version(path.stat()) == version for path, version in self._versions.items())

    def read(self, channels: list[int], ys: slice, xs: slice) -> np.ndarray:
        """The pixels of a window."""
        window = np.empty((len(channels), ys.stop - ys.start, xs.stop - xs.start), self.dtype)
        wanted: dict[Page, list[tuple[int, np.ndarray]]] = {}
        for channel, out in zip(channels, window, strict=True):
            page, sample = self._planes[channel]
            wanted.setdefault(page, []).append((sample, out))
        for page, outs in wanted.items():
            page.read(outs, ys, xs)
        return window

    def __reduce__(self) -> Any:
        # Another process gets the path: the decoder cannot be pickled, and a slide's offsets are megabytes.
        return self._reopen


def _version(status: os.stat_result) -> tuple[int, int]:
    return status.st_size, status.st_mtime_ns
