"""The mean of each marker in each group of cells."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

from ..._classify.pca import marker_chunks


def group_profiles(
    table: AnnData, groups: pd.Categorical, markers: Sequence[str], layer: str | None = None
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Groups × markers, twice: the mean, and the mean z-score over all cells that have a group. NaN is passed over."""
    shape = len(groups.categories) + 1, len(markers)  # row 0 gathers the cells with no group
    counts, sums, squares = np.zeros(shape), np.zeros(shape), np.zeros(shape)
    start, origin = 0, np.zeros(len(markers))
    for chunk in marker_chunks(table, markers, layer):
        codes = groups.codes[start : start + len(chunk)].astype(np.int32) + 1
        member = sparse.csc_array((np.ones(len(codes)), codes, np.arange(len(codes) + 1)), (shape[0], len(codes)))
        missing = ~np.isfinite(chunk)
        if not start:  # measured from a real value, a constant marker has a spread of exactly 0
            origin = np.where(missing.all(axis=0), 0, chunk[missing.argmin(axis=0), np.arange(shape[1])]).astype(float)
        start += len(chunk)
        values = chunk - origin
        counts += np.bincount(codes, minlength=shape[0])[:, None]
        if missing.any():
            values[missing] = 0
            counts -= member @ missing
        sums += member @ values
        squares += member @ np.square(values, out=values)
    counts, sums, squares = counts[1:], sums[1:], squares[1:]
    with np.errstate(invalid="ignore", divide="ignore"):
        means, overall = sums / counts, sums.sum(axis=0) / counts.sum(axis=0)
        spread = np.sqrt(squares.sum(axis=0) / counts.sum(axis=0) - overall**2)
        scores = (means - overall) / np.where(spread > 0, spread, np.inf)
    return pd.DataFrame(means + origin, groups.categories, markers), pd.DataFrame(scores, groups.categories, markers)


def by_peak(values: pd.DataFrame) -> pd.DataFrame:
    """The columns ordered by the row in which each is highest, so that a type's markers stand together."""
    filled = values.fillna(-np.inf).to_numpy()
    return values.iloc[:, np.lexsort((-filled.max(axis=0), filled.argmax(axis=0)))]
