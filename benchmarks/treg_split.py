"""The paper's case: the labels that it takes to split Tregs from CD4 T cells where clusters merge them.

    python benchmarks/treg_split.py keren2018_mibi.h5ad

Each cluster is named for its commonest published type. This table's Tregs get a cluster of their own, so it is named
CD4-T to make the paper's case. The published types answer for the person. F1 is over unlabelled cells. The routes:

clusters      default rounds over all types, with the named clusters as prior=
marker table  default rounds over all types, with a marker table as prior=
hunt          the named clusters stay; cells of those named CD4-T are labelled Treg or not, the first 10 by FoxP3
"""

import argparse
import warnings
from pathlib import Path

import pandas as pd
from labelling import label, load
from sklearn.metrics import f1_score

import fluoroforest as ff

TREG, CD4 = "Tregs", "CD4-T"
MARKERS = {
    "Keratin-positive tumor": "Pan-Keratin+ CD45-",
    "Mesenchymal-like": "Vimentin+ CD45-",
    "Endothelial": "CD31+",
    "Macrophages": "CD68+",
    "Neutrophils": "MPO+",
    "B": "CD20+",
    "CD8-T": "CD3+ CD8+",
    CD4: "CD3+ CD4+ FoxP3-",
    TREG: "CD3+ CD4+ FoxP3+",
}


def f1(obs, calls):
    truth, calls, merged = obs["cell_type"].astype(str), calls.astype(str), obs["named"] == CD4
    return {
        "Treg in the merged clusters": f1_score(truth[merged] == TREG, calls[merged] == TREG),
        "Treg": f1_score(truth == TREG, calls == TREG),
        "CD4 T": f1_score(truth == CD4, calls == CD4),
    }


def rounds(cells, prior, seed):
    for total in range(50, 301, 25):
        label(cells, 50 if total == 50 else 25, prior=prior, rng=seed)
        if total in (50, 100, 200, 300):
            ff.tl.classify(cells, rng=seed)
            rest = cells.obs[~cells.obs["ff_sampled"]]
            yield {"labels": total, **f1(rest, rest["ff_predicted"])}


def hunt(cells, seed):
    merged = cells[cells.obs["named"] == CD4].copy()
    merged.obs["cell_type"] = merged.obs["cell_type"].astype(str).where(merged.obs["cell_type"] == TREG, CD4)
    label(merged, 5, strategy="marker", high="FoxP3", rng=seed)
    label(merged, 5, strategy="marker", low="FoxP3", rng=seed)
    for total in (10, 20, 30, 50):
        if more := total - int(merged.obs["ff_sampled"].sum()):
            label(merged, more, rng=seed)
        ff.tl.classify(merged, rng=seed)
        calls = merged.obs["ff_predicted"].astype(str).combine_first(cells.obs["named"])
        rest = cells.obs.drop(merged.obs_names[merged.obs["ff_sampled"]])
        yield {"labels": total, **f1(rest, calls[rest.index])}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("table", type=Path)
    parser.add_argument("--seeds", type=int, default=3)
    args = parser.parse_args()
    warnings.filterwarnings("ignore", "These samples lie far")
    cells = load(args.table)
    ff.tl.cluster(cells)
    counts = pd.crosstab(cells.obs["ff_cluster"], cells.obs["cell_type"])
    names = counts.idxmax(axis=1).astype(str)
    cells.obs["named"] = cells.obs["ff_cluster"].map(names.replace(TREG, CD4)).astype(str)
    print(f"{len(names)} clusters, {(names == TREG).sum()} of them mostly Tregs. The Tregs lie in those named:")
    print(cells.obs.loc[cells.obs["cell_type"] == TREG, "named"].value_counts().head(3).to_string(), end="\n\n")

    rows = [{"route": "named clusters alone", "labels": 0, **f1(cells.obs, cells.obs["named"])}]
    for seed in range(args.seeds):
        routes = {
            "clusters": rounds(cells.copy(), "named", seed),
            "marker table": rounds(cells.copy(), MARKERS, seed),
            "hunt": hunt(cells, seed),
        }
        rows += [{"route": route, **row} for route, steps in routes.items() for row in steps]
    print(pd.DataFrame(rows).groupby(["route", "labels"]).agg(["mean", "min"]).round(2).to_string())


if __name__ == "__main__":
    main()
