"""Segmenting a slide in overlapping tiles, and joining their cells into one mask."""

from collections.abc import Callable, Sequence
from itertools import compress
from typing import Any

import numpy as np
import zarr
from scipy import ndimage

from ..._utils.messages import progress
from ..._utils.parallel import run_tasks
from ..measure.sums import Regions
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
) -> tuple[Any, int, int]:
    """A compressed mask with ids from 1, the number of cells, and that of objects which no tile held whole.

    Each tile offers the whole cells whose centres lie in it or just outside. An offered cell that mostly covers, or is
    covered by, one that an earlier tile placed is the same cell, even where the two tiles drew it differently.
    """
    shape = image.shape[1:]
    tiles = [(tile, tile.grown(overlap, shape)) for tile in square_grid(shape, tile_size)]
    tasks = ((image_window(image, channels, wide), find_cells, tile, wide, overlap, shape) for tile, wide in tiles)
    offers = progress(run_tasks(_offer_cells, tasks, n_jobs), "Segmenting", len(tiles))
    mask, n_cells, cut_centres = _blank_mask(shape), 0, []
    for (_, wide), (offered, cut) in zip(tiles, offers, strict=True):
        cut_centres.append(cut)
        if offered.any():
            window = mask[tuple(wide)]
            n_cells += _place(offered, window, n_cells + 1)
            mask[tuple(wide)] = window
    x, y = np.concatenate(cut_centres).T
    return mask, n_cells, int(np.sum(mask.vindex[y, x] == 0)) if len(x) else 0


def grow_tiles(
    nuclei: Any, distance: float, image: Any, channels: Sequence[int], scaling: Scaling, n_jobs: int | None = None
) -> Any:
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
    mask = _blank_mask(shape)
    for (tile, _), cells in zip(tiles, progress(run_tasks(_grow, tasks, n_jobs), "Expanding", len(tiles)), strict=True):
        mask[tuple(tile)] = cells
    return mask


def _blank_mask(shape: tuple[int, int]) -> Any:
    return zarr.create_array(zarr.storage.MemoryStore(), shape=shape, dtype="uint32", chunks=(512, 512), fill_value=0)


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
    kept = np.sort(regions.ids[near & ~cut])
    numbered = np.where(np.isin(found, kept), np.searchsorted(kept, found) + 1, 0).astype(np.uint32)
    return numbered, np.column_stack([x, y])[cut].astype(np.intp)


def _checked(mask: Any, shape: tuple[int, int]) -> np.ndarray:
    if getattr(mask, "shape", None) != shape:
        got = f"an array of shape {mask.shape}" if hasattr(mask, "shape") else f"a {type(mask).__name__}"
        raise ValueError(f"The segmentation method must return one mask of its image's shape, {shape}, but gave {got}.")
    mask = np.asarray(mask)
    if mask.dtype.kind not in "biuf" or not np.all((mask >= 0) & np.isfinite(mask) & (mask == np.round(mask))):
        raise ValueError(
            "The segmentation method must return cell ids: whole numbers, with 0 for the background. "
            "If it gives probabilities, compare them with a threshold first."
        )
    # One value for all cells marks the foreground.
    is_binary = np.all((mask == 0) | (mask == mask.max()))
    return ndimage.label(mask)[0] if is_binary else mask.astype(np.int64)


def _place(offered: np.ndarray, window: np.ndarray, first_id: int) -> int:
    """Draw the offered cells that are not in the window yet, and return their number."""
    area = np.bincount(offered.ravel())
    placed_ids, placed_area = np.unique(window[window > 0], return_counts=True)
    both = (offered > 0) & (window > 0)
    (new, old), shared = np.unique(np.stack([offered[both], window[both]]), axis=1, return_counts=True)
    accepted = np.bincount(new, shared, len(area)) < area / 2
    accepted[new[shared > placed_area[np.searchsorted(placed_ids, old)] / 2]] = False
    accepted[0] = False
    ids = ((np.cumsum(accepted) + first_id - 1) * accepted).astype(window.dtype)
    np.copyto(window, ids[offered], where=window == 0)
    return int(accepted.sum())


def _grow(nuclei: Any, distance: float, planes: Planes | None, scaling: Scaling, inner: Tile) -> np.ndarray:
    return grow(np.asarray(nuclei), distance, None if planes is None else scaling(planes)[1])[tuple(inner)]
