import math
from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from .. import get
from .._cells.table import Data
from .._classify.comparison import by_patient, heading
from .._utils import keys
from .._utils.docs import shared_arguments
from ._common import canvas, columns

_COLORS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9")
_WIDTH = 11.5


@shared_arguments
def comparison(
    data: Data | pd.DataFrame,
    cell_types: str | Sequence[str] | None = None,
    *,
    groupby: str | Sequence[str] | None = None,
    of: str | Sequence[str] | None = None,
    level: int | None = None,
    state: str | None = None,
    key: str = keys.DEFAULT,
    table_key: str | None = None,
    ax: canvas.Panels = None,
) -> Figure:
    """Show every patient as a point, in a panel for each type. Bars are means, and lines join a patient's points.

    Parameters
    ----------
    data
        An AnnData or a SpatialData after :func:`~fluoroforest.tl.compare`, or the frame of a comparison.
    cell_types
        The types to show; by default all, the clearest difference first.
    groupby, of
        Which comparison; by default the latest.
    level
    state
    key
    table_key
    ax
        Where to draw: one Axes, or one for each type.

    Returns
    -------
    The Figure.

    Examples
    --------
    >>> import fluoroforest as ff
    >>> cells = ff.datasets.cells(n_samples=6)
    >>> ff.tl.classify(cells, label_key="cell_type")
    >>> cells.obs["arm"] = cells.obs["sample"].isin(["core1", "core2", "core3"]).map({True: "A", False: "B"})
    >>> ff.tl.compare(cells, groupby="arm")
    >>> figure = ff.pl.comparison(cells)
    """
    if not isinstance(data, pd.DataFrame):
        data = get.comparison(data, groupby=groupby, of=of, level=level, state=state, key=key, table_key=table_key)
    elif "patients" not in data.attrs:
        raise ValueError("This frame is not the result of a comparison. Run ff.tl.compare first.")
    types, groups, points = columns.chosen(cell_types, data.index, "cell_types"), data.attrs["groups"], by_patient(data)

    slanted = canvas.room_for(groups) > 1.2
    width = max(0.7 + 0.6 * len(groups), min(canvas.room_for(types), 2.4) + 0.3)
    across = max(1, min(len(types), int(_WIDTH // width)))
    height = 2.3 + 0.6 * canvas.room_for(groups) * slanted
    size = max(width * across + 0.3, 3.4), height * math.ceil(len(types) / across) + 0.3
    panels = canvas.panels(ax, len(types), across, size, gap=0.5)
    for name, panel in zip(types, panels, strict=True):
        own = points[points["cell_type"] == name].pivot(index="patient", columns="group", values="share")
        _points(panel, own.reindex(columns=groups), slanted)
        canvas.describe(panel, f"{canvas.plain(name)}\n{_verdict(data.loc[name])}")
        panel.title.set(fontsize=canvas.FONT, fontweight="bold" if data.loc[name, "q"] < 0.05 else "normal")
    figure = canvas.figure_of(panels[0])
    if ax is None:
        figure.suptitle(heading(data.attrs["question"]).replace("$", r"\$"), fontsize=canvas.FONT + 1, wrap=True)
    return figure


def _points(ax: Axes, shares: pd.DataFrame, slanted: bool) -> None:
    x = np.arange(shares.shape[1]) + np.random.default_rng(0).uniform(-0.18, 0.18, (len(shares), 1))
    if (repeated := (shares.count(axis=1) > 1).to_numpy()).any():
        ax.plot(x[repeated].T, shares[repeated].to_numpy().T, color="#bbbbbb", linewidth=0.6, zorder=1)
    for i, values in enumerate(shares.to_numpy().T):
        seen, color = np.isfinite(values), _COLORS[i % len(_COLORS)]
        ax.scatter(x[seen, i], values[seen], s=14, color=color, alpha=0.8, linewidths=0, zorder=2, clip_on=False)
    places = np.arange(shares.shape[1])
    ax.hlines(shares.mean(), places - 0.3, places + 0.3, color=canvas.INK, linewidth=1.5, zorder=3)
    names = [f"{canvas.plain(name)}{' ' if slanted else chr(10)}({n})" for name, n in shares.count().items()]
    ax.set_xticks(places, names, rotation=35 * slanted, ha="right" if slanted else "center", rotation_mode="anchor")
    ax.set(xlim=(-0.5, len(places) - 0.5), ylim=(0, None))
    ax.yaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))
    ax.yaxis.set_major_formatter(lambda share, _: f"{100 * share:g}%")


def _verdict(row: pd.Series) -> str:
    return "not tested" if np.isnan(row["q"]) else "q < 0.001" if row["q"] < 0.001 else f"q = {row['q']:.2g}"
