"""Reading CSV, TSV, Excel and Parquet tables as people save them."""

import bz2
import csv
import gzip
import io
import lzma
import os
import re
import zipfile
import zlib
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from functools import cached_property
from itertools import islice
from pathlib import Path
from statistics import median_high
from typing import Any

import charset_normalizer
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
from pyarrow import parquet

from .._utils.files import existing
from .._utils.messages import listed, progress
from . import numbers as _numbers
from .summary_rows import summary_rows

EXCEL = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
PARQUET = (".parquet", ".pq")
MAX_COLUMNS = 50_000

_OPENERS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_HEAD_BYTES = 1 << 24
_HALF_CHARACTERS = bytes(range(128, 256))
_HEAD_ROWS = 300
_LINE = re.compile(r"[^\r\n]+(?:\r\n?|\n)?|\r\n?|\n")
_MAX_LINE = 1 << 22
_LONG_LINE = "has a line of over 4 MB, so it is not a table with a row for each cell."
_TYPES = {"category": pa.dictionary(pa.int32(), pa.string())}


def read_frame(
    path: str | os.PathLike[str], *, header: bool = True, text: bool | Collection[str] = False
) -> pd.DataFrame:
    """A table with trimmed names and values, without its title or empty rows. Blanks and ``#N/A`` are missing.

    Columns of numbers are numeric, except those named in `text` (True for all). A column without a name is called
    ``""``. With ``header=False`` the columns are numbered and the header, if there is one, is the first row.
    """
    sheet = Sheet(path, header=header)
    frame = sheet.read(dict.fromkeys(range(len(sheet.names)), "string"))
    for i, name in enumerate(sheet.names):
        if text is False or (text is not True and name not in text):
            frame[i] = sheet.numbers_if_all(frame[i])
    return (frame.set_axis(sheet.names, axis=1) if header else frame).reset_index(drop=True)


def read_text(path: str | os.PathLike[str]) -> str:
    """The text of a file, which may be compressed."""
    with _open(existing(path)) as file:
        return str(_decode(file.read(), path))


def plain_name(path: Path) -> Path:
    """The name of a file without the suffix of its compression."""
    return Path(path.stem if path.suffix.lower() in (*_OPENERS, ".zip") else path.name)


def suffix(path: Path) -> str:
    """The suffix that tells a file's format, whatever its compression."""
    return plain_name(path).suffix.lower()


def members(archive: zipfile.ZipFile) -> list[str]:
    """The files in a zip, without the hidden ones that macOS adds."""
    return [name for name in archive.namelist() if not name.endswith("/") and Path(name).name[0] != "."]


class Sheet:
    """An open table: its column names and first rows, from which to choose the columns worth reading in full."""

    def __init__(self, path: str | os.PathLike[str], *, header: bool = True, frame: pd.DataFrame | None = None) -> None:
        """A `frame` takes the place of the file that it came from."""
        self.path, self._frame = existing(path), frame
        self._is_typed = frame is not None or suffix(self.path) in PARQUET
        self.short_rows: dict[int, int] = {}
        """After `read`: how many values each row had that has fewer than the header, by its index."""
        rows = [[" ".join(v.split()) for v in row] for row in self._first_rows()]
        if not any(map(any, rows)):
            raise ValueError(f"{self.path} is empty.")
        start = 0 if self._is_typed else _header_row(rows)
        names, body = rows[start], [row for row in rows[start + 1 :] if any(row)]
        self._skip, self._fields = start + header, len(body[0] if body else names)
        if header and body and all(len(row) == len(names) + 1 for row in body) and any(row[-1] for row in body):
            names = ["", *names]  # R's write.table leaves out the name of its row names
        filled = max(map(_reach, body), default=0)
        width = max(_reach(names), min(len(names), filled) if header else filled)
        self._header = (names * header + [""] * width)[:width]
        above = rows[start - 1] if start else []
        if len(set(names)) < len(names) == sum(map(bool, above)) and _groups(above, names):
            # CellProfiler repeats its measurements for each object, which it names in the row above.
            names = [f"{of}_{name}" if "_" in name else name for of, name in zip(above, names, strict=False)]
        self.names: list[str] = [_numbers.unguard(name) for name in (names + [""] * width)[:width]]
        self.head: list[list[str]] = [(row + [""] * width)[:width] for row in body]
        """The first rows, as text."""

    @cached_property
    def decimal(self) -> str | None:
        """The decimal mark, or None if the file does not settle it."""
        return _numbers.decimal_mark((value for row in self.head for value in row), self._delimiter)

    def holds_numbers(self, column: int) -> bool:
        """Whether a column begins with more numbers than words. An empty one counts."""
        values = [row[column] for row in self.head[:50] if row[column] not in _numbers.MISSING]
        return 2 * sum(map(_numbers.is_number, values)) >= len(values)

    def numbers(self, values: pd.Series) -> pd.Series:
        """A column from `read` as numbers."""
        return _numbers.parse(values, self.decimal, f"Column {self.names[values.name]!r} of {self.path}")

    def numbers_if_all(self, values: pd.Series) -> pd.Series:
        """A column from `read` as numbers if that is all it holds, else as it is."""
        return self.numbers(values) if _numbers.all_numbers(values) else values

    def read(self, types: dict[int, str]) -> pd.DataFrame:
        """Columns by position, each as "string", "category", "float32" or "float64".

        Numbers that are not plainly written come back as text: pass such columns through `numbers`.
        """
        table, widths = self._columns({str(i): _TYPES.get(kind, kind) for i, kind in types.items()})
        columns = dict(zip(types, table.columns, strict=True))
        del table  # so that each column is freed once it is converted
        frame = pd.DataFrame({i: _numbers.tidy(columns.pop(i), types[i] == "category") for i in types}, copy=False)
        pa.default_memory_pool().release_unused()
        filled = np.logical_or.reduce([frame[i].notna().to_numpy() for i in types])
        if named := [i for i in sorted(types) if self._header[i]][-2:]:  # joined files repeat the header
            filled &= ~np.logical_and.reduce([frame[i].isin([self._header[i]]).to_numpy() for i in named])
        filled[summary_rows(frame, np.flatnonzero(filled), self.numbers)] = False
        number = np.cumsum(filled) - 1
        self.short_rows = {number[row]: n for row, n in widths.items() if n < len(self.names) and filled[row]}
        return frame if filled.all() else frame[filled].reset_index(drop=True)

    def _first_rows(self) -> list[list[str]]:
        with self._as_csv(_HEAD_ROWS) as file:
            head = file.read(_HEAD_BYTES)
        decoded = _decode(head.rstrip(_HALF_CHARACTERS) if len(head) == _HEAD_BYTES else head, self.path)
        self._encoding = "utf8" if decoded.encoding in ("ascii", "utf_8") else decoded.encoding
        lines = [line[0] for line in islice(_LINE.finditer(str(decoded), 0, 2 * _MAX_LINE), _HEAD_ROWS)]
        self._delimiter = "," if self._is_typed or suffix(self.path) in EXCEL else _separator(lines)
        if (width := max((line.count(self._delimiter) + 1 for line in lines), default=1)) > MAX_COLUMNS:
            raise ValueError(f"{self.path} has {width:,} columns; the limit is {MAX_COLUMNS:,}. Rows must be cells.")
        if any(len(line) > _MAX_LINE for line in lines):
            raise ValueError(f"{self.path} {_LONG_LINE}")
        if any("\0" in line for line in lines[:60]):
            raise ValueError(f"{self.path} is not a table. Save it as CSV (UTF-8), TSV, Excel or Parquet.")
        text = "".join(lines[: -1 if len(str(decoded)) > 2 * _MAX_LINE and len(lines) < _HEAD_ROWS else None])
        text += '"' * (len(lines) == _HEAD_ROWS and text.count('"') % 2)  # it may end inside a value
        text = _unspaced(text, self._delimiter)
        with _reading(self.path, pa.ArrowInvalid):
            table, widths = self._parse_uneven(io.BytesIO(f"{text}\n".encode()), width, map(str, range(width)))
        return [list(row[: widths.get(i)]) for i, row in enumerate(_rows(table))]

    def _columns(self, types: dict[str, Any]) -> tuple[pa.Table, dict[int, int]]:
        """Columns in their types if the file is tidy, else as text; and the width of each uneven row."""
        place = {"skip_rows_after_names": self._skip, "encoding": self._encoding}
        with suppress(pa.ArrowInvalid, pa.ArrowNotImplementedError):
            if self._is_typed and self._skip:
                plain = pa.schema({i: "string" if kind == _TYPES["category"] else kind for i, kind in types.items()})
                return self._stored(list(map(int, types))).rename_columns(list(types)).cast(plain, safe=False), {}
            if self.decimal and self._fields >= len(self.names) and set(types.values()) != {"string"}:
                with self._as_csv() as file, suppress(pa.ArrowInvalid):  # here, or it would count as damage
                    return self._parse(file, self._fields, types, None, **place), {}
        with self._as_csv() as file:
            return self._parse_uneven(file, len(self.names), types, **place)

    def _parse(self, file: Any, width: int, types: dict[str, Any], uneven: Any, **options: Any) -> pa.Table:
        convert = pa.csv.ConvertOptions(column_types=types, include_columns=types, null_values=list(_numbers.MISSING))
        convert.decimal_point = "." if uneven else self.decimal
        parse = pa.csv.ParseOptions(delimiter=self._delimiter, ignore_empty_lines=False, invalid_row_handler=uneven)
        parse.newlines_in_values, names = bool(uneven), list(map(str, range(width)))
        return pa.csv.read_csv(file, pa.csv.ReadOptions(column_names=names, **options), parse, convert)

    def _parse_uneven(self, file: Any, width: int, columns: Iterable[str], **place: Any) -> tuple[pa.Table, dict]:
        """Columns as text, and the width of each row that had to be padded or trimmed."""
        rows: list[Any] = []

        def set_aside(row: Any) -> str:
            rows.append(row)
            return "skip"

        types, slowly = dict.fromkeys(columns, "string"), {"use_threads": False, "block_size": 4 * _MAX_LINE}
        table = self._parse(file, width, types, set_aside, **slowly, **place)
        widths = {row.number - 1 - place.get("skip_rows_after_names", 0): row.actual_columns for row in rows}
        if rows:
            fitted = io.BytesIO("".join(map(self._fitted, rows)).encode())
            table = pa.concat_tables([table, self._parse(fitted, width, types, lambda _: "error", **slowly)])
            table = table.take(np.isin(np.arange(len(table)), list(widths)).argsort(kind="stable").argsort())
        return table, widths

    def _fitted(self, row: Any) -> str:
        text = _unspaced(row.text, self._delimiter)
        count = row.actual_columns if text == row.text else len(next(csv.reader([text], delimiter=self._delimiter)))
        surplus = count - row.expected_columns
        kept, *rest = text.rsplit(self._delimiter, max(surplus, 0))
        if any(value.strip('" ') for value in rest):
            raise ValueError(
                f"Row {row.number} of {self.path} has {count} values, but the header has "
                f"{row.expected_columns} names. Put quotes around values that hold the separator, or save it again."
            )
        return f"{kept}{self._delimiter * -surplus}\n"

    def _as_csv(self, rows: int | None = None) -> AbstractContextManager[Any]:
        """The table for the one parser, whatever its format."""
        if not self._is_typed and suffix(self.path) not in EXCEL:
            return _open(self.path)
        table = self._stored(rows=rows) if self._is_typed else None
        cells = self._cells[:rows] if table is None else [table.column_names, *_rows(table)]
        csv.writer(text := io.StringIO()).writerows(map(_as_text, cells))
        return io.BytesIO(text.getvalue().encode())

    def _stored(self, columns: list[int] | None = None, rows: int | None = None) -> pa.Table:
        if self._frame is not None:
            frame = self._frame.iloc[:rows, columns or slice(None)]
            return pa.table([pa.array(values) for _, values in frame.items()], list(map(str, frame.columns)))
        with _open(self.path) as file:
            stored = parquet.ParquetFile(file)
            if rows:
                return next(stored.iter_batches(rows), stored.schema_arrow.empty_table())
            return stored.read(columns and [stored.schema_arrow.names[i] for i in columns])

    @cached_property
    def _cells(self) -> list[list[Any]]:
        """The largest sheet of a workbook: the others are notes and summaries."""
        from python_calamine import CalamineError, CalamineWorkbook

        with _reading(self.path, CalamineError), _open(self.path) as file:
            book = CalamineWorkbook.from_filelike(file)
            sheets = [book.get_sheet_by_name(name, load_merged_cells=False) for name in book.sheet_names]
            sheets.sort(key=lambda s: -s.height * s.width)
            cells = sheets[0].to_python()
            if twins := [s.name for s in sheets[1:] if cells and s.to_python(nrows=1) == cells[:1]]:
                raise ValueError(
                    f"{self.path} has several sheets of one kind: {listed([sheets[0].name, *twins])}. "
                    "Save each as a file of its own."
                )
        return cells


class _Watched(io.BufferedReader):
    """A file that shows how much of it has been read, if that takes long."""

    def __init__(self, path: Path) -> None:
        super().__init__(io.FileIO(path))
        self._shown, self._steps = 0, iter(progress(range(path.stat().st_size >> 20), f"Reading {path.name} (MB)"))

    def read(self, size: int | None = -1) -> bytes:
        data = super().read(size)
        while self._shown < self.tell() >> 20:
            self._shown += 1
            next(self._steps, None)
        return data


def _decode(data: bytes, path: str | os.PathLike[str]) -> charset_normalizer.CharsetMatch:
    found = charset_normalizer.from_bytes(data, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=np.inf)
    if not found:
        raise ValueError(f"{path} is not a table or other text. Save it as CSV (UTF-8), TSV, Excel or Parquet.")
    return min(found, key=lambda match: match.encoding == "cp1252")  # its own ranking can read α-SMA as Î±-SMA


def _separator(lines: Sequence[str]) -> str:
    counts = {line: sum(map(line.count, "\t;,|")) for line in lines if line.strip() and not line.startswith("# ")}
    usual = median_high(counts.values() or [0])
    rows = [line for line in counts if counts[line] >= min(usual / 2, 5)] or [""]  # titles have fewer
    row, sniffer = rows[len(rows) // 2][:2000], csv.Sniffer()
    # Unlike a decimal comma, the separator is in the header too. R separates numbers with spaces.
    sniffer.preferred = sorted("\t;,|", key=lambda mark: -sum(mark in line for line in rows))
    with suppress(csv.Error):  # there is none in a single column
        spaced = not usual and sum(map(_numbers.is_number, row.split())) > 2
        return sniffer.sniff(row, " " if spaced else "\t;,|").delimiter
    return ","


def _unspaced(text: str, separator: str) -> str:
    """Without the spaces before quoted values, after which the parser would split ``a, "b, c"`` in three."""
    if separator == " " or ' "' not in text:
        return text
    return re.sub(rf'(?<![^{separator}\r\n]) *+("(?:[^"]++|"")*+")', r"\1", text)


def _header_row(rows: Sequence[Sequence[str]]) -> int:
    """The first row that is about as wide as the table. Those above are titles and comments."""
    filled = [i for i, row in enumerate(rows) if any(row)]
    filled = [i for i in filled if not re.match("# |##|sep=|```", rows[i][0])] or filled
    usual = median_high(_reach(rows[i]) for i in filled)
    first = next(i for i in filled if _reach(rows[i]) >= max(min(usual, 2), 0.7 * usual))
    return first + (first + 1 < len(rows) and _groups(rows[first], rows[first + 1]))


def _groups(row: Sequence[str], below: Sequence[str]) -> bool:
    """Whether a row names groups of the columns that the next one names."""
    return len(set(row)) <= min(len(row) / 3, len(set(below)) - 1) and not any(map(_numbers.is_number, below))


def _reach(row: Sequence[str]) -> int:
    """How many values a row has, without the empty ones at its end."""
    return next((i for i in range(len(row), 0, -1) if row[i - 1]), 0)


@contextmanager
def _reading(path: Path, *errors: type[Exception]) -> Iterator[None]:
    try:
        yield
    except errors as error:
        if "straddles two block" in str(error):
            raise ValueError(f"{path} {_LONG_LINE} Or a quote in it is never closed.") from error
        raise ValueError(f"{path} is damaged, or is not what its name says: {error}. Save it again.") from error


@contextmanager
def _open(path: Path) -> Iterator[Any]:
    damage = (EOFError, UnicodeError, pa.ArrowInvalid, gzip.BadGzipFile, lzma.LZMAError, zipfile.BadZipFile, zlib.error)
    unpacked = _OPENERS.get(path.suffix.lower(), nullcontext)
    with _reading(path, *damage), _Watched(path) as stored, unpacked(stored) as file:
        if path.suffix.lower() != ".zip":
            yield file
            return
        archive = zipfile.ZipFile(file)
        names = members(archive)
        if len(names) != 1:
            raise ValueError(f"{path} must hold one file, but holds {listed(names)}. Unpack it first.")
        with archive.open(names[0]) as member:
            yield member


def _as_text(row: Iterable[Any]) -> list[str]:
    return ["" if v is None or v != v else str(int(v) if isinstance(v, float) and v.is_integer() else v) for v in row]


def _rows(table: pa.Table) -> Iterator[tuple[Any, ...]]:
    return zip(*(column.to_pylist() for column in table.columns), strict=True)
