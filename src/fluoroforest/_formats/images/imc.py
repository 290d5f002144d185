"""Raw imaging mass cytometry: a Hyperion's ``.mcd``, and its ``.txt`` of one acquisition."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from readimc import MCDFile, TXTFile

from ..._utils.messages import listed, warn
from .decoded import Decoded
from .image_file import ImageFile, damaged

_POSITION_VALUES = 3
"""X, Y and Z come before the channels of each pixel."""


def open_mcd(path: Path) -> list[ImageFile]:
    """An image for each acquisition, named by its number as steinbock does."""
    with _reading(path), MCDFile(path) as file:
        acquisitions = _acquisitions(file)
        sizes = [_pixels_held(acquisition) for acquisition in acquisitions]
    images, empty, stopped = [], [], []
    for scene, (acquisition, size) in enumerate(zip(acquisitions, sizes, strict=True)):
        shape = (acquisition.num_channels, acquisition.height_px or 0, acquisition.width_px or 0)
        if not size or 0 in shape:
            empty.append(acquisition.id)
            continue
        if size < shape[1] * shape[2]:
            stopped.append(acquisition.id)
        pixels = Decoded(_mcd_planes, path, scene, shape, np.float32)
        about = {"pixel_size": acquisition.pixel_size_x_um, "scene": scene, "suffix": f"_{acquisition.id:03}"}
        images.append(ImageFile(path, [pixels], **_names(acquisition), **about))
    if not images:
        raise ValueError(f"{path} has no acquisition with any pixels. Give the instrument's .txt files instead.")
    if empty:
        warn(f"These acquisitions of {path} have no pixels, and are left out: {listed(empty)}.")
    if stopped:
        warn(f"These acquisitions of {path} were stopped early, and the rest of each is 0: {listed(stopped)}.")
    return images


def open_text(path: Path) -> list[ImageFile]:
    """The image of a text export, which does not say how large its pixels are."""
    with path.open("rb") as lines:
        if above := next(i for i, line in enumerate(lines) if b"Start_push" in line):
            raise ValueError(
                f"{path} is raw IMC data with other text above its header. Delete what comes before line {above + 1}, "
                "which begins with Start_push, or give the .mcd."
            )
    with _reading(path), TXTFile(path) as file:
        names = _names(file)
        places = pd.read_table(path, usecols=["X", "Y"], engine="pyarrow")
        width, height = (int(places[axis].max()) + 1 for axis in "XY")
        if len(places) != width * height:
            raise OSError(f"it has {len(places):,} of its {width:,} × {height:,} pixels")
    return [ImageFile(path, [Decoded(_text_planes, path, 0, (len(names["tags"]), height, width), np.float32)], **names)]


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError, LookupError, SyntaxError) as error:
        raise damaged(path, "raw IMC data", error) from error


def _acquisitions(file: MCDFile) -> list[Any]:
    return [acquisition for slide in file.slides for acquisition in slide.acquisitions]


def _pixels_held(acquisition: Any) -> int:
    start, end, size = (int(acquisition.metadata[key]) for key in ("DataStartOffset", "DataEndOffset", "ValueBytes"))
    return max(0, end + 1 - start) // max(1, size * (acquisition.num_channels + _POSITION_VALUES))


def _names(acquisition: Any) -> dict[str, Any]:
    tags = list(acquisition.channel_names)
    return {
        "channels": [label or tag for label, tag in zip(acquisition.channel_labels, tags, strict=True)],
        "tags": tags,
    }


def _mcd_planes(path: Path, scene: int, channels: list[int]) -> dict[int, np.ndarray]:
    with _reading(path), MCDFile(path) as file:
        # Some instruments give the end of the data one byte early, which the strict reading refuses.
        planes = file.read_acquisition(_acquisitions(file)[scene], strict=False, channels=channels)
    return dict(zip(channels, planes, strict=True))


def _text_planes(path: Path, scene: int, channels: list[int]) -> dict[int, np.ndarray]:
    with _reading(path), TXTFile(path) as file:
        return dict(enumerate(file.read_acquisition()))
