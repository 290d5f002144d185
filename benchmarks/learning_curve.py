"""The advice of tl.learning_curve against what twice the labels then gave, on cells that were never offered.

    python benchmarks/learning_curve.py TABLE.h5ad ...
    python benchmarks/learning_curve.py --simulated

A table needs obs["cell_type"], which answers for the person. Types with under 10 test cells are not scored.
"""

import argparse
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from labelling import label_up_to, load
from sklearn.metrics import f1_score

import fluoroforest as ff

BUDGETS = (100, 200, 400, 800, 1600)
MOST_CELLS = 30_000
VERDICTS = ("Go on:", "Go on for", "You can stop")


def follow(cells, seed):
    order = np.random.default_rng(seed).permutation(cells.n_obs)[:MOST_CELLS]
    pool, test = (cells[part].copy() for part in np.split(order, [int(0.7 * len(order))]))
    truth = test.obs["cell_type"].astype(str)
    scored = truth.value_counts().loc[lambda counts: counts >= 10].index
    advice = None
    for budget in BUDGETS:
        label_up_to(pool, budget, rng=seed)
        ff.tl.predict(test, ff.tl.train(pool, rng=seed))
        f1 = pd.Series(f1_score(truth, test.obs["ff_predicted"].astype(str), labels=scored, average=None), scored)
        if advice is not None:
            yield advice.assign(real=f1 - advice["before"]).dropna()
        if budget != BUDGETS[-1]:
            ff.tl.learning_curve(pool, rng=seed)
            types = ff.get.learning_curve(pool, by="type")
            verdict = next(words for words in VERDICTS if types.attrs["advice"].startswith(words))
            advice = types.assign(before=f1, verdict=verdict, labels=budget, seed=seed)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("tables", nargs="*", type=Path)
    parser.add_argument("--simulated", action="store_true")
    parser.add_argument("--seeds", type=int, nargs="+", default=[12, 13])
    args = parser.parse_args()
    warnings.filterwarnings("ignore", "These samples lie far")
    tables = {path.stem: load(path) for path in args.tables}
    if args.simulated:
        tables["simulated"] = ff.pp.normalize(ff.datasets.cells(MOST_CELLS), copy=True)
    rows = pd.concat(
        step.assign(table=name) for name, cells in tables.items() for seed in args.seeds for step in follow(cells, seed)
    )
    steps = rows.groupby(["table", "seed", "labels", "verdict"])[["gain", "real"]].mean()
    summary = {"cases": ("real", "size"), "expected": ("gain", "mean"), "real": ("real", "mean"), "sd": ("real", "std")}
    for frame, by in ((steps, ["table", "labels"]), (steps, "labels"), (steps, "verdict"), (rows, "label_more")):
        print(frame.groupby(by).agg(**summary).round(3).to_string(), end="\n\n")
    print(f"Correlation of expected and real gain: {steps['gain'].corr(steps['real']):.2f} for the mean F1,", end=" ")
    print(f"{rows['gain'].corr(rows['real']):.2f} by type")


if __name__ == "__main__":
    main()
