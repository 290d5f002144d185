"""What a table keeps of the stain check: its verdicts, what they cost, and where a person overruled it."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from anndata import AnnData

from .._utils import keys
from .._utils.messages import listed, named
from . import obs
from .table import detach

VERDICTS = (keys.OK, keys.WEAK, keys.FAILED, keys.UNCLEAR)


class Loss(NamedTuple):
    """What it costs to type some samples without some markers."""

    samples: list[str]
    markers: list[str]
    uncalled: list[str]
    """The types, at any level, that cannot be told."""
    fates: list[str]
    """What becomes of each, as in "Treg is called CD4 T"."""


@dataclass(frozen=True)
class StainRecord:
    """The check that went with a model's calls. The arrays are samples × markers."""

    library_key: str | None
    layer: str | None
    samples: list[str]
    markers: list[str]
    verdicts: np.ndarray
    """Those that the calls followed."""
    found: np.ndarray
    """The check's own, before any was overruled."""
    contrast: np.ndarray
    """How far the expected positives stand out, as a share of the usual; NaN where the marker was not measured."""
    losses: list[Loss]
    is_heeded: bool = True
    """False for a model of format 1, whose calls go around a failed stain only where a person says so."""
    rests_on: dict[str, str] = field(default_factory=dict)
    """For each answer that hangs on one marker, that marker."""

    def store(self, table: AnnData, key: str) -> None:
        """Keep it in ``uns``. Names go in JSON, which any of them survives."""
        arrays = {name: _codes(getattr(self, name)) for name in ("verdicts", "found")} | {"contrast": self.contrast}
        header = json.dumps({name: value for name, value in vars(self).items() if name not in arrays})
        detach(table)
        table.uns[keys.stains(key)] = {"header": header, **arrays}

    def frame(self, values: np.ndarray) -> pd.DataFrame:
        """One of its arrays, with names."""
        return pd.DataFrame(values, pd.Index(self.samples, name="sample"), pd.Index(self.markers, name="marker"))

    def sample_of_cells(self, table: AnnData) -> pd.Categorical:
        """By the column that the check went by."""
        return obs.samples(table, self.library_key if self.library_key in table.obs else None)

    def samples_in(self, table: AnnData) -> list[str]:
        """Those that the table still has; all of them, if it now names its samples otherwise."""
        present = set(self.sample_of_cells(table).categories)
        return [name for name in self.samples if name in present] or self.samples

    def reason(self, loss: Loss, samples: list[str]) -> str:
        """Why some of a loss's samples are without its markers, as in "CD8 failed in core2"."""
        absent = self.frame(np.isnan(self.contrast)).loc[samples, loss.markers].all()
        causes = {
            "failed": absent.index[~absent],
            f"{'was' if absent.sum() == 1 else 'were'} not measured": absent.index[absent],
        }
        what = " and ".join(f"{listed(markers, 6)} {cause}" for cause, markers in causes.items() if len(markers))
        return f"{what} in {'any sample' if absent.all() and samples == self.samples else listed(samples, 6)}"


def stored_stains(table: AnnData, key: str = keys.DEFAULT) -> StainRecord | None:
    """The check behind a model's calls, if there was one."""
    stored = table.uns.get(keys.stains(key))
    if stored is None:
        return None
    fields: dict[str, Any] = json.loads(str(stored["header"]))
    fields |= {name: np.array(VERDICTS, dtype=object)[np.asarray(stored[name])] for name in ("verdicts", "found")}
    fields |= {"contrast": np.asarray(stored["contrast"]), "losses": [Loss(*loss) for loss in fields["losses"]]}
    return StainRecord(**fields)


def required_stains(table: AnnData, key: str) -> StainRecord:
    """The same, or an error that says how to get one."""
    if (record := stored_stains(table, key)) is None:
        raise ValueError(
            f"The stains have not been checked. Run {named('ff.tl.classify')} or {named('ff.tl.predict')}."
        )
    return record


def uncalled(table: AnnData, groups: pd.Categorical, key: str = keys.DEFAULT) -> pd.DataFrame:
    """Groups × the types that could not be called somewhere: the reason, or "" where a group's cells could have it.

    `groups` has a value per cell. The count of a type that has a reason is missing, and not zero.
    """
    reasons = pd.DataFrame(index=groups.categories, dtype=object)
    record = stored_stains(table, key)
    if record is None or not (losses := [loss for loss in record.losses if loss.uncalled]):
        return reasons
    # Not by the names of samples, which may have been changed since.
    loss_of_cell = table.obs[keys.missing(key)] if keys.missing(key) in table.obs else pd.Series(index=table.obs_names)
    samples, counted = record.sample_of_cells(table), ~obs.excluded(table)
    for loss in losses:
        rows = np.flatnonzero((loss_of_cell == missing_name(loss.markers)).to_numpy(bool, na_value=False) & counted)
        pairs = pd.DataFrame({"group": groups[rows], "sample": samples[rows]}).drop_duplicates()
        for name in set(loss.uncalled) - set(reasons.columns) if len(pairs) else ():
            reasons[name] = pd.Series("", reasons.index, dtype=object)
        for group, among in pairs.groupby("group", observed=True)["sample"]:
            reason = record.reason(loss, [name for name in loss.samples if name in set(among)] or loss.samples)
            reasons.loc[group, loss.uncalled] = [
                f"{old}; {reason}" if old else reason for old in reasons.loc[group, loss.uncalled]
            ]
    return reasons[sorted(reasons.columns)]


def doubted(table: AnnData, groups: pd.Categorical, key: str = keys.DEFAULT) -> pd.DataFrame:
    """Groups × the types whose marker is unclear somewhere: in which of a group's samples, in words, or "" for none.

    There a low count may be true, or the work of a dead stain. `groups` has a value per cell.
    """
    notes = pd.DataFrame(index=groups.categories, dtype=object)
    if (record := stored_stains(table, key)) is None or not (unclear := _unclear(table, record)):
        return notes
    samples = record.sample_of_cells(table)
    n_samples, counted = len(samples.categories), ~obs.excluded(table) & (groups.codes >= 0)
    pairs = pd.unique(groups.codes[counted].astype(np.intp) * n_samples + samples.codes[counted])
    of_groups = pd.Series(samples.categories[np.sort(pairs) % n_samples], np.sort(pairs) // n_samples)
    for name, places in unclear.items():
        texts = np.full(len(notes), "", dtype=object)
        for code, among in of_groups[of_groups.isin(places)].groupby(level=0):
            texts[code] = f"{record.rests_on[name]} is unclear in {listed(among, 3)}"
        if any(texts):
            notes[name] = pd.Series(texts, notes.index, dtype=object)
    return notes


def _unclear(table: AnnData, record: StainRecord) -> dict[str, list[str]]:
    """For each type, the samples in which neither the check nor a person could judge the marker that it rests on."""
    is_open = (record.found == keys.UNCLEAR) & (decided(table, record.samples, record.markers) == "")
    places = record.frame(is_open)
    return {name: list(places.index[places[m]]) for name, m in record.rests_on.items() if places[m].any()}


def missing_name(markers: list[str]) -> str:
    """What ``obs["ff_missing"]`` says of a cell that was typed without these markers."""
    return ", ".join(markers)


def sentences(table: AnnData, key: str = keys.DEFAULT) -> list[str]:
    """What a user must know of the stains: which failed and at what cost, which are weak, and which may be dead."""
    if (record := stored_stains(table, key)) is None:
        return []
    present = set(record.samples_in(table))
    said = []
    for loss in sorted(record.losses, key=lambda loss: not loss.uncalled):
        if samples := [name for name in loss.samples if name in present]:
            cost = "; ".join(loss.fates) or "every type can still be called"
            said.append(f"{record.reason(loss, samples)}. Without {listed(loss.markers, 6)}, {cost}.")
    notes = {keys.WEAK: "These stains are weak, so their types may be undercounted"}
    if not record.is_heeded:
        notes[keys.FAILED] = "These stains look failed, and a model of format 1 uses them unless it is trained again"
    for verdict, note in notes.items():
        places = record.frame(record.verdicts == verdict).loc[lambda frame: frame.index.isin(present)]
        if found := [
            f"{marker} in {listed(column.index[column], 4)}" for marker, column in places.items() if column.any()
        ]:
            said.append(f"{note}: {'; '.join(found)}.")
    doubts = doubted(table, pd.Categorical.from_codes(np.zeros(table.n_obs, np.int8), ["all"]), key)
    if found := [f"{name} ({note})" for name, note in doubts.iloc[0].items()]:
        said.append(f"These types may be rare, or missed for a dead stain: {'; '.join(found)}.")
    return said


def decisions(table: AnnData) -> dict[tuple[str, str], str]:
    """The verdicts that a person gave, by sample and marker."""
    return {
        (sample, marker): verdict for sample, marker, verdict in json.loads(table.uns.get(keys.STAIN_DECISIONS, "[]"))
    }


def decide(table: AnnData, verdicts: Mapping[tuple[str, str], str | None]) -> None:
    """Overrule the check for some samples and markers. None leaves one to the check again."""
    kept = [[*place, verdict] for place, verdict in (decisions(table) | dict(verdicts)).items() if verdict is not None]
    detach(table)
    table.uns.pop(keys.STAIN_DECISIONS, None)
    if kept:
        table.uns[keys.STAIN_DECISIONS] = json.dumps(kept)


def decided(table: AnnData, samples: list[str], markers: list[str]) -> np.ndarray:
    """Samples × markers: a person's verdict, or "" where there is none."""
    given = np.full((len(samples), len(markers)), "", dtype=object)
    for (sample, marker), verdict in decisions(table).items():
        if sample in samples and marker in markers:
            given[samples.index(sample), markers.index(marker)] = verdict
    return given


def _codes(verdicts: np.ndarray) -> np.ndarray:
    return pd.Index(VERDICTS).get_indexer(pd.Index(verdicts.ravel())).reshape(verdicts.shape).astype(np.int8)
