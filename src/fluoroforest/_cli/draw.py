"""A table to label and train on, drawn from a cohort that would not fit in memory."""

from argparse import Namespace
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pandas as pd
from anndata import AnnData

import fluoroforest as ff

from .._cells import obs
from .._cells.table import get_table
from .._utils import keys
from .._utils.messages import silenced, warn
from . import arguments, reading
from .errors import explained
from .members import list_members
from .messages import say
from .paths import input_kind

_NEIGHBOURS = 3
_PLACES = (keys.IMAGE, keys.SAMPLE)


@dataclass(frozen=True)
class Decisions:
    """What people decided about the cells drawn from one input, under the names that they have there."""

    labels: pd.Series
    drawn: pd.DataFrame | None
    """If any is excluded: whether each is, with its ``x`` and ``y``."""

    @property
    def key(self) -> list[int]:
        """Changes whenever the decisions do."""
        return [int(pd.util.hash_pandas_object(part).sum()) for part in (self.labels, self.drawn) if part is not None]

    def apply(self, table: AnnData, label_key: str) -> None:
        """Label the input's cells. A cell that was not drawn is excluded if the drawn ones around it all are."""
        from scipy.spatial import KDTree

        if len(self.labels):
            with silenced():
                ff.pp.add_labels(table, self.labels, by="id", overwrite=True, label_key=label_key)
        if self.drawn is None:
            return
        rows, xy, images = table.obs_names.get_indexer(self.drawn.index), obs.positions_or_nan(table), obs.frames(table)
        was_out, is_out = self.drawn.to_numpy(), obs.excluded(table)
        for image in np.unique(images.codes[rows[was_out]]):
            here, placed = images.codes[rows] == image, np.isfinite(xy).all(axis=1) & (images.codes == image)
            if was_out[here].all() and here.sum() >= _NEIGHBOURS:
                is_out[images.codes == image] = True
            elif (here := here & placed[rows]).sum() >= _NEIGHBOURS:
                _, near = KDTree(xy[rows[here]]).query(xy[placed], _NEIGHBOURS)
                is_out[placed] |= was_out[here][near].all(axis=1)
        is_out[rows] = was_out
        reasons = pd.Series(obs.qc_reasons(table), table.obs_names, object)
        table.obs[keys.QC] = reasons.mask(is_out, keys.EXCLUDED).astype("category")


@dataclass(frozen=True)
class Draw:
    """The same share of every input's cells, and all that have labels."""

    table: AnnData
    names: dict[str, pd.Index]
    """The names that the rows of `table` have in each input."""

    def decisions(self, label_key: str) -> dict[str, Decisions]:
        """The labels and exclusions of each input."""
        found, start, excluded = {}, 0, obs.excluded(self.table)
        labels = self.table.obs[label_key].astype(object)
        if keys.AUDIT in self.table.obs:  # without their flag they would pass for cells to learn from
            labels = labels.mask(self.table.obs[keys.AUDIT].isin([True]))
        for name, own in self.names.items():
            rows, start = slice(start, start + len(own)), start + len(own)
            drawn = pd.Series(excluded[rows], own) if excluded[rows].any() else None
            found[name] = Decisions(labels.iloc[rows].set_axis(own).dropna(), drawn)
        return found


def is_too_large(args: Namespace) -> bool:
    """Whether there are several inputs, whose cells together would take gigabytes."""
    files = [file for path in args.inputs for file in (path.rglob("*") if path.is_dir() else [path])]
    most = 2e9 if input_kind(args) in ("saved tables", "cell tables") else 1e11  # images are mostly pixels
    return (
        sum(file.stat().st_size for file in files if file.is_file()) > most
        and not args.table
        and len(list_members(args)) > 1
    )


def draw(args: Namespace, add_labels: Callable[[AnnData], None] | None, segment: bool = False) -> Draw:
    """Read one input at a time. The draw goes by the cells' names, so every command draws the same cells."""
    parts: dict[str, tuple[AnnData, np.ndarray, np.ndarray]] = {}
    members, most = list_members(args), args.max_cells or arguments.MOST_CELLS
    n_cells, lucks = 0, np.empty(0, np.uint64)
    for i, (name, member) in enumerate(members.items(), 1):
        say(f"[{i}/{len(members)}] Reading {name}")
        try:
            with silenced() as said:
                data = reading.read_cells(member, reading.given(args, arguments.MEASURE_OPTIONS), segment)
            table = get_table(data, args.table_key)
            obs.check_unique_cells(table)
        except (ValueError, OSError) as error:
            warn(f"{name} is left out. {explained(error)}")
            continue
        if not parts:
            reading.check_types(args, table.var_names)
        for text in said:
            warn(f"{name}: {text}")
        args.segment, n_cells = args.segment or member.segment, n_cells + table.n_obs
        luck = obs.name_hashes(table)
        lucks = np.concatenate([lucks, luck])
        if len(lucks) > most:
            lucks = np.partition(lucks, most)[:most].copy()
        parts[name] = _cut(table, luck, _decided(table, name, args, add_labels), lucks.max(initial=0))
        del data, table
        if sum(len(part[1]) for part in parts.values()) > 1.5 * most:
            parts = {name: _cut(*part, lucks.max()) for name, part in parts.items()}
    if not parts:
        raise ValueError("None of the inputs could be read. The reasons are above.")
    tables = {name: _cut(*part, lucks.max(initial=0))[0] for name, part in parts.items()}
    table = ff.io.read_table(tables)
    if table.n_obs < n_cells:
        say(f"Drew {table.n_obs:,} of {n_cells:,} cells to label and train on")
    return Draw(table, {name: part.obs_names for name, part in tables.items()})


def _cut(
    table: AnnData, luck: np.ndarray, decided: np.ndarray, limit: np.uint64
) -> tuple[AnnData, np.ndarray, np.ndarray]:
    kept = decided | (luck <= limit)
    return (table, luck, decided) if kept.all() else (table[kept].copy(), luck[kept], decided[kept])


def _decided(table: AnnData, name: str, args: Namespace, add_labels: Callable[[AnnData], None] | None) -> np.ndarray:
    """Which cells are labelled, audited or excluded by hand, under their own names or those that joining may give."""
    columns = [keys.AUDIT, getattr(args, "label_key", keys.LABEL), *_answer_columns(table)]
    found = _any_of(table.obs, columns)
    if found.sum() > max(table.n_obs / 2, 1000):  # another tool's calls for every cell, which a random share stands for
        found = _any_of(table.obs, [keys.AUDIT])
    if add_labels is None:
        return found
    places = table.obs.filter([*_PLACES, keys.CELL_ID, keys.SPATIAL_UNIT])
    renamed = {key: obs.as_names(places[key]).rename_categories(f"{name}_".__add__) for key in places.filter(_PLACES)}
    for is_renamed in (False, True):
        cells = places.assign(**renamed).set_axis(f"{name}_" + places.index) if is_renamed else places
        cells = cells if keys.SAMPLE in cells else cells.assign(**{keys.SAMPLE: name})
        trial = AnnData(table.X, obs=cells.copy(), var=table.var, obsm=dict(table.obsm))
        trial.uns, trial.layers = dict(table.uns), {k: layer for k, layer in table.layers.items() if k == keys.RAW}
        with suppress(ValueError), silenced():  # what is amiss is said of the joined table
            add_labels(trial)
            found |= _any_of(trial.obs, [*columns, keys.QC, *_answer_columns(trial)])
    return found


def _answer_columns(table: AnnData) -> list[str]:
    """The columns of labels, and the audit flags of states."""
    names = list(map(str, table.obs))
    audits = (name for name in names if name.startswith(keys.state("")) and name.endswith("_audit"))
    return [*filter(keys.answer_columns().fullmatch, names), *audits]


def _any_of(cells: pd.DataFrame, columns: list[str]) -> np.ndarray:
    found = np.zeros(len(cells), bool)
    for _, column in cells.filter(set(columns)).items():
        found |= (column if column.dtype == bool else column.notna() & ~column.isin([False])).to_numpy(bool)
    return found
