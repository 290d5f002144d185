"""Telling markers from instrument controls, blanks and empty channels."""

import re

import numpy as np
from anndata import AnnData

from .._utils import keys
from .._utils.messages import listed, log
from .matrix import dense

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
    "S": "3[24]",
    "Si": "28",
    "Sn": "1(?:1[68]|20)",
    "Ta": "181",
    "Xe": "1(?:2[4689]|3[01246])",
    "ArAr": "80",
}
_ELEMENT = "|".join(rf"(?:(?:{mass})[ _-]?)?{name}(?:[ _-]?(?:{mass}))?(?:Di)?" for name, mass in _ELEMENTS.items())
_CONTROL = re.compile(
    rf"(?:{_ELEMENT})(?:[ _(]+(?:{_ELEMENT})\)?)?"
    r"|(?:.*[\W_\d])?(?:blank|empty|background|bckg|noodle|autofluorescence)(?:(?:[\W_\d]|cy\d).*)?"
    r"|sample[ _]AF|total[ _]?ion|chan_\d+",  # Akoya's unmixed autofluorescence, and MIBI's masses with no antibody
    re.IGNORECASE,
)
_MEASURE = re.compile(r" \(\w+\)$")
_VALUES_AT_ONCE = 1 << 22


def is_control(name: str) -> bool:
    """Whether a channel's name says that no antibody is behind it."""
    return _CONTROL.fullmatch(_MEASURE.sub("", name.strip())) is not None


def mark_features(table: AnnData) -> None:
    """Set ``var["ff_feature"]``, False for controls and for channels with no signal, and log which those are."""
    controls = np.array([is_control(str(name)) for name in table.var_names], dtype=bool)
    empty = _empty_columns(table) & ~controls
    table.var[keys.FEATURE] = ~(controls | empty)
    kinds = {"controls and blanks": table.var_names[controls], "empty channels": table.var_names[empty]}
    if found := [f"{kind} ({listed(names, 20)})" for kind, names in kinds.items() if len(names)]:
        log.info("Left out of the default features: %s. See var[%r].", " and ".join(found), keys.FEATURE)


def _empty_columns(table: AnnData) -> np.ndarray:
    """Which columns are zero or missing in every cell."""
    if table.X is None or not table.n_obs:
        return np.zeros(table.n_vars, dtype=bool)
    empty = np.ones(table.n_vars, dtype=bool)
    start, step = 0, 256  # the first few cells nearly always settle it
    while start < table.n_obs and empty.any():
        empty &= ~(np.abs(dense(table.X[start : start + step])) > 0).any(axis=0)
        start, step = start + step, max(256, _VALUES_AT_ONCE // table.n_vars)
    return empty
