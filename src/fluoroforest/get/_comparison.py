from collections.abc import Sequence
from typing import Literal

import numpy as np
import pandas as pd

from .._cells.table import Data, get_table
from .._classify import comparison as _comparison
from .._labels import states
from .._utils import keys
from .._utils.docs import shared_arguments
from .._utils.messages import check_choice


@shared_arguments
def comparison(
    data: Data,
    *,
    groupby: str | Sequence[str] | None = None,
    of: str | Sequence[str] | None = None,
    level: int | None = None,
    by: Literal["type", "patient"] = "type",
    state: str | None = None,
    key: str = keys.DEFAULT,
    table_key: str | None = None,
) -> pd.DataFrame:
    """The result of :func:`fluoroforest.tl.compare`: the latest, or the latest with these arguments.

    Parameters
    ----------
    data
    groupby, of
        As given to :func:`~fluoroforest.tl.compare`.
    level
    by
        ``"patient"`` gives the numbers behind the tests: each patient's ``count``, ``total`` and ``share``.
    state
    key
    table_key

    Returns
    -------
    A row for each type, the clearest difference first. ``share_group`` and ``share_reference`` are the means over the
    ``n_group`` and ``n_reference`` patients of ``group`` and ``reference``. ``difference`` is the first less the
    second, with a 95% interval from ``low`` to ``high``. ``p`` tests ``odds_ratio``, which for a rare type is the
    typical fold change, and ``q`` is the false discovery rate among the types.
    ``left_out`` says where a type could not be called, and ``attrs["notes"]`` what else to know.

    Examples
    --------
    >>> import fluoroforest as ff
    >>> cells = ff.datasets.cells(n_samples=6)
    >>> ff.tl.classify(cells, label_key="cell_type")
    >>> cells.obs["arm"] = cells.obs["sample"].isin(["core1", "core2", "core3"]).map({True: "A", False: "B"})
    >>> ff.tl.compare(cells, groupby="arm")
    >>> found = ff.get.comparison(cells).query("q < 0.05")
    """
    check_choice("by", by, ("type", "patient"))
    table = get_table(data, table_key)
    key = states.results_key(table, key, state)
    frames = _comparison.stored(table, key)
    asked = {name: value for name, value in {"groupby": groupby, "of": of, "level": level}.items() if value is not None}
    fitting = [
        frame
        for frame in frames
        if all(list(np.ravel(frame.attrs["question"][name])) == list(np.ravel(value)) for name, value in asked.items())
    ]
    if not fitting:
        others = "".join(f" There is: {_comparison.heading(frame.attrs['question'])}." for frame in frames)
        raise ValueError(f"There is no such comparison in uns[{key!r}]. Run ff.tl.compare first.{others}")
    if fitting[-1].attrs["outdated"]:
        raise ValueError("The cells or their types have changed since they were compared. Run ff.tl.compare again.")
    return fitting[-1] if by == "type" else _comparison.by_patient(fitting[-1])
