"""Finding the separator and the header of a saved table."""

import csv
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from . import numbers


def split(lines: Iterable[str], delimiter: str) -> Iterator[list[str]]:
    """The values in each row. The fence around a table that was pasted from Markdown is an empty row."""
    return csv.reader(
        ("" if line.startswith("```") else line for line in lines), delimiter=delimiter, skipinitialspace=True
    )


def find_delimiter(lines: Sequence[str]) -> str:
    """The separator that gives the most lines the same number of values."""

    def agreement(delimiter: str) -> int:
        widths = Counter(len(row) for line in lines for row in split([line[:100_000]], delimiter) if len(row) > 1)
        return max(widths.values(), default=0)

    best = max("\t;,|", key=agreement)  # a tie goes to the first: the commas are then decimal
    if not agreement(best) and lines and sum(map(numbers.is_number, lines[-1].split())) > 2:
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
    return first + (first + 1 < len(rows) and _names_groups(rows[first], rows[first + 1]))


def column_names(header: Sequence[str], above: Sequence[str]) -> list[str]:
    """The names in a header. CellProfiler repeats its measurements for each object, which it names in the row above."""
    if (
        len(set(header)) == len(header)
        or len(above) != len(header)
        or not _names_groups(above, header)
        or not all(above)
    ):
        return list(header)
    return [f"{group}_{name}" if "_" in name else name for group, name in zip(above, header, strict=True)]


def _names_groups(row: Sequence[str], below: Sequence[str]) -> bool:
    few = len(set(row)) <= len(row) / 3 and len(set(below)) > len(set(row))
    return few and not any(map(numbers.is_number, below))
