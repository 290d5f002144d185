"""Detection scores of the built-in watershed, with default settings and no expansion, against other programs' masks.

    python benchmarks/watershed.py DATA

DATA holds ``images/codex_crop`` and ``images/inform_vectra``. A nucleus is found if one object overlaps it with an
intersection over union above the threshold.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
import tifffile
from scipy.optimize import linear_sum_assignment
from skimage.metrics import contingency_table
from skimage.segmentation import relabel_sequential
from spatialdata import SpatialData
from spatialdata.models import Image2DModel

import fluoroforest as ff


def detection_scores(reference: np.ndarray, found: np.ndarray, min_iou: float) -> dict[str, float]:
    shared = contingency_table(relabel_sequential(reference)[0], relabel_sequential(found)[0]).toarray()
    iou = (shared / (shared.sum(axis=0) + shared.sum(axis=1, keepdims=True) - shared))[1:, 1:]
    matches = iou > min_iou
    n_matched, (n_reference, n_found) = matches[linear_sum_assignment(matches, maximize=True)].sum(), iou.shape
    return {
        "reference": n_reference,
        "found": n_found,
        "precision": n_matched / n_found,
        "recall": n_matched / n_reference,
        "F1": 2 * n_matched / (n_reference + n_found),
    }


def nuclei(stain: np.ndarray) -> np.ndarray:
    sdata = SpatialData(images={"image": Image2DModel.parse(stain[None], c_coords=["DNA"])})
    ff.pp.segment(sdata, expand=0)
    return sdata["image_cells"].to_numpy()


def main(data: Path) -> None:
    codex, inform = data / "images" / "codex_crop", data / "images" / "inform_vectra"
    vectra = ff.io.read_images(next(inform.glob("*component_data.tif")))
    (image,) = vectra.images.values()
    (dapi,) = [name for name in image.c.values if "DAPI" in name]
    cases = {
        "codex_crop": (tifffile.imread(codex / "input.tiff")[0], tifffile.imread(codex / "segmentation.tiff")),
        "inform_vectra": (image.sel(c=dapi).to_numpy(), tifffile.imread(next(inform.glob("*seg_maps.tif")), key=1)),
    }
    scores = {}
    for name, (stain, reference) in cases.items():
        found = nuclei(stain)
        scores |= {(name, min_iou): detection_scores(reference, found, min_iou) for min_iou in (0.5, 0.3)}
    print(pd.DataFrame.from_dict(scores, orient="index").rename_axis(["image", "IoU"]).round(2))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    main(parser.parse_args().data)
