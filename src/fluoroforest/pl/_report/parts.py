"""What a section of the report is made of. The template shows any section that is built from these."""

import base64
import io
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import matplotlib.pyplot as plt
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from PIL import Image

from ..._formats import numbers
from .._common import canvas

_DPI = 130


@dataclass(frozen=True)
class Cell:
    """An entry of a table."""

    text: str
    value: float | None = None
    """What it is sorted by, if not its text."""
    small: str = ""
    color: str = ""


@dataclass(frozen=True)
class Table:
    """A table that can be sorted and, if it is long, searched. Its first column names the rows."""

    id: str
    header: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    numbers: pd.DataFrame
    """What is saved as CSV: unrounded, and with its index."""
    title: str = ""
    note: str = ""

    @property
    def csv(self) -> str:
        """In base64, with the mark by which Excel knows UTF-8."""
        frame = self.numbers.reset_index(allow_duplicates=True).rename(columns=_guarded)
        for i in range(frame.shape[1]):
            if frame.dtypes.iloc[i].kind == "O":
                frame.isetitem(i, frame.iloc[:, i].map(_guarded))
        return base64.b64encode(frame.to_csv(index=False).encode("utf-8-sig")).decode()


@dataclass(frozen=True)
class Plate:
    """A figure, yet to be drawn."""

    title: str
    caption: str
    draw: Callable[[], Axes | Figure]

    def picture(self) -> tuple[str, int]:
        """A PNG in base64, and the width in pixels at which to show it."""
        with plt.ioff():
            drawn = self.draw()
        figure = drawn if isinstance(drawn, Figure) else canvas.figure_of(drawn)
        try:
            return encoded(pixels(figure, _DPI)), round(figure.get_figwidth() * 96)
        finally:
            plt.close(figure)


@dataclass(frozen=True)
class Maps:
    """A picture of each sample, as a PNG in base64, and the colours that they share."""

    pictures: dict[str, str]
    legend: dict[str, str]


@dataclass(frozen=True)
class Section:
    """A heading with its parts, in order. A text is a paragraph, and a list of texts one of cautions."""

    id: str
    title: str
    parts: Sequence[str | list[str] | Table | Plate | Maps]


def pixels(figure: Figure, dpi: float) -> Image.Image:
    """A figure on white."""
    png = io.BytesIO()
    figure.savefig(png, format="png", dpi=dpi, facecolor="white", pil_kwargs={"compress_level": 0})
    return Image.open(png).convert("RGB")


def encoded(image: Image.Image) -> str:
    """As a PNG in base64."""
    png = io.BytesIO()
    image.save(png, "png")
    return base64.b64encode(png.getvalue()).decode()


def percent(share: float, decimals: int = 0) -> str:
    """A share that is never rounded to none or to all."""
    if pd.isna(share):
        return "–"
    step = 0.01 / 10**decimals
    if 0 < share < step or 1 - step < share < 1:
        return f"<{step:.{decimals}%}" if share < step else f">{1 - step:.{decimals}%}"
    return f"{share:.{decimals}%}"


def share_cell(share: float, decimals: int = 0, small: str = "") -> Cell:
    """A share, with a small remark."""
    return Cell("–") if pd.isna(share) else Cell(percent(share, decimals), float(share), small)


def count_cell(count: float) -> Cell:
    """A whole number."""
    return Cell("–") if pd.isna(count) else Cell(f"{count:,.0f}", float(count))


def _guarded(value: object) -> object:
    return numbers.guard(value) if isinstance(value, str) else value
