"""Telling a table's last rows of totals or means from cells whose first value is such a word, as SD can be."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from . import numbers

_STATISTICS = {
    **dict.fromkeys(("total", "totals", "grand total", "sum"), "sum"),
    **dict.fromkeys(("mean", "average"), "mean"),
    **dict.fromkeys(("sd", "stdev"), "std"),
    **{name: name for name in ("median", "min", "max")},
}


def summary_rows(frame: pd.DataFrame, rows: np.ndarray, as_numbers: Callable[[pd.Series], pd.Series]) -> np.ndarray:
    """Those at the end of `rows` that sum up the others. The frame's column 0 is the file's first."""
    count = 0
    while 0 in frame and count < min(len(rows) - 2, 6) and _statistic(frame[0].iloc[rows[-1 - count]]):
        count += 1
    if not count or frame.shape[1] < 2:
        return rows[:0]
    above = frame.iloc[rows[:-count]]
    return np.array([row for row in rows[-count:] if _sums_up(frame.iloc[row], above, as_numbers)], dtype=int)


def _statistic(word: object) -> str | None:
    return _STATISTICS.get(str(word).casefold().rstrip(":"))


def _sums_up(row: pd.Series, above: pd.DataFrame, as_numbers: Callable[[pd.Series], pd.Series]) -> bool:
    given = row.drop(0).dropna()
    if (above[0] == row[0]).any() or not all(numbers.is_number(str(value)) for value in given):
        return False
    if len(given) < 2 or numbers.all_numbers(above[0]):
        return True
    checked = [i for i in given.index[:8] if numbers.all_numbers(above[i])]
    stated = [as_numbers(pd.Series([given[i]], name=i))[0] for i in checked]
    true = [as_numbers(above[i]).agg(_statistic(row[0])) for i in checked]
    return 2 * int(np.isclose(stated, true, rtol=0.02).sum()) > len(checked)
