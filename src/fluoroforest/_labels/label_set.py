"""The one place that writes a person's labels into a table."""

from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd
from anndata import AnnData

from .._cells import obs
from .._cells.colors import store_categories, type_colors
from .._cells.table import detach
from .._utils import keys


def set_labels(
    table: AnnData,
    rows: Sequence[int] | np.ndarray,
    names: str | Iterable[str | None] | None,
    label_key: str = keys.LABEL,
    colors: dict[str, str] | None = None,
) -> None:
    """Label the cells at the positions `rows`, with one name for all or one each. None removes a label.

    The column stays categorical, with no unused category. A type keeps its colour, unless `colors` gives another.
    """
    rows = np.asarray(rows, dtype=np.intp)
    given = pd.Categorical([names] if names is None or isinstance(names, str) else pd.Series(names))
    old = obs.labels_or_default(table, label_key)
    if label_key not in table.obs:
        old = old.set_categories([])
    types = pd.Index(list(dict.fromkeys([*old.categories, *given.categories])), dtype=object)
    codes = old.codes.astype(np.int32)
    codes[rows] = np.append(types.get_indexer(given.categories), -1)[given.codes]
    labels = obs.as_names(pd.Series(pd.Categorical.from_codes(codes, categories=types, validate=False)))
    palette = type_colors(table, labels.categories) | (colors or {})
    detach(table)
    store_categories(table, label_key, labels, palette)
