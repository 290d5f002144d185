"""The cells whose label a person took back. Only such a label may vanish when a file is written again."""

import numpy as np
import pandas as pd
from anndata import AnnData

from .._cells.table import detach
from .._utils import keys


def cells(table: AnnData) -> np.ndarray:
    """Which cells have had an answer taken back."""
    return table.obs_names.isin(table.uns.get(keys.TAKEN_BACK, ()))


def note(table: AnnData, answers: pd.DataFrame) -> None:
    """Remember the cells of those `answers` that have no label."""
    if len(rows := answers.loc[answers["label"].isna(), "row"].to_numpy(int)):
        detach(table)
        names = {*table.uns.get(keys.TAKEN_BACK, ()), *table.obs_names[rows]}
        table.uns[keys.TAKEN_BACK] = np.array(sorted(names), dtype=object)
