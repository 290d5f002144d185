"""The paper's method, spelled with this package, on tables with published cell types.

    python benchmarks/paper.py TABLE.h5ad ...

A table needs obs["cell_type"], which answers for the person. 300 cells are labelled among a random 70%, and the other
30% are scored. Macro-F1 covers the types with at least 30 cells. Figures are means over the splits.
"""

import argparse
import warnings
from pathlib import Path

import anndata as ad
import numpy as np
import pandas as pd
from labelling import label
from sklearn.metrics import f1_score

import fluoroforest as ff


def measure(cells, seed):
    order = np.random.default_rng(seed).permutation(cells.n_obs)
    pool, test = (cells[part].copy() for part in np.split(order, [int(0.7 * len(order))]))
    ff.tl.cluster(pool, method="leiden", rng=seed)
    label(pool, 300, strategy="cluster", rng=seed)
    ff.tl.predict(test, ff.tl.train(pool, classifier="balanced_forest", balance="smote", rng=seed))

    scored = cells.obs["cell_type"].value_counts().loc[lambda counts: counts >= 30].index
    truth, calls = test.obs["cell_type"].astype(str), test.obs["ff_predicted"].astype(str)
    f1 = f1_score(truth, calls, labels=scored, average="macro", zero_division=0)
    return {"macro_f1": f1, "accuracy": np.mean(truth == calls)}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("tables", nargs="+", type=Path)
    parser.add_argument("--splits", type=int, default=3)
    args = parser.parse_args()
    warnings.filterwarnings("ignore", "These samples lie far")
    rows = {}
    for path in args.tables:
        cells = ad.read_h5ad(path)
        ff.pp.normalize(cells, method="log1p" if cells.X.min() >= 0 else "asinh", align=False)
        rows[path.stem] = pd.DataFrame(measure(cells, seed) for seed in range(args.splits)).mean()
    rows = pd.DataFrame(rows).T
    rows.loc["mean"] = rows.mean()
    print(rows.round(3).to_string())


if __name__ == "__main__":
    main()
