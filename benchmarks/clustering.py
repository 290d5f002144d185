"""tl.cluster beside scanpy's neighbours and Leiden: agreement with the true types, and CPU time.

    python benchmarks/clustering.py TABLE.h5ad ...
    python benchmarks/clustering.py --simulated 1000000

A table needs obs["cell_type"]. Accuracy and macro-F1 are those of naming each cluster for its commonest type.
"""

import argparse
import time
from pathlib import Path

import anndata as ad
import numpy as np
import pandas as pd
import scanpy as sc
from sklearn.metrics import adjusted_rand_score, f1_score, normalized_mutual_info_score

import fluoroforest as ff


def ours(cells):
    ff.tl.cluster(cells)
    return cells.obs["ff_cluster"]


def scanpy(cells):
    sc.pp.neighbors(cells, use_rep="X_ff_pca")
    sc.tl.leiden(cells, flavor="igraph", n_iterations=2, directed=False)
    return cells.obs["leiden"]


def measure(method, cells):
    start = time.process_time()
    clusters = method(cells).cat.codes.to_numpy()
    seconds = time.process_time() - start
    truth = pd.factorize(cells.obs["cell_type"])[0]
    named = pd.crosstab(clusters, truth).idxmax(axis=1)[clusters].to_numpy()
    return {
        "clusters": len(np.unique(clusters)),
        "ARI": adjusted_rand_score(truth, clusters),
        "NMI": normalized_mutual_info_score(truth, clusters),
        "accuracy": np.mean(named == truth),
        "macro_f1": f1_score(truth, named, average="macro"),
        "cpu_seconds": seconds,
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("tables", nargs="*", type=Path)
    parser.add_argument("--simulated", type=int, metavar="CELLS")
    args = parser.parse_args()
    tables = {path.stem: ad.read_h5ad(path) for path in args.tables}
    if args.simulated:
        tables["simulated"] = ff.datasets.cells(args.simulated)
    warm_up = ad.AnnData(np.random.default_rng(0).normal(size=(10_000, 20)).astype(np.float32))
    for method in (ours, scanpy):  # scanpy's compiling is not counted
        method(warm_up)
    rows = {}
    for name, cells in tables.items():
        ff.pp.normalize(cells)
        rows |= {(name, method.__name__): measure(method, cells) for method in (ours, scanpy)}
    print(pd.DataFrame(rows).T.round(3).to_string())


if __name__ == "__main__":
    main()
