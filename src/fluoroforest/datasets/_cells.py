"""A simulated table of cells, without pixels."""

import numpy as np
import pandas as pd
from anndata import AnnData

from .._cells.kinds import is_control
from .._utils import keys
from .._utils.docs import shared_arguments
from ._architecture import Core, grow_cores
from ._biology import MEMBRANE, NUCLEUS, TYPES, Panel, express, make_panel, stain, true_states
from ._segmentation_errors import spoil_means

NOT_A_CELL = len(TYPES)
_CELLS_AT_ONCE = 1 << 14


@shared_arguments
def cells(
    n_cells: int = 3000,
    *,
    n_samples: int = 3,
    n_markers: int | None = None,
    not_cells: float = 0,
    rng: int | np.random.Generator | None = 0,
) -> AnnData:
    """Simulate a table of cells, quickly and at any size.

    The tissue is that of :func:`~fluoroforest.datasets.tissue`, but spillover and noise are added to each cell's
    means, and no pixel is drawn.

    Parameters
    ----------
    n_cells
        The number of cells in all samples together.
    n_samples
        The number of cores. Each has its own make-up and staining.
    n_markers
        The size of the panel: 23 by default, of which the last is a blank. Further markers tell little about type.
    not_cells
        The share of objects that are segmentation errors, half of them fragments and half merged cells. Their true
        type is "Not a cell".
    rng

    Returns
    -------
    Raw float32 intensities in ``X``, the true types in ``obs["cell_type"]``, and ``obs["image"]``, ``obs["cell_id"]``,
    ``obs["sample"]``, ``obs["area"]``, ``obs["spatial_unit"]``, ``obsm["spatial"]`` and ``var["ff_feature"]``.
    The true states are in ``obs["true_Ki67"]``, ``obs["true_PD-1"]`` and ``obs["true_PD-L1"]``.

    Examples
    --------
    >>> import fluoroforest as ff
    >>> ff.datasets.cells(10_000, n_markers=30).shape
    (10000, 30)
    """
    panel = make_panel(n_markers)
    grown = list(grow_cores(n_cells, n_samples, rng))
    cores = [core for core, _ in grown]
    sizes = [len(core.types) for core in cores]
    values = np.empty((n_cells, len(panel.names)), dtype=np.float32)
    markers_on, areas = [], [np.round(18 * core.radius) for core in cores]
    for (core, own), rows, area in zip(grown, np.split(values, np.cumsum(sizes)[:-1]), areas, strict=True):
        markers_on.append(_measure(core, panel, own, out=rows))
        core.types[spoil_means(rows, area, panel.compartment == NUCLEUS, not_cells, own)] = NOT_A_CELL

    sample = pd.Categorical.from_codes(np.repeat(np.arange(n_samples), sizes), [core.name for core in cores])
    obs = pd.DataFrame(
        {
            keys.IMAGE: sample,
            keys.CELL_ID: np.concatenate([np.arange(1, size + 1) for size in sizes]),
            keys.SAMPLE: sample.copy(),
            keys.AREA: np.concatenate(areas),
            keys.SPATIAL_UNIT: pd.Categorical.from_codes(np.zeros(n_cells, dtype=np.int8), [keys.PIXELS]),
            keys.GIVEN_TYPE: type_names(np.concatenate([core.types for core in cores])),
            **true_states(panel, np.concatenate(markers_on)),
        },
        index=[f"{core.name}_{i + 1}" for core in cores for i in range(len(core.types))],
    )
    var = pd.DataFrame({keys.FEATURE: [not is_control(name) for name in panel.names]}, index=panel.names)
    positions = np.concatenate([np.column_stack([core.x, core.y]) for core in cores])
    return AnnData(values, obs=obs, var=var, obsm={keys.SPATIAL: positions})


def type_names(types: np.ndarray) -> pd.Categorical:
    """The names of simulated cells' types, with no unused category."""
    return pd.Categorical.from_codes(types, [*TYPES, keys.NOT_A_CELL]).remove_unused_categories()


def _measure(core: Core, panel: Panel, rng: np.random.Generator, out: np.ndarray) -> np.ndarray:
    """Fill `out` with the cells' means. Returns which markers are on in each cell."""
    is_on = np.empty(out.shape, dtype=bool)
    brightness, background = stain(panel, rng)
    # Membranes touch, so their markers spill most.
    leak = np.select([panel.compartment == NUCLEUS, panel.compartment == MEMBRANE], [0.25, 1], 0.7)
    spilled = (panel.levels * panel.share_positive * leak).astype(np.float32)
    for start in range(0, len(out), _CELLS_AT_ONCE):
        rows = slice(start, start + _CELLS_AT_ONCE)
        signal, is_on[rows] = express(panel, core.types[rows], rng)
        for neighbour in core.neighbour_types[rows].T:
            signal += spilled[neighbour] * rng.exponential(0.18, (len(signal), 1)).astype(np.float32)
        signal += background * rng.lognormal(0, 0.3, (len(signal), 1)).astype(np.float32)  # autofluorescence
        signal += 0.05 * np.sqrt(signal) * rng.standard_normal(signal.shape, dtype=np.float32)
        out[rows] = np.maximum(signal, 0) * brightness
    return is_on
