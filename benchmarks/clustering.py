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
from fluoroforest._utils.parallel import thread_count


def ours(cells):
    ff.tl.cluster(cells)
    return cells.obs["ff_cluster"]


def scanpy_leiden(cells, representation="X_ff_pca"):
    sc.settings.n_jobs = thread_count()
    sc.pp.neighbors(cells, use_rep=representation)
    sc.tl.leiden(cells, flavor="igraph", n_iterations=2, directed=False)
    return cells.obs["leiden"]


def compile_scanpy():
    """The first neighbours of a process compile for up to a minute, which is not counted."""
    scanpy_leiden(ad.AnnData(np.random.default_rng(0).normal(size=(10_000, 20)).astype(np.float32)), "X")


def agreement(clusters, types):
    clusters, truth = pd.factorize(clusters)[0], pd.factorize(types)[0]
    named = pd.crosstab(clusters, truth).idxmax(axis=1)[clusters].to_numpy()
    return {
        "clusters": len(np.unique(clusters)),
        "ARI": adjusted_rand_score(truth, clusters),
        "NMI": normalized_mutual_info_score(truth, clusters),
        "accuracy": np.mean(named == truth),
        "macro-F1": f1_score(truth, named, average="macro"),
    }


def measure(method, cells):
    start = time.process_time()
    clusters = method(cells)
    return {"CPU seconds": time.process_time() - start, **agreement(clusters, cells.obs["cell_type"])}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("tables", nargs="*", type=Path)
    parser.add_argument("--simulated", type=int, metavar="CELLS")
    args = parser.parse_args()
    tables = {path.stem: ad.read_h5ad(path) for path in args.tables}
    if args.simulated:
        tables["simulated"] = ff.datasets.cells(args.simulated)
    compile_scanpy()
    rows = {}
    for name, cells in tables.items():
        ff.pp.normalize(cells)
        rows |= {(name, method.__name__): measure(method, cells) for method in (ours, scanpy_leiden)}
    print(pd.DataFrame(rows).T.round(3).to_string())


if __name__ == "__main__":
    main()
