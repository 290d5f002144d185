import numpy as np
import pandas as pd

from .._cells.stains import decided, required_stains
from .._cells.table import Data, get_table
from .._utils import keys
from .._utils.docs import shared_arguments
from .._utils.messages import warn


@shared_arguments
def stains(data: Data, *, key: str = keys.DEFAULT, table_key: str | None = None) -> pd.DataFrame:
    """Whether each marker's stain worked in each sample, as ``classify`` or ``predict`` found.

    Parameters
    ----------
    data
    key
    table_key

    Returns
    -------
    Samples × markers of ``"ok"``; ``"weak"``; ``"failed"``, which includes a marker that was not measured; and
    ``"unclear"``, where a dead stain cannot be told from a lack of positive cells. A verdict given with
    :func:`fluoroforest.pp.set_stain` takes the place of the check's.

    Examples
    --------
    >>> import fluoroforest as ff
    >>> adata = ff.datasets.cells()
    >>> adata.X[adata.obs["sample"] == "core2", adata.var_names.get_loc("CD8")] = 0
    >>> ff.tl.classify(adata, label_key="cell_type")
    >>> ff.get.stains(adata).loc["core2", "CD8"]
    'failed'
    """
    table = get_table(data, table_key)
    record = required_stains(table, key)
    given = np.where(np.isnan(record.contrast), "", decided(table, record.samples, record.markers))
    verdicts = np.where(given == "", record.found, given)
    if ((verdicts == keys.FAILED) != (record.verdicts == keys.FAILED)).any():
        warn(
            "A verdict has changed since the cells were typed. Run ff.tl.classify or ff.tl.predict again to follow it."
        )
    return record.frame(verdicts).loc[record.samples_in(table)]
