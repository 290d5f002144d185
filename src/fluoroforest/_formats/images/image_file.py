"""An image as any of the readers finds it in a file."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

_MICRONS_IN = {
    **dict.fromkeys(("µm", "μm", "um", r"\u00b5m", "micron", "microns", "micrometer", "micrometre"), 1.0),
    **dict.fromkeys(("nm", "nanometer"), 1e-3),
    **dict.fromkeys(("mm", "millimeter"), 1e3),
    **dict.fromkeys(("cm", "centimeter"), 1e4),
    **dict.fromkeys(("m", "meter"), 1e6),
    **dict.fromkeys(("dm", "decimeter"), 1e5),
    **dict.fromkeys(("pm", "picometer"), 1e-6),
    **dict.fromkeys(("å", "angstrom"), 1e-4),
    **dict.fromkeys(("in", "inch", "inches"), 25_400.0),
    **dict.fromkeys(("ft", "foot"), 304_800.0),
    "thou": 25.4,
}


@dataclass(frozen=True, eq=False)
class ImageFile:
    """Lazy levels (channel, y, x), from full resolution down, and what the file says of them."""

    path: Path | str
    """The file, or the words for an array that is in none."""
    levels: Sequence[Any]
    channels: Sequence[str] | None = None
    pixel_size: float | None = None
    is_rgb: bool = False
    doubt: str | None = None
    """What the file says its planes are, if not channels."""
    scene: int = 0
    suffix: str | None = None
    """What follows the file's name in the sample's, if not the number of the scene."""
    tags: Sequence[str] | None = None
    """The metal of each channel, such as ``Sm147``."""
    header: Path | None = None
    """The file that describes the whole image, of which this one is a part."""
    corner: tuple[int, int] = (0, 0)
    """The top and left of a plane among those of other files, in pixels."""
    plane_corners: Mapping[tuple[int, int], Sequence[int]] = field(default_factory=dict)
    """Where its planes lie, by their shape. They may be smaller than the image."""

    @property
    def n_channels(self) -> int:
        """The number of planes."""
        return self.levels[0].shape[0]

    @property
    def shape(self) -> tuple[int, int]:
        """Height and width at full resolution."""
        return self.levels[0].shape[1], self.levels[0].shape[2]


def damaged(path: Path, kind: str, cause: object) -> ValueError:
    """The error for a file that its library cannot read."""
    return ValueError(f"{path} is damaged, truncated or not {kind} ({cause}). Copy or export it again.")


def not_flat(path: Path, axes: str) -> ValueError:
    """The error for a file that has depth or time."""
    return ValueError(
        f"{path} is a Z-stack or a time series, with {axes}. "
        "Choose one plane or project it, since cells are typed in 2D."
    )


def in_microns(length: Any, unit: str | None) -> float | None:
    """A length in µm; None if it or its unit is not known."""
    return float(length or 0) * _MICRONS_IN.get(str(unit).lower(), 0) or None
