"""Accuracy by the number of labels, on tables whose obs["cell_type"] stands in for the person.

    python benchmarks/accuracy.py TABLES/*.h5ad --labels 100 300
    python benchmarks/accuracy.py TABLES/*.h5ad --labels 0 50 100 300 --types TYPES    # TYPES/<table>.csv

Cells are chosen in the default rounds from a random 70% of a table, and the other 30% are scored.
"""

import argparse
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import reader
from labelling import load

import fluoroforest as ff

FEWEST_CELLS_OF_A_TYPE = 30


def macro_f1(calls, truth, scored):
    """On the `scored` cells, over the types that the whole table has enough of."""
    types = truth.value_counts().loc[lambda counts: counts >= FEWEST_CELLS_OF_A_TYPE].index
    calls, truth = calls[scored], truth[scored]
    right, called, true = (
        some.value_counts().reindex(types, fill_value=0) for some in (truth[calls == truth], calls, truth)
    )
    return (2 * right / (called + true).clip(lower=1)).mean()


def scores(typed, scored):
    calls, truth = typed.obs["ff_cell_type"].astype(str), typed.obs["cell_type"].astype(str)
    right, confidence = (calls == truth)[scored], typed.obs["ff_confidence"][scored]
    gaps = (confidence - right).groupby(pd.cut(confidence, np.linspace(0, 1, 11)), observed=True).sum()
    return {
        "macro-F1": macro_f1(calls, truth, scored),
        "accuracy": right.mean(),
        "calibration error": gaps.abs().sum() / len(right),
        "error of the estimate": abs(typed.uns["ff"].get("expected_accuracy", np.nan) - right.mean()),
    }


def one_split(cells, answers, budgets, seed):
    """The scores after each number of labels."""
    in_pool = np.random.default_rng(seed).permutation(cells.n_obs) < 0.7 * cells.n_obs
    pool, n_asked = cells[in_pool].copy(), 0
    for budget in sorted(budgets):
        while n_asked < budget:
            n = min(25 if n_asked or "ff_types" in cells.uns else 100, budget - n_asked)
            ff.tl.sample(pool, n, rng=seed)
            pool.obs["ff_label"], n_asked = answers[in_pool].where(pool.obs["ff_sampled"]), n_asked + n
        typed = cells.copy()
        if n_asked:
            typed.obs["ff_label"] = pool.obs["ff_label"]
            typed.obs["ff_sampled"] = pool.obs["ff_sampled"].reindex(typed.obs_names, fill_value=False)
        ff.tl.classify(typed, rng=seed)
        yield {"labels": budget, **scores(typed, ~in_pool)}


def read_types(path, reversed_share, rng):
    """The marker table, with a share of its rules turned round."""
    types = pd.read_csv(path)
    rules = types["markers"].str.split(";").explode().str.strip()
    turned = rng.permutation(len(rules)) < reversed_share * len(rules)
    rules = rules.mask(turned, rules.str[:-1] + rules.str[-1].map({"+": "-", "-": "+"}))
    return types.assign(markers=rules.groupby(level=0).agg("; ".join))


def measure(path, budgets, seeds, types=None, fallible=False, reversed_share=0):
    """A row for each seed and number of labels."""
    cells, rows = load(path), []
    votes = reader.likeness(cells) if fallible else None
    for seed in seeds:
        rng, answers, parents = np.random.default_rng([seed, 1]), cells.obs["cell_type"].astype(object), {}
        if types is not None:
            table = read_types(types / f"{path.stem}.csv", reversed_share, rng)
            ff.pp.add_types(cells, table, replace=True)
            parents = table.set_index("type")["parent"].dropna().to_dict()
        if fallible:
            answers = pd.Series(reader.read(answers.to_numpy(), votes, parents, rng), cells.obs_names)
        rows += one_split(cells, answers, budgets, seed)
    return pd.DataFrame(rows).assign(table=path.stem)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("tables", nargs="+", type=Path)
    parser.add_argument("--labels", nargs="+", type=int, default=[300])
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--types", type=Path, help="a folder of marker tables, with the columns type, parent, markers")
    parser.add_argument("--reversed", type=float, default=0, help="the share of their rules to turn round")
    parser.add_argument("--fallible", action="store_true", help="answer as reader.py does")
    args = parser.parse_args()
    warnings.simplefilter("ignore", UserWarning)  # about stains and drift
    options = args.labels, args.seeds, args.types, args.fallible, args.reversed
    rows = pd.concat(measure(path, *options) for path in args.tables)
    print(rows.pivot_table("macro-F1", "labels", "table").round(3).to_string(), end="\n\n")
    print(rows.drop(columns="table").groupby("labels").mean().round(3).to_string())


if __name__ == "__main__":
    main()
