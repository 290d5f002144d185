"""What people write in a column of labels where they mean no type."""

import re
from collections.abc import Collection

import pandas as pd

from . import keys

# Each is matched against a name in lower case, without spaces, dots and brackets.
_NO_LABEL = re.compile(
    r"#?n/?a|nan|nat|null|none|nil|-1|-999*|-{2,}|–|—|missing|empty|blank|tbd|todo|path[a-z]+object"
    r"|(?:un|not|non)(?:yet)?(?:label+ed|annotated|classified|reviewed)|no(?:label|class|annotation)"
    r"|not(?:available|applicable|done)"
)
_COULD_NOT_TELL = re.compile(r"unknown|unclear|unsure|notsure|uncertain|can(?:no|'|’)?ttell|\?+")
# These may be either. Those that often name a real type must cover nearly all cells to be doubted.
_LIKELY_FILLER = re.compile(r"default|x|nd|ignored?|(?:un|not)(?:assigned|defined|determined|gated)")
_LIKELY_TYPE = re.compile(r"others?|rest|background|0|false|(?:un|not)identified")


def meanings(names: Collection[str]) -> dict[str, str | None]:
    """What each placeholder among the `names` of one column stands for: Unknown, or None for no label."""
    found: dict[str, str | None] = {}
    for name in names:
        plain = _plain(name)
        if not plain or _NO_LABEL.fullmatch(plain) or (plain == "-" and "+" not in names):
            found[name] = None
        elif name != keys.UNKNOWN and _COULD_NOT_TELL.fullmatch(plain):
            found[name] = keys.UNKNOWN
    return found


def check_commonest(labels: pd.Series, n_cells: int, where: str) -> None:
    """Ask about a label that covers most cells, if it could be either a type or a filler."""
    if len(labels) <= n_cells / 2:
        return
    name, count = next(iter(labels.value_counts().items()), ("", 0))
    plain, share = _plain(str(name)), count / n_cells
    if (share > 0.5 and _LIKELY_FILLER.fullmatch(plain)) or (share > 0.8 and _LIKELY_TYPE.fullmatch(plain)):
        raise ValueError(
            f"{count:,} of the {n_cells:,} cells are labelled {name!r} in {where}. Is that a type, or a filler for "
            "cells that nobody looked at? If a filler, leave those labels blank. If a type, give it a name that "
            f"says so, such as '{name} cells'."
        )


def _plain(name: str) -> str:
    return re.sub(r"[\s._()<>\[\]]|(?<=[a-z])-(?=[a-z])", "", re.sub(r"\.0+$", "", name.casefold()))
