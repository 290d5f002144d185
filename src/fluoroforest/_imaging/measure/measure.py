"""Measuring every cell of some slides, in one pass over their tiles."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice
from typing import Any, NamedTuple

import numpy as np

from ..._utils.messages import progress
from ..._utils.parallel import run_tasks
from ..slide import Slide
from ..tiles import Tile, channels_per_task, image_window, is_one_block, mask_window, reading_grid
from . import image_normalization
from .sums import PLANES_AT_ONCE, Band, Regions

CELL = "cell"
COMPARTMENTS = ("nucleus", "rim", "ring")
SHAPE = "shape"
SHAPE_FEATURES = ("area", "major axis", "minor axis", "eccentricity")

_TILE_SIDE = 1024


@dataclass(frozen=True)
class MeasureOptions:
    """What to measure beyond each cell's means, and on what pixels."""

    extras: Sequence[str] = ()
    band_width: int = 2
    normalize_image: str | None = None

    @property
    def compartments(self) -> list[str]:
        """The parts of a cell that get a mean for each marker."""
        return [CELL, *(name for name in COMPARTMENTS if name in self.extras)]


class Measurements(NamedTuple):
    """The objects of one mask, in order of id."""

    ids: np.ndarray
    means: np.ndarray
    """Objects × every channel in the first compartment, then in the next."""
    centroids: np.ndarray
    shape: np.ndarray
    """Objects × `SHAPE_FEATURES`."""
    has_background: bool


class _Sums(NamedTuple):
    """What one task found for one compartment."""

    ids: np.ndarray
    moments: np.ndarray
    sums: np.ndarray


def measure(
    slides: Sequence[Slide], channels: Sequence[str], recipe: MeasureOptions, n_jobs: int | None = None
) -> Iterator[Measurements]:
    """Measure the named channels of each slide. The slides share one queue, so that small ones fill the cores too."""
    plans = [_Plan(slide, channels, recipe) for slide in slides]
    results = run_tasks(_sum_tile, chain.from_iterable(plan.tasks(n_jobs) for plan in plans), n_jobs)
    steps = iter(progress(results, "Measuring cells", sum(len(plan.parts) for plan in plans)))
    for plan in plans:
        yield plan.merge(islice(steps, len(plan.parts)))
    next(steps, None)  # ends the progress bar and the threads


class _Plan:
    """The tasks of one slide, and how their results add up."""

    def __init__(self, slide: Slide, channels: Sequence[str], recipe: MeasureOptions) -> None:
        self.slide, self.recipe, self.image = slide, recipe, slide.levels[0]
        wanted = [list(slide.channels).index(name) for name in channels]
        self.column = {channel: column for column, channel in enumerate(wanted)}
        self.channels = sorted(wanted)
        stored = [self.image] if is_one_block(slide.mask) else [self.image, slide.mask]
        # Equalising reads a wide margin, which weighs less on large tiles.
        tiles = reading_grid(*stored, side=_TILE_SIDE * (2 if recipe.normalize_image == "clahe" else 1))
        self.parts = [(tile, group) for tile in tiles for group in channels_per_task(self.image, self.channels, tile)]

    def tasks(self, n_jobs: int | None) -> Iterator[tuple[Any, ...]]:
        """The arguments of `_sum_tile` for each part."""
        slide, recipe = self.slide, self.recipe
        if is_one_block(slide.mask) and len(self.parts) > 1:  # it would be decoded whole for every tile
            slide = replace(slide, mask=np.asarray(slide.mask))
        tops = image_normalization.ceilings(self.image, self.channels, n_jobs) if recipe.normalize_image else []
        ceiling = dict(zip(self.channels, tops, strict=False))
        margin = recipe.band_width if {"rim", "ring"} & set(recipe.extras) else 0
        for tile, group in self.parts:
            pixel_tile, mask_tile = (
                image_normalization.context(recipe.normalize_image, tile, slide.shape),
                tile.grown(margin, slide.shape),
            )
            yield (
                image_window(self.image, group, pixel_tile),
                mask_window(slide.mask, mask_tile),
                mask_window(slide.nuclei, tile) if "nucleus" in recipe.extras else None,
                _Task(recipe, tile, pixel_tile, mask_tile, [ceiling.get(channel, 1.0) for channel in group]),
            )

    def merge(self, results: Iterable[list[_Sums]]) -> Measurements:
        """Add up the parts of cells that cross tiles."""
        found: dict[str, list[tuple[_Sums, Sequence[int]]]] = defaultdict(list)
        for (_, group), result in zip(self.parts, results, strict=True):
            for name, sums in zip(self.recipe.compartments, result, strict=True):
                found[name].append((sums, group))
        ids = np.sort(np.concatenate([sums.ids for sums, _ in found[CELL]]))
        ids = ids[np.append(True, ids[1:] != ids[:-1])]
        if ids[0] < 0:
            raise ValueError(
                f"The mask of {self.slide.name!r} has negative ids. Cell ids are positive, and 0 is the background."
            )

        means = np.empty((len(ids), len(self.channels) * len(found)), dtype=np.float32)
        blocks = np.split(means, len(found), axis=1)
        moments, *_ = [self._add_up(parts, ids, out) for parts, out in zip(found.values(), blocks, strict=True)]
        cells = slice(int(ids[0] == 0), None)
        return Measurements(ids[cells], means[cells], *_geometry(moments[cells]), has_background=bool(ids[0] == 0))

    def _add_up(self, parts: list[tuple[_Sums, Sequence[int]]], ids: np.ndarray, means: np.ndarray) -> np.ndarray:
        """Fill `means` and return the moments. Empties `parts` as it goes, to free their memory."""
        totals, moments = np.zeros(means.shape), np.zeros((len(ids), parts[0][0].moments.shape[1]))
        while parts:
            part, group = parts.pop()
            rows, first = np.searchsorted(ids, part.ids), self.channels.index(group[0])
            totals[rows, first : first + len(group)] += part.sums
            if first == 0:
                moments[rows] += part.moments
        with np.errstate(invalid="ignore", over="ignore"):  # a cell may have no nucleus
            totals /= moments[:, :1]
            means[:, [self.column[channel] for channel in self.channels]] = totals
        return moments


@dataclass(frozen=True)
class _Task:
    recipe: MeasureOptions
    tile: Tile
    pixel_tile: Tile
    mask_tile: Tile
    ceilings: list[float]


def _sum_tile(planes: Iterable[np.ndarray], mask: Any, nuclei: Any, task: _Task) -> list[_Sums]:
    recipe, tile = task.recipe, task.tile
    mask = np.asarray(mask)
    mask = mask if mask.dtype.kind in "iu" and mask.dtype.isnative else mask.astype(np.int64)
    inner = tile.within(task.mask_tile)
    cells = mask[tuple(inner)]

    regions: list[Regions | Band] = [Regions(cells)]
    for name in recipe.compartments[1:]:
        if name == "nucleus":
            regions.append(Regions(cells * (np.asarray(nuclei) != 0)))
        else:
            width = recipe.band_width
            padding = [(width - s.start, width - n + s.stop) for s, n in zip(inner, mask.shape, strict=True)]
            regions.append(Band(np.pad(mask, padding), width, outside=name == "ring"))

    if method := recipe.normalize_image:
        planes = (
            image_normalization.normalized(plane, method, ceiling)[tuple(tile.within(task.pixel_tile))]
            for plane, ceiling in zip(planes, task.ceilings, strict=True)
        )
    sums, planes = [np.empty((len(region.ids), len(task.ceilings))) for region in regions], iter(planes)
    for first in range(0, len(task.ceilings), PLANES_AT_ONCE):
        group = list(islice(planes, PLANES_AT_ONCE))
        for region, out in zip(regions, sums, strict=True):
            out[:, first : first + PLANES_AT_ONCE] = region.sums(group)
    return [_Sums(r.ids, r.moments(tile.ys.start, tile.xs.start), s) for r, s in zip(regions, sums, strict=True)]


def _geometry(moments: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Centroids, and the ellipse with each object's second moments, as scikit-image defines them."""
    x, y, xx, xy, yy = (moments[:, 1:] / moments[:, :1]).T
    var_x, var_y, covariance = xx - x * x, yy - y * y, xy - x * y
    middle, half_gap = (var_x + var_y) / 2, np.hypot((var_x - var_y) / 2, covariance)
    major, minor = np.maximum(middle + half_gap, 0), np.maximum(middle - half_gap, 0)
    eccentricity = np.sqrt(np.divide(major - minor, major, out=np.zeros(len(x)), where=major > 0))
    shape = np.column_stack([moments[:, 0], 4 * np.sqrt(major), 4 * np.sqrt(minor), eccentricity])
    return np.column_stack([x, y]), shape
