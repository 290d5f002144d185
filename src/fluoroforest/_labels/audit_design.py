"""How the audit cells were drawn. It is kept with every cell, so that it survives subsets and `concat`."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.optimize import brentq

from .._cells import obs
from .._cells.table import detach
from .._utils import keys
from . import audit_filters
from .label_set import LabelSet

# How often a uniform draw that left no record may be taken for an uneven one.
_FALSE_ALARMS = 1e-3


class Design(NamedTuple):
    """One value for each cell."""

    chance: np.ndarray
    """The share of its part of the tissue that was drawn. 0 if no draw speaks for it, or it speaks for no others."""
    size: np.ndarray
    """How many audit cells its sample had after the last draw. NaN where that is not on record."""


def read(labels: LabelSet) -> Design:
    """The design, without what a filter on the audit's own labels has spoiled."""
    chance, size = _stored(labels)
    if (labels.audit & np.isnan(chance)).any():
        chance = np.where(np.isnan(chance), _guess(labels, np.isnan(chance)), chance)
    chance = np.nan_to_num(chance)
    if (drawn := labels.audit & (chance > 0) & ~labels.excluded).any():
        chance[audit_filters.spoiled(labels, drawn, chance > 0, size)] = 0
    return Design(chance, size)


def settle(labels: LabelSet) -> None:
    """Put on record what a filter has spoiled. Call before the calls that show it are replaced."""
    if labels.audit.any():
        design = read(labels)
        if (labels.audit & ~labels.excluded & (design.chance == 0)).any():
            _write(labels, design)


def draw(labels: LabelSet, open_rows: np.ndarray, n: int, rng: np.random.Generator) -> np.ndarray:
    """Make `n` of the `open_rows` a new round of audit cells."""
    rows, chance = plan(labels, open_rows, n, rng)
    labels.set_chosen(rows, labels.rounds.max() + 1, audit=True)
    set_chances(labels, chance)
    return rows


def plan(labels: LabelSet, open_rows: np.ndarray, n: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """The rows of a draw, uniform once the least audited parts have caught up, and every cell's chance after it."""
    chance = read(labels).chance
    before, part = np.unique(chance[open_rows], return_inverse=True)
    sizes = np.bincount(part)

    def needed(level: float) -> np.ndarray:
        return sizes * (1 - np.minimum((1 - level) / np.maximum(1 - before.astype(float), 1e-9), 1))

    level = brentq(lambda level: needed(level).sum() - n, 0, 1) if n < len(open_rows) else 1
    # Rounded at random, so that a part too small for a whole cell still has its chance.
    ends = np.floor(np.cumsum(needed(level))[:-1] + rng.random(min(len(sizes) - 1, 1))).astype(int)
    counts = np.diff([0, *np.minimum(ends, n), n])
    rows = np.concatenate([rng.choice(open_rows[part == i], k, replace=False) for i, k in enumerate(counts)])

    reached = _asked(labels) & ~(labels.audit & (chance == 0))
    chance[reached] = np.maximum(chance[reached], level)
    return rows, chance


def set_chances(labels: LabelSet, chance: np.ndarray) -> None:
    """Put a draw on record, once its cells are flagged."""
    samples = obs.samples(labels.table).codes
    _write(labels, Design(chance, np.bincount(samples, labels.audit & ~labels.excluded)[samples]))


def rebase(labels: LabelSet) -> None:
    """Lower the chances to those of the audit cells that are left, after a random part was taken back."""
    set_chances(labels, _guess(labels, read(labels).chance > 0))


def spoiled(labels: LabelSet) -> np.ndarray:
    """The audit cells that speak for no others."""
    return labels.audit & (read(labels).chance == 0)


def by_sample(labels: LabelSet) -> list[dict[str, Any]]:
    """The design as a journal keeps it: of each sample, how many `cells` it covers, and their `chance`."""
    cells = pd.DataFrame(read(labels)._asdict())
    record = []
    for name, own in cells.groupby(obs.samples(labels.table), observed=True):
        own = own[own["chance"] > 0]
        if own["chance"].nunique() != 1:  # parts with different chances could not be told apart again
            record.append({"sample": name, "cells": 0})
            continue
        size = None if own["size"].hasnans else int(own["size"].max())
        record.append({"sample": name, "cells": len(own), "chance": float(own["chance"].iloc[0]), "size": size})
    return record


def restore(labels: LabelSet, cells: pd.DataFrame, record: Iterable[Mapping[str, Any]]) -> None:
    """Set the flags of `cells` from a journal or a saved table, and the design that it has from `by_sample`.

    The column ``spoiled`` marks audit cells that speak for no others.
    """
    before = labels.audit.copy()
    labels.restore_flags(cells)
    if labels.question.state is not None and labels.question.within:
        return  # its cells change with every typing, and may not be known yet, so `read` works the chances out
    if not labels.audit.any():
        return
    samples, brought = obs.samples(labels.table), labels.audit & ~before
    known = (
        pd.DataFrame(list(record), columns=["sample", "cells", *Design._fields]).groupby("sample").last(skipna=False)
    )
    known = known.reindex(samples.categories).astype(float)
    if known["cells"].isna().all():
        return  # there is no record, or the samples have other names here
    (chance, size), counted = _stored(labels), _asked(labels)
    counted[cells.loc[cells["spoiled"].isin([True]), "row"] if "spoiled" in cells else []] = False
    # A sample that now has more cells was drawn from in part, and nothing tells which part.
    fits = np.bincount(samples.codes, counted, len(known)) <= known["cells"].to_numpy()
    taken = counted & fits[samples.codes] & (np.isnan(chance) | brought.any())
    chance[brought | (labels.audit & np.isnan(chance))] = 0
    chance[taken], size[taken] = (known[name].to_numpy()[samples.codes[taken]] for name in Design._fields)
    _write(labels, Design(chance, size))


def _asked(labels: LabelSet) -> np.ndarray:
    return ~labels.excluded & ~labels.outside


def _stored(labels: LabelSet) -> Design:
    table = labels.table
    return Design._make(
        pd.to_numeric(table.obs[name]).to_numpy(np.float32, na_value=np.nan, copy=True)
        if name in table.obs
        else np.full(table.n_obs, np.nan, np.float32)
        for name in keys.audit_design(labels.question.audit)
    )


def _write(labels: LabelSet, design: Design) -> None:
    detach(labels.table)
    for name, values in zip(keys.audit_design(labels.question.audit), design, strict=True):
        labels.table.obs[name] = values.astype(np.float32)


def _guess(labels: LabelSet, unrecorded: np.ndarray) -> np.ndarray:
    """The chances of a draw that left no record: uniform if that is plausible, else each sample's own."""
    # Cells that were joined later have no flag at all.
    pool = unrecorded & _asked(labels) & labels.table.obs[labels.question.audit].notna().to_numpy()
    sample = pd.factorize(obs.samples(labels.table).codes)[0]  # in order, so that joined tables lie apart
    cells, drawn = (np.bincount(sample, pool & which) for which in (labels.audit | ~labels.answered, labels.audit))
    rate = drawn.sum() / max(cells.sum(), 1)
    gap = np.abs(np.cumsum(drawn - rate * cells)).max()
    as_uneven = 2 * np.exp(-2 * gap**2 / max(drawn.sum(), 1))  # the Dvoretzky-Kiefer-Wolfowitz bound
    as_empty = len(cells) * np.exp(-rate * cells[drawn == 0].max(initial=0))
    return pool * (rate if min(as_uneven, as_empty) > _FALSE_ALARMS else (drawn / np.maximum(cells, 1))[sample])
