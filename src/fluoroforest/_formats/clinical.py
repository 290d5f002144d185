"""Clinical data: a table with a row for each sample, or each patient."""

import os
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from .._cells import obs
from .._utils.messages import listed, log, named
from .._utils.names import spelling_key, stem
from .text import read_frame

type Clinical = str | os.PathLike[str] | pd.DataFrame


class ClinicalTable(NamedTuple):
    """The data, and what to call them in a message. Both are empty if none were given."""

    frame: pd.DataFrame
    where: str


def read_clinical(source: Clinical | None) -> ClinicalTable:
    """Read a file, or take a frame, which may be indexed by sample."""
    if source is None:
        return ClinicalTable(pd.DataFrame(), "")
    if not isinstance(source, pd.DataFrame):
        return ClinicalTable(read_frame(source, text=True), str(source))
    frame = source.reset_index(drop=source.index.dtype.kind == "i" and not source.index.name, allow_duplicates=True)
    return ClinicalTable(frame.rename(columns=str), "The clinical data")


def columns_for(
    wanted: Sequence[str], own: pd.DataFrame, samples: pd.Categorical, clinical: ClinicalTable, argument: str
) -> dict[str, pd.Categorical]:
    """The `wanted` columns for each row of `own`: from `clinical`, joined by sample, else from `own` itself."""
    frame, where = clinical
    found = {}
    for name in wanted:
        given = [column for column in frame.columns if spelling_key(column) == spelling_key(str(name))]
        if len(given) > 1:
            raise ValueError(f"{where} has {len(given)} columns called {name!r}. Keep one.")
        if given:
            found[name] = _joined(frame, given[0], _keys(frame, given[0], own, samples), where)
        elif name in own:
            found[name] = obs.as_names(own[name])
        else:
            more = f"Join a table of samples with {named('clinical')}." if not where else ""
            columns = listed(list(dict.fromkeys([*frame.columns, *own.columns])), 20)
            raise ValueError(f"{named(argument, name)} is not a column. The columns are {columns}. {more}".strip())
    return found


def columns_like(words: Sequence[str], own: pd.DataFrame, clinical: ClinicalTable) -> list[str]:
    """The columns that are called by one of the `words`, alone or with "id"."""
    spellings = {*words, *(f"{word}id" for word in words)}
    names = dict.fromkeys([*own.columns, *clinical.frame.columns])
    return [name for name in names if "".join(filter(str.isalnum, str(name))).lower() in spellings]


def patient_column(own: pd.DataFrame, samples: pd.Categorical, clinical: ClinicalTable) -> str | None:
    """A column of patients by which some samples are not independent, if there is one."""
    for name in columns_like(("patient", "subject", "donor"), own, clinical):
        patients = columns_for([name], own, samples, clinical, "patient_key")[name]
        if (pd.Series(samples.codes).groupby(patients, observed=True).nunique() > 1).any():
            log.info("Samples with the same %s count as one patient.", name)
            return name
    return None


def _keys(frame: pd.DataFrame, column: str, own: pd.DataFrame, samples: pd.Categorical) -> Mapping[int, pd.Categorical]:
    """The columns of `frame` by which it might be joined, each with the value of every row of `own`."""
    by_name = {spelling_key(str(name)): name for name in own.columns}
    names = {i: spelling_key(name) for i, name in enumerate(frame.columns)}
    others = [i for i in names if frame.columns[i] != column]
    if sample := [i for i in others if names[i].replace("_", "") in ("sample", "sampleid", "samplename")]:
        return dict.fromkeys(sample, samples)
    # A table of patients joins by the column that the cells have too.
    shared = {i: obs.as_names(own[by_name[names[i]]]) for i in names if names[i] in by_name and i == 0}
    return dict.fromkeys(others, samples) | shared


def _joined(frame: pd.DataFrame, column: str, keys: Mapping[int, pd.Categorical], where: str) -> pd.Categorical:
    ids = {i: pd.Series(obs.as_names(frame.iloc[:, i])).map(_spelled, na_action="ignore") for i in keys}
    matches = {i: keys[i].categories.map(_spelled).isin(ids[i]).mean() for i in keys}
    best = [i for i in matches if 0 < matches[i] == max(matches.values())]
    if not best:
        names = listed(next(iter(keys.values())).categories, 5) if keys else "in the table"
        raise ValueError(f"{where} has no column that names the samples ({names}). Add one, called sample.")
    if any(not ids[i].astype(object).equals(ids[best[0]].astype(object)) for i in best):
        raise ValueError(f"In {where}, any of {listed(frame.columns[best])} could name the samples. Call one sample.")
    cells, values = keys[best[0]], obs.as_names(frame[column])
    rows = pd.DataFrame({"id": ids[best[0]].astype(object), "code": values.codes}).dropna().query("code >= 0")
    own = cells.categories.map(_spelled)
    rows = rows[rows["id"].isin(own)].drop_duplicates()
    if len(twice := cells.categories[own.isin(rows["id"][rows["id"].duplicated()])]):
        raise ValueError(f"{where} gives {listed(twice, 5)} more than one {column}. Keep one row for each.")
    if own.has_duplicates:
        raise ValueError(f"{listed(cells.categories[own.duplicated(False)], 6)} are spelled too alike to join {where}.")
    codes = rows.set_index("id")["code"].reindex(own, fill_value=-1).to_numpy()
    return obs.as_names(pd.Series(pd.Categorical.from_codes(np.append(codes, -1)[cells.codes], dtype=values.dtype)))


def _spelled(name: str) -> str:
    """As a spreadsheet may have it: in another case, with a file's suffix, or without its leading zeros."""
    return spelling_key(stem(name)).lstrip("0")
