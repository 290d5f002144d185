"""What it costs if a reader accepts the viewer's suggestion whenever in doubt.

    python benchmarks/suggestions.py DATA/tables/{wu2022_codex,hartmann2021_mibi,scimap_cycif}.h5ad

The simulated reader knows the published type, but is in doubt where a linear model of all the published types, asked
once at random, names another. In doubt, a reader who sees no suggestion says Unknown half of the time, and else picks
one of the two. The last row, "never in doubt", is for comparison. Scores are on the cells that were not labelled.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from labelling import load
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score

import fluoroforest as ff
from fluoroforest._cells.table import CellTable
from fluoroforest._classify import sampling
from fluoroforest._classify.features import Features
from fluoroforest._labels.label_set import LabelSet

READERS = ("hidden", "accepts", "never in doubt")
FIRST_ROUND, LATER_ROUNDS, MOST_CELLS, FEWEST_OF_TYPE = 25, 25, 6000, 30


def second_thoughts(cells, rng):
    """For each cell, a type drawn by how much the cell looks like it."""
    model = LogisticRegression(C=0.03, max_iter=300).fit(cells.X, cells.obs["cell_type"])
    return model.classes_[rng.multinomial(1, model.predict_proba(cells.X.astype(float))).argmax(axis=1)]


def label(cells, reader, second, n_labels, rng):
    """Rounds as in the viewer: one fit chooses the cells and suggests their types."""
    truth, table = cells.obs["cell_type"].to_numpy(object), CellTable(cells)
    unaided = np.where(
        second == truth, truth, np.choose(rng.integers(4, size=len(truth)), [truth, second, "Unknown", "Unknown"])
    )
    space, labels = Features.to_train(table), LabelSet.of(cells)
    while (done := int(labels.answered.sum())) < n_labels:
        fit = sampling.quick_fit(space, labels, rng)
        n = min(LATER_ROUNDS if done else FIRST_ROUND, n_labels - done)
        rows = sampling.choose(
            sampling.Round(table, labels, np.flatnonzero(labels.open), n, rng, ready_fit=fit), "auto"
        )
        answers = (truth if reader == "never in doubt" else unaided)[rows]
        if reader == "accepts" and done:
            suggested = np.array(fit.training.cell_types)[
                fit.classifier.predict_proba(space.of(rows)[1]).argmax(axis=1)
            ]
            answers = np.where(second[rows] == truth[rows], truth[rows], suggested)
        labels.set_chosen(rows, 1 + done // LATER_ROUNDS)
        labels.set_labels(rows, answers)


def score(cells):
    ff.tl.classify(cells)
    given, truth, called = (cells.obs[name].astype(object) for name in ("ff_label", "cell_type", "ff_predicted"))
    rest, named = given.isna(), given.notna() & (given != "Unknown")
    common = truth.value_counts().loc[lambda counts: counts >= FEWEST_OF_TYPE].index
    accuracy, expected = (called == truth)[rest].mean(), cells.obs["ff_confidence"][rest].mean()
    return {
        "wrong labels": (given != truth)[named].mean(),
        "macro-F1": f1_score(truth[rest], called[rest], labels=common, average="macro"),
        "accuracy": accuracy,
        "expected": expected,
        "overstated by": expected - accuracy,
    }


def measure(path, n_labels, n_repeats):
    everything = load(path)
    for seed in range(n_repeats):
        rng = np.random.default_rng(seed)
        cells = everything[np.sort(rng.permutation(everything.n_obs)[:MOST_CELLS])].copy()
        second = second_thoughts(cells, rng)
        for reader in READERS:
            label(own := cells.copy(), reader, second, n_labels, np.random.default_rng(seed))
            yield {
                "table": path.stem,
                "reader": reader,
                "in doubt": (second != cells.obs["cell_type"]).mean(),
                **score(own),
            }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("tables", nargs="+", type=Path)
    parser.add_argument("--labels", type=int, default=300)
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    rows = pd.DataFrame(row for path in arguments.tables for row in measure(path, arguments.labels, arguments.repeats))
    print(rows.groupby(["table", "reader"], sort=False).mean().round(3).to_string())
    print(rows.drop(columns="table").groupby("reader", sort=False).mean().round(3).to_string())
