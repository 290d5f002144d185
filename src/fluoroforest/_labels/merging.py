"""Making one answer for each cell and reader out of several sources and the labels that a table has."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from .._cells import obs
from .._utils import keys
from .._utils.messages import listed, log, named, warn
from .._utils.names import spelling_key
from . import own_calls
from .label_set import LabelSet
from .matching import CellMatcher
from .readings import ANSWER, Readings, annotator_key, clean_annotator
from .sources import Source


def lend_positions(sources: Sequence[Source]) -> list[Source]:
    """The sources that have labels, with positions from those that have only ids and positions."""
    lenders = [source.entries for source in sources if source.kind == "positions"]
    labelled = [source for source in sources if source.kind != "positions"]
    if not lenders:
        return labelled
    if not labelled:
        raise ValueError(f"{sources[0].name} has no column of labels. Name one with {named('column')}.")
    known = pd.concat(lenders).dropna(subset="id").drop_duplicates("id", keep=False).set_index("id")
    for entries in (source.entries for source in labelled):
        lent = entries["x"].isna() & entries["id"].isin(known.index)
        for field in ("x", "y", "unit", "image", "sample"):
            entries[field] = entries[field].mask(lent & entries[field].isna(), entries["id"].map(known[field]))
    return labelled


def sign(sources: Sequence[Source], annotators: str | Sequence[str]) -> None:
    """Say whose labels these are: one name for all sources, or one each. Names in a source are kept."""
    names = list(annotators) if isinstance(annotators, list | tuple) else [annotators]
    if len(names) not in (1, len(sources)):
        raise ValueError(
            f"{named('annotator')} has {len(names)} names for {len(sources)} sources of labels. "
            "Give one name for all, or one for each."
        )
    for source, name in zip(sources, map(clean_annotator, names * len(sources)), strict=False):
        own = source.entries["annotator"]
        signed = own[source.entries["label"].notna()]
        if len(signed) and signed.notna().all() and annotator_key(name) not in map(annotator_key, signed.unique()):
            raise ValueError(
                f"{source.name} says that its labels are those of {listed(signed.unique())}, and not of {name}. "
                f"Leave out {named('annotator')}."
            )
        source.entries["annotator"] = own.where(own.notna(), name)


def find_rows(
    source: Source, cells: CellMatcher, labels: LabelSet, by: str, unit_is_given: bool, ignore_missing: bool | None
) -> pd.DataFrame:
    """The entries of one source that have a cell, with its ``row``. The others are refused or reported."""
    name, journal = source.name, source.kind == "journal"
    # An audit cell that is still open must come too, or the audit would pass for finished without it.
    entries = source.entries[source.entries["label"].notna() | source.entries.get("audit", False) | journal]
    placed, labelled = entries["x"].notna().to_numpy(), entries["label"].notna().to_numpy()
    if journal:
        rows = entries["row"].to_numpy(copy=True)
        loose = (rows < 0) & placed & (by == "position")
        _report_journal(entries[labelled & ~loose], name, cells, ignore_missing)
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
        _report_missing(entries[(rows < 0) & ~loose & labelled], name, cells, bool(ignore_missing))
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
        if journal and not ignore_missing and len(gone := _in_lost_images(entries[labelled], rows[labelled])):
            raise ValueError(
                f"None of the {len(gone):,} labels that {name} has for {listed(_images(gone).unique(), 5)} could be "
                f"placed. Give those images their earlier names, or skip them with {named('ignore_missing', True)}."
            )
    entries = entries.assign(row=rows, source=name, journal=journal)[rows >= 0]
    if source.kind in ("journal", "marked classes") or not len(entries):
        return entries
    unmarked, given = source.kind == "unmarked classes", entries.dropna(subset="label")
    by_person = own_calls.unrepeated(given["label"], given["row"].to_numpy(), labels, name, unmarked, source.our_ids)
    return entries.drop(given.index[~by_person])


def respell(labels: pd.Series, known: Sequence[str]) -> pd.Series:
    """Labels with one spelling for each type: the table's, else the commonest."""
    spelling = {spelling_key(keys.UNKNOWN): keys.UNKNOWN}
    for name in (*known, *labels.value_counts().sort_index().sort_values(ascending=False, kind="stable").index):
        spelling.setdefault(spelling_key(name), name)
    names = {name: name if name in known else spelling[spelling_key(name)] for name in labels.dropna().unique()}
    if merged := [f"{old!r} as {new!r}" for old, new in names.items() if new not in (old, keys.UNKNOWN)]:
        warn(f"Labels that differ only in case or spaces were taken for one type: {listed(merged)}.")
    return labels.map(names)


def merge(entries: pd.DataFrame, readings: Readings, overwrite: bool) -> pd.DataFrame:
    """One answer for each cell and reader, and at most one decision for each cell.

    Conflicts are refused, unless `overwrite` lets the later source win.
    """
    table, unsigned = readings.table, entries["annotator"].isna()
    if unsigned.all():  # then a label for a cell that has readers is plainly to be its label
        rows = entries["row"].to_numpy()
        plain = ~entries["journal"] & readings.read_by_others(None, rows)
        entries = entries.assign(settles=entries["settles"] | plain)
    entries = _with_voices(entries)
    # Copies of a journal go their own ways. Its clock says which word is the last, whatever the order of the files.
    timed = (entries["journal"] & (~unsigned | entries["settles"])).to_numpy(bool)
    latest = entries[timed].sort_values(["time", "who", "label"])
    latest = latest.drop_duplicates(["row", "who", "settles"], keep="last").dropna(subset="label")
    entries = pd.concat([latest.drop_duplicates(["row", "voice"], keep="last"), entries[~timed]]).sort_index()

    entries = entries[entries["label"].notna()].drop_duplicates(["row", "voice", "label", "source"])
    contested = entries[entries.duplicated(["row", "voice"], keep=False)]
    contested = contested[contested.groupby(["row", "voice"])["label"].transform("nunique") > 1]
    if len(contested):
        first = contested[contested["row"].isin(contested["row"].unique()[:5])]
        told = [
            f"{table.obs_names[row]} is " + " but ".join(f"{e.label} in {e.source}" for e in group.head(3).itertuples())
            for row, group in first.groupby("row")
        ]
        message = f"The labels conflict for {contested['row'].nunique():,} of the cells: {'; '.join(told)}."
        if not overwrite:
            raise ValueError(
                f"{message} Mend the files, or let the last one win with {named('overwrite', True)}. "
                f"To keep the labels of several people, name them with {named('annotator')}."
            )
        warn(f"{message} The last one was taken.")
    entries = entries.drop_duplicates(["row", "voice"], keep="last")[ANSWER].astype({"settles": bool})
    before = readings.held(entries)
    changed = np.flatnonzero(pd.notna(before) & (before != entries["label"].to_numpy(object)))
    if len(changed) and not overwrite:
        told = [
            f"{table.obs_names[entries['row'].iloc[i]]} from {before[i]} to {entries['label'].iloc[i]}"
            for i in changed[:5]
        ]
        raise ValueError(
            f"This would change {len(changed):,} of the existing labels: {', '.join(told)}. "
            f"Allow that with {named('overwrite', True)}. "
            f"If these are another person's labels, name that person with {named('annotator')}."
        )
    # A label that only repeats the settled one decides nothing.
    return entries[~(entries["settles"] & entries["annotator"].isna() & (before == entries["label"].to_numpy(object)))]


def removals(entries: pd.DataFrame, answers: pd.DataFrame) -> pd.DataFrame:
    """The labels that a journal took back, unless another journal or a later source is among the merged `answers`."""
    gone = entries[entries["journal"] & entries["label"].isna() & entries["earlier"].astype(bool)]
    later = answers[entries.loc[answers.index, "journal"] | (answers.index > gone.index.min())]
    own, others = (pd.MultiIndex.from_frame(_with_voices(part)[["row", "voice"]]) for part in (gone, later))
    return gone[~own.isin(others) & ~own.duplicated()].assign(label=None)


def _with_voices(entries: pd.DataFrame) -> pd.DataFrame:
    """Each reader has a voice on a cell, and all who decide have one together."""
    who = entries["annotator"].fillna(keys.UNNAMED).map(annotator_key)
    return entries.assign(who=who, voice=who.mask(entries["settles"].astype(bool), ""))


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


def _report_journal(entries: pd.DataFrame, name: str, cells: CellMatcher, ignore: bool | None) -> None:
    """Refuse to leave out a journal's labels, unless that was asked for or, by default, the table is a plain subset."""
    absent = entries[entries["row"] < 0]
    if not len(absent):
        return
    where = f", in {listed(_images(absent).dropna().unique(), 5)}" if _images(absent).notna().any() else ""
    message = f"{len(absent):,} of the {len(entries):,} labels in {name} are for cells that this table lacks{where}."
    frames = obs.frames(cells.table)
    unread = len(set(frames.codes[entries["row"][entries["row"] >= 0]])) < len(frames.categories)
    elsewhere = absent["moved"].any() or (unread and len(_in_lost_images(entries, entries["row"].to_numpy())))
    if len(absent) == len(entries) or ignore is False or (ignore is None and elsewhere):
        raise ValueError(
            f"{message} If an image was segmented anew, match them with {named('by', 'position')}."
            + f" For a subset, skip them with {named('ignore_missing', True)}." * (len(absent) < len(entries))
        )
    log.info("%s They were skipped, and stay in the journal.", message)


def _images(entries: pd.DataFrame) -> pd.Series:
    return entries["image"].where(entries["image"].notna(), entries["sample"])


def _in_lost_images(entries: pd.DataFrame, rows: np.ndarray) -> pd.DataFrame:
    """The entries of the images in which not one was found."""
    return entries[_images(entries).notna() & ~_images(entries).isin(_images(entries)[rows >= 0])]


def _drop_clashes(entries: pd.DataFrame, rows: np.ndarray, loose: np.ndarray) -> None:
    """Unplace points that disagree about one cell, as when two cells have become one."""
    types = entries["label"][loose].map(spelling_key, na_action="ignore")
    voices = [rows[loose], entries["annotator"][loose].fillna("").to_numpy(), entries["settles"][loose].to_numpy()]
    rows[np.flatnonzero(loose)[types.groupby(voices).transform("nunique").to_numpy() > 1]] = -1
