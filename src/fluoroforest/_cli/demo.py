"""``fluoroforest demo``."""

from __future__ import annotations

from argparse import Namespace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import fluoroforest as ff

from .._utils import keys
from .._utils.files import replacing
from . import annotate, arguments, paths, reading, results
from .messages import say

if TYPE_CHECKING:
    import pandas as pd
    from anndata import AnnData
    from spatialdata import SpatialData

_CORES, _ROUNDS, _CELLS_PER_ROUND, _AUDIT_CELLS = 12, 3, 100, 200
_LEAST_CELLS, _MOST_CELLS = 600, 200_000
_MARK = "ABOUT.txt"
_ABOUT = "Simulated tissue and results, written by fluoroforest demo, which replaces them when it runs again.\n"
_FIGURES = ("spatial", "marker_panel", "confusion", "cv_metrics", "abundances", "comparison")
_TYPES = """\
type,parent,markers
Tumour,,PanCK+ CD45-
Fibroblast,,Vimentin+ CD45- CD31-
Endothelial,,CD31+
T cell,,CD3+
CD4 T,T cell,CD4+ FOXP3-
CD8 T,T cell,CD8+
Treg,T cell,CD4+ FOXP3+
B,,CD20+
Macrophage,,CD68+
Dendritic,,CD11c+ CD68-
Plasma,,CD138+ PanCK-
Neutrophil,,MPO+
NK,,CD56+ CD3-
"""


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
    """Simulate a study, and take it along the manual's path with the true types standing in for a person."""
    folder = args.output
    say(f"Simulating {args.cells:,} cells in {_CORES} cores, and writing their images and masks to {folder}")
    truth = _simulate(folder, args.cells)
    inputs = [f"--cell-types={folder / 'types.csv'}", f"--masks={folder / 'masks'}", "--", str(folder / "images")]
    session = arguments.make_parser().parse_args(["annotate", *inputs])
    session.n_jobs = args.n_jobs
    if args.annotate:
        session.journal = args.journal or folder / "journal.jsonl"
        session.port, session.no_browser = args.port, args.no_browser
        session.output, session.report = [folder / "my-typed.h5ad"], folder / "my-report.html"
        annotate.run(session)
        return

    results.draw_without_windows()
    sdata = reading.read_cells(session, {})
    reading.flag_cells(sdata, session)
    reading.normalize(sdata, session)
    table = sdata["table"]
    table.obs[keys.GIVEN_TYPE] = truth

    say("\n1. First map, from the markers in types.csv")
    ff.pp.add_types(sdata, folder / "types.csv")
    ff.tl.classify(sdata, n_jobs=args.n_jobs)
    _save_figure(ff.pl.spatial(sdata), folder / "first_map.png")
    at_first = _true_accuracy(table)

    say(f"\n2. Label {_ROUNDS} rounds of {_CELLS_PER_ROUND} cells, here by their true types")
    for _ in range(_ROUNDS):
        ff.tl.sample(sdata, _CELLS_PER_ROUND)
        ff.pp.add_labels(sdata, truth[table.obs[keys.ROUND] == table.obs[keys.ROUND].max()])
    ff.tl.classify(sdata, n_jobs=args.n_jobs)

    say(f"\n3. Check the calls against a blind audit of {_AUDIT_CELLS} cells")
    ff.tl.sample(sdata, _AUDIT_CELLS, strategy="audit")
    ff.pp.add_labels(sdata, truth[table.obs[keys.AUDIT]])
    ff.tl.audit(sdata)

    say("\n4. Compare the groups in patients.csv")
    ff.tl.compare(sdata, groupby="response", clinical=folder / "patients.csv")

    say("\n5. Save\n")
    _save(sdata, folder)
    results.print_summary(table)
    at_last = _true_accuracy(table)
    print(f"True accuracy:     {at_last:.1%}, from {at_first:.1%} in the first map. Only a simulation knows it.")
    print(f"\nOpen {folder / 'report.html'}. Beside it are typed.h5ad, model.npz and the figures.")
    print("To label the cells yourself: fluoroforest demo --annotate")


def _true_accuracy(table: AnnData) -> float:
    return (table.obs[keys.predicted()].astype(str) == table.obs[keys.GIVEN_TYPE].astype(str)).mean()


def _simulate(folder: Path, n_cells: int) -> pd.Series:
    """Write what a microscope, a segmenter and a biologist would. Returns the true types."""
    import tifffile

    tissue = ff.datasets.tissue(n_cells, n_samples=_CORES)
    folder.mkdir(parents=True, exist_ok=True)
    (folder / _MARK).write_bytes(_ABOUT.encode())
    for name, image in tissue.images.items():
        metadata = {"axes": "CYX", "Channel": {"Name": [str(channel) for channel in image["c"].to_numpy()]}}
        with replacing(folder / "images" / f"{name}.ome.tif") as path:
            tifffile.imwrite(path, image.to_numpy(), photometric="minisblack", metadata=metadata)
        with replacing(folder / "masks" / f"{name}.tif") as path:
            tifffile.imwrite(path, tissue[f"{name}_cells"].to_numpy(), compression="zlib")
    with replacing(folder / "types.csv") as path:
        path.write_bytes(_TYPES.encode())
    obs = tissue["table"].obs
    # So that there is a difference to find, the cores with most CD8 T cells are the responders.
    share = (obs[keys.GIVEN_TYPE] == "CD8 T").groupby(obs[keys.SAMPLE], observed=True).mean()
    response = (share.rank(method="first") > _CORES / 2).map({False: "non-responder", True: "responder"})
    with replacing(folder / "patients.csv") as path:
        patients = response.index.str.replace("core", "P")
        response.to_frame("response").assign(patient=patients).to_csv(path)
    return obs[keys.GIVEN_TYPE]


def _save(sdata: SpatialData, folder: Path) -> None:
    ff.io.write(sdata, folder / "typed.h5ad", overwrite=True)  # its labels are simulated
    ff.get.model(sdata).save(folder / "model.npz")
    for name in _FIGURES:
        _save_figure(getattr(ff.pl, name)(sdata), folder / f"{name}.png")
    ff.pl.report(sdata, folder / "report.html", title="Cell types in simulated tissue")


def _save_figure(drawn: Any, path: Path) -> None:
    with replacing(path) as staged:
        drawn.figure.savefig(staged, dpi=150)
