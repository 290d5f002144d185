"""A map of each sample, large enough to read, and all together small enough to send."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib.colors import to_rgba_array
from PIL import Image

from ... import pl
from ..._cells import obs
from ..._cells.colors import store_categories
from ..._utils import keys
from ..._utils.messages import progress
from .._common import canvas, columns
from .parts import Maps, encoded, pixels

MOST_MAPS = 200
_BYTES = 9_000_000
_INCHES, _PIXELS = 5, 1000


def draw_maps(table: AnnData, key: str, library_key: str | None, level: int | None, samples: list[str]) -> Maps:
    """Each map is as fine as its share of the bytes allows."""
    calls = columns.counted_categories(table, keys.cell_type(key), key, "key", level)
    palette = columns.palette(table, calls.categories, key)
    colors = to_rgba_array([*palette.values(), "white", canvas.FAINT, canvas.INK, canvas.MUTED])[:256, :3]
    flat = Image.new("P", (1, 1))
    flat.putpalette((255 * colors).round().astype(np.uint8).tobytes())
    xy, by_sample = obs.positions(table), columns.rows_by_group(obs.samples(table, library_key))
    units, pictures = table.obs.filter([keys.SPATIAL_UNIT]), {}
    for name in progress(samples, "Drawing the maps"):
        rows = by_sample[name]
        one = AnnData(
            obs=units.iloc[rows].set_axis(pd.RangeIndex(len(rows)).astype(str)), obsm={keys.SPATIAL: xy[rows]}
        )
        store_categories(one, keys.cell_type(), calls[rows], palette)
        fine = _drawn(one)
        for side in np.geomspace(_PIXELS, 250, 8):
            size = [max(1, round(length * side / _PIXELS)) for length in fine.size]
            # Only the types' own colours: blends would make it several times larger, and be taken for other types.
            pictures[name] = encoded(
                fine.resize(size, Image.Resampling.NEAREST).quantize(palette=flat, dither=Image.Dither.NONE)
            )
            if len(pictures[name]) <= _BYTES / len(samples):
                break
    return Maps(pictures, palette)


def _drawn(one: AnnData) -> Image.Image:
    width, height = np.nanmax(one.obsm[keys.SPATIAL], axis=0) - np.nanmin(one.obsm[keys.SPATIAL], axis=0) + 1e-9
    tall = _INCHES * float(np.clip(height / width, 0.2, 1.4))
    with plt.ioff(), plt.rc_context({"patch.antialiased": False}):
        figure = plt.figure(figsize=(_INCHES, tall + 0.3))
        try:
            ax = figure.add_axes((0, 0.3 / (tall + 0.3), 1, tall / (tall + 0.3)))
            pl.spatial(one, keys.cell_type(), ax=ax)
            ax.set_title("")
            if legend := ax.get_legend():
                legend.remove()
            return pixels(figure, _PIXELS / _INCHES)
        finally:
            plt.close(figure)
