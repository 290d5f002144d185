from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import Any, Literal, TypeAlias

import numpy as np
import pandas as pd

from .._cells import obs
from .._cells.stains import decide
from .._cells.table import Data, copy_if, get_table
from .._labels import audit_design
from .._labels.label_set import LabelSet
from .._labels.level_columns import store_tree
from .._labels.matching import CellMatcher
from .._labels.merging import find_rows, lend_positions, merge, respell, sign
from .._labels.readings import Readings
from .._labels.sources import read_source
from .._utils import keys, placeholders
from .._utils.docs import shared_arguments
from .._utils.messages import check_choice, listed, log

Source: TypeAlias = "str | os.PathLike[str] | pd.Series | pd.DataFrame | Mapping[Any, Any] | Data"

_UNITS = {"px": keys.PIXELS, "µm": keys.MICRONS, "um": keys.MICRONS}


@shared_arguments
def add_labels(
    data: Data,
    source: Source | Sequence[Source],
    *,
    column: str | None = None,
    annotator: str | Sequence[str] | None = None,
    by: Literal["auto", "id", "position"] = "auto",
    sample: str | None = None,
    unit: Literal["px", "µm", "um"] | None = None,
    pixel_size: float | None = None,
    max_distance: float | None = None,
    overwrite: bool = False,
    ignore_missing: bool | None = None,
    state: str | None = None,
    label_key: str = keys.LABEL,
    copy: bool = False,
    table_key: str | None = None,
) -> Data | None:
    """Add labels that were made elsewhere, matching cells by id or position and never by row.

    Spellings of a type that differ only in case or spaces become one. Placeholders such as ``NA``, ``None`` and ``-1``
    are no label. The answers to a `state` may be booleans, 1 and 0, or the usual words and signs. A model's
    predictions are never taken for labels.

    Parameters
    ----------
    data
    source
        A table of ids or positions with labels (a file or a DataFrame), QuPath's GeoJSON or points, a journal of
        :func:`~fluoroforest.tl.annotate`, a Series or mapping from cell id to label, another labelled table
        (AnnData, SpatialData or ``.h5ad``), or a list of these.
    column
        The column that holds the labels, where its name does not say so.
    annotator
        Whose labels these are, where the source does not say: one name, or one for each source. Each person's labels
        are kept, and ``obs[label_key]`` holds what they agree on.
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
        Whether to skip labels whose cell the table lacks. By default only a journal's are skipped, and only if the
        table is plainly a subset of its cells.
    state
    label_key
    copy
    table_key

    Returns
    -------
    Sets ``obs[label_key]`` and its colours. A journal also restores excluded cells in ``obs["ff_qc"]``, and
    ``obs["ff_audit"]``, ``obs["ff_sampled"]`` and ``obs["ff_round"]``. With annotators it also sets
    ``obs["ff_reading_<annotator>"]``.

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
    obs.check_unique_cells(table)
    known = LabelSet.of(table, label_key, state=state, may_be_new=True)

    given = source if isinstance(source, list | tuple) else [source]
    if not given or (len(given) == table.n_obs and all(isinstance(s, str) and "." not in s for s in given)):
        raise ValueError("A list must name files. Labels are matched by cell id: give a Series indexed by obs_names.")
    sources = lend_positions([read_source(one, table, column, known.question.state) for one in given])
    tree = next((one.tree for one in reversed(sources) if one.tree is not None), known.tree)
    for one in sources:
        one.entries["label"] = tree.underived(one.entries["label"])
        if one.kind != "journal" and one.entries["label"].isna().all():
            raise ValueError(f"There are no labels in {one.name}.")
        if sample is not None:
            one.entries["image"], one.entries["sample"] = None, str(sample)
        if unit is not None:
            one.entries["unit"] = _UNITS[unit]
    if annotator is not None:
        sign(sources, annotator)

    cells = CellMatcher(data, table, table_key, pixel_size, max_distance)
    readings, was_labelled = Readings(known), known.seen
    found = [find_rows(one, cells, known, by, unit is not None, ignore_missing) for one in sources]
    entries = pd.concat(found, ignore_index=True)
    called = obs.as_names(table.obs[keys.predicted()]).categories if keys.predicted() in table.obs else ()
    read = [name for own in readings.by_annotator.values() for name in own.categories]
    entries["label"] = respell(entries["label"], [*known.labels.categories, *read, *called, *tree.nodes])
    answers = merge(entries, readings, overwrite)
    placeholders.check_commonest(
        answers.drop_duplicates("row")["label"], table.n_obs, listed([s.name for s in sources])
    )

    if tree != known.tree:  # first, since readers who differ are settled by it
        store_tree(table, tree)
    readings = Readings(known := LabelSet(table, known.question))
    readings.store(answers)
    entries = entries.sort_values("excluded_at", kind="stable") if "excluded_at" in entries else entries
    audit_design.restore(known, entries, [sample for one in sources for sample in one.audit_record])
    for rows, signed_off in (sample for one in sources for sample in one.signed_off):
        known.set_signed_off(rows, signed_off)
    decide(table, {place: verdict for one in sources for place, verdict in one.stains.items()})
    n_types, n_new = answers["label"].nunique(), np.count_nonzero(~was_labelled[answers["row"].unique()])
    log.info("Placed %s labels of %s types; %s are new.", f"{len(answers):,}", n_types, f"{n_new:,}")
    if n_disputed := len(readings.disputed()):
        log.info("The readers differ on %s cells. The viewer lists them under Disagreements.", f"{n_disputed:,}")
    return data if copy else None
