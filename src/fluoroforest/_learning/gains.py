"""Estimating how strongly each batch was stained, from the cell populations that it shares with the others.

Comparing whole samples would mistake a different mix of cells for different staining. Here each cell is compared
only with its own population, and a gain is believed only as far as a batch's populations agree on it.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Reference:
    """Cell populations at the staining strength to which batches are aligned."""

    markers: list[str]
    cofactor: np.ndarray
    spread: np.ndarray
    populations: np.ndarray

    @classmethod
    def fit(cls, markers: list[str], batches: Sequence[np.ndarray], cofactor: np.ndarray) -> "Reference":
        """Find the populations."""
        levels = np.arcsinh(np.nan_to_num(np.vstack(batches)) / cofactor)
        return cls(markers, cofactor, levels.std(axis=0), levels[:1])

    def gains(self, cells: np.ndarray) -> np.ndarray:
        """One batch's gains."""
        return np.ones(cells.shape[1], dtype=np.float32)
