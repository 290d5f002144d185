"""The arrays of an .npz archive, read a band of rows at a time even where they are compressed."""

import struct
import threading
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from math import prod
from pathlib import Path
from typing import IO, Any, Self

import numpy as np

from ..._imaging.lazy import LazyArray

_BLOCK = 1 << 23
_CACHED_BLOCKS = 24


@contextmanager
def open_archive(path: Path) -> Iterator[zipfile.ZipFile]:
    """The archive, with any damage that reading it brings to light as a clear error."""
    try:
        with zipfile.ZipFile(path) as archive:
            yield archive
    except (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError) as error:
        raise _damaged(path, error) from error


def read_header(file: IO[bytes], path: Path) -> tuple[tuple[int, ...], bool, np.dtype]:
    """The shape, Fortran order and dtype of an .npy member, leaving `file` at its values."""
    npy = np.lib.format
    try:
        return (npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0)(file)
    except ValueError as error:
        raise _damaged(path, error) from error


@dataclass(frozen=True)
class Member:
    """Where an array of numbers lies in an archive."""

    path: Path
    name: str
    modified: int
    shape: tuple[int, ...]
    fortran: bool
    dtype: np.dtype
    start: int
    header: int
    compressed: bool
    crc: int

    @classmethod
    def find(cls, path: Path, name: str) -> Self:
        """The array `name`, of which only the header is read."""
        with open_archive(path) as archive:
            if f"{name}.npy" not in archive.namelist():
                present = ", ".join(Path(member).stem for member in archive.namelist()[:12])
                raise ValueError(f"{path} has no array {name!r}. It needs X and y, and has {present or 'none'}.")
            info = archive.getinfo(f"{name}.npy")
            with archive.open(info) as file:
                shape, fortran, dtype = read_header(file, path)
                header = file.tell()
        if dtype.kind not in "biuf":
            raise ValueError(f"{name} in {path} must hold numbers, but has dtype {dtype}.")
        if header + prod(shape) * dtype.itemsize != info.file_size:
            raise _damaged(path, f"{name} does not have the size that its shape says")
        if info.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise ValueError(f"{path} was packed by another program. Save it with numpy.savez or savez_compressed.")
        with path.open("rb") as raw:
            raw.seek(info.header_offset + 26)  # the lengths of the name and the extra field, which precede the data
            start = info.header_offset + 30 + sum(struct.unpack("<HH", raw.read(4)))
        compressed = info.compress_type == zipfile.ZIP_DEFLATED
        return cls(path, name, path.stat().st_mtime_ns, shape, fortran, dtype, start, header, compressed, info.CRC)

    @property
    def size(self) -> int:
        """In bytes, with the header."""
        return self.header + prod(self.shape) * self.dtype.itemsize

    def values(self, first: int, count: int) -> np.ndarray:
        """A run of values, in the order in which they are stored."""
        if self.path.stat().st_mtime_ns != self.modified:
            raise ValueError(f"{self.path} has changed since it was opened. Read it again.")
        start = self.header + first * self.dtype.itemsize
        if not self.compressed:
            return np.asarray(np.memmap(self.path, self.dtype, "r", self.start + start, (count,)))
        found = np.empty(count * self.dtype.itemsize, np.uint8)
        stop, inflater = start + len(found), _inflater(self)
        with inflater.lock:
            for index in range(start // _BLOCK, -(-stop // _BLOCK)):
                at = index * _BLOCK
                part = _block(inflater, index)[max(start - at, 0) : stop - at]
                found[max(at - start, 0) :][: len(part)] = part
        return found.view(self.dtype)


class NpzArray(LazyArray):
    """One image of a member with the axes (batch, y, x, channel) or, given `plane`, one mask."""

    def __init__(self, member: Member, batch_shape: tuple[int, ...], index: int, plane: int | None = None) -> None:
        self.member, self.batch_shape, self.index, self.plane = member, batch_shape, index, plane
        _, height, width, depth = batch_shape
        self.dtype = member.dtype.newbyteorder("=") if plane is None else id_dtype(member.dtype)
        rows = height if member.fortran else min(height, max(1, _BLOCK // (width * depth * member.dtype.itemsize)))
        self._band = rows
        self.shape = (depth, height, width) if plane is None else (height, width)
        self.chunks = (depth, rows, width) if plane is None else (min(rows, 64), width)
        place = {"path": str(member.path), "name": member.name, "shape": list(batch_shape)}
        self.origin = {"format": "npz", **place, "index": index, "plane": plane}

    def read(self, *window: Any) -> np.ndarray:
        """The pixels of a window."""
        *channels, ys, xs = window
        if not channels:
            return as_ids(np.array([row[xs, self.plane] for row in self._rows(ys)]))
        planes = np.empty((len(channels[0]), ys.stop - ys.start, xs.stop - xs.start), self.dtype)
        for y, row in enumerate(self._rows(ys)):  # a row stays in the cache while its channels are pulled apart
            planes[:, y] = row[xs].T[channels[0]]
        return planes

    def _rows(self, ys: slice) -> Iterator[np.ndarray]:
        _, height, width, depth = self.batch_shape
        if self.member.fortran:
            yield from self.member.values(0, prod(self.batch_shape)).reshape(self.batch_shape, order="F")[
                self.index, ys
            ]
            return
        for top in range(ys.start, ys.stop, self._band):
            first, count = self.index * height + top, min(self._band, ys.stop - top)
            yield from self.member.values(first * width * depth, count * width * depth).reshape(count, width, depth)


def reopen(origin: dict[str, Any]) -> NpzArray:
    """The array that had this `origin`."""
    member, shape = Member.find(Path(origin["path"]), origin["name"]), tuple(origin["shape"])
    if prod(member.shape) != prod(shape):
        raise ValueError(f"{member.path} has changed since it was measured. Read it again.")
    return NpzArray(member, shape, origin["index"], origin["plane"])


class _Inflater:
    """Deflate cannot seek, so this keeps the decompressor's state at the start of each block that it has passed."""

    def __init__(self, member: Member) -> None:
        self.member, self.lock = member, threading.Lock()
        self._marks = [(zlib.decompressobj(-zlib.MAX_WBITS), member.start, 0)]

    def inflate(self, index: int) -> bytes:
        while len(self._marks) <= index:
            self.inflate(len(self._marks) - 1)
        state, position, crc = self._marks[index]
        state, wanted = state.copy(), min(_BLOCK, self.member.size - index * _BLOCK)
        parts = []
        with self.member.path.open("rb") as file:
            file.seek(position)
            while wanted:
                packed = state.unconsumed_tail or file.read(1 << 14)
                try:
                    parts.append(state.decompress(packed, wanted))
                except zlib.error as error:
                    raise _damaged(self.member.path, error) from error
                wanted -= len(parts[-1])
                if wanted and (state.eof or not packed):
                    raise _damaged(self.member.path, "an array is cut short")
            position = file.tell()
        block = b"".join(parts)
        if len(self._marks) == index + 1:
            crc = zlib.crc32(block, crc)
            if (index + 1) * _BLOCK >= self.member.size and crc != self.member.crc:
                raise _damaged(self.member.path, "its checksum is wrong")
            self._marks.append((state, position, crc))
        return block


@lru_cache(128)
def _inflater(member: Member) -> _Inflater:
    return _Inflater(member)


@lru_cache(_CACHED_BLOCKS)
def _block(inflater: _Inflater, index: int) -> np.ndarray:
    return np.frombuffer(inflater.inflate(index), np.uint8)


def _damaged(path: Path, cause: object) -> ValueError:
    return ValueError(f"{path} is damaged, or is not an .npz archive ({cause}). Copy or download it again.")


Shape = tuple[int, ...]

NUCLEUS, WHOLE_CELL = 0, -1
"""Positions on the last axis of y. Where there is a single mask, it is of whole cells."""


def full_shapes(image: Shape, masks: Shape, where: str = "") -> tuple[Shape, Shape]:
    """The shapes of X and y with all four axes. A single image may lack the first, and a single mask the last."""
    full = (1, *image) if len(image) == 3 else image
    layouts = [(*full[:3], n) for n in (2, 1)]
    spellings = {shape: shape for shape in layouts} | {full[:3]: layouts[1]}
    if full[:1] == (1,):
        spellings |= {shape[1:]: layout for shape, layout in spellings.items()}
    if len(full) != 4 or masks not in spellings or 0 in full:
        raise ValueError(
            f"X must have the shape (batch, height, width, channels) and y (batch, height, width, 2), "
            f"but{where} they have {image} and {masks}."
        )
    return full, spellings[masks]


def as_ids(mask: np.ndarray) -> np.ndarray:
    """A mask as integers. Many are saved as floats."""
    with np.errstate(invalid="ignore"):
        ids = mask.astype(id_dtype(mask.dtype))
    if mask.dtype.kind == "f" and not np.array_equal(ids, mask):
        raise ValueError("The masks in y must hold whole numbers: 0 for the background, and an id for each cell.")
    return ids


def id_dtype(stored: np.dtype) -> np.dtype:
    """The dtype that `as_ids` gives."""
    return stored.newbyteorder("=") if stored.kind in "iu" else np.dtype(np.uint32)
