import pandas as pd

from .._cells.table import Data, get_table
from .._labels import states
from .._labels.agreement import compare, readers_calls
from .._labels.label_set import LabelSet
from .._labels.readings import Readings
from .._utils import keys
from .._utils.docs import shared_arguments
from .._utils.messages import listed, named


@shared_arguments
def agreement(
    data: Data,
    *,
    by_type: bool = False,
    level: int | None = None,
    audit: bool = False,
    state: str | None = None,
    label_key: str = keys.LABEL,
    key: str = keys.DEFAULT,
    table_key: str | None = None,
) -> pd.DataFrame:
    """How well readers agree with each other, over the cells to which both gave a type.

    Unknown answers and excluded cells are left out. Each reader's own labels count, however they were later settled.

    Parameters
    ----------
    data
    by_type
        Give a row for each pair and type. Then ``n`` is the cells to which either reader gave the type, and
        ``agreement`` is how often a call of that type by one reader is matched by the other.
    level
    audit
        Use only the blind audit's cells that two readers called, and add the model as a reader named ``"(model)"``.
    state
    label_key
    key
    table_key

    Returns
    -------
    A row for each pair of annotators, with the number of cells ``n``, the share with the same type ``agreement``, and
    Cohen's ``kappa``: 1 for full agreement, and 0 for what chance would give.

    Examples
    --------
    >>> import fluoroforest as ff
    >>> adata = ff.datasets.cells(500)
    >>> truth = adata.obs["cell_type"].astype(str)
    >>> ff.pp.add_labels(adata, [truth[:200], truth[100:].replace("Treg", "CD4 T")], annotator=["A", "B"])
    >>> kappa = ff.get.agreement(adata).loc[("A", "B"), "kappa"]
    """
    labels = LabelSet.of(get_table(data, table_key), label_key, state=state)
    readings = Readings(labels).by_annotator
    if len(readings) < 2:
        raise ValueError(
            f"Agreement needs the labels of two readers, and this table has those of: {listed(readings)}. Give "
            f"{named('annotator')} to {named('ff.pp.add_labels')} or {named('ff.tl.annotate')}."
        )
    return compare(
        readers_calls(labels, level, states.results_key(labels.table, key, state) if audit else None), by_type
    )
