"""What labelling costs in your lab: seconds per label, and accuracy per minute, from the viewer's journal.

    python benchmarks/pace.py labels.jsonl                 # seconds per label
    python benchmarks/pace.py labels.jsonl cells.h5ad      # and accuracy per minute

The journal is replayed: at several points a model learns from the labels made until then. It is scored on the journal's
audit cells or, with --truth COLUMN, on all other cells. The audit's own time is not counted in the minutes.
"""

import argparse
import json
import logging
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import fluoroforest as ff

LONGEST = 120  # seconds; any longer is a break


def answers(lines):
    """A row for each answer or skip about the types: its line, who gave it and how, its cells, and its seconds."""
    rows, last, audit = [], {}, set()
    for number, action in ((i, json.loads(line)) for i, line in enumerate(lines) if i and line.strip()):
        who, time = action.get("annotator", "unnamed"), pd.Timestamp(action["time"])
        # Journals of version 1 have only the clock.
        seconds, last[who] = action.get("seconds", (time - last.get(who, time)).total_seconds()), time
        names = {cell["name"] for cell in action.get("cells", [action]) if "name" in cell}
        if action["action"] == "audit" and "state" not in action:
            audit |= names
        if action["action"] in ("label", "skip") and action.get("via") != "rename" and "state" not in action:
            how = "audit" if names <= audit else action.get("via", "skip")
            n = 0 if action.get("via") == "undo" else sum(bool(cell.get("label")) for cell in action.get("cells", ()))
            rows.append((number, who, how, n, min(seconds, LONGEST)))
    return pd.DataFrame(rows, columns=["line", "annotator", "how", "labels", "seconds"])


def seconds_per_label(given):
    """For each annotator: by the way of answering, and in all, which includes skipping and undoing."""
    both = pd.concat([given[given["labels"] > 0], given.assign(how="all")])
    found = both.groupby(["annotator", "how"])[["labels", "seconds"]].sum()
    return found.assign(minutes=found["seconds"] / 60, seconds=found["seconds"] / found["labels"])


def accuracy_per_minute(lines, given, cells, truth, points=6):
    """The accuracy of the model that the labels would have given after so many minutes."""
    final = replayed(lines, cells)
    in_audit = final.obs.get("ff_audit", pd.Series(False, final.obs_names)).to_numpy(bool)
    reference = final.obs[truth] if truth else final.obs["ff_label"].where(in_audit)
    scored = (reference.notna() & (reference != "Unknown")).to_numpy()
    if truth:
        scored = scored & (in_audit | final.obs["ff_label"].isna().to_numpy())
    if not scored.any():
        raise SystemExit("The journal has no labelled audit to score against. Label one, or give --truth COLUMN.")
    # Later renames and audits apply to the earlier labels too.
    lasting = [i for i, line in enumerate(lines) if i and json.loads(line)["action"] in ("rename_type", "audit")]
    given = given[given["how"] != "audit"]
    minutes, rows = given["seconds"].cumsum().to_numpy() / 60, []
    for at in np.unique(np.searchsorted(minutes, np.linspace(0, minutes[-1], points + 1)[1:]).clip(max=len(given) - 1)):
        end = given["line"].iloc[at] + 1
        then = replayed(lines[:end] + [lines[i] for i in lasting if i >= end], cells)
        learned = then.obs["ff_label"][~in_audit].dropna()
        if learned[learned != "Unknown"].nunique() > 1:
            ff.tl.predict(then, ff.tl.train(then))
            right = then.obs["ff_predicted"].astype(str).to_numpy() == reference.astype(str).to_numpy()
            rows.append((minutes[at], len(learned), right[scored].mean(), scored.sum()))
    return pd.DataFrame(rows, columns=["minutes", "labels", "accuracy", "cells scored"])


def replayed(lines, cells):
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder) / "journal.jsonl").write_text("\n".join(lines) + "\n", "utf-8")
        return ff.pp.add_labels(cells, path, ignore_missing=True, copy=True)


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("journal", type=Path)
    parser.add_argument("table", nargs="?", help="the cells that were labelled")
    parser.add_argument("--truth", metavar="COLUMN", help="score against this column of the table, not the audit")
    args = parser.parse_args(argv)
    logging.getLogger("fluoroforest").setLevel(logging.WARNING)
    lines = [line for line in args.journal.read_text("utf-8-sig").splitlines() if line.strip()]
    given = answers(lines)
    print(seconds_per_label(given).round(1).rename(columns={"seconds": "seconds per label"}))
    if args.table:
        cells = ff.io.read_table(args.table)
        cells.obs = cells.obs.drop(columns=[name for name in cells.obs if name.startswith("ff_") and name != "ff_qc"])
        if "ff_normalize" not in cells.uns:
            ff.pp.normalize(cells)
        print(f"\n{accuracy_per_minute(lines, given, cells, args.truth).round(3).to_string(index=False)}")


if __name__ == "__main__":
    main()
