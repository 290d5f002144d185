"""How often readers give a cell the same type, and how much of that chance would explain."""

from collections.abc import Iterator, Mapping
from itertools import combinations

import numpy as np
import pandas as pd

from .._cells import obs
from .._utils import keys
from .label_set import LabelSet
from .readings import Readings
from .type_tree import TypeTree

MODEL = "(model)"

Calls = Mapping[str, np.ndarray]
"""For each reader, the type of each cell: None where there is none, or only Unknown."""


def readers_calls(labels: LabelSet, level: int | None, audit_of: str | None = None) -> Calls:
    """Every reader's calls. With `audit_of`, only on audit cells that two of them called, and that model's too."""
    rows = np.flatnonzero(labels.read & ~labels.excluded & (labels.audit | (audit_of is None)))
    calls = {name: _calls_of(own[rows], labels.tree, level) for name, own in Readings(labels).by_annotator.items()}
    if audit_of is None or not calls:
        return calls
    twice = np.sum([pd.notna(own) for own in calls.values()], axis=0) >= 2
    if (column := keys.predicted(audit_of)) in labels.table.obs:
        calls[MODEL] = _calls_of(obs.as_names(labels.table.obs[column])[rows], labels.tree, level)
    return {name: own[twice] for name, own in calls.items()}


def audit_fields(labels: LabelSet, level: int | None, key: str) -> dict[str, float]:
    """The readers' agreement with each other and the model's with them, on the same cells. Empty without such cells."""
    calls = readers_calls(labels, level, key)
    if MODEL not in calls or not len(calls[MODEL]):
        return {}
    pairs = compare(calls, by_type=False).query("n > 0")
    with_model = pairs.index.get_level_values(1) == MODEL
    return {"n_read_twice": len(calls[MODEL])} | {
        name: float(np.average(part["agreement"], weights=part["n"]))
        for name, part in (("reader_agreement", pairs[~with_model]), ("model_agreement", pairs[with_model]))
        if len(part)
    }


def _calls_of(labels: pd.Categorical, tree: TypeTree, level: int | None) -> np.ndarray:
    """The types that `labels` name, at a depth of the tree or else as they were given."""
    names = [None if name == keys.UNKNOWN else tree.at_level(name, level) for name in labels.categories]
    return np.array([*names, None], dtype=object)[labels.codes]


def compare(calls: Calls, by_type: bool) -> pd.DataFrame:
    """``n``, ``agreement`` and ``kappa`` for each pair of readers, or for each pair and type."""
    levels = ["annotator_1", "annotator_2", *["cell_type"] * by_type]
    rows = [
        (first, second, *scores)
        for first, second in combinations(calls, 2)
        for scores in (_by_type if by_type else _overall)(*_counts(calls[first], calls[second]))
    ]
    return pd.DataFrame(rows, columns=[*levels, "n", "agreement", "kappa"]).set_index(levels)


def _counts(first: np.ndarray, second: np.ndarray) -> tuple[list[str], np.ndarray]:
    """The types, and the cells that both called with the first's type in rows and the second's in columns."""
    both = pd.notna(first) & pd.notna(second)
    codes, names = pd.factorize(np.concatenate([first[both], second[both]]), sort=True)
    counts = np.zeros((len(names), len(names)), dtype=int)
    np.add.at(counts, tuple(codes.reshape(2, -1)), 1)
    return list(names), counts


def _overall(names: list[str], counts: np.ndarray) -> Iterator[tuple[object, ...]]:
    n = counts.sum()
    yield n, np.trace(counts) / n if n else np.nan, _kappa(counts)


def _by_type(names: list[str], counts: np.ndarray) -> Iterator[tuple[object, ...]]:
    """Cells that neither gave a type would inflate its agreement, so only kappa counts them."""
    for name, both, first, second in zip(names, counts.diagonal(), counts.sum(axis=1), counts.sum(axis=0), strict=True):
        either = first + second - both
        yes_or_no = np.array([[both, first - both], [second - both, counts.sum() - either]])
        yield name, either, 2 * both / (first + second), _kappa(yes_or_no)


def _kappa(counts: np.ndarray) -> float:
    """Cohen's kappa; NaN where there is only one type."""
    n = float(counts.sum())
    by_chance = counts.sum(axis=0) @ counts.sum(axis=1).astype(float)
    return float((n * np.trace(counts) - by_chance) / (n * n - by_chance)) if by_chance < n * n else np.nan
