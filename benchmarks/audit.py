"""How often the audit's 95% intervals cover the truth, and how wide they are, over repeated draws of 200 cells.

    python benchmarks/audit.py TABLE.h5ad ...

A table needs obs["cell_type"], which answers for the person. Widths are in percentage points; "alone" is the Wilson
interval of the audit cells without the model. The scenarios:

one batch    300 labels, then the audit
unknown      the same, with the 10 least confident audit cells marked Unknown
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


def one_batch(cells, draws):
    label_up_to(cells, 300)
    ff.tl.classify(cells)
    before = cells.obs.copy()
    for seed in range(draws):
        cells.obs = before.copy()
        label(cells, 200, strategy="audit", rng=seed)
        yield from scored(cells, "one batch", by_sample=seed % 10 == 0)
        if seed % 4 == 0:
            hardest = cells.obs.loc[cells.obs["ff_audit"], "ff_confidence"].nsmallest(10).index
            cells.obs["ff_label"] = cells.obs["ff_label"].cat.add_categories("Unknown")
            cells.obs.loc[hardest, "ff_label"] = "Unknown"
            yield from scored(cells, "unknown")


def interleaved(cells, draws):
    before = cells.obs.copy()
    for seed in range(draws):
        cells.obs = before.copy()
        for strategy in ("auto", "audit", "auto", "audit", "auto"):
            label(cells, 100, strategy=strategy, rng=seed)
        ff.tl.classify(cells, rng=seed)
        yield from scored(cells, "interleaved")


def scored(cells, scenario, by_sample=False):
    ff.tl.audit(cells)
    obs, audit = cells.obs, cells.uns["ff"]["audit"]
    truth, seen = obs["cell_type"].value_counts(normalize=True), obs["cell_type"][obs["ff_audit"]].value_counts()
    found = ff.get.abundances(cells)
    rows = found.assign(truth=truth, seen=seen, what=np.where(truth[found.index] < RARE, "rare", "common"))
    calls = obs["ff_predicted"].cat.set_categories(obs["cell_type"].cat.categories)
    rows.loc["accuracy"] = pd.Series(
        {
            "called": cells.uns["ff"]["expected_accuracy"],
            "estimate": audit["accuracy"],
            "low": audit["accuracy_low"],
            "high": audit["accuracy_high"],
            "truth": np.mean(calls == obs["cell_type"]),
            "seen": audit["n_correct"],
            "what": "accuracy",
        }
    )
    rows["alone"] = [np.ptp(binomtest(int(k), 200).proportion_ci(method="wilson")) for k in rows["seen"]]
    yield rows.assign(scenario=scenario)
    if by_sample and obs["sample"].nunique() > 1:
        shares = pd.crosstab(obs["sample"], obs["cell_type"], normalize="index").stack()
        yield ff.get.abundances(cells, groupby="sample").assign(truth=shares, what="by sample", scenario=scenario)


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
    args = parser.parse_args()
    warnings.filterwarnings("ignore", "These samples lie far")
    rows = pd.concat(
        found.assign(table=path.stem).reset_index(drop=True)
        for path in args.tables
        for run, draws in ((one_batch, args.draws), (interleaved, args.interleaved_draws))
        for found in run(load(path), draws)
    )
    for by in (["scenario", "what", "table"], ["scenario", "what"]):
        print(rows.groupby(by).apply(summary, include_groups=False).round(2).to_string(), end="\n\n")


if __name__ == "__main__":
    main()
