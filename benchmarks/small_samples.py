"""Accuracy in 200 samples of 100 cells, a third of them of a single type, under three ways of scaling.

    python benchmarks/small_samples.py TABLE.h5ad ...

Each is drawn from one real sample. 800 random cells of the mixed samples are labelled from obs["cell_type"].
"""

import argparse
import logging
import warnings
from pathlib import Path

import anndata as ad
import numpy as np
import pandas as pd

import fluoroforest as ff


def small_samples(table, rng):
    sources, types = (table.obs[name].cat.codes.to_numpy(int) for name in ("sample", "cell_type"))
    parts = []
    for i in range(200):
        rows = np.flatnonzero(sources == i % (sources.max() + 1))
        if i % 3 == 0:
            rows = rows[types[rows] == rng.choice(types[rows])]
        parts.append(rng.permutation(rows)[:100])
    rows, sample = np.concatenate(parts), np.repeat(np.arange(200), list(map(len, parts)))
    cells = ad.AnnData(table.X[rows], var=table.var)
    cells.obs = cells.obs.assign(sample=sample, pure=sample % 3 == 0, truth=table.obs["cell_type"].to_numpy()[rows])
    cells.obs["ff_label"] = cells.obs.query("not pure")["truth"].sample(800, random_state=rng)
    return cells


def scaled_alone(cells):
    ff.pp.normalize(cells, align=False)
    by_sample = cells.to_df().groupby(cells.obs["sample"])
    cells.X = ((cells.to_df() - by_sample.transform("mean")) / (by_sample.transform("std") + 1e-6)).to_numpy()


SCALINGS = {
    "default": ff.pp.normalize,
    "pooled": lambda cells: ff.pp.normalize(cells, align=False),
    "each alone": scaled_alone,
}


def measure(path):
    table = ad.read_h5ad(path)
    for seed in range(3):
        drawn = small_samples(table, np.random.default_rng(seed))
        for name, scale in SCALINGS.items():
            scale(cells := drawn.copy())
            ff.tl.classify(cells)
            obs = cells.obs[cells.obs["ff_label"].isna()]
            right = obs["ff_predicted"].astype(str) == obs["truth"]
            yield {"scaling": name, "mixed": right[~obs["pure"]].mean(), "single type": right[obs["pure"]].mean()}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("tables", nargs="+", type=Path)
    logging.getLogger("fluoroforest").setLevel(logging.WARNING)
    warnings.filterwarnings("ignore", "These samples lie far")
    rows = pd.DataFrame({"table": path.stem, **row} for path in parser.parse_args().tables for row in measure(path))
    print(rows.groupby(["table", "scaling"], sort=False).mean().round(3).to_string())


if __name__ == "__main__":
    main()
