"""Simulated tissue, from pixels to true types."""

import numpy as np
from spatialdata import SpatialData

from .._cells.kinds import is_control
from .._imaging.slide import Slide
from .._tissue.elements import build_spatialdata
from .._tissue.locate import attach_table
from .._tissue.quantify import measure_slides
from .._utils import keys
from .._utils.docs import shared_arguments
from ._architecture import PIXEL_SIZE, grow_cores
from ._biology import make_panel, true_states
from ._cells import NOT_A_CELL, type_names
from ._microscope import photograph
from ._segmentation_errors import spoil_masks


@shared_arguments
def tissue(
    n_cells: int = 3000,
    *,
    n_samples: int = 3,
    n_markers: int | None = None,
    not_cells: float = 0,
    rng: int | np.random.Generator | None = 0,
) -> SpatialData:
    """Simulate cores of a tumour, with images, masks and true cell types.

    Tumour nests have an inflamed margin and lie in stroma with vessels and lymphoid follicles. The twelve types range
    from a third of the cells to under 1%, and some differ in one marker, as Treg and CD4 T do. Signal spills between
    neighbours, masks are slightly off, pixels are noisy, and each core has its own make-up and staining.

    Parameters
    ----------
    n_cells
        The number of cells in all samples together. The pixels take about 15 kB a cell; for a table alone, use
        :func:`~fluoroforest.datasets.cells`.
    n_samples
        The number of cores, each in its own image.
    n_markers
        The size of the panel: 23 by default, from DAPI to a blank. Further markers tell little about type.
    not_cells
        The share of objects that are segmentation errors, half of them fragments and half merged cells. Their true
        type is "Not a cell".
    rng

    Returns
    -------
    Images ``core1``, ``core2``, …, the labels ``core1_cells`` and ``core1_nuclei`` for each, and a ``table`` as from
    :func:`~fluoroforest.pp.quantify`, with the true types in ``obs["cell_type"]`` and the true states in
    ``obs["true_Ki67"]``, ``obs["true_PD-1"]`` and ``obs["true_PD-L1"]``.

    Examples
    --------
    >>> import fluoroforest as ff
    >>> sdata = ff.datasets.tissue()
    >>> sdata["table"].shape
    (3000, 23)
    """
    panel, slides, types, markers_on = make_panel(n_markers), [], [], []
    for core, own in grow_cores(n_cells, n_samples, rng):
        image, mask, nuclei, is_on = photograph(core, panel, own)
        core.types[spoil_masks(mask, nuclei, not_cells, own) - 1] = NOT_A_CELL
        slides.append(Slide(core.name, panel.names, [image], mask, nuclei, PIXEL_SIZE))
        types.append(core.types)
        markers_on.append(is_on)
    table = measure_slides(slides, max_area=np.inf)
    table.var[keys.FEATURE] = [not is_control(name) for name in panel.names]
    table.obs[keys.GIVEN_TYPE] = type_names(np.concatenate(types))
    table.obs = table.obs.assign(**true_states(panel, np.concatenate(markers_on)))
    sdata = build_spatialdata(slides)
    attach_table(sdata, table)
    return sdata
