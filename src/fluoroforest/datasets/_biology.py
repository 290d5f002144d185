"""The simulated tumour's cell types and antibody panel, and how brightly each cell stains."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np


class CellType(NamedTuple):
    """How a type looks, where it lives and what it expresses."""

    radius: float
    """In pixels, where neighbours leave room."""
    elongation: float
    abundance: tuple[float, float, float, float, float]
    """Relative, in tumour nests, at their margin, in stroma, in lymphoid follicles and in vessels."""
    expression: dict[str, float]
    """Relative to the brightest type."""


_LEUKOCYTE = {"CD45": 1.0, "Vimentin": 0.3}
_T_CELL = _LEUKOCYTE | {"CD3": 1.0}
_MYELOID = {"CD45": 0.55, "Vimentin": 0.55}

TYPES = {
    "Tumour": CellType(
        11, 1.15, (88, 14, 1, 0, 0), {"PanCK": 1, "E-cadherin": 1, "Ki67": 1, "PD-L1": 0.5, "CD138": 0.3}
    ),
    "Fibroblast": CellType(7.5, 1.8, (1, 16, 42, 2, 14), {"SMA": 1, "Vimentin": 1}),
    "Endothelial": CellType(7.5, 1.6, (0.3, 1, 3, 2, 80), {"CD31": 1, "Vimentin": 0.9, "SMA": 0.25, "HLA-DR": 0.2}),
    "CD4 T": CellType(7, 1.05, (1, 17, 12, 22, 2), _T_CELL | {"CD4": 1, "PD-1": 0.6, "Ki67": 0.2}),
    "CD8 T": CellType(7, 1.05, (4, 20, 9, 6, 2), _T_CELL | {"CD8": 1, "PD-1": 1, "Ki67": 0.3}),
    "Treg": CellType(7, 1.05, (0.8, 6, 2.5, 4, 0), _T_CELL | {"CD4": 0.9, "FOXP3": 1, "PD-1": 0.6, "Ki67": 0.3}),
    "B": CellType(7, 1.05, (0, 2, 2, 62, 0), _LEUKOCYTE | {"CD20": 1, "HLA-DR": 0.7, "Ki67": 0.4}),
    "Plasma": CellType(8, 1.2, (0, 2, 5, 1, 0), {"CD45": 0.3, "CD138": 1, "CD31": 0.2, "Vimentin": 0.3}),
    "Macrophage": CellType(
        10,
        1.3,
        (4, 14, 15, 2, 1),
        _MYELOID | {"CD68": 1, "CD163": 1, "CD11c": 0.35, "HLA-DR": 0.55, "CD4": 0.25, "PD-L1": 1},
    ),
    "Dendritic": CellType(
        9, 1.35, (0.4, 4, 2, 4, 0), _MYELOID | {"CD11c": 1, "HLA-DR": 1, "CD68": 0.2, "CD4": 0.2, "PD-L1": 0.7}
    ),
    "Neutrophil": CellType(7.5, 1.05, (0.7, 2, 3, 0, 3), _MYELOID | {"MPO": 1, "CD11c": 0.2}),
    "NK": CellType(7, 1.05, (0.4, 2, 1.2, 0.3, 0), _LEUKOCYTE | {"CD56": 1, "CD8": 0.2}),
}

NUCLEUS, CYTOPLASM, MEMBRANE = range(3)

# The most telling markers come first, so that a smaller panel is still a sensible one.
_PANEL = {
    "DAPI": NUCLEUS,
    "PanCK": CYTOPLASM,
    "CD45": MEMBRANE,
    "CD3": MEMBRANE,
    "CD4": MEMBRANE,
    "CD8": MEMBRANE,
    "FOXP3": NUCLEUS,
    "CD20": MEMBRANE,
    "CD68": CYTOPLASM,
    "CD31": MEMBRANE,
    "SMA": CYTOPLASM,
    "CD11c": MEMBRANE,
    "CD56": MEMBRANE,
    "MPO": CYTOPLASM,
    "CD138": MEMBRANE,
    "HLA-DR": MEMBRANE,
    "CD163": MEMBRANE,
    "Vimentin": CYTOPLASM,
    "E-cadherin": MEMBRANE,
    "Ki67": NUCLEUS,
    "PD-1": MEMBRANE,
    "PD-L1": MEMBRANE,
    "Blank": CYTOPLASM,
}
_STATES = ("Ki67", "PD-1", "PD-L1")
# Markers of a state or a subset are on in this share of the cells that can express them.
_SHARE_POSITIVE = {"Ki67": 0.25, "PD-1": 0.4, "PD-L1": 0.35, "CD163": 0.65, "SMA": 0.75}


@dataclass(frozen=True)
class Panel:
    """The antibodies. Arrays have one entry per marker."""

    names: list[str]
    compartment: np.ndarray
    levels: np.ndarray
    """Types × markers."""
    share_positive: np.ndarray
    spread: np.ndarray
    """Between cells of one type, on a log scale."""
    brightness: np.ndarray
    background: np.ndarray
    """Unspecific staining, relative to the brightest type."""


def make_panel(n_markers: int | None = None) -> Panel:
    """The first `n_markers` antibodies. Beyond the named ones come markers that tell little about type."""
    n_markers = len(_PANEL) if n_markers is None else n_markers
    if n_markers < 1:
        raise ValueError(f"n_markers must be at least 1, but is {n_markers}.")
    names = [*_PANEL, *(f"Marker{i + 1}" for i in range(len(_PANEL), n_markers))][:n_markers]
    # A marker behaves alike in every data set, so that a model from one applies to another.
    draws = np.random.default_rng(0).random((n_markers, 2 + len(TYPES))).astype(np.float32)
    levels = np.array([[kind.expression.get(name, 0) for name in names] for kind in TYPES.values()], dtype=np.float32)
    levels[:, len(_PANEL) :] = 0.2 + 0.3 * draws[len(_PANEL) :, 2:].T
    brightness, background = 300 * 8 ** draws[:, 0], 0.04 + 0.1 * draws[:, 1]
    spread = np.full(n_markers, 0.6, dtype=np.float32)
    levels[:, 0], brightness[0], background[0], spread[0] = 1, 4000, 0.02, 0.2  # the DNA stain
    return Panel(
        names=names,
        compartment=np.array([_PANEL.get(name, CYTOPLASM) for name in names]),
        levels=levels,
        share_positive=np.array([_SHARE_POSITIVE.get(name, 1) for name in names], dtype=np.float32),
        spread=spread,
        brightness=brightness,
        background=background,
    )


def stain(panel: Panel, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """One sample's brightness and background for each marker."""
    drift = rng.lognormal(0, 0.3, (2, len(panel.names))).astype(np.float32)
    return panel.brightness * drift[0], panel.background * drift[1]


def express(panel: Panel, types: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Cells × markers: what each cell itself holds, before staining, spillover and noise; and whether it is on."""
    shape = (len(types), len(panel.names))
    variation = rng.standard_normal(shape, dtype=np.float32) * panel.spread
    variation += 0.2 * rng.standard_normal((len(types), 1), dtype=np.float32)  # how much of the cell the section holds
    amounts = (panel.levels[types] + 0.09) * np.exp(variation)
    is_on = panel.levels[types] > 0
    for marker in np.flatnonzero(panel.share_positive < 1):
        is_off = rng.random(len(types)) > panel.share_positive[marker]
        amounts[is_off, marker] *= 0.12
        is_on[is_off, marker] = False
    return amounts, is_on


def true_states(panel: Panel, is_on: np.ndarray) -> dict[str, np.ndarray]:
    """The ``obs`` columns that say which cells are positive for the markers of a state."""
    return {f"true_{name}": is_on[:, panel.names.index(name)].copy() for name in _STATES if name in panel.names}
