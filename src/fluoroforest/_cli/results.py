"""Saving the results of a command, and printing what they come to."""

from __future__ import annotations

from argparse import Namespace
from typing import TYPE_CHECKING

import fluoroforest as ff

from .._utils import keys
from .messages import say

if TYPE_CHECKING:
    from anndata import AnnData

    from .._cells.table import Data


def save(data: Data, args: Namespace) -> None:
    """Write the cells, and then the report."""
    for path in args.output:
        say(f"Writing {path}")
        is_geojson = path.suffix.lower() == ".geojson"
        pixel_size = args.pixel_size if is_geojson else None
        ff.io.write(data, path, images=args.copy_images, pixel_size=pixel_size, table_key=args.table_key)
    if args.report is not None:
        say(f"Writing {args.report}")
        draw_without_windows()
        ff.pl.report(data, args.report, library_key=args.library_key, table_key=args.table_key)


def draw_without_windows() -> None:
    """Keep matplotlib from looking for a display."""
    import matplotlib

    matplotlib.use("agg")


def print_summary(table: AnnData) -> None:
    """Print a row for each type, then the figures of accuracy, each under its own name."""
    stored, shares = table.uns[keys.DEFAULT], ff.get.abundances(table)
    rows = table.obs[keys.cell_type()].value_counts().rename("cells").rename(index=str).to_frame()
    rows["share"] = shares["called"].map("{:.1%}".format)
    if keys.CV in stored:
        scores = ff.get.cv_metrics(table)
        rows["labels"] = scores["support"].map("{:.0f}".format)
        rows = rows.join(scores[["precision", "recall", "f1"]].map("{:.2f}".format).rename(columns={"f1": "F1"}))
    print(rows.rename_axis(None).to_string(na_rep="-"), end="\n\n")
    if keys.CV in stored:
        accuracy = "{accuracy:.1%} +/- {accuracy_sd:.1%} in {n_folds} folds".format(**scores.attrs)
        print(f"Cross-validation:  {accuracy}. Like the scores above, it describes only the labelled cells.")
    expected = stored[keys.EXPECTED_ACCURACY]
    print(f"Expected accuracy: {expected:.1%}. This is the model's own estimate for all cells, not a measurement.")
    if shares.attrs["audited"]:
        audit = stored[keys.AUDIT_RESULT]
        accuracy = "{accuracy:.1%} ({level:.0%} interval {accuracy_low:.1%} to {accuracy_high:.1%})".format(**audit)
        print(f"Audited accuracy:  {accuracy}, measured on {audit['n_labelled']:,} random cells.")
    else:
        print("Audited accuracy:  none. Only a blind random sample measures accuracy on the tissue.")
