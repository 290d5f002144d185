import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from .._cells import obs
from .._cells.matrix import choose_markers, raw_layer
from .._cells.table import Data, get_table
from .._classify.pca import marker_chunks
from .._utils import keys
from .._utils.docs import shared_arguments
from ._common import canvas, columns

_PASSED = "passed"
_PASSED_COLOR = "#b9c4cf"
_FLAG_COLORS = ("#e69f00", "#0072b2", "#d55e00", "#009e73", "#cc79a7", "#22303e", "#56b4e9", "#9a6324")
_MOST_SAMPLES = 40
_BINS = 50


@shared_arguments
def qc(
    data: Data,
    *,
    library_key: str | None = None,
    layer: str | None = None,
    table_key: str | None = None,
    ax: canvas.Panels = None,
) -> Figure:
    """Show the cells' size and signal, and which of them :func:`fluoroforest.pp.qc` flagged in each sample.

    Parameters
    ----------
    data
    library_key
        The ``obs`` column of samples. Of more than 40, those with the most flags are shown.
    layer
        Where to read the signal; by default ``layers["ff_raw"]``, else ``X``.
    table_key
    ax
        Three Axes, or one to hold all three panels.

    Returns
    -------
    The Figure.

    Examples
    --------
    >>> import fluoroforest as ff
    >>> sdata = ff.datasets.tissue()
    >>> ff.pp.qc(sdata)
    >>> figure = ff.pl.qc(sdata)
    """
    table = get_table(data, table_key)
    status = _status(table)
    reasons = list(status.categories[1:])
    colors = {_PASSED: _PASSED_COLOR} | {name: _FLAG_COLORS[i % len(_FLAG_COLORS)] for i, name in enumerate(reasons)}
    counts = columns.cross_counts(obs.samples(table, library_key), status)
    flagged = counts.div(counts.sum(axis=1), axis=0)[reasons]
    flagged = flagged.loc[flagged.sum(axis=1).sort_values(ascending=False, kind="stable").index[:_MOST_SAMPLES]]
    signal = _mean_signal(table, layer)
    area = pd.to_numeric(table.obs.get(keys.AREA, pd.Series(np.nan, table.obs_names)), errors="coerce")

    size = 11.5 + canvas.room_for(flagged.index), max(3.6, 1 + 0.17 * len(flagged))
    by_area, by_signal, by_sample = canvas.panels(ax, 3, 3, size, gap=0.4)
    _histogram(by_area, area.to_numpy(dtype=float, na_value=np.nan), status, colors, "Area")
    _histogram(by_signal, signal, status, colors, "Mean signal of the features")
    for name in reasons:
        start = flagged.cumsum(axis=1)[name] - flagged[name]
        by_sample.barh(np.arange(len(flagged)), flagged[name], 0.75, start, color=colors[name])
    by_sample.set_xlim(0, min(1, max(0.05, 1.05 * flagged.sum(axis=1).max())))
    canvas.name_rows(by_sample, list(flagged.index))
    canvas.share_axis(by_sample)
    title = f"The {len(flagged)} most flagged of {len(counts):,} samples" if len(flagged) < len(counts) else ""
    canvas.describe(by_sample, title if keys.QC in table.obs else "ff.pp.qc has not run", "Cells flagged")
    if keys.QC in table.obs and not reasons:
        by_sample.text(0.5, 0.5, "None", transform=by_sample.transAxes, ha="center", color=canvas.MUTED)
    if keys.QC in table.obs:
        totals = {f"{name} ({counts[name].sum():,})": color for name, color in colors.items()}
        canvas.side_legend(by_sample, canvas.dots(totals, "s"))
    return canvas.figure_of(by_sample)


def _status(table: AnnData) -> pd.Categorical:
    """Each cell's flag, or that it passed."""
    if not table.n_obs:
        raise ValueError("This table has no cells to draw.")
    if keys.QC not in table.obs:
        return pd.Categorical.from_codes(np.zeros(table.n_obs, dtype=np.int8), [_PASSED])
    flags = obs.as_names(table.obs[keys.QC])
    return flags.set_categories(list(dict.fromkeys([_PASSED, *flags.categories]))).fillna(_PASSED)


def _mean_signal(table: AnnData, layer: str | None) -> np.ndarray:
    markers = choose_markers(table)
    layer = raw_layer(table, layer)
    chunks = marker_chunks(table, markers, layer)
    return np.concatenate([chunk.sum(axis=1, where=np.isfinite(chunk)) for chunk in chunks]) / len(markers)


def _histogram(ax: Axes, values: np.ndarray, status: pd.Categorical, colors: dict[str, str], name: str) -> None:
    """One outline for each status, on a log scale of cells, where a handful of flagged ones still shows."""
    known = np.isfinite(values)
    values, codes = values[known].astype(float), status.codes[known]
    canvas.describe(ax, x=name, y="Cells")
    if not len(values):
        ax.text(0.5, 0.5, "Not measured", transform=ax.transAxes, ha="center", color=canvas.MUTED)
        ax.set(xticks=[], yticks=[])
        return
    logarithmic = values.min() >= 0 and values.max() > 10 * values.min()
    if logarithmic:
        values = np.log10(np.maximum(values, values[values > 0].min()))  # zeros join the lowest bin
    low, high = values.min(), values.max()
    margin = (0.05 * abs(high) or 1) * np.isclose(low, high, rtol=1e-4, atol=0)  # as where each cell sums to 100
    edges = np.linspace(low - margin, high + margin, _BINS + 1)
    steps = 10**edges if logarithmic else edges
    for code, color in enumerate(colors.values()):
        counts, _ = np.histogram(values[codes == code], _BINS, (edges[0], edges[-1]))
        ax.stairs(counts, steps, fill=code == 0, color=color, linewidth=1.2 * (code > 0))
    ax.set(xscale="log" if logarithmic else "linear", yscale="log", ylim=(0.7, None))
    if logarithmic and edges[-1] - edges[0] < 2.2:
        ax.xaxis.set_major_locator(LogLocator(subs=(1, 3)))
    elif not logarithmic:
        ax.locator_params(axis="x", nbins=5)
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,.10g}"))
        axis.set_minor_formatter(NullFormatter())
