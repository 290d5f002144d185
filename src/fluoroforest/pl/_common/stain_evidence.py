"""One marker in some samples, side by side: its values against those expected, and a picture."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ..._cells import obs
from ..._cells.matrix import marker_values
from ..._cells.stains import required_stains
from ..._cells.table import CellTable, Data, get_table
from ..._classify.features import Features
from ..._classify.stains import likeliest_positives, most_crowded, witnesses
from ..._imaging.slide import Slide
from ..._labels import snapshots
from ..._learning.model import from_stored
from ..._tissue.locate import locate_cells, open_slides
from ..._utils import keys
from . import canvas, composite

_EXPECTED, _OTHER = "#d55e00", "#9aa5ad"
_WINDOW = 256


def draw_evidence(
    data: Data, table_key: str | None, key: str, marker: str, verdicts: Mapping[str, str], ax: canvas.Panels
) -> Figure:
    """A column for each of the samples in `verdicts`, all on the same scale."""
    table = get_table(data, table_key)
    record, model = required_stains(table, key), from_stored(snapshots.load(table, keys.MODEL, key), f"uns[{key!r}]")
    space = Features.of_model(CellTable(table, None, record.layer, record.library_key), model)
    drawn = witnesses(space.cells)
    rows = [drawn[space.cells.samples[drawn] == name] for name in verdicts]
    expected = [space.stains.reference.expected(space.scaled(some))[:, model.markers.index(marker)] for some in rows]
    likeliest = [likeliest_positives(e) for e in expected]
    values = [marker_values(table, [marker], space.layer, some)[:, 0] for some in rows]
    low, high = np.nanmin(pooled := np.concatenate([*values, [0]])), np.nanquantile(pooled, 0.998) or 1

    has_places, n = keys.SPATIAL in table.obsm, len(verdicts)
    axes = canvas.panels(ax, n * (1 + has_places), n, (max(4.2 * n, 5), 3.2 + 4.2 * has_places), 0.3)
    span = np.concatenate([*expected, [0]]).min() - 0.1, np.concatenate([*expected, [0]]).max() + 0.1
    for panel, (name, verdict), x, y, top in zip(axes, verdicts.items(), expected, values, likeliest, strict=False):
        panel.scatter(x, y.clip(max=high), 4, _OTHER, linewidths=0, rasterized=True)
        panel.scatter(x[top], y[top].clip(max=high), 9, _EXPECTED, linewidths=0, label="likeliest to be positive")
        panel.set(xlim=span, ylim=(low - 0.04 * (high - low), high + 0.04 * (high - low)))
        title = f"{canvas.plain(marker)} in {canvas.plain(name)}: {verdict}"
        canvas.describe(panel, title, "Expected from the other markers (z-score)", "Measured")
    axes[0].legend(loc="upper left", fontsize=canvas.FONT - 1, frameon=False)

    slides = open_slides(data, table_key) if has_places else {}
    places = locate_cells(data, table_key, slides) if slides else None
    tops = [some[top] for some, top in zip(rows, likeliest, strict=True)]
    if places is None or not _draw_pictures(axes[n:], slides, [places.iloc[top] for top in tops], marker):
        for panel, some, y in zip(axes[n:], rows, values, strict=False):
            order = np.argsort(y)
            xy = obs.positions(table)[some[order]]
            panel.scatter(xy[:, 0], xy[:, 1], 7, y[order], vmin=low, vmax=high, cmap="inferno", linewidths=0)
            panel.set(aspect="equal", xticks=[], yticks=[], facecolor="#444444")
            panel.invert_yaxis()
            canvas.describe(panel, x=f"Cells by their {canvas.plain(marker)}, on one scale")
    return canvas.figure_of(axes[0])


def _draw_pictures(axes: list[Axes], slides: Mapping[str, Slide], likeliest: list[pd.DataFrame], marker: str) -> bool:
    """Where each sample's likeliest positives crowd most. False if the images do not show them or the marker."""
    views = []
    for cells in (cells.dropna(subset=["image", "x", "y"]) for cells in likeliest):
        if not len(cells) or marker not in (slide := slides[image := cells["image"].mode()[0]]).channels:
            return False
        xy = cells.loc[cells["image"] == image, ["x", "y"]].to_numpy(float)
        centre = most_crowded(xy, _WINDOW / 3)
        corner = np.clip(centre - _WINDOW // 2, 0, np.maximum(np.array(slide.shape[::-1]) - _WINDOW, 0)).astype(int)
        names = list(dict.fromkeys(composite.with_nuclei([marker], slide.channels)))
        ys, xs = (slice(start, start + _WINDOW) for start in corner[::-1])
        views.append((slide.read(ys, xs, [list(slide.channels).index(name) for name in names]), xy - corner))
    high = max(composite.bright_limit(pixels[0]) for pixels, _ in views)
    for panel, (pixels, xy) in zip(axes, views, strict=True):
        limits = [(0, high), *((0, composite.bright_limit(plane)) for plane in pixels[1:])]
        panel.imshow(composite.blend(pixels, ["#ffffff", "#1030a0"][: len(pixels)], limits))
        panel.autoscale(False)
        panel.scatter(xy[:, 0], xy[:, 1], 220, facecolors="none", edgecolors=_EXPECTED, linewidths=0.8)
        panel.set(xticks=[], yticks=[])
        canvas.describe(panel, x=f"{canvas.plain(marker)} in white, at one contrast\nRinged: likeliest to be positive")
    return True
