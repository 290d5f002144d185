"""The nuclear and membrane stains of a slide: which channels they are, and their range over the tissue."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise, product
from typing import Any

import numpy as np

from ..._utils.messages import progress
from ..._utils.parallel import run_tasks
from ..tiles import Tile, image_window, square_grid

Planes = Iterable[np.ndarray]

# Best first. A number may follow, for the cycle or the isotope.
_NUCLEAR_STAINS = (
    "dapi|hoechst|hoechst ?33342|draq|sytox?|topro|to pro",
    "(?:ds ?)?dna(?! pk)|iridium|ir ?19[13](?:di)?|19[13] ?ir",
    "histone ?h?3|hh3",
    "nuc|nuclei|nucleus|nuclear",
)
_PATCH = 256
_MOST_PATCHES = 24


def guess_nuclear(channels: Sequence[str]) -> str | None:
    """The first channel that is named like a nuclear stain, or the only channel."""
    words = {name: re.sub(r"[\W_]+", " ", name.casefold()) for name in channels if "phospho" not in name.casefold()}
    found = (name for stain in _NUCLEAR_STAINS for name in words if re.search(rf"\b(?:{stain})\d*\b", words[name]))
    return next(found, channels[0] if len(channels) == 1 else None)


@dataclass(frozen=True)
class Scaling:
    """Turns the channels in use into a nuclear stain and, if there is one, a membrane stain, from 0 to about 1."""

    n_nuclear: int
    low: np.ndarray
    high: np.ndarray

    @classmethod
    def fit(cls, patches: Sequence[np.ndarray], n_nuclear: int, percentile: float = 99.8) -> Scaling:
        """One scaling for all tiles: scaled alone, an empty tile would turn its noise into cells."""
        values = np.concatenate([patch.reshape(len(patch), -1) for patch in patches], axis=1)
        low, high = np.percentile(values, [1, percentile], axis=1)
        high = np.where(high > low, high, values.max(axis=1))
        return cls(n_nuclear, low, np.where(high > low, high, low + 1))

    def __call__(self, planes: Planes) -> np.ndarray:
        """The stains (one or two, y, x) of a window."""
        scaled = (_finite(planes) - self.low[:, None, None]) / (self.high - self.low)[:, None, None]
        parts = scaled[: self.n_nuclear], scaled[self.n_nuclear :]
        return np.stack([part.mean(axis=0, dtype=np.float32) for part in parts if len(part)])


def tissue_patches(image: Any, channels: Sequence[int], n_jobs: int | None = None) -> list[np.ndarray]:
    """A few patches (channel, y, x), spread over where the first channel shows tissue."""
    tiles = square_grid(image.shape[1:], 8 * _PATCH)
    tasks = ((image_window(image, channels[:1], tile), tile) for tile in tiles)
    surveyed = progress(run_tasks(_contrasts, tasks, n_jobs), "Finding tissue", len(tiles))
    places, contrast = zip(*(pair for found in surveyed for pair in found), strict=True)
    tissue = np.flatnonzero(np.array(contrast) >= 0.3 * np.sort(contrast)[-1 - len(contrast) // 200])
    chosen = tissue[np.unique(np.linspace(0, len(tissue) - 1, _MOST_PATCHES).astype(int))]
    return list(run_tasks(_finite, ((image_window(image, channels, places[i]),) for i in chosen), n_jobs))


def _finite(planes: Planes) -> np.ndarray:
    floats = np.array(list(planes), dtype=np.float32)
    return floats if np.isfinite(floats).all() else np.nan_to_num(floats, posinf=0, neginf=0)


def _contrasts(planes: Planes, tile: Tile) -> list[tuple[Tile, float]]:
    (plane,) = _finite(planes)
    corner = Tile(*(slice(-s.start, None) for s in tile))
    edges = (np.linspace(0, n, max(1, round(n / _PATCH)) + 1).astype(int).tolist() for n in tile.shape)
    patches = [Tile(slice(*ys), slice(*xs)) for ys, xs in product(*map(pairwise, edges))]
    return [(patch.within(corner), float(plane[tuple(patch)].std())) for patch in patches]
