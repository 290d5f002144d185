import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba_array
from matplotlib.figure import Figure

from .. import get
from .._cells.stains import required_stains
from .._cells.table import Data, get_table
from .._utils import keys
from .._utils.docs import shared_arguments
from .._utils.messages import check_choice
from ._common import canvas
from ._common.stain_evidence import draw_evidence

_COLORS = {keys.OK: "#cfe3ee", keys.UNCLEAR: "#f2f2f2", keys.WEAK: "#f0b04a", keys.FAILED: "#b2182b"}
_SIGNS = {keys.UNCLEAR: ("?", "#999999"), keys.WEAK: ("w", canvas.INK), keys.FAILED: ("×", "white")}
_MOST_SAMPLES = 60


@shared_arguments
def stains(
    data: Data,
    sample: str | None = None,
    marker: str | None = None,
    *,
    beside: str | None = None,
    key: str = keys.DEFAULT,
    table_key: str | None = None,
    ax: canvas.Panels = None,
) -> Axes | Figure:
    """Show whether each marker worked in each sample or, given a sample and a marker, the evidence for that verdict.

    The evidence is the marker against what the other markers lead one to expect, and a picture of where it should be
    brightest, each beside a sample in which it worked. A table without images gets a map of its cells instead.

    Parameters
    ----------
    data
    sample
        The sample to look into.
    marker
        The marker to look into.
    beside
        The sample to compare with. By default a typical one in which the marker worked.
    key
    table_key
    ax
        Where to draw.

    Returns
    -------
    The Axes of the verdicts, which of a large study shows the 60 samples with the worst; or the Figure of the evidence.

    Examples
    --------
    >>> import fluoroforest as ff
    >>> adata = ff.datasets.cells()
    >>> ff.tl.classify(adata, label_key="cell_type")
    >>> ax = ff.pl.stains(adata)
    >>> figure = ff.pl.stains(adata, "core2", "CD8")
    """
    verdicts = get.stains(data, key=key, table_key=table_key)
    if sample is None and marker is None:
        return _draw_verdicts(verdicts, ax)
    check_choice("sample", sample, verdicts.index)
    check_choice("marker", marker, verdicts.columns)
    record = required_stains(get_table(data, table_key), key)
    contrast = record.frame(record.contrast).loc[verdicts.index, str(marker)]
    if np.isnan(contrast[sample]):
        raise ValueError(f"{marker} was not measured in {sample}, so there is nothing to show.")
    if beside is None:
        good = contrast[(verdicts[marker] == keys.OK) & (contrast.index != sample)]
        beside = str((good - 1).abs().idxmin()) if len(good) else None
    else:
        check_choice("beside", beside, verdicts.index)
    shown = {str(name): str(verdicts.loc[name, str(marker)]) for name in (sample, beside) if name is not None}
    return draw_evidence(data, table_key, key, str(marker), shown, ax)


def _draw_verdicts(verdicts: pd.DataFrame, ax: canvas.Panels) -> Axes:
    trouble = 100 * (verdicts == keys.FAILED).sum(axis=1) + (verdicts == keys.WEAK).sum(axis=1)
    shown = verdicts[verdicts.index.isin(trouble.nlargest(_MOST_SAMPLES).index)]
    height, width = shown.shape
    size = 0.2 * width + canvas.room_for(shown.index) + 1.4, 0.2 * height + canvas.room_for(shown.columns) + 0.6
    panel = canvas.panels(ax, 1, 1, (max(size[0], 4), max(size[1], 2)))[0]
    codes = pd.Index(_COLORS).get_indexer(pd.Index(shown.to_numpy().ravel())).reshape(shown.shape)
    colors = to_rgba_array(list(_COLORS.values()))[codes]
    panel.pcolormesh(np.arange(width + 1) - 0.5, np.arange(height + 1) - 0.5, colors, edgecolor="white", linewidth=0.5)
    for verdict, (sign, color) in _SIGNS.items():
        for row, column in np.argwhere(shown.to_numpy() == verdict):
            panel.text(column, row, sign, color=color, size=canvas.FONT - 2, ha="center", va="center")
    canvas.name_rows(panel, list(shown.index))
    canvas.name_columns(panel, list(shown.columns))
    panel.spines[:].set_visible(False)
    canvas.side_legend(panel, canvas.dots(_COLORS, "s"))
    canvas.describe(
        panel, "Stains" if height == len(verdicts) else f"Stains: the worst {height} of {len(verdicts):,} samples"
    )
    return panel
