"""Comparing groups of patients, from counts by sample."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from .._cells import obs, results
from .._learning import group_tests
from .._utils import keys
from .._utils.headings import heading as heading
from .._utils.messages import listed, named
from .._utils.names import spelling_key
from .sample_counts import SampleCounts

_NO_GROUP = ("na", "n/a", "nan", "none", "null", "-", "?", "unknown")
_MOST_GROUPS = 12
# One positive cell of one is 100%, and would weigh as much as a patient with thousands.
FEWEST_CELLS = 10


@dataclass(frozen=True)
class Plan:
    """Which columns of `SampleCounts.about` say what."""

    groupby: Sequence[str]
    groups: Sequence[str] | None
    patient_key: str | None
    batch_key: str | None


def compare(found: SampleCounts, plan: Plan) -> pd.DataFrame:
    """A row for each type. ``attrs`` has the ``groups``, ``notes`` for the reader, and the ``patients``' counts."""
    group = _groups(found.about, plan)
    patient = pd.Series(found.samples) if plan.patient_key is None else found.about[plan.patient_key].astype(object)
    placed = (group.notna() & patient.notna()).to_numpy()
    of_patient = pd.Series(found.totals).groupby([patient, group], observed=True).transform("sum").to_numpy(float)
    used = placed & (found.totals > 0) & (of_patient >= FEWEST_CELLS)
    _check_sizes(patient[used].groupby(group[used], observed=False).nunique(), plan)

    names, (codes, patients) = list(group.cat.categories), pd.factorize(patient.where(used))
    cell, shape = codes * len(names) + group.cat.codes.to_numpy(), (len(patients), len(names))
    rows, points, why = {}, [], found.why_missing
    for name in found.counts.loc[:, found.counts[used].any()]:
        kept = used & (why[name] == "").to_numpy()
        counts, totals = (
            np.bincount(cell[kept], values[kept], shape[0] * shape[1]).reshape(shape)
            for values in (found.counts[name].to_numpy(), found.totals)
        )
        contrast = group_tests.contrast(counts, totals)
        rows[name] = {} if contrast is None else contrast._asdict()
        rows[name]["left_out"] = "; ".join(dict.fromkeys(why[name][placed & (why[name] != "").to_numpy()]))
        points += [[name, names[j], patients[i], counts[i, j], totals[i, j]] for i, j in np.argwhere(totals > 0)]

    frame = pd.DataFrame(rows.values(), list(rows), [*group_tests.Contrast._fields, "left_out"]).rename_axis(
        "cell_type"
    )
    for column in ("reference", "group"):
        frame[column] = frame[column].map(dict(enumerate(names))).astype(object)
    frame["paired"] = frame["paired"].isin([True])
    frame.insert(list(frame).index("p") + 1, "q", group_tests.false_discovery_rates(frame["p"].to_numpy(float)))
    notes = [
        *_left_out(found, frame, plan, placed, used, patient.notna().to_numpy()),
        *_unclear(found, frame, group.where(used)),
        *_pairing(frame, patient[used], group[used]),
        *_batches(found.about[used], plan.batch_key, patient[used], group[used]),
    ]
    frame.attrs = {"groups": names, "notes": notes, "patients": points}
    return frame.sort_values("p", kind="stable")


def by_patient(frame: pd.DataFrame) -> pd.DataFrame:
    """The counts behind a comparison: a row for each type, group and patient."""
    points = pd.DataFrame(frame.attrs["patients"], columns=["cell_type", "group", "patient", "count", "total"])
    return points.astype({"count": int, "total": int}).assign(share=points["count"] / points["total"])


def store(table: AnnData, key: str, frame: pd.DataFrame) -> None:
    """Add a comparison to those in ``uns[key]``, in place of an earlier one of the same question."""
    record = {"rows": frame.to_dict("split"), "attrs": frame.attrs, "answers": _digest(table, key)}
    earlier = results.record(table, key).get(keys.COMPARISONS, ())
    kept = [text for text in earlier if json.loads(text)["attrs"]["question"] != frame.attrs["question"]]
    results.store(table, key, {keys.COMPARISONS: np.array([*kept, json.dumps(record)], dtype=object)})


def stored(table: AnnData, key: str) -> list[pd.DataFrame]:
    """The comparisons in ``uns[key]``, the newest last. ``attrs["outdated"]`` says if the answers have changed."""
    frames = []
    for record in map(json.loads, results.record(table, key).get(keys.COMPARISONS, ())):
        frames.append(pd.DataFrame(**record["rows"]).rename_axis("cell_type"))
        frames[-1].attrs = record["attrs"] | {"outdated": record["answers"] != _digest(table, key)}
    return frames


def _digest(table: AnnData, key: str) -> list[list[Any]]:
    if keys.cell_type(key) not in table.obs:
        return []
    counts = obs.as_names(table.obs[keys.cell_type(key)])[~obs.excluded(table)].value_counts()
    return sorted([name, int(count)] for name, count in counts.items() if count)


def _groups(about: pd.DataFrame, plan: Plan) -> pd.Series:
    """Each row's group, in the order of the columns' categories. Spellings of one name are one group."""
    columns = []
    for name in plan.groupby:
        spelling: dict[str, str] = {}
        meant = {v: spelling.setdefault(spelling_key(v), v) for v in about[name].cat.categories}
        asked = any(v in (plan.groups or ()) for v in meant if spelling_key(v) in _NO_GROUP)
        order = [v for k, v in spelling.items() if asked or k not in _NO_GROUP]
        columns.append(pd.Series(pd.Index(order, dtype=object).get_indexer(about[name].astype(object).map(meant))))
        columns[-1] = columns[-1].where(columns[-1] >= 0).astype("Int64").astype("category")
        columns[-1] = columns[-1].cat.rename_categories(lambda i, order=order: order[i])
    values = pd.concat(columns, axis=1).dropna()
    joined = values.sort_values(list(values)).astype(str).agg(", ".join, axis=1) if len(values) else pd.Series()
    names = list(joined.unique())
    if plan.groups is not None and (strange := [name for name in plan.groups if name not in names]):
        raise ValueError(f"{named('groups')} names {listed(strange)}, but the groups are {'; '.join(names[:30])}.")
    names = names if plan.groups is None else list(dict.fromkeys(plan.groups))
    return joined[joined.isin(names)].reindex(about.index).astype(pd.CategoricalDtype(names))


def _check_sizes(sizes: pd.Series, plan: Plan) -> None:
    by, unit = listed(plan.groupby), "patient" if plan.patient_key else "sample"
    if not 2 <= len(sizes) <= _MOST_GROUPS:
        raise ValueError(
            f"A comparison takes 2 to {_MOST_GROUPS} groups, but {by} gives {len(sizes):,}: {listed(sizes.index, 6)}. "
            f"Give {named('groupby')} a column such as response or treatment."
        )
    if len(small := sizes[sizes < 2]):
        raise ValueError(
            f"A group needs at least two {unit}s with {FEWEST_CELLS} or more cells to count, since one cannot show "
            f"how much {unit}s vary. By {by}, {listed([f'{name} has {n}' for name, n in small.items()])}. "
            f"Merge groups, or name those to compare with {named('groups')}."
        )


def _left_out(
    found: SampleCounts, frame: pd.DataFrame, plan: Plan, placed: np.ndarray, used: np.ndarray, has_patient: np.ndarray
) -> Iterator[str]:
    lacking = {
        f"no {plan.patient_key}": ~has_patient,
        f"no {listed(plan.groupby)}": has_patient & ~placed & (plan.groups is None),
        "no cells to count": placed & (found.totals == 0) & (found.why_missing == "").all(axis=1).to_numpy(),
        f"under {FEWEST_CELLS} cells to count": placed & (found.totals > 0) & ~used,
    }
    for what, rows in lacking.items():
        if len(names := pd.Index(found.samples[rows]).difference(found.samples[~rows], sort=False)):
            yield f"Left out, with {what}: {listed(names)}."
    for reason, types in frame[frame["left_out"] != ""].groupby("left_out", sort=False):
        yield f"For {listed(types.index)}, the samples are left out in which it could not be called: {reason}."
    if len(untested := frame.index[frame["p"].isna()]):
        yield f"Too few patients are left to test {listed(untested)}."


def _unclear(found: SampleCounts, frame: pd.DataFrame, group: pd.Series) -> Iterator[str]:
    """The differences that dead stains would also give, since the lower group has more of the unclear ones."""
    for name, row in frame[frame["p"] < 0.05].iterrows():
        lower, higher = (row["group"], row["reference"])[:: 1 if row["odds_ratio"] < 1 else -1]
        below, above = (found.is_doubted[name][group == one] for one in (lower, higher))
        if below.mean() > above.mean():
            yield (
                f"The difference in {name} may be one of staining: its marker is unclear in {below.sum():,} of "
                f"{len(below):,} samples of {lower}, and {above.sum():,} of {len(above):,} of {higher}. Look at them "
                f"with {named('ff.pl.stains')}, and settle each with {named('ff.pp.set_stain')}."
            )


def _pairing(frame: pd.DataFrame, patient: pd.Series, group: pd.Series) -> Iterator[str]:
    """Who was not counted as given, in the pairs of groups that are shown."""
    alone: dict[str, None] = {}
    shared: dict[str, None] = {}
    for *pair, is_paired in frame[["reference", "group", "paired"]].dropna().drop_duplicates().to_numpy():
        n_groups = group[group.isin(pair)].groupby(patient).nunique()
        if is_paired:
            alone |= dict.fromkeys(n_groups.index[n_groups == 1])
        else:
            shared |= dict.fromkeys(n_groups.index[n_groups == 2])
    if shared:
        yield (
            "Too few patients are in two groups for a paired test, so each counts only in the smaller: "
            f"{listed(shared)}."
        )
    if alone:
        yield f"Paired tests leave out the patients who are in only one group: {listed(alone)}."


def _batches(about: pd.DataFrame, batch_key: str | None, patient: pd.Series, group: pd.Series) -> Iterator[str]:
    if batch_key is None:
        return
    batch = about[batch_key].astype(object)
    if not (patient.groupby(batch).nunique() > 1).any():
        return  # each was stained alone, so staining is part of the variation between patients
    shared = pd.crosstab(group, batch).gt(0).astype(int)
    if len(alone := shared.index[(shared.dot(shared.T) > 0).sum(axis=1) == 1]):
        yield (
            f"The groups coincide with staining batches: no {batch_key} of {listed(alone)} holds another group. "
            "A difference between them cannot be told from one of staining."
        )
