"""Points and outlines as GeoJSON text, many cells at a time."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import shapely

from .._imaging.outlines import Outlines
from .._imaging.polygons import to_arrays
from .._utils.parallel import kernel

NOTHING = np.array(None)

_SINGLE, _SEVERAL = (
    np.frombuffer(f'{{"type":"{kind}","coordinates":'.encode(), np.uint8) for kind in ("Polygon", "MultiPolygon")
)
_OPEN, _CLOSE, _COMMA, _DOT, _MINUS, _ZERO, _END = b"[],.-0}"
# In this order, they turn "POLYGON ((1 2, 3 4), (5 6, 7 8))" into all of its GeoJSON but the end.
_FROM_WKT = {
    ", ": "],[",
    "MULTIPOLYGON ": '{"type":"MultiPolygon","coordinates":[',
    "POLYGON ": '{"type":"Polygon","coordinates":[',
    " ": ",",
    "(": "[",
    ")": "]",
}


def joined(*parts: str | pa.Array) -> pa.Array:
    """For each cell, the parts one after another; missing if any is."""
    return pc.binary_join_element_wise(*parts, "")


def of_points(xy: np.ndarray) -> pa.Array:
    """A point for each row."""
    x, y = (pa.array(values.round(3)).cast(pa.string()) for values in xy.T)
    return joined('{"type":"Point","coordinates":[', x, ",", y, "]}")


def of_shapes(shapes: np.ndarray) -> pa.Array:
    """Shapely geometries, of which some may be None."""
    flat = np.isin(shapely.get_type_id(shapes), (3, 6)) & ~shapely.is_empty(shapes)
    others = pa.array(shapely.to_geojson(np.where(flat, NOTHING, shapes)), pa.string())
    return filled(others, flat, _polygons(*to_arrays(shapes[flat]))) if flat.any() else others


def of_wkt(texts: np.ndarray) -> pa.Array:
    """WKT as shapely writes it, or None. Parsing it would take longer than all the rest of a file."""
    given = pa.array(texts, pa.string(), from_pandas=True)
    flat = pc.match_substring_regex(given, r"^(MULTI)?POLYGON \(").fill_null(False).to_numpy(zero_copy_only=False)
    found = given.filter(flat)
    for old, new in _FROM_WKT.items():
        found = pc.replace_substring(found, old, new)
    others = np.where(flat | given.is_null().to_numpy(zero_copy_only=False), NOTHING, texts)
    return filled(of_shapes(shapely.from_wkt(others)), flat, joined(found, "]}"))


def of_outlines(outlines: Outlines, ids: np.ndarray) -> pa.Array:
    """The outlines of a mask's cells; missing where the mask lacks one."""
    plain, points, rings = outlines.plain(ids)
    each = np.arange(len(rings))
    return filled(of_shapes(outlines.polygons(np.where(plain, 0, ids))), plain, _polygons(points, rings, each, each))


def filled(texts: pa.Array, where: np.ndarray, others: pa.Array) -> pa.Array:
    """`texts`, with `others` in the places `where`."""
    return others if where.all() else pc.replace_with_mask(texts, pa.array(where), others)


def _polygons(points: np.ndarray, rings: np.ndarray, parts: np.ndarray, objects: np.ndarray) -> pa.Array:
    widest = len(f"{np.abs(points).max(initial=0):.3f}") + 1
    text = np.empty(len(points) * (2 * widest + 4) + 4 * (len(rings) + len(parts)) + 48 * len(objects), np.uint8)
    ends = _write_polygons(text, points, rings, parts, objects)
    return pa.StringArray.from_buffers(len(objects) - 1, pa.py_buffer(ends), pa.py_buffer(text))


@kernel
def _write_polygons(
    text: np.ndarray, points: np.ndarray, rings: np.ndarray, parts: np.ndarray, objects: np.ndarray
) -> np.ndarray:
    """Fill `text`, and return where each object ends. Each list is closed over the comma after its last item."""
    ends, at = np.zeros(len(objects), np.int32), 0
    for i in range(len(objects) - 1):
        several = objects[i + 1] - objects[i] > 1
        for letter in _SEVERAL if several else _SINGLE:
            text[at], at = letter, at + 1
        text[at], at = _OPEN, at + several
        for part in range(objects[i], objects[i + 1]):
            text[at], at = _OPEN, at + 1
            for ring in range(parts[part], parts[part + 1]):
                text[at], at = _OPEN, at + 1
                for point in range(rings[ring], rings[ring + 1]):
                    text[at], at = _OPEN, at + 1
                    for axis in range(2):
                        value = points[point, axis]
                        text[at], at = _MINUS, at + (value < 0)
                        thousandths = np.uint64(abs(value) * 1000 + 0.5)
                        whole, rest = thousandths // np.uint64(1000), thousandths % np.uint64(1000)
                        limit, end = np.uint64(10), at + 1
                        while whole >= limit:
                            limit, end = limit * np.uint64(10), end + 1
                        for place in range(end - 1, at - 1, -1):
                            text[place], whole = _ZERO + whole % np.uint64(10), whole // np.uint64(10)
                        text[end], at = _DOT, end + (rest > 0)
                        while rest:
                            text[at], at = _ZERO + rest // np.uint64(100), at + 1
                            rest = rest % np.uint64(100) * np.uint64(10)
                        text[at], at = _COMMA, at + 1
                    text[at - 1], text[at], at = _CLOSE, _COMMA, at + 1
                text[at - 1], text[at], at = _CLOSE, _COMMA, at + 1
            text[at - 1], text[at], at = _CLOSE, _COMMA, at + 1
        text[at - 1], at = _CLOSE, at + several
        text[at - 1] = _END
        ends[i + 1] = at
    return ends
