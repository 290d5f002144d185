import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from scipy.ndimage import gaussian_filter1d

from .._cells import results
from .._cells.table import CellTable, Data, get_table
from .._classify.states import StateFit, answers_used
from .._labels import states
from .._utils import keys
from .._utils.docs import shared_arguments
from .._utils.messages import listed
from ._common import canvas, columns

_BINS = 120
_HEIGHT = 0.78


@shared_arguments
def state(data: Data, *, state: str | None = None, table_key: str | None = None, ax: Axes | None = None) -> Axes:
    """Show each sample's signal in a state's marker, with the answers and the boundary that follows from them.

    Cells with no signal at all are negative, and are left out of the curves. With one state, `state` may be left out.

    Parameters
    ----------
    data
    state
    table_key
    ax
        Where to draw.

    Returns
    -------
    The Axes.

    Examples
    --------
    >>> import fluoroforest as ff
    >>> adata = ff.datasets.cells()
    >>> ff.pp.add_state(adata, "Ki67")
    >>> ax = ff.pl.state(adata, state="Ki67")
    """
    table = get_table(data, table_key)
    known = list(states.declared(table))
    marker = known[0] if state is None and len(known) == 1 else states.find(table, str(state))
    used = results.load_params(table, keys.state(marker)).get("predict", {})
    labels = answers_used(table, marker)
    fit = StateFit.of(CellTable(table, None, used.get("layer"), used.get("library_key")), labels)
    shown = fit.asked & np.isfinite(fit.signal)
    if not shown.any():
        raise ValueError(f"No cell that the state is asked of has any signal in {marker}.")
    low, high = np.quantile(fit.signal[shown], [0, 0.999])
    edges = np.linspace(low - 0.1, high + 0.1, _BINS + 1)
    x, colors = (edges[1:] + edges[:-1]) / 2, columns.palette(table, [keys.NEGATIVE, keys.POSITIVE], keys.DEFAULT)
    by_sample, notes, chance = columns.rows_by_group(fit.space.cells.samples), [], fit.chance()

    ax = canvas.one_panel(ax, 6 + canvas.room_for(by_sample), 1.5 + max(0.3 * len(by_sample), 1.5))
    for i, rows in enumerate(by_sample.values()):
        if not fit.asked[rows].any():
            notes.append("stain failed" if fit.failed[i] else "no cells")
            continue
        notes.append(f"{np.mean(chance[rows[fit.asked[rows]]] > 0.5):.1%} of {fit.asked[rows].sum():,}")
        density = gaussian_filter1d(np.histogram(fit.signal[rows[shown[rows]]], edges)[0] * 1.0, 2, mode="constant")
        floor, middle = i + _HEIGHT / 2, fit.boundary.middle[i]
        top = floor - _HEIGHT * density / max(density.max(), 1e-9)
        for name, side in ((keys.NEGATIVE, x <= middle + x[1] - x[0]), (keys.POSITIVE, x > middle)):
            ax.fill_between(x, floor, top, side, color=colors[name], alpha=0.45, linewidth=0)
            given = rows[labels.trainable[rows] & (labels.labels[rows] == name)]
            signal = fit.signal[given].clip(edges[0], edges[-1])
            ax.plot(signal, np.full(len(given), floor), "o", color=colors[name], markersize=4, mec="white", mew=0.4)
        ax.vlines(middle, floor, floor - _HEIGHT, color=canvas.INK, linewidth=1.2)
    canvas.name_rows(ax, list(by_sample))
    canvas.note_rows(ax, notes, "Positive")
    entries = [canvas.dot(colors[name], f"Answered {name}") for name in colors]
    canvas.foot_legend(ax, [*entries, Line2D([], [], color=canvas.INK, marker="|", linestyle="", label="Boundary")])
    among = f" in {listed(labels.question.within, 4)}" if labels.question.within else ""
    basis = f"from {n:,} answers" if (n := fit.rule.n_answers) else "provisional automatic gate"
    canvas.describe(ax, f"{canvas.plain(marker + among)}: {basis}", f"{canvas.plain(marker)} (scaled)")
    return ax
