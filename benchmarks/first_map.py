"""A first map from a marker table and no labels, beside scimap and Scyan, on up to 8,000 cells of each table.

python benchmarks/first_map.py fluoroforest TYPES TABLES/*.h5ad
python benchmarks/first_map.py speed TYPES TABLES/keren2018_mibi.h5ad    # a million cells, against tl.predict

python -m venv peers && peers/bin/pip install scimap scyan    # they are no dependencies of the project
peers/bin/python benchmarks/first_map.py scimap TYPES TABLES/*.h5ad    # or scyan
"""

import argparse
import contextlib
import sys
import time
import warnings
from pathlib import Path

import anndata as ad
import numpy as np
import pandas as pd
from sklearn.metrics import f1_score


def signs(types):
    """Types × markers: each type's own rules, as 1 or -1."""
    rules = types.set_index("type")["markers"].str.split(";").explode().str.strip()
    frame = pd.DataFrame({"marker": rules.str[:-1], "sign": rules.str[-1].map({"+": 1, "-": -1})})
    return frame.pivot(columns="marker", values="sign").loc[types["type"]]


def fluoroforest(cells, types):
    import fluoroforest as ff

    ff.pp.normalize(cells)
    ff.pp.add_types(cells, types)
    ff.tl.classify(cells)
    return cells.obs["ff_cell_type"]


def scimap(cells, types):
    """Its automatic gates, and the whole hierarchy."""
    import scimap as sm

    workflow = signs(types).replace({1: "allpos", -1: "allneg"}).reset_index()
    workflow.insert(0, "parent", types["parent"].fillna("all").to_numpy())
    cells = cells[:, workflow.columns[2:]].copy()
    cells.obs["imageid"], cells.raw = "all", cells
    cells = sm.pp.rescale(cells, gate=None, log=bool(cells.X.min() >= 0), verbose=False)
    return sm.tl.phenotype_cells(cells, phenotype=workflow, verbose=False).obs["phenotype"]


def scyan(cells, types):
    """It takes the leaves only, so each gets its ancestors' rules."""
    import scyan

    table = signs(types)
    for name, parent in types.dropna(subset="parent")[["type", "parent"]].to_numpy():
        table.loc[name] = table.loc[name].fillna(table.loc[parent])
    cells = cells[:, table.columns].copy()
    if cells.X.min() >= 0:
        cells.X = np.log1p(cells.X)
    cells.X = np.clip((cells.X - cells.X.mean(axis=0)) / cells.X.std(axis=0), -10, 10)
    model = scyan.Scyan(cells, table.drop(types["parent"].dropna().unique()))
    model.fit(max_epochs=30, enable_progress_bar=False, logger=False, enable_checkpointing=False)
    return model.predict(log_prob_th=-np.inf)


def speed(cells, types):
    import fluoroforest as ff

    def cpu_seconds(step, *args):
        start = time.process_time()
        step(*args)
        return time.process_time() - start

    fluoroforest(cells[:3_000].copy(), types)  # compiles
    cells = cells[np.random.default_rng(0).integers(cells.n_obs, size=1_000_000)].copy()
    cells.obs_names = np.arange(cells.n_obs).astype(str)
    ff.pp.normalize(cells)
    cells.obs["known"] = cells.obs["cell_type"][:300]
    predict = cpu_seconds(ff.tl.predict, cells, ff.tl.train(cells, label_key="known"))
    ff.pp.add_types(cells, types)
    print(f"CPU seconds: a first map {cpu_seconds(ff.tl.classify, cells):.2f}, tl.predict {predict:.2f}")


def main():
    methods = {method.__name__: method for method in (fluoroforest, scimap, scyan, speed)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("method", choices=methods)
    parser.add_argument("types", type=Path, help="a folder of marker tables, with the columns type, parent, markers")
    parser.add_argument("tables", nargs="+", type=Path)
    args, found = parser.parse_args(), {}
    warnings.simplefilter("ignore")
    for path in args.tables:
        cells, types = ad.read_h5ad(path), pd.read_csv(args.types / f"{path.stem}.csv")
        if args.method == "speed":
            speed(cells, types)
            return
        counts = cells.obs["cell_type"].value_counts()
        cells = cells[np.random.default_rng(0).permutation(cells.n_obs)[:8_000]].copy()
        truth = cells.obs["cell_type"].astype(str)
        with contextlib.redirect_stdout(sys.stderr):
            calls = methods[args.method](cells, types).astype(str)
        found[path.stem] = f1_score(truth, calls, labels=list(counts.index[counts >= 30]), average="macro")
    print(pd.Series({**found, "mean": np.mean(list(found.values()))}).round(3).to_string())


if __name__ == "__main__":
    main()
