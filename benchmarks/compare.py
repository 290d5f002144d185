"""False discoveries and power of `tl.compare`, over random splits of a table's samples into two groups.

    python benchmarks/compare.py TABLE.h5ad

A table needs obs["cell_type"] and a patient in each of its obs["sample"]. It is typed from 300 labels, and the same
tests are run on those calls and on the published types. A twofold difference is planted by dropping half of one
published type's cells from one group; each type of at least 2% takes its turn.
"""

import argparse
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from labelling import label_up_to, load

import fluoroforest as ff

SOURCES = {"calls": "ff_cell_type", "published": "cell_type"}


def compared(tally, column, arms, uncalled):
    counts = tally.groupby(["sample", column], observed=True).sum().rename_axis(["sample", "cell_type"])
    counts = pd.concat([counts.rename("count"), uncalled if column == "ff_cell_type" else None], axis=1)
    return ff.tl.compare(counts, groupby="arm", clinical=arms)


def trials(cells, splits, smaller):
    tally = cells.obs[["sample", *SOURCES.values()]].astype(str).value_counts()
    samples, types = (tally.index.get_level_values(name) for name in ("sample", "cell_type"))
    common = cells.obs["cell_type"].value_counts(normalize=True).loc[lambda shares: shares >= 0.02].index
    shares = ff.get.abundances(cells, groupby="sample")
    uncalled = shares["reason"][shares["reason"] != ""] if "reason" in shares else None
    rng = np.random.default_rng(0)
    for split in range(splits):
        first = rng.permutation(samples.nunique()) < (smaller or samples.nunique() // 2)
        arms, planted = pd.DataFrame({"sample": samples.unique(), "arm": first}), common[split % len(common)]
        halved = tally.where(~(samples.isin(samples.unique()[first]) & (types == planted)), rng.binomial(tally, 0.5))
        for source, column in SOURCES.items():
            found = compared(halved, column, arms, uncalled).loc[planted]
            false = compared(tally, column, arms, uncalled)["q"].min() < 0.05
            yield {
                "types": source,
                "any false q": false,
                "planted p": found["p"] < 0.05,
                "planted q": found["q"] < 0.05,
            }


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("table", type=Path)
    parser.add_argument("--splits", type=int, default=200)
    parser.add_argument("--smaller", type=int, help="the samples in the smaller group (default: half)")
    args = parser.parse_args()
    warnings.simplefilter("ignore", UserWarning)
    cells = load(args.table)
    label_up_to(cells, 300)
    ff.tl.classify(cells)
    print("Splits with a value under 0.05, in percent")
    print(100 * pd.DataFrame(trials(cells, args.splits, args.smaller)).groupby("types").mean())


if __name__ == "__main__":
    main()
