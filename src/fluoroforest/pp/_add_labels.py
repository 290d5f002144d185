import os
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, Literal

import pandas as pd

from .._cells import obs
from .._cells.table import Data, copy_if, get_table
from .._labels.importing import Import, pass_over_absent, read_questions
from .._labels.label_set import LabelSet
from .._labels.matching import CellMatcher
from .._labels.merging import find_rows
from .._utils import keys
from .._utils.docs import shared_arguments
from .._utils.messages import check_choice

type Source = str | os.PathLike[str] | pd.Series | pd.DataFrame | Mapping[Any, Any] | Data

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
        Allow existing labels to change, or to go if a journal took them back, and let the last source win a conflict.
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
    ``obs["ff_reading_<annotator>"]``. A journal or a table that we saved also brings its states, with their answers.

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
    given = source if isinstance(source, list | tuple) else [source]
    if not given or (len(given) == table.n_obs and all(isinstance(s, str) and "." not in s for s in given)):
        raise ValueError("A list must name files. Labels are matched by cell id: give a Series indexed by obs_names.")

    asked = read_questions(given, table, column, annotator, label_key, state)
    for one in (one for sources in asked.values() for one in sources):
        if sample is not None:
            one.entries["image"], one.entries["sample"] = None, str(sample)
        if unit is not None:
            one.entries["unit"] = _UNITS[unit]
    if by != "position" and ignore_missing is not False:
        pass_over_absent(asked, quietly=bool(ignore_missing))
    cells = CellMatcher(data, table, table_key, pixel_size, max_distance)
    rows_of = partial(find_rows, cells=cells, by=by, unit_is_given=unit is not None, ignore_missing=ignore_missing)
    matched = [Import.match(LabelSet(table, question), asked[question], rows_of, overwrite) for question in asked]

    for found in matched:
        found.store()
    return data if copy else None
