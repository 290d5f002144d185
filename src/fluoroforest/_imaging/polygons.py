"""Polygons as a mask, drawn one window at a time."""

import numpy as np
import shapely

from .._utils.parallel import kernel
from .lazy import LazyArray


class PolygonMask(LazyArray):
    """Polygon `i`, in pixels, has id ``i + 1`` and takes the pixels whose centres it holds. Pixel 0 spans 0 to 1."""

    def __init__(self, polygons: np.ndarray, shape: tuple[int, int]) -> None:
        self.polygons = polygons
        self.shape, self.dtype, self.chunks = shape, np.dtype(np.uint32), (1, 1)
        self._bounds: np.ndarray | None = None

    def read(self, ys: slice, xs: slice) -> np.ndarray:
        """The ids of a window."""
        if self._bounds is None:
            self._bounds = np.ascontiguousarray(shapely.bounds(self.polygons).T)
        left, top, right, bottom = self._bounds
        near = np.flatnonzero((top < ys.stop) & (bottom > ys.start))
        near = near[(left[near] < xs.stop) & (right[near] > xs.start)]
        ids = np.zeros((ys.stop - ys.start, xs.stop - xs.start), self.dtype)
        if len(near):
            points, rings, parts, objects = to_arrays(self.polygons[near])
            _fill(ids, ys.start, xs.start, points, rings, parts[objects], near + 1)
        return ids


def to_arrays(polygons: np.ndarray) -> tuple[np.ndarray, ...]:
    """All vertices, and the offsets of each ring in those, each part in the rings, and each object in the parts."""
    _, points, offsets = shapely.to_ragged_array(polygons, include_z=False)
    rings, parts, objects = (*offsets, np.arange(len(polygons) + 1))[:3]
    return points, rings.astype(np.int64), parts.astype(np.int64), objects.astype(np.int64)


def from_arrays(points: np.ndarray, rings: np.ndarray, parts: np.ndarray, objects: np.ndarray) -> np.ndarray:
    """The inverse of `to_arrays`."""
    if (np.diff(objects) == 1).all():
        return shapely.from_ragged_array(shapely.GeometryType.POLYGON, points.astype(float), (rings, parts))
    return shapely.from_ragged_array(shapely.GeometryType.MULTIPOLYGON, points.astype(float), (rings, parts, objects))


@kernel
def _fill(
    out: np.ndarray, top: int, left: int, points: np.ndarray, rings: np.ndarray, objects: np.ndarray, ids: np.ndarray
) -> None:
    """Even-odd scan lines, in the image's own coordinates so that no pixel depends on the window."""
    crossings = np.empty(len(points))
    for i in range(len(ids)):
        heights = points[rings[objects[i]] : rings[objects[i + 1]], 1]
        for row in range(max(top, int(heights.min())), min(top + out.shape[0], int(heights.max()) + 1)):
            y, n = row + 0.5, 0
            for ring in range(objects[i], objects[i + 1]):
                for p in range(rings[ring], rings[ring + 1] - 1):
                    x0, y0, x1, y1 = points[p, 0], points[p, 1], points[p + 1, 0], points[p + 1, 1]
                    if (y0 <= y) != (y1 <= y):
                        x, at = x0 + (y - y0) * (x1 - x0) / (y1 - y0), n
                        while at and crossings[at - 1] > x:
                            crossings[at] = crossings[at - 1]
                            at -= 1
                        crossings[at] = x
                        n += 1
            for pair in range(0, n - 1, 2):
                start = max(int(np.ceil(crossings[pair] - 0.5)) - left, 0)
                for col in range(start, min(int(np.ceil(crossings[pair + 1] - 0.5)) - left, out.shape[1])):
                    out[row - top, col] = ids[i]
