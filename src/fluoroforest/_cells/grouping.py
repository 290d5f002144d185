"""Groups of cells by several columns at once."""

from collections.abc import Mapping

import numpy as np
import pandas as pd


def combinations(columns: Mapping[str, pd.Categorical], n_cells: int) -> tuple[np.ndarray, pd.DataFrame]:
    """The combinations of values that occur, a row each in the order of the categories, and every cell's row."""
    codes, found = np.zeros(n_cells, dtype=np.intp), pd.DataFrame(index=range(1))
    for name, values in columns.items():
        width = len(values.categories) + 1
        codes, pairs = pd.factorize(codes * width + values.codes + 1, sort=True)
        found = found.iloc[pairs // width].reset_index(drop=True)
        found[name] = pd.Categorical.from_codes(pairs % width - 1, dtype=values.dtype)
    return codes, found
