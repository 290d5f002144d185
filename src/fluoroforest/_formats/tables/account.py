"""The account of what became of each column, and the stop where that is in doubt."""

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from ..._utils.messages import listed, named

MARKER, OBS, LEFT_OUT = "marker", "obs", "left out"


class Entry(NamedTuple):
    """One column of a file."""

    column: str
    used_as: str
    """`MARKER`, `OBS`, `LEFT_OUT`, or a role such as ``"id"``."""
    name: str
    """Its name in ``var_names`` or ``obs``."""
    reason: str


class DoubtfulColumns(ValueError):
    """Columns that may or may not be markers."""

    def __init__(self, path: Path, reasons: Mapping[str, str]) -> None:
        self.path, self.reasons = path, dict(reasons)
        lines = listed([f"\n  {name!r} {reason}" for name, reason in reasons.items()], 60)
        super().__init__(
            f"In {path}, it is not clear whether these columns are markers:{lines}.\n"
            f"Name each of them in {named('also_markers')} or in {named('not_markers')}."
        )

    def __reduce__(self) -> tuple:
        return type(self), (self.path, self.reasons)


def as_frame(entries: list[Entry]) -> pd.DataFrame:
    """A row for each column, of whichever file."""
    frame = pd.DataFrame(list(dict.fromkeys(entries)), dtype=object)
    return frame.set_axis(frame.index.astype(str).astype(object))
