"""Nikon ND2 and Leica LIF, through bioio."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from ..._utils.messages import listed, warn
from .decoded import Decoded, file_version
from .image_file import ImageFile, damaged, not_flat
from .scenes import tissue_scenes

_lock = threading.Lock()


def open_microscope(path: Path) -> list[ImageFile]:
    """The scenes of a file, with their tiles stitched."""
    kind = path.suffix.lower()[1:]
    if find_spec("bioio") is None or find_spec(f"bioio_{kind}") is None:
        raise ImportError(f"Reading {path.name} needs bioio: pip install bioio bioio-{kind} 'xsdata<27'")
    images, titles, stacks = [], [], []
    with _reading(path):
        for scene, title in enumerate(_scene(path, file_version(path), 0).scenes):
            file = _scene(path, file_version(path), scene)
            sizes = dict(file.dims.items())
            if any(size > 1 for axis, size in sizes.items() if axis not in "CYXS"):
                stacks.append(f"{title} ({', '.join(f'{axis} = {size}' for axis, size in sizes.items())})")
                continue
            samples = sizes.get("S", 1)
            shape = (sizes["C"] * samples, sizes["Y"], sizes["X"])
            pixels = Decoded(_planes, path, scene, shape, file.dtype)
            names = [str(name) for name in file.channel_names]
            # bioio makes up "Channel:0:0" for a channel with no name.
            names = ["" if name.startswith("Channel:") else name for name in names] if samples == 1 else []
            size = abs(file.physical_pixel_sizes.X or 0) or None
            size = None if (kind, size) == ("nd2", 1) else size  # what the reader says of a file with no calibration
            images.append(ImageFile(path, [pixels], names if any(names) else None, size, samples > 1, scene=scene))
            titles.append(title)
    if not images:
        raise not_flat(path, listed(stacks, 4))
    if stacks:
        warn(f"The Z-stacks and time series of {path} are left out, since cells are typed in 2D: {listed(stacks, 4)}.")
    return tissue_scenes(images, titles)


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    with _lock:
        try:
            yield
        except ImportError, MemoryError:
            raise
        except Exception as error:  # each vendor's library has errors of its own
            raise damaged(path, f"in the format {path.suffix[1:].upper()}", error) from error


@lru_cache(maxsize=8)
def _scene(path: Path, version: tuple[int, int], scene: int) -> Any:
    from bioio import BioImage

    file = BioImage(path, reader=import_module(f"bioio_{path.suffix.lower()[1:]}").Reader)
    file.set_scene(scene)
    return file


def _planes(path: Path, scene: int, channels: list[int]) -> dict[int, np.ndarray]:
    with _reading(path):
        planes = _scene(path, file_version(path), scene).get_image_dask_data("CSYX")
        planes = planes.reshape(-1, *planes.shape[2:])[channels].compute(scheduler="synchronous")
    return dict(zip(channels, planes, strict=True))
