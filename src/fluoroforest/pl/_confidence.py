import numpy as np
from matplotlib.axes import Axes

from .. import get
from .._cells import obs
from .._cells.table import Data, get_table
from .._labels import snapshots, states
from .._labels.type_tree import TypeTree
from .._utils import keys
from .._utils.docs import shared_arguments
from ._common import canvas, columns, wording


@shared_arguments
def confidence(
    data: Data,
    groupby: str | None = None,
    *,
    level: int | None = None,
    state: str | None = None,
    key: str = keys.DEFAULT,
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
    level
    state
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
    key = states.results_key(table, key, state)
    snapshots.calls(table, key)
    column = groupby or keys.predicted(key)
    sure = table.obs[keys.confidence(key)].to_numpy(dtype=np.float32, na_value=np.nan)
    if level is not None:
        lineages = TypeTree.of(table).recoded(obs.as_names(table.obs[keys.predicted(key)]), level)
        summed = get.probabilities(table, level=level, key=key).reindex(columns=lineages.categories)
        sure = summed.to_numpy(dtype=np.float32)[np.arange(table.n_obs), lineages.codes]
    if (unlabelled := columns.unlabelled(table, key)).any():
        sure = np.where(unlabelled, sure, np.nan)
    groups = columns.rows_by_group(columns.counted_categories(table, column, key, "groupby", level))
    groups = {name: rows[np.isfinite(sure[rows])] for name, rows in groups.items()}
    groups = {name: rows for name, rows in groups.items() if len(rows)}
    if not groups:
        raise ValueError(f"No cell of obs[{column!r}] has a confidence. Run ff.tl.classify or ff.tl.predict first.")
    low, lower, median, upper, high = np.transpose(
        [np.quantile(sure[rows], [0.05, 0.25, 0.5, 0.75, 0.95]) for rows in groups.values()]
    )
    names, y = list(groups), np.arange(len(groups))
    colors = list(columns.palette(table, names, key, column).values())

    ax = canvas.one_panel(ax, 5.6 + canvas.room_for(names), 1.1 + max(canvas.ROW * 1.15 * len(names), 1.2))
    ax.hlines(y, low, high, color=canvas.MUTED, linewidth=1, zorder=1)
    ax.barh(y, upper - lower, 0.62, lower, color=colors, zorder=2)
    ax.vlines(median, y - 0.36, y + 0.36, color=canvas.INK, linewidth=1.5, zorder=3, clip_on=False)
    ax.set_xlim(0, 1)
    canvas.name_rows(ax, names, colors)
    canvas.note_rows(
        ax, [f"{len(rows):,}" for rows in groups.values()], "Unlabelled cells" if unlabelled.any() else "Cells"
    )
    canvas.share_axis(ax)
    expected = wording.expected_now(table, key)
    title = "" if expected is None else wording.expected(expected)
    x = "Confidence of the call (median, middle half, middle 90%)"
    x += "" if unlabelled.any() else "\nEvery cell is labelled, so new cells may get less"
    canvas.describe(ax, title, x, canvas.plain(columns.heading(column, key)))
    return ax
