"""Making one label for each cell out of several sources and the labels that a table has."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from anndata import AnnData

from .._cells import obs
from .._utils import keys
from .._utils.messages import listed, log, named, warn
from .._utils.names import spelling_key
from .label_set import LabelSet
from .matching import CellMatcher


def lend_positions(sources: Sequence[pd.DataFrame]) -> list[pd.DataFrame]:
    """The sources that have labels, with positions from those that have only ids and positions."""
    lenders = [source for source in sources if source.attrs.get("positions only")]
    labelled = [source for source in sources if not source.attrs.get("positions only")]
    if not lenders:
        return labelled
    if not labelled:
        raise ValueError(f"{lenders[0].attrs['name']} has no column of labels. Name one with {named('column')}.")
    known = pd.concat(lenders).dropna(subset="id").drop_duplicates("id", keep=False).set_index("id")
    for source in labelled:
        lent = source["x"].isna() & source["id"].isin(known.index)
        for field in ("x", "y", "unit", "image", "sample"):
            source[field] = source[field].mask(lent & source[field].isna(), source["id"].map(known[field]))
    return labelled


def find_rows(
    source: pd.DataFrame, cells: CellMatcher, by: str, unit_is_given: bool, ignore_missing: bool
) -> pd.DataFrame:
    """The entries of one source that have a cell, with its ``row``. The others are refused or reported."""
    name, journal = source.attrs["name"], source.attrs.get("journal", False)
    entries = source if journal else source[source["label"].notna()]
    placed, labelled = entries["x"].notna().to_numpy(), entries["label"].notna().to_numpy()
    if journal:
        rows = entries["row"].to_numpy(copy=True)
        loose = (rows < 0) & placed & (by == "position")
        _report_journal(entries[labelled & ~loose], name)
    elif by == "position":
        if not placed.any():
            raise ValueError(f"{name} has no positions to match by. Add columns x and y, or a file that has them.")
        rows, loose = np.full(len(entries), -1), np.ones(len(entries), dtype=bool)
    else:
        rows = cells.by_id(entries)
        loose = np.zeros(len(entries), dtype=bool)
        if by == "auto":
            moved = cells.misplaced(entries, rows)
            # Unless the cells were segmented anew, an id that is gone is a cell that was filtered out.
            renumbered = moved.any() or not (rows >= 0).any()
            can_place = keys.SPATIAL in cells.table.obsm or cells.data is not cells.table
            loose = can_place & placed & (moved | entries["id"].isna().to_numpy() | (renumbered & (rows < 0)))
        _report_missing(entries[(rows < 0) & ~loose], name, cells, ignore_missing)
    if loose.any():
        stated = entries["unit"].notna().all() and entries["id"].isna().all() and keys.SPATIAL_UNIT in cells.table.obs
        rows[loose] = -1
        rows[loose & labelled] = cells.by_position(entries[loose & labelled], name, not (stated or unit_is_given))
        _drop_clashes(entries, rows, loose)
        log.info("Matched %s labels in %s by position.", f"{(rows[loose] >= 0).sum():,}", name)
        if len(lost := entries[loose & labelled & (rows < 0)]):
            points = [f"{label} at ({x:g}, {y:g})" for label, x, y in lost[["label", "x", "y"]].to_numpy()]
            warn(
                f"{len(lost):,} of the labels in {name} could not be placed, being on no cell of this table, between "
                f"two, or on a cell that another names differently: {listed(points, 5)}."
            )
        entries = entries.assign(audit=entries.get("audit", False) & ~loose)  # these cells were not drawn at random
    entries = entries.assign(row=rows, source=name)[rows >= 0]
    return _without_copied_calls(entries, cells.table, name) if source.attrs.get("unchecked") else entries


def respell(labels: pd.Series, known: Sequence[str]) -> pd.Series:
    """Labels with one spelling for each type: the table's, else the commonest."""
    spelling = {spelling_key(keys.UNKNOWN): keys.UNKNOWN}
    for name in (*known, *labels.value_counts(sort=False).sort_values(ascending=False, kind="stable").index):
        spelling.setdefault(spelling_key(name), name)
    names = {name: name if name in known else spelling[spelling_key(name)] for name in labels.dropna().unique()}
    if merged := [f"{old!r} as {new!r}" for old, new in names.items() if new not in (old, keys.UNKNOWN)]:
        warn(f"Labels that differ only in case or spaces were taken for one type: {listed(merged)}.")
    return labels.map(names)


def settle(entries: pd.DataFrame, table: AnnData, old: pd.Categorical, overwrite: bool) -> pd.DataFrame:
    """One labelled entry for each cell. Conflicts are refused, unless `overwrite` lets the later source win."""
    entries = entries[entries["label"].notna()].drop_duplicates(["row", "label", "source"])
    contested = entries[entries["row"].duplicated(keep=False)]
    contested = contested[contested.groupby("row")["label"].transform("nunique") > 1]
    if len(contested):
        first = contested[contested["row"].isin(contested["row"].unique()[:5])]
        told = [
            f"{table.obs_names[row]} is " + " but ".join(f"{e.label} in {e.source}" for e in group.head(3).itertuples())
            for row, group in first.groupby("row")
        ]
        message = f"The labels conflict for {contested['row'].nunique():,} of the cells: {'; '.join(told)}."
        if not overwrite:
            raise ValueError(f"{message} Mend the files, or let the last one win with {named('overwrite', True)}.")
        warn(f"{message} The last one was taken.")
    entries = entries.drop_duplicates("row", keep="last")
    before = np.asarray(old[entries["row"].to_numpy()], dtype=object)
    changed = np.flatnonzero(pd.notna(before) & (before != entries["label"].to_numpy(object)))
    if len(changed) and not overwrite:
        told = [
            f"{table.obs_names[entries['row'].iloc[i]]} from {before[i]} to {entries['label'].iloc[i]}"
            for i in changed[:5]
        ]
        raise ValueError(
            f"This would change {len(changed):,} of the existing labels: {', '.join(told)}. "
            f"Allow that with {named('overwrite', True)}."
        )
    return entries


def _report_missing(missing: pd.DataFrame, name: str, cells: CellMatcher, ignore: bool) -> None:
    if not len(missing):
        return
    if shared := cells.shared_ids(missing["id"][missing["image"].isna() & missing["sample"].isna()]):
        raise ValueError(
            f"Cells of several images have the ids in {name}: {listed(shared, 5)}. "
            f"Say which is meant with {named('sample')}, or add a column 'image'."
        )
    where = missing["image"].where(missing["image"].notna(), missing["sample"])
    ids = [
        f"{i} in {place}" if isinstance(place, str) else i
        for i, place in zip(missing["id"].fillna("(blank)"), where, strict=True)
    ]
    message = f"The table has no cell for {len(missing):,} of the labels in {name}: {listed(ids, 5)}."
    if not ignore:
        raise ValueError(
            f"{message} Its cells have names such as {listed(cells.table.obs_names[:2])}. Check the ids, or give "
            f"{named('sample')} if the image is named otherwise here. "
            f"For a subset, skip them with {named('ignore_missing', True)}."
        )
    log.info("%s They were skipped.", message)


def _report_journal(entries: pd.DataFrame, name: str) -> None:
    absent, moved = (entries["row"] < 0).sum(), entries["moved"].sum()
    message = (
        f"{absent:,} of the {len(entries):,} labels in {name} are for cells that this table lacks. "
        f"If the image was segmented anew, match them with {named('by', 'position')}."
    )
    if absent and absent == len(entries):
        raise ValueError(message)
    if absent:
        (warn if moved else log.info)(message)


def _drop_clashes(entries: pd.DataFrame, rows: np.ndarray, loose: np.ndarray) -> None:
    """Unplace points that disagree about one cell, as when two cells have become one."""
    types = entries["label"][loose].map(spelling_key, na_action="ignore")
    rows[np.flatnonzero(loose)[types.groupby(rows[loose]).transform("nunique").to_numpy() > 1]] = -1


def _without_copied_calls(entries: pd.DataFrame, table: AnnData, name: str) -> pd.DataFrame:
    """QuPath's classes, without our calls where most cells have them but the code that marks them was lost."""
    if keys.cell_type() not in table.obs or not len(entries):
        return entries
    rows, samples = entries["row"].to_numpy(), obs.samples(table).codes
    called = pd.Series(obs.as_names(table.obs[keys.cell_type()])[rows], index=entries.index).astype(object)
    same = entries["label"].map(spelling_key) == called.map(spelling_key, na_action="ignore")
    unlabelled = ~LabelSet.of(table).answered[rows]
    if len(rows) < 0.5 * np.isin(samples, samples[rows]).sum() or not unlabelled.any() or same[unlabelled].mean() < 0.9:
        return entries
    warn(f"{same.sum():,} of the classes in {name} repeat this table's predictions, so they were not taken for labels.")
    return entries[~same]
