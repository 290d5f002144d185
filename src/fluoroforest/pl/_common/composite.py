"""Turning channels into a picture."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib.colors import to_rgba_array
from PIL import Image

from ..._cells.colors import CHANNEL_COLORS, NUCLEAR_COLOR
from ..._cells.kinds import is_control
from ..._cells.matrix import choose_markers
from ..._cells.table import Data
from ..._imaging.segment.nuclear_channels import guess_nuclear
from ..._imaging.slide import Slide
from ..._tissue.locate import open_slides
from ..._utils.messages import listed
from .profiles import group_profiles

_BRIGHTEST = 0.995


def slides_of(data: Data, table_key: str | None) -> dict[str, Slide]:
    """The images of `data`, which must have some."""
    slides = open_slides(data, table_key)
    if not slides:
        raise ValueError("This data has no images. Read them with ff.io.read_images, or draw cells with ff.pl.spatial.")
    return slides


def channel_colors(markers: str | Sequence[str] | Mapping[str, Any], channels: Sequence[str]) -> dict[str, Any]:
    """A colour for each channel that the user named: their own, blue for a nuclear stain, or the next free one."""
    names = list(dict.fromkeys([markers] if isinstance(markers, str) else markers))
    absent = [name for name in names if name not in channels]
    if absent or not names:
        raise ValueError(f"markers= names {listed(absent)}, but the image's channels are {listed(channels, 60)}.")
    if isinstance(markers, Mapping):
        return dict(markers)
    nuclear = guess_nuclear(names) if len(names) > 1 else None
    others = [name for name in names if name != nuclear]
    if len(others) > len(CHANNEL_COLORS):
        raise ValueError(
            f"{len(others)} markers cannot be told apart in one picture. "
            f"Name at most {len(CHANNEL_COLORS)} and a nuclear stain, or give markers={{name: colour}}."
        )
    return dict(zip(others, CHANNEL_COLORS, strict=False)) | ({nuclear: NUCLEAR_COLOR} if nuclear else {})


def stains(channels: Sequence[str]) -> list[str]:
    """The channels that can tell types apart: no control, and none of the nuclear stains."""
    return [name for name in channels if not is_control(name) and guess_nuclear([name, ""]) is None]


def with_nuclei(markers: Sequence[str], channels: Sequence[str]) -> list[str]:
    """These markers and the nuclear stain, if there is one; the first channel if that leaves none."""
    nuclear = guess_nuclear(channels)
    return [*markers, nuclear] if nuclear else list(markers or channels[:1])


def marker_scores(table: AnnData, types: pd.Categorical, channels: Sequence[str]) -> pd.DataFrame:
    """Types × the stains that the table has too: how far each type stands above the tissue, in z-scores."""
    shown = set(stains(channels))
    markers = [name for name in choose_markers(table) if name in shown]
    if not markers:
        return pd.DataFrame(index=types.categories)
    return group_profiles(table, types, markers)[1].fillna(0)


def bright_limit(pixels: np.ndarray) -> float:
    """The value to show at full brightness."""
    pixels = pixels.ravel()[:: pixels.size // 500_000 + 1]
    pixels = pixels[np.isfinite(pixels)].astype(np.float32)
    return max(float(np.quantile(pixels, _BRIGHTEST) or pixels.max()), 0) if len(pixels) else 0


def blend(pixels: np.ndarray, colors: Sequence[Any], limits: Sequence[tuple[float, float]]) -> np.ndarray:
    """Add up channels (channel, y, x) as coloured light, each from its low to its high limit: (y, x, RGB)."""
    low, high = np.array(limits, dtype=np.float32).T[:, :, None, None]
    light = np.nan_to_num((pixels.astype(np.float32) - low) / np.where(high > low, high - low, 1)).clip(0, 1)
    return np.tensordot(light, to_rgba_array(list(colors))[:, :3].astype(np.float32), (0, 0)).clip(0, 1)


def enlarged(picture: np.ndarray, height: int, width: int) -> np.ndarray:
    """A picture of values from 0 to 1 at another size, as bytes. Smooth, since square pixels hide a cell's shape."""
    image = Image.fromarray(np.round(picture * 255).astype(np.uint8))
    return np.array(image.resize((width, height), Image.Resampling.BILINEAR))
