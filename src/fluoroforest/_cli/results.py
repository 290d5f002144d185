"""Printing what the results of a command come to."""

from anndata import AnnData

import fluoroforest as ff

from .._cells import obs
from .._utils import keys


def draw_without_windows() -> None:
    """Keep matplotlib from looking for a display."""
    import matplotlib

    matplotlib.use("agg")


def print_summary(table: AnnData) -> None:
    """Print a row for each type, then the figures of accuracy, each under its own name."""
    stored, shares = table.uns[keys.DEFAULT], ff.get.abundances(table)
    excluded = obs.excluded(table)
    counts = table.obs[keys.cell_type()][~excluded].value_counts()
    not_cells, counts = counts.get(keys.NOT_A_CELL, 0), counts.drop(keys.NOT_A_CELL, errors="ignore")
    rows = counts[counts > 0].rename("cells").rename(index=str).to_frame()
    rows["share"] = shares["called"].map("{:.1%}".format)
    if keys.CV in stored:
        scores = ff.get.cv_metrics(table)
        rows["labels"] = scores["support"].map("{:.0f}".format)
        rows = rows.join(scores[["precision", "recall", "f1"]].map("{:.2f}".format).rename(columns={"f1": "F1"}))
    print(rows.rename_axis(None).to_string(na_rep="-"), end="\n\n")
    if excluded.any():
        print(f"Excluded:          {excluded.sum():,} cells, which are in no row above.")
    if not_cells:
        print(f"Not a cell:        {not_cells:,} objects, which are in no row above.")
    if keys.CV in stored:
        accuracy = "{accuracy:.1%} +/- {accuracy_sd:.1%} in {n_folds} folds".format(**scores.attrs)
        print(f"Cross-validation:  {accuracy}. Like the scores above, it describes only the labelled cells.")
    if (expected := stored.get(keys.EXPECTED_ACCURACY)) is None:
        print(f"Expected accuracy: none. {stored[keys.NO_ESTIMATE]}")
    else:
        print(f"Expected accuracy: {expected:.1%}. This is the model's own estimate for all cells, not a measurement.")
    if shares.attrs["audited"] and "summary" in stored[keys.AUDIT_RESULT]:
        print(stored[keys.AUDIT_RESULT]["summary"].replace("Audited accuracy:", "Audited accuracy: "))
    else:
        print("Audited accuracy:  none. Only a blind random sample measures accuracy on the tissue.")
