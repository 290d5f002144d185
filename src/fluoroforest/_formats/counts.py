"""A cohort's table of counts: a row for each sample and type."""

import os

import numpy as np
import pandas as pd

from .._cells import obs
from .._utils.messages import listed
from .._utils.names import spelling_key
from . import numbers
from .text import read_frame

type Counts = str | os.PathLike[str] | pd.DataFrame

SAMPLE, TYPE, COUNT, REASON = COLUMNS = ("sample", "cell_type", "count", "reason")
LINEAGE, THEN = "lineage", " > "
"""A further column, for a study with a tree: the types above a row's own, from the top."""


def read_counts(source: Counts) -> pd.DataFrame:
    """The `COLUMNS`, and any others. A count is missing only beside the reason why that type could not be called."""
    if isinstance(source, pd.DataFrame):
        frame, where = source.reset_index(drop=not any(source.index.names)), "The table of counts"
    else:
        frame, where = read_frame(source, text=[SAMPLE, TYPE, REASON, LINEAGE]), str(source)
    ours = {name.replace("_", ""): name for name in (*COLUMNS, LINEAGE)}
    frame = frame.rename(columns=lambda name: ours.get(spelling_key(str(name)).replace("_", ""), name))
    if any(list(frame.columns).count(name) != 1 for name in COLUMNS[:3]) or frame.empty:
        raise ValueError(
            f"{where} is not a table of counts. That has one column each of {listed(COLUMNS[:3])}, and a row for each "
            f"sample and type. It has {listed(frame.columns)}. Save typed cells as .h5ad to compare those."
        )
    for name in (SAMPLE, TYPE, REASON, LINEAGE):
        frame[name] = pd.Series(obs.as_names(frame.get(name, pd.Series(index=frame.index)))).astype(object)
        frame[name] = frame[name].map(numbers.unguard, na_action="ignore").astype(object)
    counts = pd.to_numeric(frame[COUNT], errors="coerce").astype(float)
    problems = {
        "has no sample or no type": frame[[SAMPLE, TYPE]].isna().any(axis=1),
        "has no whole number as its count": frame[REASON].isna() & ~((counts >= 0) & (counts % 1 == 0)),
        "repeats a sample and type": frame.duplicated([SAMPLE, TYPE]),
    }
    for problem, rows in problems.items():
        if rows.any():
            raise ValueError(f"{where} has a row that {problem}: {listed(frame.loc[rows.idxmax(), [*COLUMNS[:3]]])}.")
    return frame.assign(**{COUNT: np.where(frame[REASON].isna(), counts, np.nan), REASON: frame[REASON].fillna("")})


def parents(counts: pd.DataFrame) -> dict[str, str | None]:
    """The tree of types in what `read_counts` gave."""
    found: dict[str, str | None] = {}
    for name, above in counts[[TYPE, LINEAGE]].dropna().drop_duplicates().itertuples(index=False):
        line = [*above.split(THEN), name]
        found |= dict(zip(line, [None, *line], strict=False))
    return found
