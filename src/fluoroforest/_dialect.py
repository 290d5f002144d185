"""Finding the separator and the header of a saved table."""

import csv
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from . import _numbers


def split(lines: Iterable[str], delimiter: str) -> Iterator[list[str]]:
    """The values in each row."""
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True)


def find_delimiter(lines: Sequence[str]) -> str:
    """The separator that gives the most lines the same number of values."""

    def agreement(delimiter: str) -> int:
        widths = Counter(len(row) for line in lines for row in split([line[:100_000]], delimiter) if len(row) > 1)
        return max(widths.values(), default=0)

    best = max("\t;,|", key=agreement)  # a tie goes to the first: the commas are then decimal
    if not agreement(best) and lines and sum(map(_numbers.is_number, lines[-1].split())) > 2:
        return " "
    return best if agreement(best) else ","


def reach(row: Sequence[str]) -> int:
    """How many values a row has, without the empty ones at its end."""
    return next((i for i in range(len(row), 0, -1) if row[i - 1]), 0)


def header_row(rows: Sequence[Sequence[str]]) -> int:
    """The first row that is about as wide as the table. Those above are titles and comments."""
    filled = [i for i, row in enumerate(rows) if any(row)]
    filled = [i for i in filled if not rows[i][0].startswith(("# ", "##", "sep="))] or filled
    reaches = sorted(reach(rows[i]) for i in filled)
    usual = reaches[len(reaches) // 2]
    first = next(i for i in filled if reach(rows[i]) >= max(min(usual, 2), 0.7 * usual))
    # CellProfiler names the object of each column in a row above the header.
    below = rows[first + 1] if first + 1 < len(rows) else ()
    grouped = len(set(rows[first])) <= len(rows[first]) / 3 and len(set(below)) > len(set(rows[first]))
    return first + 1 if grouped and not any(map(_numbers.is_number, below)) else first
