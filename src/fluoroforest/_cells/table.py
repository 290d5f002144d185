"""The one place that tells AnnData from SpatialData, and resolves a call's arguments about its cells."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, TypeGuard

import pandas as pd
from anndata import AnnData

from .._utils.messages import listed, named
from . import obs
from .matrix import choose_markers

if TYPE_CHECKING:
    from spatialdata import SpatialData

type Data = AnnData | SpatialData


@dataclass(frozen=True)
class CellTable:
    """One table, with the markers, layer and samples that a call is about. It is made once and passed down."""

    table: AnnData
    named_markers: Sequence[str] | None = None
    layer: str | None = None
    library_key: str | None = None
    batch_key: str | None = None
    n_jobs: int | None = None

    @cached_property
    def markers(self) -> list[str]:
        """Those that the user named, else the table's default features."""
        return choose_markers(self.table, self.named_markers)

    @cached_property
    def samples(self) -> pd.Categorical:
        """The sample of every cell."""
        return obs.samples(self.table, self.library_key)


def is_spatialdata(data: object) -> TypeGuard[SpatialData]:
    """Whether `data` is a SpatialData, without paying for that import when it cannot be one."""
    module = sys.modules.get("spatialdata")
    return module is not None and isinstance(data, module.SpatialData)


def get_table(data: Data, table_key: str | None = None) -> AnnData:
    """The table of cells itself, not a copy. Of one from ``read_lazy``, ``obs`` and ``var`` are now in memory."""
    if isinstance(data, AnnData):
        for name in ("obs", "var"):
            if hasattr(frame := getattr(data, name), "to_memory"):
                detach(data)
                setattr(data, name, frame.to_memory())
        return data
    if not is_spatialdata(data):
        raise TypeError(f"Expected an AnnData or a SpatialData, but got {type(data).__name__}.")
    names = cell_tables(data) if table_key is None else list(data.tables)
    if not names:
        raise ValueError("This SpatialData has no table of cells yet. Make one with ff.pp.quantify(sdata).")
    if table_key is None:
        if len(names) > 1 and "table" not in names:
            raise ValueError(
                f"This SpatialData has several tables: {listed(names)}. Choose one with {named('table_key')}."
            )
        table_key = "table" if "table" in names else names[0]
    if table_key not in names:
        raise ValueError(f"There is no table {table_key!r}. The tables are {listed(names)}.")
    return data.tables[table_key]


def cell_tables(sdata: SpatialData) -> list[str]:
    """The names of the tables that hold cells. The MACSima reader's have no rows, and only describe channels."""
    return [name for name, table in sdata.tables.items() if table.n_obs or name == "table"]


def copy_if(copy: bool, data: Data) -> Data:
    """`data`, or a copy of it that shares its pixels but not its tables."""
    if not copy:
        return data
    if not is_spatialdata(data):
        return get_table(data).copy()
    return type(data)(
        images=dict(data.images),
        labels=dict(data.labels),
        points=dict(data.points),
        shapes=dict(data.shapes),
        tables={name: table.copy() for name, table in data.tables.items()},
        attrs=dict(data.attrs),
    )


def detach(table: AnnData) -> None:
    """Make a view a table of its own, so that storing results cannot reach its parent. Call before any write."""
    if table.is_view:
        table._init_as_actual(table.copy())
