"""Reading CSV, TSV, Excel and Parquet tables as people save them."""

import bz2
import csv
import gzip
import io
import lzma
import os
import zipfile
import zlib
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from itertools import islice, takewhile
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
from bs4 import UnicodeDammit

from .._utils.messages import listed
from . import numbers as _numbers
from .dialect import column_names, find_delimiter, header_row, reach, split

EXCEL = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
PARQUET = (".parquet", ".pq")
MAX_COLUMNS = 50_000

_OPENERS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_HEAD_BYTES = 1 << 24
_HEAD_ROWS = 300
_FOOTERS = ("total", "totals", "grand total", "sum", "mean", "average", "median", "sd", "stdev", "min", "max")
_CATEGORY = pa.dictionary(pa.int32(), pa.string())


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
        return _decode(file.read()).unicode_markup or ""


def existing(path: str | os.PathLike[str]) -> Path:
    """`path`, which must be a file."""
    file = Path(path).expanduser()
    if not file.is_file():
        raise FileNotFoundError(f"{file} is a folder, not a file." if file.is_dir() else f"There is no file {file}.")
    return file


def plain_name(path: Path) -> Path:
    """The name of a file without the suffix of its compression."""
    return Path(path.stem if path.suffix.lower() in (*_OPENERS, ".zip") else path.name)


def suffix(path: Path) -> str:
    """The suffix that tells a file's format, whatever its compression."""
    return plain_name(path).suffix.lower()


class Sheet:
    """An open table: its column names and first rows, from which to choose the columns worth reading in full."""

    def __init__(self, path: str | os.PathLike[str], *, header: bool = True) -> None:
        self.path = existing(path)
        self.short_rows: dict[int, int] = {}
        """After `read`: how many values each row had that has fewer than the header, by its index."""
        self._is_text = suffix(self.path) not in EXCEL + PARQUET
        self._delimiter = ""
        if self._is_text:
            with _open(self.path) as file:
                head = file.read(_HEAD_BYTES)
            # A head that is cut short may end in half a character.
            decoded = _decode(head.rstrip(bytes(range(128, 256))) if len(head) == _HEAD_BYTES else head)
            self._encoding = decoded.original_encoding or "utf-8"
            lines = list(islice(io.StringIO((decoded.unicode_markup or "")[: 1 << 22], newline=None), 60))
            if any("\0" in line for line in lines):
                raise ValueError(f"{self.path} is not a table. Save it as CSV (UTF-8), TSV, Excel or Parquet.")
            self._delimiter = find_delimiter(lines)
        rows = [[" ".join(value.split()) for value in row] for row in islice(self._rows(), _HEAD_ROWS)]
        if not any(map(any, rows)):
            raise ValueError(f"{self.path} is empty.")
        start = 0 if suffix(self.path) in PARQUET else header_row(rows)
        self._header, body = rows[start], [row for row in rows[start + 1 :] if any(row)]
        self._skip = start + header
        self._fields = len(body[0] if body else self._header)
        if header and body and all(len(row) == len(self._header) + 1 for row in body) and any(r[-1] for r in body):
            self._header = ["", *self._header]  # R's write.table leaves out the name of its row names
        width = max(map(reach, [self._header, *body])) if not header else reach(self._header)
        width = max(width, min(len(self._header), max(map(reach, body), default=0)))
        if width > MAX_COLUMNS:
            raise ValueError(f"{self.path} has {width:,} columns; the limit is {MAX_COLUMNS:,}. Rows must be cells.")
        self._has_header = header
        names = column_names(self._header, rows[start - 1] if start else ())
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
        schema = pa.schema([(str(i), _CATEGORY if kind == "category" else kind) for i, kind in types.items()])
        table = None
        with suppress(pa.ArrowInvalid, pa.ArrowNotImplementedError):  # untidy files are read row by row
            table = self._read_tidy(schema)
        if table is None:
            table = self._read_rows(list(types))
        columns = {i: table[str(i)] for i in types}
        del table  # so that each column is freed once it is converted
        pa.default_memory_pool().release_unused()
        frame = pd.DataFrame({i: _numbers.tidy(columns.pop(i), types[i] == "category") for i in types}, copy=False)
        pa.default_memory_pool().release_unused()
        filled = np.logical_or.reduce([frame[i].notna().to_numpy() for i in types])
        if 0 in types and len(frame) > 2:
            is_summary = (str(name).casefold().rstrip(":") in _FOOTERS for name in frame[0].iloc[:-7:-1])
            filled[len(frame) - sum(takewhile(bool, is_summary)) :] = False
        return frame if filled.all() else frame[filled]

    def _read_tidy(self, schema: pa.Schema) -> pa.Table | None:
        if suffix(self.path) in PARQUET and self._has_header:
            wanted = [self._parquet.schema_arrow.names[int(i)] for i in schema.names]
            plain = pa.schema([field.with_type(pa.string()) if field.type == _CATEGORY else field for field in schema])
            return self._parquet.read(wanted).rename_columns(schema.names).cast(plain, safe=False)
        if not self._is_text or len(self.head) < _HEAD_ROWS // 2 or self._fields < len(self.names) or not self.decimal:
            return None
        with _open(self.path) as file:
            table = pa.csv.read_csv(
                file,
                pa.csv.ReadOptions(
                    column_names=[str(i) for i in range(self._fields)], skip_rows=self._skip, encoding=self._encoding
                ),
                pa.csv.ParseOptions(delimiter=self._delimiter),
                pa.csv.ConvertOptions(
                    column_types=schema,
                    include_columns=schema.names,
                    null_values=list(_numbers.MISSING),
                    decimal_point=self.decimal,
                ),
            )
        # A header that recurs, as in joined files, has failed above unless all the columns are text.
        is_text = not any(map(pa.types.is_floating, schema.types))
        name = self.names[int(schema.names[-1])]
        return None if is_text and name and pc.any(pc.equal(table.columns[-1], name)).as_py() else table

    def _read_rows(self, columns: list[int]) -> pa.Table:
        schema = pa.schema([(str(i), pa.string()) for i in columns])
        rows = ([row[i] for i in columns] for row in self._body())
        batches = []
        while batch := list(islice(rows, 5000)):
            batches.append(pa.record_batch(list(zip(*batch, strict=True)), schema=schema))
        return pa.Table.from_batches(batches, schema)

    def _body(self) -> Iterator[list[str]]:
        width, count, self.short_rows = len(self.names), 0, {}
        for line, row in islice(enumerate(self._rows(), 1), self._skip, None):
            if len(row) > width and any(map(str.strip, row[width:])):
                raise ValueError(
                    f"Row {line} of {self.path} has {len(row)} values, but the header has {width} names. "
                    "Put quotes around values that hold the separator, or save the file again."
                )
            if any(row) and not (self._has_header and row[:width] == self._header[:width]):  # as in joined files
                if len(row) < width:
                    self.short_rows[count] = len(row)
                count += 1
                yield row + [""] * (width - len(row))

    def _rows(self) -> Iterator[list[str]]:
        if suffix(self.path) in PARQUET:
            yield self._parquet.schema_arrow.names
            for batch in self._parquet.iter_batches(_HEAD_ROWS):
                yield from map(_as_text, zip(*(column.to_pylist() for column in batch.columns), strict=True))
        elif suffix(self.path) in EXCEL:
            yield from map(_as_text, self._cells)
        else:
            with _open(self.path) as file, io.TextIOWrapper(file, self._encoding, newline="") as lines:
                yield from split((line.lstrip("\ufeff") for line in lines), self._delimiter)

    @cached_property
    def _parquet(self) -> Any:
        from pyarrow import parquet

        with _reading(self.path, pa.ArrowInvalid):
            return parquet.ParquetFile(self.path)

    @cached_property
    def _cells(self) -> list[list[Any]]:
        """The largest sheet of a workbook: the others are notes and summaries."""
        from python_calamine import CalamineError, CalamineWorkbook

        with _reading(self.path, CalamineError), _open(self.path) as file:
            book = CalamineWorkbook.from_filelike(file)
            sheets = sorted(map(book.get_sheet_by_name, book.sheet_names), key=lambda s: -s.height * s.width)
            cells = sheets[0].to_python()
            if twins := [s.name for s in sheets[1:] if cells and s.to_python(nrows=1) == cells[:1]]:
                raise ValueError(
                    f"{self.path} has several sheets of one kind: {listed([sheets[0].name, *twins])}. "
                    "Save each as a file of its own."
                )
        return cells


class FrameSheet(Sheet):
    """A frame in the place of the file that it came from."""

    def __init__(self, path: Path, frame: pd.DataFrame) -> None:
        self.path, self.names, self.decimal = path, [*map(str, frame.columns)], "."
        self.head = [_as_text(row) for row in frame.head(_HEAD_ROWS).itertuples(index=False)]
        self._frame, self.short_rows = frame, {}

    def read(self, types: dict[int, str]) -> pd.DataFrame:
        """Columns by position, as they are, but for text that is asked for as categories."""
        columns = {i: self._frame.iloc[:, i] for i in types}
        words = [i for i in types if types[i] == "category" and columns[i].dtype.kind not in "iuf"]
        return pd.DataFrame(columns | {i: columns[i].astype("category") for i in words})


def _decode(data: bytes) -> UnicodeDammit:
    return UnicodeDammit(data or b"\n", user_encodings=["utf-8", "windows-1252"])


@contextmanager
def _reading(path: Path, *errors: type[Exception]) -> Iterator[None]:
    try:
        yield
    except errors as error:
        raise ValueError(f"{path} is damaged, or is not what its name says: {error}. Save it again.") from error


@contextmanager
def _open(path: Path) -> Iterator[Any]:
    damage = (EOFError, UnicodeError, csv.Error, gzip.BadGzipFile, lzma.LZMAError, zipfile.BadZipFile, zlib.error)
    with _reading(path, *damage), _OPENERS.get(path.suffix.lower(), open)(path, "rb") as file:
        if path.suffix.lower() != ".zip":
            yield file
            return
        archive = zipfile.ZipFile(file)
        members = [name for name in archive.namelist() if not name.endswith("/") and Path(name).name[0] != "."]
        if len(members) != 1:
            raise ValueError(f"{path} must hold one file, but holds {listed(members)}. Unpack it first.")
        with archive.open(members[0]) as member:
            yield member


def _as_text(row: Iterable[Any]) -> list[str]:
    return ["" if v is None or v != v else str(int(v) if isinstance(v, float) and v.is_integer() else v) for v in row]
