"""Sparing a round of `tl.sample` the checks of scale and stains that the last round made."""

import zlib
from dataclasses import replace

import numpy as np
from anndata import AnnData

from .._cells import obs
from .._cells.matrix import marker_values
from .._cells.stains import decided
from .._cells.table import CellTable
from .._utils import keys
from .features import Features
from .stains import Stains

_CELLS_COMPARED = 2_000

# Without its table, so that the table can be freed.
_last: dict[tuple[object, ...], tuple[Features, Stains]] = {}


def features_for_round(cells: CellTable) -> Features:
    """`Features.to_train`, from memory if the table looks the same.

    Only some cells are compared, which is enough to choose cells by. Calls never rest on it.
    """
    signature = _signature(cells)
    if (known := _last.get(signature)) is None:
        space = Features.to_train(cells)
        known = replace(space, cells=CellTable(AnnData())), space.stains
        _last.clear()
        _last[signature] = known
    space = replace(known[0], cells=cells)
    vars(space)["stains"] = known[1]
    return space


def _signature(cells: CellTable) -> tuple[object, ...]:
    table, markers = cells.table, cells.markers
    rows = np.arange(0, table.n_obs, table.n_obs // _CELLS_COMPARED + 1)
    layers = [cells.layer, *([keys.RAW] if keys.RAW in table.layers else [])]
    arrays = [cells.samples.codes, obs.excluded(table), *(marker_values(table, markers, name, rows) for name in layers)]
    verdicts = decided(table, list(cells.samples.categories), markers)
    return (id(table), *layers, *markers, *verdicts.ravel(), *(zlib.crc32(array.tobytes()) for array in arrays))
