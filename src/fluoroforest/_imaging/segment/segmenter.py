"""From a slide to its masks, by any method."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ..._utils.messages import log, warn
from ..objects import find_objects
from ..packed import PackedMask
from ..slide import Slide
from ..tiles import is_one_block
from .cellpose_stardist import Network
from .nuclear_channels import Planes, Scaling, tissue_patches
from .stitch import grow_tiles, segment_tiles
from .watershed import Watershed

METHODS = ("watershed", "cellpose", "stardist")
Method = str | Callable[..., Any]

_OVERLAP = 96
_STARDIST_DIAMETER = 25
"""Roughly the size of the nuclei that its fluorescence model learnt from."""


class Segmented(NamedTuple):
    """The cells, the nuclei if the cells were grown from them, and the sizes that were used."""

    cells: PackedMask
    nuclei: PackedMask | None
    diameter: float | None
    expand: float


@dataclass
class Segmenter:
    """A method with its settings, which mean what they do in :func:`~fluoroforest.pp.segment`."""

    method: Method
    diameter: float | None
    expand: float | None
    model: Any
    options: Mapping[str, Any]
    tile_size: int
    overlap: int | None
    n_jobs: int | None

    def __post_init__(self) -> None:
        sized: dict[str, float] = {}
        if self.diameter:
            sized = (
                {"diameter": self.diameter}
                if self.method == "cellpose"
                else {"scale": _STARDIST_DIAMETER / self.diameter}
            )
        library = self.method if isinstance(self.method, str) and self.method != "watershed" else None
        self._network = Network(library, self.model, {**sized, **self.options}) if library else None

    def __call__(self, slide: Slide, nuclear: Sequence[str], membrane: Sequence[str]) -> Segmented:
        """The masks of a slide."""
        image, channels = slide.levels[0], [list(slide.channels).index(name) for name in (*nuclear, *membrane)]
        if is_one_block(image):  # it would be decoded whole for every tile
            image, channels = np.asarray(image[channels, :, :]), list(range(len(channels)))
        patches = tissue_patches(image, channels, self.n_jobs)
        scaling = Scaling.fit(patches, len(nuclear), 99 if self.method == "cellpose" else 99.8)  # as each was trained

        find: Callable[[Planes], np.ndarray]
        diameter, n_jobs = self.diameter, self.n_jobs
        if callable(self.method):
            find = partial(_on_raw_pixels, partial(self.method, **self.options))
            n_jobs = n_jobs or 1  # it may not be safe on threads
        elif self._network is not None:
            find = partial(_on_stains, self._network, scaling)
        else:
            watershed = Watershed.fit([scaling(patch)[0] for patch in patches], diameter)
            find, diameter = partial(_on_stains, watershed, scaling), watershed.diameter
        overlap = self.overlap or (max(32, int(5 * diameter)) if diameter else _OVERLAP)
        mask, n_cells, n_cut = segment_tiles(image, channels, find, self.tile_size, overlap, n_jobs)

        size = f", about {diameter:.1f} pixels across" if diameter and not self.diameter else ""
        log.info("Found %s cells in %r from %s%s.", f"{n_cells:,}", slide.name, ", ".join([*nuclear, *membrane]), size)
        if n_cut:
            warn(
                f"{n_cut:,} objects of {slide.name!r} are too large for any tile to hold whole, and were left out. "
                f"If they are cells, raise overlap= from {overlap}."
            )
        expand = self._usual_expansion(mask, diameter, bool(membrane)) if self.expand is None else self.expand
        if not expand:
            return Segmented(mask, None, diameter, 0)
        if self.expand is None:
            log.info("Grew each nucleus by up to %.1f pixels, to take in membrane markers.", expand)
        cells = grow_tiles(mask, expand, image, channels, scaling, self.n_jobs)
        return Segmented(cells, mask, diameter, expand)

    def _usual_expansion(self, mask: PackedMask, diameter: float | None, has_membrane: bool) -> float:
        """A bare nucleus misses membrane markers. Growing far takes in the neighbours', unless a stain stops it."""
        if callable(self.method) or (self.method == "cellpose" and has_membrane):
            return 0
        if diameter is None:
            area = find_objects(mask)["area"]
            diameter = 2 * np.sqrt(area.median() / np.pi) if len(area) else 0
        return max(1.0, float(diameter) / (2 if has_membrane else 4))


def _on_stains(find: Callable[[np.ndarray], np.ndarray], scaling: Scaling, planes: Planes) -> np.ndarray:
    return find(scaling(planes))


def _on_raw_pixels(find: Callable[[np.ndarray], np.ndarray], planes: Planes) -> np.ndarray:
    image = np.array(list(planes))
    return find(image[0] if len(image) == 1 else image)
