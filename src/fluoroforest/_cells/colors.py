"""One colour per cell type and per channel, the same in every plot, export and viewer."""

import colorsys
import re
from collections.abc import Iterable, Iterator
from itertools import count

import pandas as pd
from anndata import AnnData

from .._utils import keys

UNKNOWN_COLOR = "#9e9e9e"
NOT_A_CELL_COLOR = "#7d7268"
_STATE_COLORS = {keys.NEGATIVE: "#6f9fd0", keys.POSITIVE: "#d9531e"}

# Ordered so that the first few differ most. All show on both white paper and black images, and none is grey.
_PALETTE = (
    "#1f77d4 #ff7f0e #2ca02c #e6194b #9b59d0 #17becf #f2c80f #f778c4 #9a6324 #a6d854 "
    "#00796b #c2189c #8fb8ff #ffb38a #808000 #5b3fd1 #7fe0b8 #a3303f #d7b5f5 #bbaa77 "
    "#3d5a98 #ff6f61 #00e05a #7b3f7b #664433 #448899 #ff2bff #4f6b1f #c98f9b #00a2ff"
).split()
# The colours of well-known types, by their names.
_LINEAGES = [
    ("#e6194b", r"\bt.?regs?\b|regulatory"),  # first, since a "CD4 Treg" is first of all a Treg
    ("#2ca02c", r"^cd4t?\b|helper"),
    ("#f778c4", r"^cd8[at]?\b|cytotoxic"),
    ("#ff7f0e", r"^b\b|\bb.?cell"),
    ("#17becf", r"macrophage"),
]
# Green and magenta come first, since every kind of colour vision tells them apart.
CHANNEL_COLORS = ["#00e64d", "#ff29d9", "#ff9d00", "#00d9ff", "#ff1e00", "#c8c8c8", "#9d7bff"]
# The first four stay apart without the red or the green cones, also from the counterstain.
VIEWER_COLORS = ["#ffd500", "#d030ff", "#20f0e8", "#e83800", "#00e64d", "#4080ff", "#ffffff"]
COUNTERSTAIN_COLOR = "#484850"
NUCLEAR_COLOR = "#1c34b8"


def type_colors(table: AnnData, cell_types: Iterable[str], key: str = keys.DEFAULT) -> dict[str, str]:
    """The colour of each type: the one that the table has for it, else one that no type has."""
    known = {keys.UNKNOWN: UNKNOWN_COLOR, keys.NOT_A_CELL: NOT_A_CELL_COLOR, **_STATE_COLORS}
    levels = [name for name in table.obs if str(name).startswith(keys.level("", key))]
    for name in (*levels, keys.LABEL, keys.predicted(), keys.cell_type(), keys.predicted(key), keys.cell_type(key)):
        known |= stored_colors(table, name)
    wanted = list(cell_types)
    for color, pattern in _LINEAGES:
        names = [name for name in set(wanted) - set(known) if re.search(pattern, name.replace("_", " "), re.IGNORECASE)]
        if names and color not in known.values():
            known[min(names)] = color
    taken = set(known.values())
    unused = (color for color in _all_colors() if color not in taken)
    known |= {name: next(unused) for name in sorted(set(wanted) - set(known))}
    return {name: known[name] for name in wanted}


def store_categories(table: AnnData, name: str, values: pd.Categorical, colors: dict[str, str]) -> None:
    """Set an ``obs`` column together with its colours, as scanpy reads them."""
    table.obs[name] = values
    table.uns[keys.colors(name)] = [colors[category] for category in values.categories]


def stored_colors(table: AnnData, name: str) -> dict[str, str]:
    if name not in table.obs or not isinstance(table.obs[name].dtype, pd.CategoricalDtype):
        return {}
    categories, colors = table.obs[name].cat.categories, table.uns.get(keys.colors(name), ())
    return dict(zip(map(str, categories), map(str, colors), strict=True)) if len(colors) == len(categories) else {}


def _all_colors() -> Iterator[str]:
    yield from _PALETTE
    for i in count():
        rgb = colorsys.hsv_to_rgb(i * 0.618034 % 1, 0.45 + i * 0.37 % 0.5, 0.6 + i * 0.23 % 0.35)
        yield "#" + "".join(f"{round(255 * part):02x}" for part in rgb)
