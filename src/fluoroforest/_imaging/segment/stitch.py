"""Segmenting a slide in overlapping tiles, and joining their cells into one mask."""

from collections.abc import Callable, Sequence
from itertools import compress
from typing import Any

import numpy as np
from scipy import ndimage

from ..._utils.messages import progress
from ..._utils.parallel import run_tasks
from ..measure.sums import Regions
from ..packed import Canvas, PackedMask
from ..tiles import Tile, image_window, mask_window, square_grid
from .nuclear_channels import Planes, Scaling
from .watershed import grow

_GROWING_TILE = 1024


def segment_tiles(
    image: Any,
    channels: Sequence[int],
    find_cells: Callable[[Planes], np.ndarray],
    tile_size: int,
    overlap: int,
    n_jobs: int | None = None,
) -> tuple[PackedMask, int, int]:
    """A compressed mask with ids from 1, the number of cells, and that of objects which no tile held whole.

    Each tile offers the whole cells whose centres lie in it or just outside. An offered cell that mostly covers, or is
    covered by, one that an earlier tile placed is the same cell, even where the two tiles drew it differently.
    """
    shape = image.shape[1:]
    tiles = [(tile, tile.grown(overlap, shape)) for tile in square_grid(shape, tile_size)]
    tasks = ((image_window(image, channels, wide), find_cells, tile, wide, overlap, shape) for tile, wide in tiles)
    offers = progress(run_tasks(_offer_cells, tasks, n_jobs), "Segmenting", len(tiles))
    canvas, n_cells, cut_centres = Canvas(shape), 0, []
    for (_, wide), (offered, cut) in zip(tiles, offers, strict=True):
        cut_centres += cut.tolist()
        n_cells += _place(offered, canvas.window(*wide), n_cells + 1)
    mask = canvas.finished()
    return mask, n_cells, sum(int(mask[y, x] == 0) for x, y in cut_centres)


def grow_tiles(
    nuclei: Any, distance: float, image: Any, channels: Sequence[int], scaling: Scaling, n_jobs: int | None = None
) -> PackedMask:
    """A compressed mask of the cells around `nuclei`, with the same ids. A membrane stain guides it if there is one."""
    shape, guided = nuclei.shape, len(channels) > scaling.n_nuclear
    tiles = [(tile, tile.grown(int(4 * distance) + 8, shape)) for tile in square_grid(shape, _GROWING_TILE)]
    tasks = (
        (
            mask_window(nuclei, wide),
            distance,
            image_window(image, channels, wide) if guided else None,
            scaling,
            tile.within(wide),
        )
        for tile, wide in tiles
    )
    canvas = Canvas(shape)
    for (tile, _), cells in zip(tiles, progress(run_tasks(_grow, tasks, n_jobs), "Expanding", len(tiles)), strict=True):
        canvas.window(*tile)[:] = cells
    return canvas.finished()


def _offer_cells(
    planes: Planes,
    find_cells: Callable[[Planes], np.ndarray],
    tile: Tile,
    wide: Tile,
    overlap: int,
    shape: tuple[int, int],
) -> tuple[np.ndarray, np.ndarray]:
    """The tile's cells, numbered from 1, and the x and y of those that reach the end of its overlap."""
    found = _checked(find_cells(planes), wide.shape)
    regions = Regions(found)
    moments = regions.moments(wide.ys.start, wide.xs.start)
    x, y = (moments[:, 1:3] / moments[:, :1]).T
    ys, xs = tile.grown(overlap // 8 + 1, shape)
    near = (regions.ids != 0) & (y >= ys.start) & (y < ys.stop) & (x >= xs.start) & (x < xs.stop)
    sides = (found[0], found[-1], found[:, 0], found[:, -1])
    is_seam = (wide.ys.start > 0, wide.ys.stop < shape[0], wide.xs.start > 0, wide.xs.stop < shape[1])
    cut = near & np.isin(regions.ids, np.concatenate([[0], *compress(sides, is_seam)]))
    numbers = np.zeros(regions.ids.max() + 1, np.uint32)
    numbers[np.sort(regions.ids[near & ~cut])] = np.arange(np.sum(near & ~cut)) + 1
    return numbers.take(found), np.column_stack([x, y])[cut].astype(np.intp)


def _checked(mask: Any, shape: tuple[int, int]) -> np.ndarray:
    if getattr(mask, "shape", None) != shape:
        got = f"an array of shape {mask.shape}" if hasattr(mask, "shape") else f"a {type(mask).__name__}"
        raise ValueError(f"The segmentation method must return one mask of its image's shape, {shape}, but gave {got}.")
    mask = np.asarray(mask)
    whole = mask.dtype.kind in "biu" or (mask.dtype.kind == "f" and np.all(np.isfinite(mask) & (mask == mask.round())))
    if not whole or mask.min() < 0:
        raise ValueError(
            "The segmentation method must return cell ids: whole numbers, with 0 for the background. "
            "If it gives probabilities, compare them with a threshold first."
        )
    largest = mask.max()
    if np.all((mask == 0) | (mask == largest)):  # one value for all cells marks the foreground
        return ndimage.label(mask)[0]
    if largest > mask.size:  # ids are used as indices
        mask = np.searchsorted(np.union1d(mask, np.zeros(1, mask.dtype)), mask)
    return mask.astype(np.intp)


def _place(offered: np.ndarray, window: np.ndarray, first_id: int) -> int:
    """Draw the offered cells that are not in the window yet, and return their number."""
    area, taken = np.bincount(offered.ravel()), window > 0
    old_ids, new_ids = window[taken], offered[taken]
    placed_ids, placed_area = np.unique(old_ids, return_counts=True)
    pairs, shared = np.unique((new_ids.astype(np.int64) << 32 | old_ids)[new_ids > 0], return_counts=True)
    new, old = np.divmod(pairs, 1 << 32)
    accepted = np.bincount(new, shared, len(area)) < area / 2
    accepted[new[shared > placed_area[np.searchsorted(placed_ids, old)] / 2]] = False
    accepted[0] = False
    ids = ((np.cumsum(accepted) + first_id - 1) * accepted).astype(window.dtype)
    np.copyto(window, ids.take(offered), where=~taken)
    return int(accepted.sum())


def _grow(nuclei: Any, distance: float, planes: Planes | None, scaling: Scaling, inner: Tile) -> np.ndarray:
    return grow(np.asarray(nuclei), distance, None if planes is None else scaling(planes)[1])[tuple(inner)]
