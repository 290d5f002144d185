import bz2
import gzip
import lzma
import zipfile

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fluoroforest._formats import numbers
from fluoroforest._formats.text import read_frame


@pytest.fixture(params=[3, 400], ids=["short", "long"])
def clean(request):
    """Long files go on beyond the first rows, from which the layout is judged."""
    n = request.param
    area = np.arange(n) * 1000.25 + 0.5
    area[1] = np.nan
    return pd.DataFrame({"id": np.arange(n), "type": np.resize(["Naïve B", "T, other"], n), "Area µm²": area})


def assert_same(found, expected):
    pd.testing.assert_frame_equal(found, expected, check_dtype=False, check_column_type=False)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "cp1252", "utf-16"])
@pytest.mark.parametrize(("sep", "decimal"), [(",", "."), (";", ","), ("\t", ","), (",", ",")])
def test_encodings_and_locales(tmp_path, clean, encoding, sep, decimal):
    clean.to_csv(tmp_path / "t.csv", index=False, sep=sep, decimal=decimal, encoding=encoding, na_rep="#N/A")
    assert_same(read_frame(tmp_path / "t.csv"), clean)


UNTIDY = {
    "title": lambda lines: ["Exported on Monday", "", *lines],
    "padded title": lambda lines: ["My cells,,", ",,", *lines],
    "comment": lambda lines: ["# made with a, b, c", *lines],
    "separator line": lambda lines: ["sep=,", *lines],
    "empty rows": lambda lines: [lines[0], "", lines[1], ",,", *lines[2:], ",,", ""],
    "trailing separator": lambda lines: [f"{line}," for line in lines],
    "spaces": lambda lines: [" id , type,Area µm² ", *lines[1:]],
    "spaces before quotes": lambda lines: [line.replace("Naïve B", ' "Naïve B"') for line in lines],
    "spaces before quoted commas": lambda lines: [line.replace(',"', ',  "') for line in lines],
    "short rows": lambda lines: [line.rstrip(",") for line in lines],
    "repeated header": lambda lines: [*lines[:2], lines[0], *lines[2:]],
    "pasted": lambda lines: ["```csv", *lines, "```"],
    "lookalikes": lambda lines: [line.replace("ïve ", "i\u0308ve\u00a0") for line in lines],
    "total": lambda lines: [*lines, "Total,,12.5"],
    "summary": lambda lines: [*lines, "Mean,,12.5", "SD,,1.5"],
}


@pytest.mark.parametrize("change", UNTIDY)
@pytest.mark.parametrize("ending", ["\n", "\r\n"])
@pytest.mark.slow
def test_untidy_files(tmp_path, clean, change, ending):
    (tmp_path / "t.csv").write_bytes(ending.join(UNTIDY[change](clean.to_csv(index=False).splitlines())).encode())
    assert_same(read_frame(tmp_path / "t.csv"), clean)


def test_containers(tmp_path, clean):
    data = clean.to_csv(index=False).encode()
    for name, module in (("t.csv.gz", gzip), ("t.csv.bz2", bz2), ("t.csv.xz", lzma)):
        (tmp_path / name).write_bytes(module.compress(data))
    with zipfile.ZipFile(tmp_path / "t.zip", "w") as archive:
        archive.writestr("__MACOSX/._t.csv", b"\0")
        archive.writestr("t.csv", data)
    clean.to_parquet(tmp_path / "t.parquet")
    with pd.ExcelWriter(tmp_path / "t.xlsx") as book:
        pd.DataFrame({"notes": ["see next sheet"]}).to_excel(book, sheet_name="About")
        clean.to_excel(book, sheet_name="Cells", index=False, startrow=2)
    for path in tmp_path.iterdir():
        assert_same(read_frame(path), clean)


@pytest.mark.parametrize("name", ["α-SMA", "Mφ", "≥½", "Naïve", "肿瘤", "charset=cp1252 γδ"])
def test_utf_8_is_never_taken_for_another_encoding(tmp_path, name):
    (tmp_path / "t.csv").write_text(f"id,label\n0,T {name}\n1,{name}\n2,b{name}\n", encoding="utf-8")
    assert list(read_frame(tmp_path / "t.csv")["label"]) == [f"T {name}", name, f"b{name}"]


def test_row_names_as_r_writes_them(tmp_path):
    (tmp_path / "t.txt").write_text('"CD3" "CD8" "CD4"\n"a" 1.5 2 3\n"b" 4 5 6\n')
    assert read_frame(tmp_path / "t.txt").loc[0].to_dict() == {"": "a", "CD3": 1.5, "CD8": 2, "CD4": 3}


def test_codes_with_leading_zeros_stay_text(tmp_path):
    (tmp_path / "t.csv").write_text("core,n\n007,1\n010,2\n")
    assert list(read_frame(tmp_path / "t.csv")["core"]) == ["007", "010"]


@pytest.mark.parametrize(("text", "values"), [("1,234.5\n7.25", [1234.5, 7.25]), ("1.234,5\n7,25", [1234.5, 7.25])])
def test_thousands_separators(tmp_path, text, values):
    (tmp_path / "t.tsv").write_text("id\tv\n" + "\n".join(f"a\t{value}" for value in text.split()))
    assert list(read_frame(tmp_path / "t.tsv")["v"]) == values


@pytest.mark.parametrize(
    ("name", "data", "cause"),
    [
        ("t.tsv", b"id\tv\na\t1,234\nb\t2,500\n", "decimal mark or separate thousands"),
        ("t.csv", b"id,v\na,1\nb,2,3\nc,4\n", "Row 3 .* has 3 values"),
        ("t.csv", b"", "is empty"),
        ("t.csv", b"II*\0\x08\0\0\0", "not a table"),
        ("t.csv.gz", gzip.compress(b"id,v\na,1\n" * 50)[:-12], "damaged"),
        ("t.csv.gz", gzip.compress(b"a" * (1 << 25), 1), "not a table"),
        ("t.csv.gz", gzip.compress(b"id,v\n" + b"a" * (1 << 24), 1), "line of over 4 MB"),
        ("t.csv.gz", gzip.compress(b"id,v\n" + b"a,1\n" * 400 + b"a" * (1 << 26), 1), "line of over 4 MB"),
        ("t.xlsx", b"id,v\n", "damaged"),
        ("t.parquet", b"id,v\n", "damaged"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_refusals_name_the_cause(tmp_path, name, data, cause):
    (tmp_path / name).write_bytes(data)
    with pytest.raises(ValueError, match=cause):
        read_frame(tmp_path / name)


@given(st.text("=+-@' A1", max_size=5))
def test_guarded_text_is_no_formula_and_reads_back(text):
    guarded = numbers.guard(text)
    assert numbers.unguard(guarded) == text
    assert numbers.is_number(guarded) or not guarded.lstrip().startswith(tuple("=+-@"))
