"""Answers in the tree of types: from coarse labels down to leaves, and from doubt up to lineages."""

from collections.abc import Sequence

import numpy as np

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
            own = np.array([probabilities[i][rows] for i in members.tolist()])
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
        total = sum((probabilities[i][rows] for i in np.flatnonzero(members).tolist()), np.zeros(len(rows)))
        merit = np.where(total >= max(min_confidence, 1e-9), 2 * len(tree.lineage(node)) + total, 0)
        answer[merit > best], best = names.index(node), np.maximum(best, merit)
    return answer
