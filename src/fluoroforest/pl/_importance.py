import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from .. import get
from .._cells.table import Data, get_table
from .._labels.type_tree import TypeTree
from .._utils import keys
from .._utils.docs import shared_arguments
from ._common import canvas, columns
from ._common.profiles import by_peak


@shared_arguments
def importance(
    data: Data,
    *,
    n_markers: int | None = None,
    level: int | None = None,
    key: str = keys.DEFAULT,
    table_key: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Show which markers the model relies on for each type.

    A marker can matter by its absence: :func:`marker_panel` shows the direction.

    Parameters
    ----------
    data
    n_markers
        Show only the markers that are among some type's top `n_markers`.
    level
    key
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
    >>> ff.tl.classify(adata, label_key="cell_type")
    >>> ax = ff.pl.importance(adata)
    """
    table = get_table(data, table_key)
    if n_markers is not None and n_markers < 1:
        raise ValueError(f"n_markers={n_markers} leaves nothing to draw. Give a positive number, or None for all.")
    model = get.model(table, key=key)
    shares = pd.DataFrame(model.importance, model.cell_types, model.markers).loc[columns.in_order(model.cell_types)]
    if level is not None:
        shares = shares.groupby([TypeTree.of(table).at_level(name, level) for name in shares.index]).mean()
    if n_markers is not None:
        shares = shares.loc[:, (shares.rank(axis=1, ascending=False, method="first") <= n_markers).any()]
    ax = canvas.heatmap(ax, by_peak(shares), columns.palette(table, shares.index, key), cmap="Purples", vmin=0)
    canvas.colorbar(ax, ax.images[-1], "Importance for the type", format=PercentFormatter(1, decimals=0))
    return ax
