"""``fluoroforest demo``."""

from __future__ import annotations

from argparse import Namespace
from pathlib import Path
from typing import TYPE_CHECKING

import fluoroforest as ff

from .._utils import keys
from .._utils.files import replacing
from . import annotate, arguments, paths, reading, results
from .messages import say

if TYPE_CHECKING:
    import pandas as pd
    from spatialdata import SpatialData

_ROUNDS, _CELLS_PER_ROUND, _AUDIT_CELLS = 3, 100, 200
_LEAST_CELLS, _MOST_CELLS = 600, 200_000
_MARK = "ABOUT.txt"
_ABOUT = "Simulated tissue and results, written by fluoroforest demo, which replaces them when it runs again.\n"
_FIGURES = ("spatial", "marker_panel", "confusion", "cv_metrics")


def check(args: Namespace) -> None:
    """Refuse what can be refused before any work."""
    if not _LEAST_CELLS <= args.cells <= _MOST_CELLS:
        raise ValueError(f"--cells {args.cells} is out of range. Give {_LEAST_CELLS} to {_MOST_CELLS}.")
    if not args.annotate and (args.journal or args.port is not None):
        raise ValueError("--journal and --port only apply with --annotate.")
    paths.check_writable(args.output)
    mark = args.output / _MARK
    if (
        args.output.exists()
        and any(args.output.iterdir())
        and not (mark.is_file() and mark.read_bytes() == _ABOUT.encode())
    ):
        raise ValueError(f"{args.output} holds other files than the demo's. Name a new folder with --output.")


def run(args: Namespace) -> None:
    """Simulate images, and take them through the whole job with their true types standing in for a person."""
    folder = args.output
    say(f"Simulating {args.cells:,} cells, and writing their images and masks to {folder}")
    truth = _simulate(folder, args.cells)
    inputs = [f"--masks={folder / 'masks'}", "--", str(folder / "images")]
    session = arguments.make_parser().parse_args(["annotate", *inputs])
    session.n_jobs = args.n_jobs
    if args.annotate:
        session.cell_types, session.journal = list(truth.value_counts().index), args.journal or folder / "journal.jsonl"
        session.port, session.no_browser = args.port, args.no_browser
        session.output, session.report = [folder / "my-typed.h5ad"], folder / "my-report.html"
        annotate.run(session)
        return

    sdata = reading.read_cells(session, {})
    reading.flag_cells(sdata, session)
    reading.normalize(sdata, session)
    table = sdata["table"]
    table.obs[keys.GIVEN_TYPE] = truth
    say(f"Labelling {_ROUNDS} rounds of {_CELLS_PER_ROUND} cells and an audit of {_AUDIT_CELLS}, by their true types")
    for _ in range(_ROUNDS):
        ff.tl.sample(sdata, _CELLS_PER_ROUND)
        ff.pp.add_labels(sdata, truth[table.obs[keys.ROUND] == table.obs[keys.ROUND].max()])
    ff.tl.sample(sdata, _AUDIT_CELLS, strategy="audit")
    ff.pp.add_labels(sdata, truth[table.obs[keys.AUDIT]])
    say("Training, cross-validating and typing")
    ff.tl.classify(sdata, n_jobs=args.n_jobs)
    ff.tl.audit(sdata)

    say("Writing the results")
    _save(sdata, folder)
    results.print_summary(table)
    right = table.obs[keys.predicted()].astype(str) == table.obs[keys.GIVEN_TYPE].astype(str)
    print(f"True accuracy:     {right.mean():.1%}, which only a simulation can know.")
    print(f"\nOpen {folder / 'report.html'}. Beside it are typed.h5ad, model.npz and the figures.")
    print("To label the cells yourself: fluoroforest demo --annotate")


def _simulate(folder: Path, n_cells: int) -> pd.Series:
    """Write images and masks as a microscope and a segmenter would. Returns the true types."""
    import tifffile

    tissue = ff.datasets.tissue(n_cells)
    folder.mkdir(parents=True, exist_ok=True)
    (folder / _MARK).write_bytes(_ABOUT.encode())
    for name, image in tissue.images.items():
        metadata = {"axes": "CYX", "Channel": {"Name": [str(channel) for channel in image["c"].to_numpy()]}}
        with replacing(folder / "images" / f"{name}.ome.tif") as path:
            tifffile.imwrite(path, image.to_numpy(), photometric="minisblack", metadata=metadata)
        with replacing(folder / "masks" / f"{name}.tif") as path:
            tifffile.imwrite(path, tissue[f"{name}_cells"].to_numpy(), compression="zlib")
    return tissue["table"].obs[keys.GIVEN_TYPE]


def _save(sdata: SpatialData, folder: Path) -> None:
    ff.io.write(sdata, folder / "typed.h5ad", overwrite=True)  # its labels are simulated
    ff.get.model(sdata).save(folder / "model.npz")
    results.draw_without_windows()
    for name in _FIGURES:
        with replacing(folder / f"{name}.png") as path:
            getattr(ff.pl, name)(sdata).figure.savefig(path, dpi=150)
    ff.pl.report(sdata, folder / "report.html", title="Cell types in simulated tissue")
