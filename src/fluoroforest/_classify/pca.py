"""Principal components of a table's markers, fitted on a bounded number of cells."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from anndata import AnnData

from .._cells import obs
from .._cells.matrix import choose_markers, map_blocks, marker_columns, marker_values, stored_matrix
from .._learning.model import fill_gaps
from .._learning.scaling import Scaler
from .normalization import plain_recipe

FITTED_CELLS = 50_000
_LARGEST_Z = 10


@dataclass(frozen=True)
class Projection:
    """Z-scores, of the asinh if the values are raw, then a rotation. A missing value counts as the marker's mean."""

    recipe: Scaler
    axes: np.ndarray

    @classmethod
    def fit(cls, table: AnnData, markers: list[str], layer: str | None, values: np.ndarray, n_pcs: int) -> Self:
        """Find at most `n_pcs` components from the `values` of some of the table's cells."""
        recipe = plain_recipe(table, markers, values, layer)
        scores = _z_scores(recipe, values).astype(np.float64)
        axes = np.linalg.eigh(scores.T @ scores)[1][:, ::-1][:, :n_pcs]
        axes = axes * np.sign(axes[np.abs(axes).argmax(axis=0), np.arange(axes.shape[1])])  # the same on any machine
        return cls(recipe, axes.astype(np.float32))

    def __call__(self, values: np.ndarray) -> np.ndarray:
        """The components of cells × markers."""
        return _z_scores(self.recipe, values) @ self.axes


def marker_chunks(table: AnnData, markers: Sequence[str], layer: str | None) -> Iterator[np.ndarray]:
    """The values of every cell, in order, a few at a time."""
    matrix, columns = stored_matrix(table, layer), marker_columns(table, markers)
    blocks = map_blocks(lambda values, _: values.take(columns, axis=1), matrix, np.empty((table.n_obs, 0)), "Reading")
    return (values for _, values in blocks)


def principal_components(
    table: AnnData,
    markers: Sequence[str] | None = None,
    layer: str | None = None,
    n_pcs: int = 2,
    rows: np.ndarray | None = None,
) -> np.ndarray:
    """Cells × `n_pcs`, for every cell or the positions `rows`. Components beyond the number of markers are 0."""
    names = choose_markers(table, markers)
    fitted = marker_values(table, names, layer, obs.survey(table, FITTED_CELLS))
    if not len(fitted):
        raise ValueError("This table has no cells, or all of them are excluded in obs['ff_qc'].")
    project = Projection.fit(table, names, layer, fitted, n_pcs)
    chunks = marker_chunks(table, names, layer) if rows is None else [marker_values(table, names, layer, rows)]
    found = np.vstack([project(values) for values in chunks])
    return np.pad(found, [(0, 0), (0, n_pcs - found.shape[1])])


def _z_scores(recipe: Scaler, values: np.ndarray) -> np.ndarray:
    scores = recipe.apply(values)
    fill_gaps(scores)
    return np.clip(scores, -_LARGEST_Z, _LARGEST_Z, out=scores)
