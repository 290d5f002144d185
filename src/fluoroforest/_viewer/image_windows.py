"""Windows of an image as the page wants them: small, at the scale on screen, one byte a pixel."""

from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd
from scipy import ndimage

from .._imaging.pyramid import block_means, read_shrunk, step_to_fit
from .._imaging.slide import Slide
from .samples import Tissue

MOST_BYTES = 64 * 1024**2
_THUMBNAIL_SIDE = 2048
_COARSEST_MASK = 2


class Pixels:
    """The images behind a tissue. Channels go by name, so that the images may order them differently."""

    def __init__(self, tissue: Tissue) -> None:
        self.tissue = tissue
        self._slides = {place.slide.name: place.slide for place in tissue.places if place.slide is not None}
        self.channels = list(dict.fromkeys(name for slide in self._slides.values() for name in slide.channels))
        self._thumbnail = lru_cache(maxsize=24)(self._thumbnail_of)
        self._rows_by_id = lru_cache(maxsize=64)(self._index_cells)

    def window(
        self, slide: Slide, box: list[int], step: int, channels: list[int], blur: float, mask: bool
    ) -> tuple[dict[str, Any], list[bytes]]:
        """The `box` (left, top, width, height, in units of `step` pixels) of some channels, and its cells' rows.

        A byte ``b`` stands for ``low + (high - low) * (b / 255) ** 2``, which keeps the detail of dim signal.
        """
        left, top, width, height = box
        if min(width, height, step) < 1 or width * height * (len(channels) + 4) > MOST_BYTES or step > 2**16:
            raise ValueError(f"A window of {width} × {height} pixels in {len(channels)} channels cannot be shown.")
        names = [self.channels[channel] for channel in channels]
        present = np.array([name in slide.channels for name in names], dtype=bool)
        planes = np.zeros((len(names), height, width), np.float32)
        if present.any():
            planes[present] = self.read(
                slide, box, step, [slide.channels.index(n) for n in names if n in slide.channels], blur
            )
        low, high = planes.min(axis=(1, 2), keepdims=True), planes.max(axis=(1, 2), keepdims=True)
        coded = (255 * np.sqrt((planes - low) / np.maximum(high - low, 1e-30)) + 0.5).astype(np.uint8)
        ranges = [
            pair if is_there else None
            for pair, is_there in zip(np.hstack([low, high])[..., 0].tolist(), present, strict=True)
        ]
        buffers = [coded.tobytes()]
        if mask and slide.mask is not None and step <= _COARSEST_MASK:
            ids = slide.read_mask(slice(top * step, (top + height) * step), slice(left * step, (left + width) * step))
            buffers.append(self._rows(slide, ids[::step, ::step]).tobytes())
        return {"ranges": ranges}, buffers

    def read(self, slide: Slide, box: list[int], step: int, channels: list[int], blur: float) -> np.ndarray:
        """Float pixels of the slide's own `channels`, each the mean of `step`² at full resolution."""
        coarse = step_to_fit(max(slide.shape), _THUMBNAIL_SIDE)
        if 1 < coarse <= step and slide.levels[-1].shape[2] * coarse > 2 * slide.shape[1]:
            # No level is coarse enough, and reading the whole image at each pan would take seconds.
            planes = [self._thumbnail(slide.name, channel, coarse) for channel in channels]
            return np.concatenate([block_means(plane, [0], box, step / coarse) for plane in planes])
        pixels = read_shrunk(slide, channels, box, step)
        return ndimage.gaussian_filter(pixels, (0, blur / step, blur / step)) if blur / step > 0.3 else pixels

    def _thumbnail_of(self, name: str, channel: int, step: int) -> np.ndarray:
        slide = self._slides[name]
        return read_shrunk(slide, [channel], [0, 0, *(-(-side // step) for side in slide.shape[::-1])], step)

    def _rows(self, slide: Slide, ids: np.ndarray) -> np.ndarray:
        """Mask ids as rows of the table. The background is -1, and objects without a row are lower."""
        index, rows = self._rows_by_id(slide.name)
        codes, found = pd.factorize(ids.ravel())
        at = index.get_indexer(found.astype(np.int64))
        return np.where(found == 0, -1, np.where(at >= 0, rows[at], -2 - np.arange(len(found)))).astype("<i4")[codes]

    def _index_cells(self, name: str) -> tuple[pd.Index, np.ndarray]:
        rows = np.concatenate([place.rows for place in self.tissue.places if place.slide is self._slides[name]])
        ids, first = np.unique(self.tissue.mask_ids[rows], return_index=True)
        index = pd.Index(ids)
        index.get_indexer([0])  # builds its hash table, which is not safe from two threads at once
        return index, rows[first]
