"""How often the stain check is right, when one marker of one sample is spoiled at a time.

    python benchmarks/stains.py TYPES_FOLDER TABLE.h5ad ... [--cases 60] [--speed]

A model is trained on 400 cells of the unaltered table, labelled from obs["cell_type"]. A case is a sample and a marker
that the table of types asks of a type with at least 2% of that sample's cells. The spoiled sample is typed by itself.
`--speed` gives instead the CPU seconds of a million cells, with the check and without.
"""

import argparse
import logging
import time
import warnings
from pathlib import Path
from unittest import mock

import anndata as ad
import numpy as np
import pandas as pd

import fluoroforest as ff
from fluoroforest._classify.stains import Stains
from fluoroforest._learning.stain_check import StainReference


def positive_markers(types):
    """Those of each type's own row."""
    rules = types["markers"].str.split(";")
    return {name: [rule.strip()[:-1] for rule in own if rule.strip().endswith("+")] for name, own in rules.items()}


def spoiled(cells, marker, carriers, rng):
    """The sample under each kind of damage."""
    values = cells.to_df()[marker].to_numpy()
    changes = {
        "zero": 0 * values,
        "background": rng.choice(values[~carriers], len(values)),
        "ten times dimmer": values / 10,
    }
    for name, changed in changes.items():
        copy = cells.copy()
        copy.X[:, copy.var_names.get_loc(marker)] = changed
        yield name, copy


def measure(table, types, n_cases, rng):
    truth, asked = table.obs["cell_type"], positive_markers(types)
    weights = truth.map(truth.value_counts() ** -0.5).astype(float)
    table.obs["ff_label"] = truth.sample(400, weights=weights, random_state=rng)
    typed = ff.pp.normalize(table, copy=True)
    ff.tl.classify(typed)
    model, unaltered = ff.get.model(typed), ff.get.stains(typed)
    del table.obs["ff_label"]

    # Markers that a type's row does not name can still be bright in it, and its cells are then no background.
    profiles = typed.to_df().groupby(truth, observed=True).mean()
    shares = pd.crosstab(table.obs["sample"], truth, normalize="index").stack()
    cases = {(sample, marker): name for sample, name in shares[shares >= 0.02].index for marker in asked[name]}
    cases = [(*place, name) for place, name in cases.items()]
    rows = [{"case": "unaltered, every marker", "failed": verdict == "failed"} for verdict in unaltered.stack()]
    rows += [{"case": "unaltered", "failed": unaltered.loc[sample, marker] == "failed"} for sample, marker, _ in cases]
    for sample, marker, name in rng.permutation(np.array(cases, dtype=object))[:n_cases]:
        here = table.obs["sample"] == sample
        cells, before = table[here].copy(), (typed.obs.loc[here, "ff_predicted"] == name).mean()
        bright = profiles.index[profiles[marker] > 0.6 * profiles[marker].max()]
        carriers = cells.obs["cell_type"].isin([*bright, *(t for t in asked if marker in asked[t])]).to_numpy()
        if (~carriers).sum() < 30:
            continue
        for case, copy in spoiled(cells, marker, carriers, rng):
            ff.tl.predict(copy, model)
            verdict, share = ff.get.stains(copy).loc[sample, marker], (copy.obs["ff_predicted"] == name).mean()
            rows.append({"case": case, "failed": verdict == "failed"})
            if case == "ten times dimmer":
                is_corrected = abs(share - before) <= before / 5
                is_caught = is_corrected or verdict in ("weak", "failed")
                rows[-1] |= {"corrected": is_corrected, "flagged or corrected": is_caught}

        others = (cells.obs["cell_type"] != name).to_numpy()
        without = ff.tl.predict(cells[others], model, copy=True)
        # Beyond the cells of other types that were taken for it all along.
        more = (without.obs["ff_predicted"] == name).mean() - (
            typed.obs.loc[here, "ff_predicted"][others] == name
        ).mean()
        verdict = ff.get.stains(without).loc[sample, marker]
        rows.append({"case": "type removed", "failed": verdict == "failed", "share invented": more})
    by_case = pd.DataFrame(rows).set_index("case").astype(float).groupby("case", sort=False)
    return by_case.mean().assign(**{"at most": by_case["share invented"].max(), "n": by_case.size()})


def all_ok(cells, markers, *_):
    shape = len(cells.samples.categories), len(markers)
    verdicts = np.full(shape, "ok", dtype=object)
    return Stains(verdicts, verdicts, np.zeros(shape, bool), np.ones(shape), StainReference(np.zeros((1, shape[1]))))


def speed(table, rng):
    rows = np.sort(rng.integers(table.n_obs, size=1_000_000))
    cells = ad.AnnData(table.X[rows], var=table.var)
    cells.obs["sample"] = table.obs["sample"].array[rows]
    cells.obs["ff_label"] = pd.Series(table.obs["cell_type"].array[rows], cells.obs_names).sample(400, random_state=rng)
    ff.pp.normalize(cells)
    model = ff.tl.train(cells)

    def seconds(step):
        start = time.process_time()
        step()
        return time.process_time() - start

    found = {}
    for name, step in {
        "classify": lambda: ff.tl.classify(cells),
        "predict": lambda: ff.tl.predict(cells, model),
    }.items():
        with mock.patch.object(Stains, "check", all_ok):
            without = min(seconds(step) for _ in range(2))
        found[name] = {"without": without, "with": min(seconds(step) for _ in range(2))}
    return pd.DataFrame(found).T


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("types", type=Path)
    parser.add_argument("tables", type=Path, nargs="+")
    parser.add_argument("--cases", type=int, help="a random few of the cases")
    parser.add_argument("--speed", action="store_true")
    args = parser.parse_args()
    logging.getLogger("fluoroforest").setLevel(logging.ERROR)
    warnings.simplefilter("ignore")
    for path in args.tables:
        table, rng = ad.read_h5ad(path), np.random.default_rng(0)
        types = pd.read_csv(args.types / f"{path.stem}.csv", index_col="type")
        found = speed(table, rng) if args.speed else measure(table, types, args.cases, rng)
        print(path.stem, found.round(3).to_string(na_rep=""), sep="\n", flush=True)
