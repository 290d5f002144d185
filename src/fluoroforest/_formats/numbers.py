"""The values in a saved table: blanks, numbers as each locale spells them, and text that looks like a formula."""

import re
import unicodedata
from collections.abc import Iterable

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

MISSING = frozenset(
    ["", *"NA N/A n/a NaN NAN nan -nan NULL null <NA> #N/A #NV #DIV/0! #VALUE! #WERT! #NUM! #REF! ```".split()]
)

_GAPS = " '’\u00a0\u202f"
_NUMBER = (
    rf"[-+−]?(?:(?:\d+(?:[.,{_GAPS}]\d{{3}})*(?:[.,]\d*)?|[.,]\d+)(?:[eE][-+]?\d+)?[{_GAPS}]?%?|[iI]nf(?:inity)?|∞)"
)
_GROUPED = r"[-+]?[1-9]\d{0,2}(?:MARK\d{3})+"
_FORMULA = r"'* *[-+=@\t\r]"


def is_number(text: str) -> bool:
    """Whether `text` is a number in some locale."""
    return re.fullmatch(_NUMBER, text) is not None


def all_numbers(values: pd.Series) -> bool:
    """Whether a column of text holds numbers and nothing else. Codes such as ``007`` are not numbers."""
    if pd.api.types.is_numeric_dtype(values):
        return True
    if not all(map(is_number, values.iloc[:20].dropna())):
        return False
    given = as_arrow(values)
    numbers = pc.all(pc.match_substring_regex(given, f"^(?:{_NUMBER})$")).as_py()
    return bool(numbers) and not pc.any(pc.match_substring_regex(given, r"^(0\d+|\d{16,})$")).as_py()


def decimal_mark(values: Iterable[str], delimiter: str) -> str | None:
    """The decimal mark of a file's values; None if all that could tell are like ``1,234``."""
    votes, unsure = {".": 0, ",": 0}, set()
    for value in values:
        mark = "." if value.rfind(".") > value.rfind(",") else ","
        if mark in value and is_number(value):
            if not re.fullmatch(_GROUPED.replace("MARK", f"[{mark}]"), value):
                votes[mark] += 1
            elif value.count(mark) == 1:
                unsure.add(mark)
            if votes[mark] == 200:
                break
    if any(votes.values()):
        return max(votes, key=votes.__getitem__)
    if "," not in unsure:
        return "."
    return "," if delimiter == ";" else None


def parse(values: pd.Series, decimal: str | None, where: str) -> pd.Series:
    """A column as numbers. A percentage keeps its digits."""
    if pd.api.types.is_numeric_dtype(values):
        return values
    given = as_arrow(values)
    valid = pc.match_substring_regex(given, f"^(?:{_NUMBER})$")
    if (row := pc.index(valid, False).as_py()) >= 0:
        raise ValueError(f"{where} must hold numbers, but has {values.iloc[row]!r} in data row {row + 1}.")
    if decimal is None and (row := pc.index(pc.match_substring(given, ","), True).as_py()) >= 0:
        raise ValueError(
            f"{where} has {values.iloc[row]!r}, in which the comma could be a decimal mark or separate thousands. "
            "Save the file with decimal points and no separators in its numbers."
        )
    plain = pc.replace_substring_regex(given, f"[{_GAPS}%+]", "")
    thousands = "[.]" if decimal == "," else ","
    grouped = pc.match_substring_regex(plain, f"^−?{_GROUPED.replace('MARK', thousands)}([.,]\\d*)?$")
    plain = pc.if_else(grouped, pc.replace_substring_regex(plain, thousands, ""), plain)
    for old, new in ((",", "."), ("−", "-"), ("∞", "inf")):
        plain = pc.replace_substring(plain, old, new)
    whole = pc.all(pc.match_substring_regex(plain, r"^-?\d{1,18}$")).as_py()
    try:
        numbers = plain.cast(pa.int64() if whole else pa.float64())
    except pa.ArrowInvalid as error:
        raise ValueError(f"{where} must hold numbers. {error}.") from error
    return pd.Series(numbers.to_numpy(zero_copy_only=False), index=values.index, name=values.name)


def tidy(values: pa.ChunkedArray, categorical: bool = False) -> pd.Series:
    """A column with its text trimmed and its blanks missing."""
    if categorical:
        coded = values.dictionary_encode().unify_dictionaries().combine_chunks()
        recode, names = pd.factorize(tidy(pa.chunked_array([coded.dictionary])))
        return pd.Series(pd.Categorical.from_codes(np.append(recode, -1)[coded.indices.fill_null(-1)], names))
    if pa.types.is_string(values.type):
        if pc.any(pc.starts_with(values, ' "')).as_py():  # after a space, the parser leaves quotes
            values = pc.replace_substring_regex(values, '^ "(.*)"$', r"\1")
        values = pc.utf8_trim_whitespace(values)
        if not pc.all(pc.string_is_ascii(values)).as_py():  # spaces and accents that look the same, but differ
            distinct = pc.unique(values)  # Arrow's own NFC takes accents apart before version 26
            mended = [t and unicodedata.normalize("NFC", t).replace("\u00a0", " ") for t in distinct.to_pylist()]
            values = pa.array(mended, values.type).take(pc.index_in(values, distinct))
        if pc.any(pc.starts_with(values, "'")).as_py():
            values = pc.replace_substring_regex(values, f"^'({_FORMULA})", r"\1")
        if pc.any(blank := pc.is_in(values, pa.array(MISSING))).as_py():
            values = pc.if_else(blank, None, values)
    return values.to_pandas()


def as_arrow(values: pd.Series) -> pa.Array | pa.ChunkedArray:
    """A column of text, categories or whole numbers as Arrow's text."""
    return pa.array(values, from_pandas=True).cast(pa.large_string())


def guard(text: str) -> str:
    """Text that a spreadsheet will not run as a formula. Reading undoes it."""
    return f"'{text}" if re.match(_FORMULA, text) and not is_number(text) else text


def unguard(text: str) -> str:
    """The text that `guard` was given."""
    return text[1:] if re.match(f"'{_FORMULA}", text) else text
