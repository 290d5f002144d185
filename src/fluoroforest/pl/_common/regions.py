"""A rectangle of tissue, as the user gives it."""

from typing import TypeAlias

import numpy as np

Region: TypeAlias = tuple[float, float, float, float]


def check_region(region: Region) -> Region:
    """Refuse what is not (left, top, right, bottom)."""
    edges = np.asarray(region, dtype=float)
    if edges.shape != (4,) or not np.isfinite(edges).all() or (edges[2:] <= edges[:2]).any():
        raise ValueError(f"region={region!r} is not (left, top, right, bottom), with left < right and top < bottom.")
    return region
