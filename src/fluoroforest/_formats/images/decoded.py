"""Images whose library decodes only whole planes."""

import threading
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from cachetools import LRUCache

from ..._imaging.lazy import LazyArray

_ROOM = 512 << 20
# A plane larger than all the room is kept too, alone: else each crop would decode it again.
_recent: LRUCache = LRUCache(_ROOM, getsizeof=lambda plane: min(plane.nbytes, _ROOM))
_lock = threading.Lock()


class Decoded(LazyArray):
    """`decode(path, scene, channels)` gives those planes, or more, by number. Recent ones are kept."""

    def __init__(
        self,
        decode: Callable[..., Mapping[int, np.ndarray]],
        path: Path,
        scene: int,
        shape: tuple[int, ...],
        dtype: Any,
    ) -> None:
        self.decode, self.path, self.scene, self.version = decode, path, scene, file_version(path)
        self.shape, self.chunks, self.dtype = shape, shape, np.dtype(dtype)

    def read(self, channels: list[int], ys: slice, xs: slice) -> np.ndarray:
        """The pixels of a window."""
        check_unchanged(self.path, self.version)
        key = self.path, self.version, self.scene
        with _lock:
            planes = {channel: _recent[key, channel] for channel in channels if (key, channel) in _recent}
            if missing := sorted(set(channels) - set(planes)):
                for channel, plane in self.decode(self.path, self.scene, missing).items():
                    planes[channel] = _recent[key, channel] = plane.copy()  # a view would hold on to all the planes
        return np.stack([planes[channel][ys, xs] for channel in channels])


def file_version(path: Path) -> tuple[int, int]:
    """What changes when a file is written again."""
    status = path.stat()
    return status.st_size, status.st_mtime_ns


def check_unchanged(path: Path, version: tuple[int, int]) -> None:
    """Refuse to mix a new file's pixels with an old one's header."""
    if file_version(path) != version:
        raise ValueError(f"{path} has changed since it was opened. Open it again with ff.io.read_images.")
