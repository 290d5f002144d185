"""How often the audit's 95% intervals cover the truth, and how wide they are, over repeated draws of 200 cells.

    python benchmarks/audit.py TABLE.h5ad ...

A table needs obs["cell_type"], which answers for the person. Widths are in percentage points; "alone" is the Wilson
interval of the audit cells without the model. The scenarios:

one batch    300 labels, then the audit
unknown      the same, by a reader who cannot call 15% of the cells, the doubtful ones more often. With --reader, the
             audit's answers are those of that column. The truth is that reader's, on the cells that it can call
topped up    150 audit cells while the last quarter of the table is excluded, then 50 more with it
interleaved  100 labels, 100 audit cells, 100 labels, 100 audit cells, 100 labels; a new model for every draw
"""

import argparse
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from labelling import label, label_up_to, load
from scipy.stats import binomtest

import fluoroforest as ff

RARE = 0.02


def one_batch(cells, args):
    label_up_to(cells, 300)
    ff.tl.classify(cells)
    cells.obs["reader"] = cells.obs[args.reader] if args.reader else unsure_reader(cells.obs)
    before = cells.obs.copy()
    for seed in range(args.draws):
        cells.obs = before.copy()
        label(cells, 200, strategy="audit", rng=seed)
        yield from scored(cells, "one batch", by_sample=seed % 10 == 0)
        cells.obs["ff_label"] = cells.obs["ff_label"].astype(object).mask(cells.obs["ff_audit"], cells.obs["reader"])
        yield from scored(cells, "unknown", "reader")
        if seed % 2 == 0:
            cells.obs = before.assign(ff_qc=np.where(np.arange(cells.n_obs) < 0.75 * cells.n_obs, None, "excluded"))
            label(cells, 150, strategy="audit", rng=seed)
            del cells.obs["ff_qc"]
            label(cells, 50, strategy="audit", rng=seed)
            yield from scored(cells, "topped up")


def unsure_reader(obs):
    doubt = 1.05 - obs["ff_confidence"]
    unsure = np.random.default_rng(0).random(len(obs)) < 0.15 * doubt / doubt.mean()
    return obs["cell_type"].astype(object).mask(unsure, "Unknown")


def interleaved(cells, args):
    before = cells.obs.copy()
    for seed in range(args.interleaved_draws):
        cells.obs = before.copy()
        for strategy in ("auto", "audit", "auto", "audit", "auto"):
            label(cells, 100, strategy=strategy, rng=seed)
        ff.tl.classify(cells, rng=seed)
        yield from scored(cells, "interleaved")


def scored(cells, scenario, reader="cell_type", by_sample=False):
    ff.tl.audit(cells)
    obs, audit = cells.obs, cells.uns["ff"]["audit"]
    answers = obs["ff_label"].astype(object).fillna(obs[reader].astype(object)).loc[lambda names: names != "Unknown"]
    found = ff.get.abundances(cells).dropna(subset="estimate")
    truth = answers.value_counts(normalize=True).reindex(found.index, fill_value=0)
    seen = answers[obs["ff_audit"]].value_counts().reindex(found.index, fill_value=0)
    rows = found.assign(truth=truth, seen=seen, what=np.where(truth[found.index] < RARE, "rare", "common"))
    rows.loc["accuracy"] = pd.Series(
        {
            "called": cells.uns["ff"].get("expected_accuracy", np.nan),
            "estimate": audit["accuracy"],
            "low": audit["accuracy_low"],
            "high": audit["accuracy_high"],
            "truth": np.mean(obs["ff_predicted"].astype(object)[answers.index] == answers),
            "seen": audit["n_correct"],
            "what": "accuracy",
        }
    )
    rows["alone"] = [
        np.ptp(binomtest(int(k), audit["n_labelled"]).proportion_ci(method="wilson")) for k in rows["seen"]
    ]
    yield rows.assign(scenario=scenario)
    if by_sample and obs["sample"].nunique() > 1:
        shares = pd.crosstab(obs["sample"], obs["cell_type"], normalize="index").stack()
        found = ff.get.abundances(cells, groupby="sample").dropna(subset="estimate")
        yield found.assign(truth=shares, what="by sample", scenario=scenario)


def summary(rows):
    return pd.Series(
        {
            "intervals": len(rows),
            "coverage": 100 * rows["truth"].between(rows["low"] - 1e-12, rows["high"] + 1e-12).mean(),
            "width": 100 * (rows["high"] - rows["low"]).mean(),
            "narrowest": 100 * (rows["high"] - rows["low"]).min(),
            "alone": 100 * rows["alone"].mean(),
            "rmse_called": 100 * np.sqrt(np.mean((rows["called"] - rows["truth"]) ** 2)),
            "rmse_estimate": 100 * np.sqrt(np.mean((rows["estimate"] - rows["truth"]) ** 2)),
        }
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("tables", nargs="+", type=Path)
    parser.add_argument("--draws", type=int, default=200)
    parser.add_argument("--interleaved-draws", type=int, default=10)
    parser.add_argument("--reader", metavar="COLUMN", help="a fallible reader's answer for every cell")
    args = parser.parse_args()
    warnings.simplefilter("ignore", UserWarning)
    rows = pd.concat(
        found.assign(table=path.stem).reset_index(drop=True)
        for path in args.tables
        for run in (one_batch, interleaved)
        for found in run(load(path), args)
    )
    for by in (["scenario", "what", "table"], ["scenario", "what"]):
        print(rows.groupby(by).apply(summary, include_groups=False).round(2).to_string(), end="\n\n")


if __name__ == "__main__":
    main()
