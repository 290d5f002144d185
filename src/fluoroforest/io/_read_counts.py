import os
from collections.abc import Sequence

import pandas as pd

from .._formats import counts


def read_counts(path: str | os.PathLike[str] | Sequence[str | os.PathLike[str]]) -> pd.DataFrame:
    """Read a cohort's table of counts, or join those of several, for :func:`~fluoroforest.tl.compare`.

    Parameters
    ----------
    path
        A file with the columns ``sample``, ``cell_type`` and ``count``, or a list of such files.

    Returns
    -------
    A frame like that of :func:`fluoroforest.get.counts`.

    Examples
    --------
    >>> import fluoroforest as ff
    >>> adata = ff.datasets.cells(600)
    >>> ff.tl.classify(adata, label_key="cell_type")
    >>> ff.io.write(ff.get.counts(adata), "counts.csv")
    >>> int(ff.io.read_counts("counts.csv")["count"].sum())
    600
    """
    paths = [path] if isinstance(path, str | os.PathLike) else path
    return counts.read_counts(pd.concat(map(counts.read_counts, paths), ignore_index=True))
