"""How an image looks before anyone adjusts it: contrast limits, colours, and the size of a cell."""

from typing import Any

import numpy as np
from scipy.spatial import KDTree

from .._cells.colors import COUNTERSTAIN_COLOR
from .._cells.obs import survey
from .._imaging.segment.nuclear_channels import guess_nuclear
from .._imaging.slide import Slide
from .image_windows import Pixels
from .samples import Tissue

_SURVEYED_WINDOWS = 8
_SIDE = 96
_LEAST_SIGNAL_TO_NOISE = 12


def default_display(tissue: Tissue, pixels: Pixels) -> dict[str, Any]:
    """The ``channels`` with their settings, the ``diameter`` of a cell, and the ``blur`` that sparse counts need."""
    rows = survey(tissue.table)
    rows = rows[np.array([place.slide is not None for place in tissue.places])[tissue.place_of[rows]]]
    if not len(rows):
        return {"channels": [], "diameter": _spacing(tissue), "blur": 0}
    spread = rows[np.linspace(0, len(rows) - 1, _SURVEYED_WINDOWS).astype(int)]
    diameter = _diameter(tissue, spread)
    sparse = np.median([(_around(tissue, pixels, row, _SIDE, None, 0) == 0).mean() for row in spread[::3]]) > 0.4
    blur = float(np.clip(diameter / 14, 0.6, 2)) if sparse else 0.0

    anywhere: dict[str, list[np.ndarray]] = {name: [] for name in pixels.channels}
    for row in spread:
        planes = _around(tissue, pixels, row, _SIDE, None, blur)
        for name, plane in zip(_slide(tissue, row).channels, planes, strict=True):
            anywhere[name].append(plane.ravel())
    scores, nuclear = tissue.scores(rows), guess_nuclear(pixels.channels) if len(pixels.channels) > 1 else None
    channels = []
    for name, planes_seen in anywhere.items():
        seen = np.concatenate(planes_seen or [np.zeros(2)])
        low, high = np.percentile(seen, [20, 99.9]).tolist()
        if name in tissue.markers:
            # Random windows miss a rare marker, whose noise would then be stretched to look like signal.
            ranked = rows[np.argsort(-scores[:, tissue.markers.index(name)])]
            bright = [
                row
                for row in ranked[(len(rows) * np.array([0.001, 0.003, 0.006])).astype(int)]
                if name in _slide(tissue, row).channels
            ]
            peaks = [
                np.percentile(_around(tissue, pixels, row, round(1.3 * diameter), name, blur), 94) for row in bright
            ]
            high = float(np.median(peaks)) if peaks and np.median(peaks) > low else high
        # Nor may a marker that no cell has: its grain, from one pixel to the next, stays dark.
        high = max(high, low + _LEAST_SIGNAL_TO_NOISE * float(np.median(np.abs(np.diff(seen)))))
        high = high if high > low else low + 1
        low += 0.04 * (high - low)
        shown = {"on": name == nuclear, "color": COUNTERSTAIN_COLOR if name == nuclear else None}
        channels.append({"name": name, "low": low, "high": high, "counterstain": name == nuclear, **shown})
    return {"channels": channels, "diameter": diameter, "blur": blur}


def _slide(tissue: Tissue, row: int) -> Slide:
    slide = tissue.places[tissue.place_of[row]].slide
    assert slide is not None
    return slide


def _box(tissue: Tissue, row: int, side: int) -> list[int]:
    """A square about a cell, kept inside the image."""
    size = np.minimum(side, _slide(tissue, row).shape[::-1])
    corner = (tissue.xy[row].round() - size // 2).clip(0, _slide(tissue, row).shape[::-1] - size)
    return [*corner.astype(int).tolist(), *size.tolist()]


def _around(tissue: Tissue, pixels: Pixels, row: int, side: int, name: str | None, blur: float) -> np.ndarray:
    slide = _slide(tissue, row)
    channels = list(range(len(slide.channels))) if name is None else [slide.channels.index(name)]
    return pixels.read(slide, _box(tissue, row, side), 1, channels, blur)


def _diameter(tissue: Tissue, rows: np.ndarray) -> float:
    areas: list[int] = []
    for row in rows:
        if (slide := _slide(tissue, row)).mask is not None:
            left, top, width, height = _box(tissue, row, 2 * _SIDE)
            ids = slide.read_mask(slice(top, top + height), slice(left, left + width))
            areas.extend(np.unique(ids[ids > 0], return_counts=True)[1])
    return float(np.clip(2 * np.sqrt(np.percentile(areas, 65) / np.pi) if areas else _spacing(tissue), 4, 120))


def _spacing(tissue: Tissue) -> float:
    """The usual distance between neighbours, which stands in for the size of a cell where there is no mask."""
    xy = max((place.positions.T for place in tissue.places), key=len)
    if len(xy) < 2:
        return 10.0
    near = xy[np.argsort(np.abs(xy - xy[0]).max(axis=1))[:2000]]
    return 1.2 * float(np.median(KDTree(near).query(near, 2)[0][:, 1])) or 10.0
