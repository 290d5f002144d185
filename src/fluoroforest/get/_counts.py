import numpy as np
import pandas as pd

from .._cells import obs
from .._cells.table import Data, get_table
from .._classify.sample_counts import SampleCounts
from .._classify.state_counts import with_states
from .._labels.type_tree import TypeTree
from .._utils import keys
from .._utils.docs import shared_arguments


@shared_arguments
def counts(
    data: Data, *, library_key: str | None = None, key: str = keys.DEFAULT, table_key: str | None = None
) -> pd.DataFrame:
    """Count each sample's cells by type, in the form that :func:`~fluoroforest.tl.compare` takes for a cohort.

    Parameters
    ----------
    data
    library_key
    key
    table_key

    Returns
    -------
    A row for each ``sample`` and ``cell_type``, with its ``count``. That is missing where the type could not be called,
    and ``reason`` says why. Excluded cells are left out. Columns of ``obs`` that have one name or code for each
    sample, such as the patient, follow. Each state adds two, such as ``PD-1 positive cells`` and
    ``PD-1 negative cells``.

    Examples
    --------
    >>> import fluoroforest as ff
    >>> adata = ff.datasets.cells(600)
    >>> ff.tl.classify(adata, label_key="cell_type")
    >>> int(ff.get.counts(adata)["count"].sum())
    600
    """
    table = get_table(data, table_key)
    frame = SampleCounts.of_table(table, key, library_key).long(TypeTree.of(table)).reset_index(drop=True)
    samples = obs.samples(table, library_key)
    some_cell = np.zeros(len(samples.categories), np.intp)
    some_cell[samples.codes] = np.arange(table.n_obs)
    rows = some_cell[samples.categories.get_indexer(frame["sample"])]
    for name, column in table.obs.items():
        is_ours = str(name).startswith(("ff_", f"{key}_")) or name in (keys.SPATIAL_UNIT, keys.CELL_ID, keys.GIVEN_TYPE)
        if name not in frame and not is_ours and column.dtype.kind not in "fc":
            values = column.cat.codes.to_numpy() if column.dtype == "category" else pd.factorize(column)[0]
            if np.array_equal(values, values[some_cell][samples.codes]):
                frame[name] = column.iloc[rows].to_numpy(object)
    return with_states(frame, table, key, library_key)
