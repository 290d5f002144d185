"""Images from plain arrays, for tests of segmenting and quantifying."""

import dask.array as da
import numpy as np
import zarr
from skimage.metrics import contingency_table

import fluoroforest as ff
from fluoroforest._imaging.slide import Slide
from fluoroforest._tissue.elements import build_spatialdata


def as_sdata(image, mask=None, nuclei=None, channels=None):
    channels = channels or ["DAPI", *(f"M{i}" for i in range(1, image.shape[0]))]
    return build_spatialdata([Slide("a", channels, [image], mask, nuclei)])


def in_chunks(array, side, kind="dask"):
    chunks = (1, side, side)[-array.ndim :]
    return da.from_array(array, chunks) if kind == "dask" else zarr.array(array, chunks=chunks)


def squares(n=6, side=6, pitch=10):
    """An n × n grid of square cells with ids from 1, and a random image of three channels."""
    mask = np.kron(np.arange(1, n * n + 1).reshape(n, n), np.pad(np.ones((side, side), int), (pitch - side) // 2))
    return np.random.default_rng(0).integers(1, 1000, (3, *mask.shape)).astype(np.uint16), mask.astype(np.uint32)


def f1(truth, found):
    """The detection F1 of a mask, where a match has an intersection over union above 0.5."""
    shared = contingency_table(truth, found).toarray()
    iou = shared / np.maximum(shared.sum(axis=0) + shared.sum(axis=1, keepdims=True) - shared, 1)
    return 2 * (iou[1:, 1:] > 0.5).sum() / (truth.max() + found.max())


def segmented(image, *args, expand=0, **options):
    return ff.pp.segment(as_sdata(image), *args, expand=expand, copy=True, **options)["a_cells"].to_numpy()


def same_cells(one, other):
    """Whether two masks hold the same cells, pixel for pixel, under whatever ids."""
    one, other = np.asarray(one), np.asarray(other)
    pairs = np.unique(one.astype(np.int64) << 32 | other)
    return np.array_equal(one > 0, other > 0) and len(pairs) == len(np.unique(one)) == len(np.unique(other))
