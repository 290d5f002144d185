import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose, assert_array_equal
from skimage.measure import regionprops
from skimage.segmentation import find_boundaries

from fluoroforest._imaging.objects import find_objects
from fluoroforest._imaging.outlines import Outlines, boundaries
from fluoroforest._imaging.polygons import PolygonMask

masks = arrays(np.int32, (9, 11), elements=st.sampled_from([0, 1, 2, 70_000]), fill=st.nothing())


def cell_polygons(mask, ids):
    return Outlines.trace(mask, ids).polygons(ids)


@given(masks)
def test_boundaries_match_scikit_image(mask):
    assert_array_equal(boundaries(mask), find_boundaries(mask, mode="inner"))


@given(masks)
@pytest.mark.slow
def test_polygons_are_valid_and_hold_just_their_cells_pixels(mask):
    y, x = np.indices(mask.shape) + 0.5
    for cell, polygon in zip([70_000, 5, 1], cell_polygons(mask, np.array([70_000, 5, 1])), strict=True):
        assert_array_equal(shapely.contains_xy(polygon, x, y), mask == cell)
        assert polygon is None or (polygon.is_valid and polygon.area == (mask == cell).sum())


@given(st.integers(0, 1000))
@pytest.mark.slow
def test_drawn_polygons_take_the_pixels_whose_centres_they_hold(seed):
    points = shapely.points(np.random.default_rng(seed).uniform(-5, 45, (3, 2)))
    ring, discs = points[0].buffer(9).difference(points[0].buffer(4)), shapely.union_all(shapely.buffer(points[1:], 5))
    y, x = np.indices((40, 50)) + 0.5
    expected = np.where(shapely.contains_xy(discs, x, y), 2, shapely.contains_xy(ring, x, y))
    mask = PolygonMask(np.array([ring, discs]), (40, 50))
    assert_array_equal(np.block([[mask[:13, :21], mask[:13, 21:]], [mask[13:]]]), expected)


def test_objects_that_cross_windows_match_regionprops():
    mask = np.zeros((2100, 2100), np.uint16)
    mask[2040:2060, 2030:2055], mask[2045:2050, 2050:2100], mask[0, 0] = 9, 4, 300
    found = find_objects(mask)
    for region in regionprops(mask):
        assert_allclose(found.loc[region.label], [region.area, *region.centroid[::-1], *region.bbox])
    assert_array_equal(shapely.area(cell_polygons(mask, found.index.to_numpy())), found["area"])


def test_outlines_far_larger_than_a_tile_are_whole():
    mask = np.zeros((5, 70_000), np.uint8)
    mask[1:4, 10:69_000], mask[2, 3000:5000], mask[4, 100:] = 1, 0, 2
    expected = [shapely.box(10, 1, 69_000, 4) - shapely.box(3000, 2, 5000, 3), shapely.box(100, 4, 70_000, 5)]
    assert shapely.equals(cell_polygons(mask, np.array([1, 2])), expected).all()
