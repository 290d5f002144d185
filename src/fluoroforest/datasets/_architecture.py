"""Where the cells of a simulated core lie: tumour nests, their margins, stroma, follicles and vessels."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from ._biology import TYPES

PIXEL_SIZE = 0.7
"""In µm."""
_SPACING = 14.0
_ROW_SPACING = _SPACING * np.sqrt(3) / 2
_OCCUPIED = 0.86
_NEST, _MARGIN, _STROMA, _FOLLICLE, _VESSEL = range(5)


@dataclass(frozen=True)
class Core:
    """A round piece of tissue. Arrays have one entry per cell, and lengths are in pixels."""

    name: str
    side: int
    x: np.ndarray
    y: np.ndarray
    types: np.ndarray
    radius: np.ndarray
    angle: np.ndarray
    neighbour_types: np.ndarray
    """Cells × 2: the types of two adjacent cells, or the cell's own where there is a gap."""


def grow_cores(
    n_cells: int, n_samples: int, rng: int | np.random.Generator | None
) -> Iterator[tuple[Core, np.random.Generator]]:
    """Cores with `n_cells` between them, each with the generator for its further draws."""
    if not 1 <= n_samples <= n_cells:
        raise ValueError(f"Cannot spread {n_cells} cells over {n_samples} samples. Give 1 <= n_samples <= n_cells.")
    for i, own in enumerate(np.random.default_rng(rng).spawn(n_samples)):
        yield _grow(f"core{i + 1}", n_cells // n_samples + (i < n_cells % n_samples), own), own


def _grow(name: str, n_cells: int, rng: np.random.Generator) -> Core:
    """Cells take sites of a hexagonal grid, which keeps them apart at any size, and are then shaken off it."""
    n_sites = int(np.ceil(n_cells / _OCCUPIED))
    side = int(2.06 * np.sqrt(n_sites * _SPACING * _ROW_SPACING / np.pi) + 3 * _SPACING)
    shape = (int(side / _ROW_SPACING) - 1, int(side / _SPACING) - 1)
    row, column = np.indices(shape, dtype=np.float32).reshape(2, -1)
    x, y = (column + row % 2 / 2 + 0.75) * _SPACING, (row + 1) * _ROW_SPACING

    tumour, lymphoid, vascular, gaps = (_smooth_field(shape, scale, rng) for scale in (3.5, 3, 0.9, 1.5))
    sites = _lowest(np.hypot(x - side / 2, y - side / 2) + 0.4 * _SPACING * gaps.ravel(), n_sites)
    niche = _niches(tumour.ravel()[sites], lymphoid.ravel()[sites], vascular.ravel()[sites], rng)
    # Stroma is loose and torn; nests and follicles are packed.
    looseness = np.array([0, 1.2, 2.4, 0, 0])[niche] + 0.6 * gaps.ravel()[sites] + rng.standard_normal(n_sites)
    kept = _lowest(looseness, n_cells)
    sites, types = sites[kept], _draw_types(niche[kept], rng)

    type_at = np.full(len(x), -1, dtype=np.int8)
    type_at[sites] = types
    steps = rng.choice([-1, 1], (n_cells, 2)) * [1, shape[1]]
    adjacent = type_at[(sites[:, None] + steps) % len(x)]
    slope_y, slope_x = (slope.ravel()[sites] for slope in np.gradient(tumour))
    shake = rng.uniform(-0.27, 0.27, (2, n_cells)) * _SPACING
    return Core(
        name=name,
        side=side,
        x=x[sites] + shake[0],
        y=y[sites] + shake[1],
        types=types,
        radius=np.array([kind.radius for kind in TYPES.values()])[types] * rng.uniform(0.85, 1.15, n_cells),
        angle=np.arctan2(slope_x, -slope_y) + rng.normal(0, 0.3, n_cells),  # stroma wraps around the nests
        neighbour_types=np.where(adjacent < 0, types[:, None], adjacent),
    )


def _smooth_field(shape: tuple[int, int], scale: float, rng: np.random.Generator) -> np.ndarray:
    field = ndimage.gaussian_filter(rng.standard_normal(shape, dtype=np.float32), scale, mode="wrap", truncate=3)
    return (field - field.mean()) / field.std()


def _lowest(values: np.ndarray, n: int) -> np.ndarray:
    return np.sort(np.argpartition(values, n - 1)[:n])


def _niches(tumour: np.ndarray, lymphoid: np.ndarray, vascular: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    nests, follicles = rng.uniform(0.22, 0.42), rng.uniform(0.04, 0.13)
    in_nest, near_nest = (tumour > level for level in np.quantile(tumour, [1 - nests, 0.84 - nests]))
    lymphoid = lymphoid - 3 * near_nest
    in_follicle = lymphoid > np.quantile(lymphoid, 1 - follicles)
    return np.select([in_nest, in_follicle, vascular > 1.6, near_nest], [_NEST, _FOLLICLE, _VESSEL, _MARGIN], _STROMA)


def _draw_types(niche: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    # Each patient's immune infiltrate has its own make-up.
    abundance = np.array([kind.abundance for kind in TYPES.values()]).T * rng.lognormal(0, 0.25, len(TYPES))
    types = np.empty(len(niche), dtype=np.int8)
    for place, weights in enumerate(abundance):
        here = niche == place
        types[here] = rng.choice(len(TYPES), here.sum(), p=weights / weights.sum())
    return types
