"""The MIBI task on archives built from two public images: train on the left half, call the right with predict_image.

    python benchmarks/mibi.py IMAGES

IMAGES holds the folders lymphnode_mibi and dcis_mibi. A cell belongs to the half that its centre is in.
"""

import argparse
import logging
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import tifffile
import yaml
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import f1_score

import fluoroforest as ff

SOURCES = {"lymphnode_mibi": ("TIFsNoAgg", "segmentationMask.tif"), "dcis_mibi": ("TIFs", "Point2203_labels.tiff")}
RECIPES = {
    "default": ({}, False),
    "pp.normalize": ({}, True),
    "percentile": ({"normalize_image": "percentile"}, False),
    "clahe": ({"normalize_image": "clahe"}, False),
}


def build_archive(source, folder):
    channel_folder, mask_file = SOURCES[source.name]
    files = sorted((source / channel_folder).iterdir())
    X = np.stack([tifffile.imread(file) for file in files], axis=-1)[None].astype(np.float32)
    mask = tifffile.imread(source / mask_file).astype(np.int32)
    y = np.stack([np.zeros_like(mask), mask], axis=-1)[None]
    labels = pd.read_csv(source / "labels.csv", index_col="cell_id")["cell_type"]
    codes, names = pd.factorize(labels, sort=True)
    truth = dict(zip(labels.index, (codes + 1).tolist(), strict=True))
    np.savez_compressed(folder / "image.npz", X=X, y=y, cell_types={0: 0} | truth)
    meta = {"targets": [file.stem for file in files], "cell_types": dict(enumerate(["BACKGROUND", *names]))}
    (folder / "meta.yaml").write_text(yaml.safe_dump(meta))
    return X, y, pd.Series(truth)


def scores(truth, calls):
    f1 = f1_score(truth, calls, labels=truth.unique(), average="macro")
    return {"macro_f1": f1, "accuracy": np.mean(truth.to_numpy() == calls)}


def measure(source, seeds):
    with tempfile.TemporaryDirectory() as folder:
        X, y, truth = build_archive(source, Path(folder))
        for recipe, (options, normalize) in RECIPES.items():
            table = ff.io.read_npz(folder, **options)["table"]
            table = table[table.obs["cell_type"].notna()]
            on_left = table.obsm["spatial"][:, 0] < X.shape[2] / 2
            left, right = table[on_left].copy(), table[~on_left]
            answers = truth[right.obs["cell_id"]]
            if normalize:
                ff.pp.normalize(left)
            for seed in range(seeds):
                calls = ff.tl.predict_image(X, y, ff.tl.train(left, label_key="cell_type", rng=seed))
                yield {"recipe": recipe, **scores(answers, [calls[cell] for cell in answers.index])}
                if recipe == "default":
                    forest = RandomForestClassifier(200, random_state=seed).fit(left.X, truth[left.obs["cell_id"]])
                    yield {"recipe": "plain forest", **scores(answers, forest.predict(right.X))}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("images", type=Path)
    parser.add_argument("--seeds", type=int, default=3)
    args = parser.parse_args()
    logging.getLogger("fluoroforest").setLevel(logging.WARNING)
    rows = pd.DataFrame({"image": name, **row} for name in SOURCES for row in measure(args.images / name, args.seeds))
    print(rows.groupby(["image", "recipe"], sort=False).agg(["mean", "min"]).round(3).to_string())


if __name__ == "__main__":
    main()
