"""How well a state is called from 40 answers, on pairs of published types that one marker distinguishes.

    python benchmarks/states.py TABLES

The first type of a pair counts as positive and the second as negative, and they stand in for the person. F1 is that
of the positive cells without an answer. Drift multiplies each marker of each sample by a log-normal gain.
"""

import argparse
import logging
from pathlib import Path

import anndata as ad
import numpy as np
import pandas as pd
from skimage.filters import threshold_otsu
from sklearn.metrics import f1_score

import fluoroforest as ff

PAIRS = {
    "keren2018_mibi": [("FoxP3", "Tregs", "CD4-T"), ("CD8", "CD8-T", "CD3-T")],
    "wu2022_codex": [("Ki67", "Tumor (Ki67+)", "Tumor"), ("Podoplanin", "Tumor (Podo+)", "Tumor")],
    "risom2022_mibi": [("FAP", "CAF", "FIBRO_VIMonly")],
    "scimap_cycif": [("KI67", "Tumor CD30+ KI67+", "Tumor CD30+")],
}
ROUNDS, CELLS_PER_ROUND = 4, 10


def score(cells: ad.AnnData, marker: str, truth: pd.Series, seed: int) -> dict[str, float]:
    raw = np.ravel(cells[:, marker].layers["ff_raw"])
    logs = np.log1p(raw)
    scores = {"Otsu's threshold": f1_score(truth, logs > threshold_otsu(logs))}
    ff.pp.add_state(cells, marker)
    column = f"ff_state_{marker}"
    ff.tl.classify(cells, state=marker)
    scores["no answers"] = f1_score(truth, cells.obs[column] == "positive")
    for _ in range(ROUNDS):
        ff.tl.sample(cells, CELLS_PER_ROUND, state=marker, rng=seed)
        ff.pp.add_labels(cells, truth[cells.obs[f"{column}_sampled"]], state=marker)
    ff.tl.classify(cells, state=marker)
    rest = ~cells.obs[f"{column}_sampled"]
    return scores | {
        f"{ROUNDS * CELLS_PER_ROUND} answers": f1_score(truth[rest], cells.obs[column][rest] == "positive")
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("tables", type=Path)
    parser.add_argument("--seeds", type=int, default=3)
    args = parser.parse_args()
    logging.getLogger("fluoroforest").setLevel(logging.WARNING)
    rows = []
    for name, pairs in PAIRS.items():
        table = ad.read_h5ad(args.tables / f"{name}.h5ad")
        samples = table.obs["sample"].cat.codes.to_numpy()
        for drift, seed in ((drift, seed) for drift in (0, 0.5) for seed in range(args.seeds)):
            gains = np.random.default_rng(seed).lognormal(0, drift, (samples.max() + 1, table.n_vars))
            stained = ad.AnnData((table.X * gains[samples]).astype(np.float32), table.obs, table.var)
            ff.pp.normalize(stained)
            for marker, positive, negative in pairs:
                cells = stained[stained.obs["cell_type"].isin([positive, negative])].copy()
                truth = cells.obs["cell_type"] == positive
                rows.append({"drift": drift, "pair": f"{name} {marker}", **score(cells, marker, truth, seed)})
    scores = pd.DataFrame(rows).groupby(["drift", "pair"]).mean()
    print(scores.round(3).to_string(), scores.groupby("drift").mean().round(3).to_string(), sep="\n\n")


if __name__ == "__main__":
    main()
