"""An image as any of the readers finds it in a file."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

_MICRONS_IN = {
    **dict.fromkeys(("µm", "μm", "um", r"\u00b5m", "micron", "microns", "micrometer", "micrometre"), 1.0),
    **dict.fromkeys(("nm", "nanometer"), 1e-3),
    **dict.fromkeys(("mm", "millimeter"), 1e3),
    **dict.fromkeys(("cm", "centimeter"), 1e4),
    **dict.fromkeys(("m", "meter"), 1e6),
    "inch": 25_400.0,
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

    @property
    def n_channels(self) -> int:
        """The number of planes."""
        return self.levels[0].shape[0]

    @property
    def shape(self) -> tuple[int, int]:
        """Height and width at full resolution."""
        return self.levels[0].shape[1], self.levels[0].shape[2]


def in_microns(length: Any, unit: str | None) -> float | None:
    """A length in µm; None if it or its unit is not known."""
    return float(length or 0) * _MICRONS_IN.get(str(unit).lower(), 0) or None
