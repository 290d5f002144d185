"""How well 15 answers of "Not a cell" find the fragments and merged cells that make up 6% of a tissue.

    python benchmarks/not_cells.py [--real DATA/images/lymphnode_mibi]

"random": 15 random such objects and 150 random cells are labelled. "offered": the objects that tl.sample offers are
labelled, until 15 were no cells or a third of the tissue is labelled. Scores are on the objects that were not
labelled. With --real, the same errors are made in a real mask, whose own errors then count as cells.
"""

import argparse
import logging
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import tifffile
from sklearn.metrics import precision_recall_fscore_support

import fluoroforest as ff
from fluoroforest.datasets._segmentation_errors import spoil_masks

NOT_A_CELL, SHARE, N_ANSWERS, N_CELLS, ROUND = "Not a cell", 0.06, 15, 150, 25


def spoilt_lymph_node(folder):
    mask = tifffile.imread(folder / "segmentationMask.tif").squeeze().astype(np.uint32)
    spoilt = spoil_masks(mask, np.zeros_like(mask), SHARE, np.random.default_rng(0))
    with tempfile.TemporaryDirectory() as scratch:
        tifffile.imwrite(Path(scratch, "mask.tif"), mask)
        ff.pp.quantify(data := ff.io.read_images(folder / "TIFsNoAgg", masks=Path(scratch, "mask.tif")))
    table, types = data["table"], pd.read_csv(folder / "labels.csv").set_index("cell_id")["cell_type"]
    table.obs["cell_type"] = table.obs["cell_id"].map(types).mask(table.obs["cell_id"].isin(spoilt), NOT_A_CELL)
    return table


def label_random(table, seed):
    truth, rng = table.obs["cell_type"], np.random.default_rng(seed)
    errors, cells = (rng.permutation(truth.index[(truth == NOT_A_CELL) == wanted]) for wanted in (True, False))
    table.obs["ff_label"] = truth.where(truth.index.isin([*errors[:N_ANSWERS], *cells[:N_CELLS]]))


def label_offered(table, seed):
    truth, offered = table.obs["cell_type"], pd.Index([])
    while (truth[offered] == NOT_A_CELL).sum() < N_ANSWERS and len(offered) < table.n_obs // 3:
        ff.tl.sample(table, ROUND, rng=seed)
        offered = offered.append(truth.index[table.obs["ff_sampled"]].difference(offered))
        offered = offered[(truth[offered] == NOT_A_CELL).cumsum() <= N_ANSWERS]
        table.obs["ff_label"] = truth.where(truth.index.isin(offered))


def measure(name, cells, seed):
    for label in (label_random, label_offered):
        ff.pp.normalize(table := cells.copy())
        label(table, seed)
        ff.tl.predict(table, ff.tl.train(table))
        rest = table.obs[table.obs["ff_label"].isna()]
        found = precision_recall_fscore_support(
            *(rest[["cell_type", "ff_predicted"]] == NOT_A_CELL).T.values, average="binary"
        )
        scores = dict(zip(["precision", "recall", "F1"], found, strict=False))
        yield {"data": name, "labels from": label.__name__[6:], "labels": table.n_obs - len(rest), **scores}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--real", type=Path)
    parser.add_argument("--repeats", type=int, default=3)
    arguments, rows = parser.parse_args(), []
    logging.getLogger("fluoroforest").setLevel(logging.WARNING)
    real = arguments.real and spoilt_lymph_node(arguments.real)
    for seed in range(1, arguments.repeats + 1):
        rows += measure("datasets.tissue", ff.datasets.tissue(not_cells=SHARE, rng=seed)["table"], seed)
        rows += measure("datasets.cells", ff.datasets.cells(not_cells=SHARE, rng=seed), seed)
        rows += measure(arguments.real.name, real, seed) if arguments.real else []
    by_case = pd.DataFrame(rows).groupby(["data", "labels from"], sort=False)
    print(by_case.mean().assign(**{"lowest F1": by_case["F1"].min()}).round(2).to_string())
