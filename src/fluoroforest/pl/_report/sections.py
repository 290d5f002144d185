"""The sections of the report. Each is None where its step has not run. To add one, list it in `report`."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import pandas as pd
from anndata import AnnData

from ... import get, pl
from ..._cells import obs
from ..._cells.stains import sentences, stored_stains
from ..._classify.sample_counts import SampleCounts
from ..._labels.agreement import MODEL
from ..._labels.label_set import LabelSet
from ..._labels.readings import Readings
from ..._learning.model import Model
from ..._utils import keys
from ..._utils.headings import heading
from ..._utils.messages import listed
from .._common import columns
from . import methods_text
from .findings import Findings
from .maps import MOST_MAPS, draw_maps
from .parts import Cell, Plate, Section, Table, count_cell, percent, share_cell

_MOST_PANELS = 24


def types(table: AnnData, found: Findings, key: str, level: int | None) -> Section:
    """A row for each type."""
    frame, corrected = found.types, found.types["estimate"].notna().any()
    shown = {
        "Type": [Cell(str(name), color=color) for name, color in columns.palette(table, frame.index, key).items()],
        "Cells": map(count_cell, frame["cells"]),
        "Share, as called": [share_cell(share, 1) for share in frame["called"]],
    }
    if corrected:
        shown["Share, corrected by the audit"] = [
            share_cell(row.estimate, 1, f"{percent(row.low, 1)} to {percent(row.high, 1)}")
            for row in frame.itertuples()
        ]
    shown["Model's mean confidence"] = map(share_cell, frame["confidence"])
    note = "Confidence is the model's own probability that a call is right, averaged over a row's cells with no label."
    if found.cv:
        shown["Labels"] = map(count_cell, frame["support"].where(frame["support"] > 0))
        shown |= {f"Cross-validated {name}": map(share_cell, frame[name]) for name in ("precision", "recall")}
        note += " Precision: of the labelled cells called this type, the share labelled so."
        note += " Recall: of the cells labelled this type, the share called so."
    if corrected and found.audit and found.audit["n_unknown"]:
        note += " Corrected shares are of the cells that the reader can call."
    if "reason" in frame:
        note += " A type's shares leave out the samples in which it could not be called."
    numbers = frame.dropna(axis=1, how="all").rename_axis("cell_type")
    listing = Table("types", list(shown), list(zip(*shown.values(), strict=True)), numbers, note=note)
    caption = "The share of each type among the cells that are not excluded."
    return Section(
        "types",
        "The types",
        [listing, Plate("Abundance", caption, partial(pl.abundances, table, key=key, level=level))],
    )


def cohort(counts: SampleCounts) -> Section:
    """A row for each type, from a table of counts."""
    called = counts.why_missing == ""
    frame = pd.DataFrame({"cells": counts.counts[called].sum(), "samples": called.sum()}).rename_axis("cell_type")
    frame.insert(1, "share", frame["cells"] / (counts.totals @ called.to_numpy()))
    frame = frame.sort_values("cells", ascending=False, kind="stable")
    rows = [
        [Cell(name), count_cell(n), share_cell(share, 1), count_cell(k)] for name, n, share, k in frame.itertuples()
    ]
    listing = Table("types", ["Type", "Cells", "Share, as called", "Samples in which it could be called"], rows, frame)
    note = "This page was made from counts alone, and cannot say how accurate the calls are."
    return Section("types", "The types", [note, listing])


def samples(
    counts: SampleCounts,
    table: AnnData | None = None,
    key: str = keys.DEFAULT,
    library_key: str | None = None,
    level: int | None = None,
) -> Section:
    """Samples × types, as counts and shares."""
    place = {name: i for i, name in enumerate(counts.samples) if counts.totals[i]}
    order = [place[name] for name in columns.in_order(place)]
    found = counts.counts.iloc[order].set_axis(pd.Index(counts.samples[order], name="sample"))
    found = found[sorted(found.columns[found.any()], key=lambda name: (name == keys.UNKNOWN, -found[name].sum()))]
    why, totals = counts.why_missing.iloc[order][found.columns].set_axis(found.index), counts.totals[order]
    found = found.astype("Int64").mask(why != "")
    shares = found.astype(float).div(totals, axis=0)

    about = pd.DataFrame({"cells": totals}, found.index)
    rows = [[Cell(name), count_cell(total)] for name, total in about["cells"].items()]
    header, parts = ["Sample", "Cells"], list[str | list[str] | Table | Plate]()
    if table is not None and (signed := _signed_off(table, library_key).reindex(found.index)).any():
        about["signed_off"], header = signed, [*header, "Signed off"]
        rows = [[*row, Cell("yes" if is_signed else "no")] for row, is_signed in zip(rows, signed, strict=True)]
        parts.append(f"A reader has looked over the calls and signed off {signed.sum():,} of {len(signed):,} samples.")
    doubts = counts.is_doubted.iloc[order][found.columns].to_numpy()
    for row, *values in zip(rows, found.to_numpy(), shares.to_numpy(), why.to_numpy(), doubts, strict=True):
        row += [
            Cell("not called") if reason else share_cell(share, 1, f"{n:,}{' ?' if is_doubted else ''}")
            for n, share, reason, is_doubted in zip(*values, strict=True)
        ]
    note = "Each type's share of the sample's cells, as called, with their number below. Click a heading to sort."
    if reasons := list(dict.fromkeys(why.to_numpy()[why.to_numpy() != ""])):
        note += f" Some types could not be called: {'; '.join(reasons)}."
    note += " A ? means that the type's marker is unclear there, so its stain may be dead." * bool(doubts.any())
    numbers = pd.concat([about, found.add_suffix(" count"), shares.add_suffix(" share")], axis=1)
    parts.append(Table("samples", [*header, *found.columns], rows, numbers, note=note))
    if table is not None and 1 < len(obs.samples(table, library_key).categories) <= columns.MOST_GROUPS:
        bars = partial(pl.abundances, table, library_key, key=key, level=level)
        parts.append(Plate("Abundance by sample", "As called, with no correction.", bars))
    return Section("samples", "The samples", parts)


def maps(table: AnnData, key: str, library_key: str | None, level: int | None) -> Section | None:
    """Where the types lie."""
    present = set(obs.samples(table, library_key)[~obs.excluded(table)].unique())
    placed = [name for name in columns.placed_samples(table, library_key) if name in present]
    if not placed:
        return None
    text = "Each dot is a cell. Check that the types lie where the anatomy says they should. Click a map to enlarge it."
    text += f" The first {MOST_MAPS} of {len(placed):,} samples are shown." * (len(placed) > MOST_MAPS)
    return Section("maps", "Maps", [text, draw_maps(table, key, library_key, level, placed[:MOST_MAPS])])


def comparisons(frames: Sequence[pd.DataFrame]) -> Section | None:
    """Those of the types. A state's are in its own section."""
    parts = compared([frame for frame in frames if "state" not in frame.attrs["question"]], "comparison")
    return Section("comparisons", "Comparisons", parts) if parts else None


def compared(frames: Sequence[pd.DataFrame], prefix: str) -> list[str | list[str] | Table | Plate]:
    """Each comparison of groups, as a table and a figure."""
    if not frames:
        return []
    parts: list[str | list[str] | Table | Plate] = [
        "Each patient counts once. The test is of the odds ratio of being positive."
        if "state" in frames[0].attrs["question"]
        else "Each patient counts once. The test is of the odds ratio, which for a rare type is the typical fold "
        "change. One extreme patient moves it less than the difference of means. q is the false discovery rate: of "
        "the types up to that q, about that share are expected to differ by chance alone. Shares add up to one, so a "
        "rise in one type lowers the others."
    ]
    for i, frame in enumerate(frames, 1):
        title = heading(frame.attrs["question"])
        if frame.attrs.get("outdated"):
            parts.append([f"{title}: this is not shown, since the cells or their types have changed since."])
            continue
        header = ["Type", "Reference", "Group", "Difference, in points (95% interval)", "Odds ratio", "p", "q"]
        unit = "patients" if frame.attrs["question"]["patient_key"] else "samples"
        rows = [_contrast(str(name), row, unit) for name, row in frame.iterrows()]
        parts += [Table(f"{prefix}-{i}", header, rows, frame, title), list(frame.attrs["notes"])]
        caption = f"These are the {_MOST_PANELS} clearest differences." * (len(frame) > _MOST_PANELS)
        parts.append(Plate("Every patient", caption, partial(pl.comparison, frame, list(frame.index[:_MOST_PANELS]))))
    return parts


def stains(table: AnnData, key: str) -> Section | None:
    """Whether each marker worked in each sample."""
    if stored_stains(table, key) is None or (verdicts := get.stains(table, key=key)).empty:
        return None
    tally = listed([f"{n:,} {verdict}" for verdict, n in pd.Series(verdicts.to_numpy().ravel()).value_counts().items()])
    caption = "A stain is judged by whether it stands out on the cells that the other markers expect to have it."
    plate = Plate("Did each marker work in each sample?", caption, partial(pl.stains, table, key=key))
    return Section(
        "stains", "Stains", [f"The verdicts on each marker in each sample: {tally}.", sentences(table, key), plate]
    )


def labels(table: AnnData, key: str) -> Section | None:
    """How the labels came about, and how well their readers agree."""
    known = methods_text.labels_of(table, key)
    if not (counted := known.seen & ~known.excluded).any():
        return None
    tallies = {
        "are in the audit": known.audit,
        "are Unknown to their reader": known.labels == keys.UNKNOWN,
        f'are "{keys.NOT_A_CELL}"': known.labels == keys.NOT_A_CELL,
        "are the model's suggestion, accepted": methods_text.accepted(known),
        "have no label yet, since their readers differ": ~known.answered,
    }
    said = [f"{n:,} {what}" for what, which in tallies.items() if (n := (counted & which).sum())]
    parts: list[str | Table] = [f"{counted.sum():,} cells were read." + f" Of those, {'; '.join(said)}." * bool(said)]
    if len(Readings(known).by_annotator) > 1:
        parts += [part for audit in (True, False) if (part := _agreement(table, known, key, audit))]
    return Section("labels", "Labels and readers", parts)


def markers(table: AnnData, model: Model) -> Section:
    """Those that the model used, and why it did not use the others."""
    unused = methods_text.left_out(table, model).items()
    parts = [f"Left out ({reason.lower()}): {', '.join(names)}." for reason, names in unused]
    return Section("markers", "Markers", [f"Used: {', '.join(model.markers)}.", *parts])


def _signed_off(table: AnnData, library_key: str | None) -> pd.Series:
    known = LabelSet.of(table)
    return pd.Series(known.signed_off | known.excluded).groupby(obs.samples(table, library_key), observed=True).all()


def _contrast(name: str, row: pd.Series, unit: str) -> list[Cell]:
    if np.isnan(row["p"]):
        return [Cell(name), *[Cell("–")] * 6]
    unit = "pairs" if row["paired"] else unit
    sides = [
        share_cell(row[f"share_{side}"], 1, f"{row[side]}, {row[f'n_{side}']:.0f} {unit}")
        for side in ("reference", "group")
    ]
    difference, low, high = (f"{100 * row[column]:+.1f}" for column in ("difference", "low", "high"))
    odds = Cell(f"{row['odds_ratio']:.2f}", row["odds_ratio"])
    tests = [Cell("<0.001" if row[test] < 0.001 else f"{row[test]:.2g}", row[test]) for test in ("p", "q")]
    return [Cell(name), *sides, Cell(difference, row["difference"], f"{low} to {high}"), odds, *tests]


def _agreement(table: AnnData, known: LabelSet, key: str, audit: bool) -> Table | None:
    if audit and not known.audit.any():
        return None
    frame = get.agreement(table, audit=audit, label_key=known.question.label, key=key).query("n > 0")
    rows = [
        [
            Cell(" and ".join(pair).replace(MODEL, "the model")),
            count_cell(row["n"]),
            share_cell(row["agreement"]),
            Cell("–") if np.isnan(row["kappa"]) else Cell(f"{row['kappa']:.2f}", row["kappa"]),
        ]
        for pair, row in frame.iterrows()
    ]
    header, where = ["Readers", "Cells that both called", "Agreement", "Kappa"], "audit" if audit else "labelled"
    return Table(f"agreement-{where}", header, rows, frame, f"Agreement on the {where} cells") if rows else None
