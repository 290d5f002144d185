import numpy as np
from matplotlib.axes import Axes

from .. import _keys, _results
from .._data import Data, get_table
from .._docs import shared_arguments
from . import _canvas, _columns, _wording


@shared_arguments
def confidence(
    data: Data,
    groupby: str | None = None,
    *,
    key: str = _keys.DEFAULT,
    table_key: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Show how sure the model is of the cells of each predicted type.

    A box holds the middle half of the cells, and its line 90% of them. Excluded cells are left out, and so are
    labelled ones, whose answers the model was told, unless there are no others.

    Parameters
    ----------
    data
    groupby
        Another ``obs`` column for the rows. With ``"sample"``, a badly stained one stands out.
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
    >>> adata.obs["ff_label"] = adata.obs["cell_type"].sample(300, random_state=0)
    >>> ff.tl.classify(adata)
    >>> ax = ff.pl.confidence(adata)
    """
    table = get_table(data, table_key)
    _results.calls(table, key)
    column = groupby or _keys.predicted(key)
    sure = table.obs[_keys.confidence(key)].to_numpy(dtype=np.float32, na_value=np.nan)
    if (unlabelled := _columns.unlabelled(table, key)).any():
        sure = np.where(unlabelled, sure, np.nan)
    groups = _columns.rows_by_group(_columns.counted_categories(table, column, key, "groupby"))
    groups = {name: rows[np.isfinite(sure[rows])] for name, rows in groups.items()}
    groups = {name: rows for name, rows in groups.items() if len(rows)}
    if not groups:
        raise ValueError(f"No cell of obs[{column!r}] has a confidence. Run ff.tl.classify or ff.tl.predict first.")
    low, lower, median, upper, high = np.transpose(
        [np.quantile(sure[rows], [0.05, 0.25, 0.5, 0.75, 0.95]) for rows in groups.values()]
    )
    names, y = list(groups), np.arange(len(groups))
    colors = list(_columns.palette(table, names, key, column).values())

    ax = _canvas.one_panel(ax, 5.6 + _canvas.room_for(names), 1.1 + max(_canvas.ROW * 1.15 * len(names), 1.2))
    ax.hlines(y, low, high, color=_canvas.MUTED, linewidth=1, zorder=1)
    ax.barh(y, upper - lower, 0.62, lower, color=colors, zorder=2)
    ax.vlines(median, y - 0.36, y + 0.36, color=_canvas.INK, linewidth=1.5, zorder=3, clip_on=False)
    ax.set_xlim(0, 1)
    _canvas.name_rows(ax, names, colors)
    _canvas.note_rows(
        ax, [f"{len(rows):,}" for rows in groups.values()], "Unlabelled cells" if unlabelled.any() else "Cells"
    )
    _canvas.share_axis(ax)
    expected = _results.record(table, key).get(_keys.EXPECTED_ACCURACY)
    title = "" if expected is None else _wording.expected(expected)
    x = "Confidence of the call (median, middle half, middle 90%)"
    x += "" if unlabelled.any() else "\nEvery cell is labelled, so new cells may get less"
    _canvas.describe(ax, title, x, _canvas.plain(_columns.heading(column, key)))
    return ax
