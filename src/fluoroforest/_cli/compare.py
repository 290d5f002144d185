"""``fluoroforest compare``."""

from argparse import Namespace
from pathlib import Path

import pandas as pd

import fluoroforest as ff

from .._cells.table import Data
from .._utils.files import existing, is_zarr, replacing
from .._utils.headings import heading
from . import paths, reading
from .messages import one_line, say
from .results import draw_without_windows

_SUFFIXES = {"output": (".csv",), "plot": (".png", ".pdf", ".svg"), "report": (".html", ".htm")}
_OPTIONS = "groupby groups patient_key of state level clinical library_key batch_key table_key".split()


def check(args: Namespace) -> None:
    """Refuse what can be refused before any work."""
    args.inputs = [path / paths.COUNTS if (path / paths.COUNTS).is_file() else path for path in args.inputs]  # cohorts
    read = [existing(path, folder_too=True) for path in (*args.inputs, args.clinical) if path is not None]
    for name, suffixes in _SUFFIXES.items():
        if (path := getattr(args, name)) is None:
            continue
        if path.suffix.lower() not in suffixes or path.is_dir():
            raise ValueError(f"--{name} {path} must be a file that ends in {' or '.join(suffixes)}.")
        if path.exists() and any(map(path.samefile, read)):
            raise ValueError(f"--{name} {path} would write over an input. Choose another path.")
        paths.check_writable(path.resolve().parent)


def run(args: Namespace) -> None:
    """Compare the groups, print the result, and save it."""
    data = _read(args.inputs)
    found = ff.tl.compare(data, **reading.given(args, _OPTIONS))
    frame = (
        found
        if isinstance(found, pd.DataFrame)
        else ff.get.comparison(data, **reading.given(args, ["state", "table_key"]))
    )
    print(one_line(heading(frame.attrs["question"])), _shown(frame).to_string(na_rep="-"), sep="\n\n")
    if args.output is not None:
        say(f"Writing {args.output}")
        ff.io.write(frame, args.output, overwrite=args.overwrite)
    if args.plot is not None:
        say(f"Writing {args.plot}")
        draw_without_windows()
        with replacing(args.plot) as staged:
            ff.pl.comparison(frame).savefig(staged, format=args.plot.suffix[1:].lower(), dpi=200)
    if args.report is not None:
        say(f"Writing {args.report}")
        draw_without_windows()
        ff.pl.report(data, args.report, comparisons=[frame], **reading.given(args, ["library_key", "table_key"]))


def _read(inputs: list[Path]) -> Data | pd.DataFrame:
    if (inputs[0] / "tables").is_dir() and len(inputs) == 1:
        from spatialdata import read_zarr

        return read_zarr(inputs[0])
    if all(path.suffix.lower() == ".h5ad" or is_zarr(path) for path in inputs):
        return ff.io.read_table(inputs, lazy=len(inputs) == 1)
    return ff.io.read_counts(inputs)


def _shown(frame: pd.DataFrame) -> pd.DataFrame:
    def points(row: pd.Series) -> str:
        return f"{100 * row['difference']:+.1f} ({100 * row['low']:+.1f} to {100 * row['high']:+.1f})"

    tested = frame.dropna(subset="p")
    columns = {
        side: [
            one_line(f"{row[f'share_{side}']:.1%} in {row[side]} ({row[f'n_{side}']:.0f})")
            for _, row in tested.iterrows()
        ]
        for side in ("reference", "group")
    }
    columns["difference in points (95%)"] = [points(row) for _, row in tested.iterrows()]
    columns |= {name: list(tested[name].map("{:.2g}".format)) for name in ("odds_ratio", "p", "q")}
    return pd.DataFrame(columns, tested.index).reindex(frame.index).rename(index=one_line).rename_axis(None)
