"""Reading back what a figure shows."""

import numpy as np
from matplotlib.colors import to_hex
from matplotlib.text import Text


def shown(text):
    return text.get_text().replace(r"\$", "$")


def texts(figure):
    return [shown(text) for text in figure.findobj(Text) if text.get_text()]


def rows(ax):
    return [shown(label) for label in ax.get_yticklabels()]


def columns(ax):
    return [shown(label) for label in ax.get_xticklabels()]


def row_colors(ax):
    swatches = [to_hex(tick.tick1line.get_markeredgecolor()) for tick in ax.yaxis.get_major_ticks()]
    return dict(zip(rows(ax), swatches, strict=True))


def legend(owner):
    found = owner.legends[0] if hasattr(owner, "legends") else owner.get_legend()
    return {shown(t): to_hex(h.get_color()) for t, h in zip(found.get_texts(), found.legend_handles, strict=True)}


def dots(ax):
    """The colour on top at each position."""
    return {
        tuple(xy): to_hex(color)
        for layer in ax.collections
        for xy, color in zip(layer.get_offsets().tolist(), layer.get_facecolors(), strict=True)
    }


def stored_colors(adata, column="ff_cell_type"):
    return dict(zip(adata.obs[column].cat.categories, adata.uns[f"{column}_colors"], strict=True))


def rendered_at(ax, points):
    """The colour that really appears at positions in the data."""
    ax.figure.canvas.draw()
    pixels = np.asarray(ax.figure.canvas.buffer_rgba())[::-1]
    return [to_hex(pixels[int(y), int(x)] / 255) for x, y in ax.transData.transform(points)]
