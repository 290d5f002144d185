"""Answers in the tree of types: from coarse labels down to leaves, from doubt up to lineages, and level by level."""

import re
from collections.abc import Sequence

import numpy as np
from anndata import AnnData

from .._cells import obs
from .._cells.colors import store_categories, type_colors
from .._labels.type_tree import TypeTree
from .._utils import keys


def likeliest_leaves(
    tree: TypeTree, names: list[str], given: np.ndarray, types: list[str], probabilities: Sequence[np.ndarray]
) -> np.ndarray:
    """The labels `given`, as positions in `names`, with each coarse one replaced by its likeliest of the `types`."""
    result, coarse = given.copy(), sorted(tree.inner & set(names))
    for node, members in zip(coarse, map(np.flatnonzero, tree.members(coarse, types)), strict=True):
        rows = np.flatnonzero(given == names.index(node))
        if len(rows) and len(members):
            own = np.array([probabilities[i][rows] for i in members])
            measured = np.isfinite(own[0])
            result[rows[measured]] = np.array([names.index(types[i]) for i in members])[own.argmax(axis=0)[measured]]
    return result


def backed_off(
    tree: TypeTree,
    names: list[str],
    rows: np.ndarray,
    types: list[str],
    probabilities: Sequence[np.ndarray],
    min_confidence: float,
) -> np.ndarray:
    """For cells whose own call is too doubtful: the deepest lineage that is sure enough, else Unknown."""
    answer, best = np.full(len(rows), names.index(keys.UNKNOWN), np.int16), np.zeros(len(rows))
    for node, members in zip(coarse := sorted(tree.inner), tree.members(coarse, types), strict=True):
        total = sum((probabilities[i][rows] for i in np.flatnonzero(members)), np.zeros(len(rows)))
        merit = np.where(total >= max(min_confidence, 1e-9), 2 * len(tree.lineage(node)) + total, 0)
        answer[merit > best], best = names.index(node), np.maximum(best, merit)
    return answer


def store_levels(table: AnnData, tree: TypeTree, key: str) -> None:
    """Set each answer's ancestor at every depth, in a study that has a tree."""
    for name in [name for name in table.obs if re.fullmatch(rf"{re.escape(keys.level('', key))}\d+", str(name))]:
        del table.obs[name]
        table.uns.pop(keys.colors(name), None)
    if tree.parents and keys.cell_type(key) in table.obs:
        answers = obs.as_names(table.obs[keys.cell_type(key)])
        colors = type_colors(table, [*answers.categories, *tree.inner], key)
        for level in range(1, tree.depth + 1):
            store_categories(table, keys.level(level, key), tree.recoded(answers, level), colors)
