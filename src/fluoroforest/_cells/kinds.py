"""What each feature is for: telling types apart, a state that many types can be in, the cell's shape, or a control."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd
from anndata import AnnData

from .._utils import keys
from .._utils.messages import listed

KINDS = (keys.LINEAGE, keys.STATE, keys.SHAPE, keys.CONTROL)

# Elements of the slide, the tissue or the plasma, which mass imaging records beside the antibodies. Each may carry its
# own mass and no other, so that the markers P53, P63, C3, S100 and CA9 stay markers.
_ELEMENTS = {
    "Au": "197",
    "Ba": "13[4-8]",
    "C": "1[23]",
    "Ca": "4[04]",
    "Fe": "5[46]",
    "Hg": "20[02]",
    "I": "127",
    "K": "39",
    "Na": "23",
    "P": "31",
    "Pb": "20[678]",
    "Ru": "(?:9[689]|10[0124])",
    "S": "3[24]",
    "Si": "28",
    "Sn": "1(?:1[68]|20)",
    "Ta": "181",
    "Xe": "1(?:2[4689]|3[01246])",
    "ArAr": "80",
}
# Instruments and pipelines string a channel's label and tag together, as in "Xe134 134XeXe134Di".
_ELEMENT = "|".join(
    rf"{name}(?:Di)?|(?=.*(?:{mass}))(?=.*{name})(?:{name}|{mass}|Di|[\W_]){{2,20}}" for name, mass in _ELEMENTS.items()
)
_CONTROL = re.compile(
    rf"(?!(?-i:c)\d+$)(?:{_ELEMENT})|.*rutheni.*"  # c12 is a pipeline's twelfth channel, not carbon
    r"|(?:.*[\W_\d])?(?:blank|empty|background|bckg|noodle|autofluorescence)(?:(?:[\W_\d]|cy\d).*)?"
    r"|sample[ _]AF|total[ _]?ion|chan_\d+",  # Akoya's unmixed autofluorescence, and MIBI's masses with no antibody
    re.IGNORECASE,
)
_MEASURE = re.compile(r" \(\w+\)$")
# Proliferation, death, checkpoints and signalling, which come and go within one type.
_STATE = re.compile(
    r"m?ki67|pcna|p?phh3|phistoneh3|c(?:leaved|l)?(?:casp(?:ase)?3|parp)|cc3|(?:gamma|γ|g)h2ax"
    r"|pd1|pdcd1|cd279|pdl[12]|cd274|lag3|cd223|tim3|cd366|tigit|ctla4|cd152|icos|cd278|ido1?|vista|ox40|cd69"
    r"|phospho\w+|p(?:s6|erk|akt|stat\d|rb|creb|mtor)\w*"
)


def is_control(name: str) -> bool:
    """Whether a channel's name says that no antibody is behind it."""
    return _CONTROL.fullmatch(_MEASURE.sub("", name.strip())) is not None


def is_state(name: str) -> bool:
    """Whether a marker's name is that of a well-known state."""
    return _STATE.fullmatch(re.sub(r"[\W_]", "", _MEASURE.sub("", name).casefold())) is not None


def kinds(table: AnnData) -> pd.Categorical:
    """The kind of every feature: as in ``var["ff_kind"]``, and where that says nothing, as its name suggests."""
    var = table.var.reindex(columns=[keys.KIND, keys.MEASURE]).astype(object)
    found = [
        kind.strip().lower() if isinstance(kind, str) and kind.strip() else _guess(str(name), measure)
        for name, kind, measure in var.itertuples()
    ]
    if unknown := sorted(set(found) - set(KINDS)):
        raise ValueError(f"var[{keys.KIND!r}] holds {listed(unknown)}. A feature's kind is one of {listed(KINDS)}.")
    return pd.Categorical(found, KINDS)


def of_kind(table: AnnData, markers: Sequence[str], *wanted: str) -> list[str]:
    """Those of `markers` that are of a `wanted` kind. One that the table lacks goes by its name."""
    known = dict(zip(table.var_names, kinds(table), strict=True))
    return [name for name in markers if (known.get(name) or _guess(name, None)) in wanted]


def stained(table: AnnData, markers: Sequence[str]) -> list[str]:
    """Those of `markers` that have a stain behind them, which can be weak or fail."""
    return of_kind(table, markers, keys.LINEAGE, keys.STATE)


def default_features(table: AnnData) -> np.ndarray:
    """Which features a model uses unless it is told otherwise."""
    wanted = np.ones(table.n_vars, dtype=bool)
    if keys.FEATURE in table.var:
        wanted = ~table.var[keys.FEATURE].isin([False]).to_numpy()
    if keys.KIND not in table.var:
        return wanted
    # A control by name is a feature only because someone switched it on.
    switched_on = np.array([keys.FEATURE in table.var and is_control(str(name)) for name in table.var_names], bool)
    return wanted & (np.asarray(kinds(table) != keys.CONTROL) | switched_on)


def _guess(name: str, measure: object) -> str:
    if (isinstance(measure, str) and measure == keys.SHAPE) or name.endswith(f" ({keys.SHAPE})"):
        return keys.SHAPE
    return keys.CONTROL if is_control(name) else keys.STATE if is_state(name) else keys.LINEAGE
