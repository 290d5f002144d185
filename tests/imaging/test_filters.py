import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage
from skimage.segmentation import expand_labels, watershed
from spatialdata import SpatialData
from spatialdata.models import Image2DModel

from fluoroforest._imaging.packed import Canvas
from fluoroforest._imaging.segment.filters import flood, gaussian, running
from fluoroforest._imaging.segment.watershed import grow
from fluoroforest._imaging.tiles import square_grid
from fluoroforest._tissue.locate import open_slides


@pytest.mark.parametrize("shape", [(1, 1), (2, 40), (33, 3), (70, 90)])
def test_the_quick_steps_give_what_the_libraries_give(shape):
    rng = np.random.default_rng(0)
    image = rng.normal(size=shape).astype(np.float32)
    for size in (3, 5, 9, 35):
        assert_array_equal(running(np.maximum, image, size), ndimage.maximum_filter(image, size, mode="nearest"))
        assert_array_equal(
            running(np.minimum, image > -2, size), ndimage.minimum_filter(image > -2, size, mode="nearest")
        )
        assert_allclose(gaussian(image, size / 6, 3), ndimage.gaussian_filter(image, size / 6, truncate=3), atol=1e-7)
    seeds = ndimage.label((image > 2) | (image == image.max()))[0]
    for distance in (1, 2**0.5, 2.2, 5, 200):
        assert_array_equal(grow(seeds, distance), expand_labels(seeds, distance))
    relief, inside = rng.normal(size=shape).astype(np.float32), image > -0.3
    assert_array_equal(flood(relief, seeds, inside), watershed(relief, seeds, mask=inside))


@pytest.mark.parametrize(("side", "margin"), [(100, 30), (512, 0), (700, 600), (4000, 9)])
def test_a_canvas_keeps_what_overlapping_windows_drew(side, margin):
    expected, canvas = np.zeros((1700, 600), np.uint32), Canvas((1700, 600))
    for i, tile in enumerate(square_grid(expected.shape, side), 1):
        wide = tile.grown(margin, expected.shape)
        expected[tuple(wide)] += i
        canvas.window(*wide)[:] += i
    assert_array_equal(canvas.finished(), expected)


@pytest.mark.parametrize("chunks", [-1, (1, 4, 5)])
@pytest.mark.parametrize("change", [lambda a: a, lambda a: a + 1, lambda a: a[::-1].persist(), lambda a: a[:, ::-1]])
def test_an_array_in_memory_is_read_as_dask_would_compute_it(chunks, change):
    lazy = change(da.from_array(np.arange(200).reshape(2, 10, 10), chunks))
    sdata = SpatialData(images={"a": Image2DModel.parse(lazy, dims=("c", "y", "x"))})
    assert_array_equal(open_slides(sdata)["a"].levels[0], lazy.compute())
