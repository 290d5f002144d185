from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import Any, Literal, TypeAlias

import numpy as np
import pandas as pd
from anndata import AnnData

from .. import _keys, _obs
from .._data import Data, copy_if, detach, get_table
from .._labelling import set_labels
from .._messages import check_choice, log
from .._tables.label_sources import read_source
from .._tables.matching import Cells
from .._tables.merging import find_rows, lend_positions, respell, settle

Source: TypeAlias = "str | os.PathLike[str] | pd.Series | pd.DataFrame | Mapping[Any, Any] | Data"

_UNITS = {"px": _keys.PIXELS, "µm": _keys.MICRONS, "um": _keys.MICRONS}


def add_labels(
    data: Data,
    source: Source | Sequence[Source],
    *,
    column: str | None = None,
    by: Literal["auto", "id", "position"] = "auto",
    sample: str | None = None,
    unit: Literal["px", "µm", "um"] | None = None,
    pixel_size: float | None = None,
    max_distance: float | None = None,
    overwrite: bool = False,
    ignore_missing: bool = False,
    label_key: str = _keys.LABEL,
    copy: bool = False,
    table_key: str | None = None,
) -> Data | None:
    """Add labels that were made elsewhere, matching cells by id or position and never by row.

    Spellings of a type that differ only in case or spaces become one. Predictions that
    :func:`~fluoroforest.io.write` exported are never taken for labels.

    Parameters
    ----------
    data
        The cells.
    source
        A table of ids or positions with labels (a file or a DataFrame), QuPath's GeoJSON or points, a journal of
        :func:`~fluoroforest.tl.annotate`, a Series or mapping from cell id to label, another labelled table
        (AnnData, SpatialData or ``.h5ad``), or a list of these.
    column
        The column that holds the labels, where its name does not say so.
    by
        ``"id"`` looks for ``obs_names``, then image and ``cell_id``, then a ``cell_id`` that only one cell has.
        ``"position"`` takes the cell under each point, or the one that is clearly nearest. ``"auto"`` uses ids, and
        positions where there are no ids or where they show that the ids now belong to other cells.
    sample
        The image or sample that the labels are in, in place of what the source says.
    unit
        The unit of the source's positions, in place of what its header says. Otherwise it is the table's.
    pixel_size
        µm per pixel, where the units differ and no image says it.
    max_distance
        How far a point outside any mask may be from its cell's centre, in the table's unit.
        By default 0.6 of the usual distance between neighbours.
    overwrite
        Allow existing labels to change, and let the last source win where sources conflict.
    ignore_missing
        Skip labels whose id the table lacks, as for a subset.
    label_key
        The ``obs`` column to write.
    copy
        Return a copy, and leave `data` as it is.
    table_key
        The table of a SpatialData.

    Returns
    -------
    Sets ``obs[label_key]`` and its colours. A journal also restores excluded cells in ``obs["ff_qc"]``, and
    ``obs["ff_audit"]``, ``obs["ff_sampled"]`` and ``obs["ff_round"]``.

    Examples
    --------
    >>> import fluoroforest as ff
    >>> sdata = ff.datasets.tissue()
    >>> ff.pp.add_labels(sdata, {"core1_1": "Tumour", "core2_7": "Treg"})
    """
    check_choice("by", by, ("auto", "id", "position"))
    check_choice("unit", unit, (None, *_UNITS))
    for name, value in (("pixel_size", pixel_size), ("max_distance", max_distance)):
        if value is not None and not value > 0:
            raise ValueError(f"{name}={value!r} must be a positive number.")
    data = copy_if(copy, data)
    table = get_table(data, table_key)
    _obs.check_unique_cells(table)

    given = source if isinstance(source, list | tuple) else [source]
    if not given or (len(given) == table.n_obs and all(isinstance(s, str) and "." not in s for s in given)):
        raise ValueError("A list must name files. Labels are matched by cell id: give a Series indexed by obs_names.")
    sources = lend_positions([read_source(one, table, column) for one in given])
    for one in sources:
        if not one.attrs.get("journal") and one["label"].isna().all():
            raise ValueError(f"There are no labels in {one.attrs['name']}.")
        if sample is not None:
            one["image"], one["sample"] = None, str(sample)
        if unit is not None:
            one["unit"] = _UNITS[unit]

    cells = Cells(data, table, table_key, pixel_size, max_distance)
    entries = pd.concat([find_rows(s, cells, by, unit is not None, ignore_missing) for s in sources], ignore_index=True)
    old = _obs.labels(table, label_key) if label_key in table.obs else pd.Categorical([None] * table.n_obs)
    called = _obs.as_names(table.obs[_keys.predicted()]).categories if _keys.predicted() in table.obs else ()
    entries["label"] = respell(entries["label"], [*old.categories, *called])
    labels = settle(entries, table, old, overwrite)

    detach(table)
    set_labels(table, labels["row"], labels["label"], label_key)
    _restore_flags(table, entries)
    log.info("Added %s labels of %s types.", f"{len(labels):,}", labels["label"].nunique())
    return data if copy else None


def _restore_flags(table: AnnData, entries: pd.DataFrame) -> None:
    """Set what a journal knows besides labels. Audit cells would otherwise be trained on."""
    entries = entries.reindex(columns=["row", "excluded", "audit", "round"])
    rows, audit, rounds = (
        entries["row"].to_numpy(),
        entries["audit"].isin([True]).to_numpy(),
        entries["round"].to_numpy(float),
    )
    for key, chosen in ((_keys.AUDIT, audit), (_keys.SAMPLED, audit | (rounds > 0))):
        if chosen.any():
            table.obs[key] = _obs.flag(table, key) | np.isin(np.arange(table.n_obs), rows[chosen])
    if (rounds > 0).any():
        known = (
            table.obs[_keys.ROUND].fillna(0).to_numpy(np.int32, copy=True)
            if _keys.ROUND in table.obs
            else np.zeros(table.n_obs, np.int32)
        )
        known[rows[rounds > 0]] = rounds[rounds > 0]
        table.obs[_keys.ROUND] = known
    if len(decided := entries.dropna(subset="excluded").drop_duplicates("row", keep="last")):
        reasons = (
            np.full(table.n_obs, None) if _keys.QC not in table.obs else table.obs[_keys.QC].to_numpy(object, copy=True)
        )
        out = decided["excluded"].to_numpy(bool)
        back = decided["row"].to_numpy()[~out]
        reasons[back[reasons[back] == _keys.EXCLUDED]] = None
        reasons[decided["row"].to_numpy()[out]] = _keys.EXCLUDED
        table.obs[_keys.QC] = pd.Categorical(reasons)
