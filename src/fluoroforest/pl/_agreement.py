import numpy as np
from matplotlib.axes import Axes

from .. import get
from .._cells.table import Data, get_table
from .._utils import keys
from .._utils.docs import shared_arguments
from ._common import canvas, columns

_PAIR_COLORS = "#0072b2 #d55e00 #009e73 #cc79a7 #e69f00 #56b4e9 #222222".split()  # apart for colour-blind eyes too
_PAIR_MARKERS = "osD^v"


@shared_arguments
def agreement(
    data: Data,
    *,
    level: int | None = None,
    audit: bool = False,
    state: str | None = None,
    label_key: str = keys.LABEL,
    key: str = keys.DEFAULT,
    table_key: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Show how well each pair of readers agrees, on all types and on each.

    Parameters
    ----------
    data
    level
    audit
        Use only the blind audit's cells that two readers called, and add the model as a reader.
    state
    label_key
    key
    table_key
    ax
        Where to draw.

    Returns
    -------
    The Axes. :func:`~fluoroforest.get.agreement` has the numbers.

    Examples
    --------
    >>> import fluoroforest as ff
    >>> adata = ff.datasets.cells(500)
    >>> truth = adata.obs["cell_type"].astype(str)
    >>> ff.pp.add_labels(adata, [truth[:200], truth[100:].replace("Treg", "CD4 T")], annotator=["A", "B"])
    >>> ax = ff.pl.agreement(adata)
    """
    table = get_table(data, table_key)
    overall, by_type = (
        get.agreement(table, by_type=by_type, level=level, audit=audit, state=state, label_key=label_key, key=key)
        for by_type in (False, True)
    )
    overall = overall[overall["n"] > 0]
    if not len(overall):
        raise ValueError(
            f"No {'audit cell' if audit else 'cell'} has been given a type by two readers. "
            "Choose Second reading under Queue in the viewer."
        )
    types = columns.in_order(by_type.index.unique("cell_type"))
    names = [
        f"{canvas.plain(first)} and {canvas.plain(second)}" + ("" if np.isnan(kappa) else f": kappa {kappa:.2f}")
        for (first, second), kappa in overall["kappa"].items()
    ]
    row_height = max(0.26, 0.1 * min(len(overall), 6))
    width = max(4.8 + canvas.room_for(types), 1.5 + canvas.room_for(types) + 0.08 * max(map(len, names)))
    ax = canvas.one_panel(ax, width, 1.4 + row_height * (len(types) + 1) + 0.2 * len(names))

    entries, counts = [], []
    for i, (pair, name) in enumerate(zip(overall.index, names, strict=True)):
        own = by_type.xs(pair, level=[0, 1]).reindex(types)
        color, marker = _PAIR_COLORS[i % len(_PAIR_COLORS)], _PAIR_MARKERS[i % len(_PAIR_MARKERS)]
        heights = np.arange(len(types) + 1) + 0.7 * ((i + 0.5) / len(overall) - 0.5)
        ax.scatter(
            [overall["agreement"].iloc[i], *own["agreement"]],
            heights,
            26,
            color,
            marker=marker,
            clip_on=False,
            zorder=3,
        )
        entries.append(canvas.dot(color, name, marker))
        counts.append([overall["n"].iloc[i], *own["n"].fillna(0)])
    for row in range(len(types) + 1):
        ax.axhline(row + 0.5, color=canvas.MUTED if row == 0 else canvas.FAINT, linewidth=0.6, zorder=1)
    ax.set_xlim(0, 1)
    canvas.name_rows(ax, ["All types", *types], ["none", *columns.palette(table, types, key).values()])
    spans = zip(np.min(counts, axis=0), np.max(counts, axis=0), strict=True)
    canvas.note_rows(ax, [f"{low:,.0f}" + f"–{high:,.0f}" * bool(high > low) for low, high in spans], "Cells")
    canvas.share_axis(ax)
    canvas.foot_legend(ax, entries, columns=1)
    canvas.describe(ax, f"Agreement between readers{' on the audit' * audit}", "Calls that the other reader matches")
    return ax
