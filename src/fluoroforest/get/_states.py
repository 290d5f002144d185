from typing import Any

import pandas as pd
from anndata import AnnData

from .._cells import obs
from .._cells.table import Data, get_table
from .._classify.abundances import current_audit
from .._classify.audit import describe
from .._classify.state_counts import counted_states, is_provisional
from .._classify.states import answers_used, stored_rule
from .._formats.counts import read_counts
from .._labels.states import declared
from .._utils import keys
from .._utils.docs import shared_arguments

_COLUMNS = ["within", "answers", "cells", "positive", "provisional", "audit"]


@shared_arguments
def states(data: Data | pd.DataFrame, *, table_key: str | None = None) -> pd.DataFrame:
    """List the study's states, with the positive share of each. The frame of :func:`counts` may be given too.

    Parameters
    ----------
    data
    table_key

    Returns
    -------
    A row for each state: the types that it is asked of (``within``; none means all), the ``answers`` that its calls
    rest on, how many ``cells`` are called, how many are ``positive``, their ``share``, whether the calls are
    ``provisional``, and the ``audit`` in words. A table of counts knows neither the answers nor the audit.

    Examples
    --------
    >>> import fluoroforest as ff
    >>> adata = ff.datasets.cells(500)
    >>> ff.pp.add_state(adata, "Ki67")
    >>> ff.tl.classify(adata, state="Ki67")
    >>> int(ff.get.states(adata).loc["Ki67", "cells"])
    500
    """
    rows: dict[str, list[Any]] = {}
    if isinstance(data, pd.DataFrame):
        for marker, state in counted_states(read_counts(data)).items():
            totals = state.answers.sum()
            rows[marker] = [state.within, None, totals.sum(), totals[keys.POSITIVE], state.provisional, ""]
    else:
        table = get_table(data, table_key)
        rows = {marker: [list(within), *_of_cells(table, marker)] for marker, within in declared(table).items()}
    frame = pd.DataFrame(list(rows.values()), pd.Index(list(rows), dtype=object, name="state"), _COLUMNS)
    frame = frame.astype({"answers": "Int64", "cells": int, "positive": int, "provisional": bool})
    frame.insert(4, "share", frame["positive"] / frame["cells"])
    return frame


def _of_cells(table: AnnData, marker: str) -> list[Any]:
    key, rule = keys.state(marker), stored_rule(table, marker)
    if key not in table.obs or rule is None:
        return [answers_used(table, marker).trainable.sum(), 0, 0, False, ""]
    calls, audit = table.obs[key][~obs.excluded(table)].dropna(), current_audit(table, key)
    audited = describe(audit[0]) if audit else ""
    return [rule.n_answers, len(calls), (calls == keys.POSITIVE).sum(), is_provisional(table, marker), audited]
