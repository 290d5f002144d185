import pandas as pd

from .._cells.table import Data, get_table
from .._utils import keys
from .._utils.docs import shared_arguments


@shared_arguments
def columns(data: Data, *, table_key: str | None = None) -> pd.DataFrame:
    """What :func:`~fluoroforest.io.read_table` made of each column of its files, and why.

    Parameters
    ----------
    data
    table_key

    Returns
    -------
    A row for each ``column``. ``used_as`` is ``"marker"``, ``"obs"``, ``"left out"`` or a role such as ``"id"``.
    ``name`` is its name in ``var_names`` or ``obs``, and ``reason`` says why.

    Examples
    --------
    >>> import fluoroforest as ff
    >>> ff.io.write(ff.datasets.cells(500), "cells.csv")
    >>> account = ff.get.columns(ff.io.read_table("cells.csv"))
    """
    table = get_table(data, table_key)
    if keys.COLUMNS not in table.uns:
        raise ValueError("This table has no account of its columns. Only ff.io.read_table keeps one, of a cell table.")
    return table.uns[keys.COLUMNS].astype(str).reset_index(drop=True)
