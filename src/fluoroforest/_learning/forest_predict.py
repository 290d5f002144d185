"""A forest of decision trees as flat arrays, and the kernel that lets it vote."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from .._utils.parallel import kernel

# Cells per block: a block's markers stay in the first-level cache.
_BLOCK = 256
# The busiest splits of a tree are tried on a whole block with vector instructions; few cells get past them.
_SWEPT = 80


class Nodes(NamedTuple):
    """The nodes of some trees, end to end, each after its parent."""

    tree: np.ndarray
    marker: np.ndarray
    threshold: np.ndarray
    children: np.ndarray
    """(nodes, 2): positions in these arrays, or -1 at a leaf."""
    size: np.ndarray
    """How many training cells reach the node."""
    answer: np.ndarray
    """What a leaf says: a row of the forest's shares, or in a type's own tree 1 for yes and 0 for no."""


@dataclass(frozen=True)
class Forest:
    """The splits of every tree, the busiest first.

    A child is another split of its tree, counted from ``starts[tree]``, or if negative a leaf that says ``~child``.
    """

    starts: np.ndarray
    roots: np.ndarray
    marker: np.ndarray
    threshold: np.ndarray
    children: np.ndarray
    shares: np.ndarray
    """Each type's share in each kind of leaf. It begins with the pure leaves, one per type."""
    subject: np.ndarray
    """The one type that each tree votes on, or -1 if it chooses among all."""

    @classmethod
    def pack(cls, nodes: Nodes, shares: np.ndarray, subject: np.ndarray) -> Forest:
        """Lay trees out for voting."""
        is_leaf = nodes.children[:, 0] < 0
        splits = np.flatnonzero(~is_leaf)
        splits = splits[np.lexsort((-nodes.size[splits], nodes.tree[splits]))]
        trees = np.arange(nodes.tree[-1] + 2)
        starts = np.searchsorted(nodes.tree[splits], trees)
        address = np.empty(len(is_leaf), dtype=np.int32)
        address[splits] = np.arange(len(splits)) - starts[nodes.tree[splits]]
        address[is_leaf] = ~nodes.answer[is_leaf]
        return cls(
            starts=starts.astype(np.int64),
            roots=address[np.searchsorted(nodes.tree, trees[:-1])],
            marker=nodes.marker[splits].astype(np.uint16),
            threshold=nodes.threshold[splits].astype(np.float32),
            children=address[nodes.children[splits]],
            shares=shares.astype(np.float32),
            subject=subject.astype(np.int32),
        )

    @classmethod
    def from_sklearn(cls, fitted: Any, n_types: int) -> Forest:
        """The same trees as a scikit-learn forest that was fitted on type codes."""
        parts, shares = [], [np.eye(n_types)]
        for estimator in fitted.estimators_:
            tree = estimator.tree_
            types, values = fitted.classes_[estimator.classes_.astype(int)], tree.value[:, 0]
            answer = types[values.argmax(axis=1)]
            mixed = np.flatnonzero((tree.children_left < 0) & (np.count_nonzero(values, axis=1) > 1))
            answer[mixed] = sum(map(len, shares)) + np.arange(len(mixed))
            shares.append(values[mixed] / values[mixed].sum(axis=1, keepdims=True) @ shares[0][types])
            # scikit-learn compares float32 values with float64 thresholds; rounding down keeps every outcome.
            threshold = tree.threshold.astype(np.float32)
            threshold = np.where(threshold > tree.threshold, np.nextafter(threshold, np.float32(-np.inf)), threshold)
            children = np.c_[tree.children_left, tree.children_right]
            parts.append(
                Nodes(np.zeros(len(children), int), tree.feature, threshold, children, tree.n_node_samples, answer)
            )
        return cls.pack(join(parts), np.vstack(shares), np.full(len(parts), -1))

    def check(self, n_markers: int, n_types: int) -> None:
        """Refuse arrays that would send the kernel out of bounds or round in circles."""
        sizes = np.diff(self.starts)
        n_splits = len(self.marker)
        dtypes = [np.int64, np.int32, np.uint16, np.float32, np.int32, np.float32, np.int32]
        sound = (
            [array.dtype for array in self._arrays] == dtypes
            and [array.shape for array in self._arrays[1:5]] == [sizes.shape, (n_splits,), (n_splits,), (n_splits, 2)]
            and self.shares.shape[1:] == (n_types,)
            and (self.subject.shape == sizes.shape and (self.subject < n_types).all())
            and (len(sizes) > 0 and self.starts[0] == 0 and self.starts[-1] == n_splits and (sizes >= 0).all())
            and (self.marker < n_markers).all()
            and (self.roots < np.minimum(sizes, 1)).all()
            and ~min(self.roots.min(), self.children.min(initial=0)) < len(self.shares)
        )
        if sound:
            own = (np.arange(n_splits) - np.repeat(self.starts[:-1], sizes))[:, None]
            later = (self.children > own) & (self.children < np.repeat(sizes, sizes)[:, None])
            sound = (later | (self.children < 0)).all()
        if not sound:
            raise ValueError("its trees are malformed")

    def predict_proba(self, features: np.ndarray) -> np.ndarray:
        """The mean vote of the trees, cells × types, for finite features."""
        # Stored type by type: numpy's sums and maxima over a cell's few types are then several times faster.
        votes = np.empty((self.shares.shape[1], len(features)), dtype=np.float32)
        features = np.ascontiguousarray(features, dtype=np.float32)
        _vote(features, *self._arrays, votes)
        return votes.T

    @property
    def _arrays(self) -> tuple[Any, Any, Any, Any, Any, Any, Any]:
        """What the kernel reads, which is therefore what `check` must vouch for."""
        return self.starts, self.roots, self.marker, self.threshold, self.children, self.shares, self.subject


def join(parts: Sequence[Nodes]) -> Nodes:
    """Several sets of trees as one."""
    first_nodes = np.cumsum([0] + [len(part.tree) for part in parts])
    first_trees = np.cumsum([0] + [part.tree[-1] + 1 for part in parts])
    moved = [
        part._replace(tree=part.tree + tree, children=np.where(part.children < 0, -1, part.children + node))
        for part, node, tree in zip(parts, first_nodes, first_trees, strict=False)
    ]
    return Nodes(*(np.concatenate(field) for field in zip(*moved, strict=True)))


@kernel
def _split(marker: np.ndarray, threshold: np.ndarray, children: np.ndarray, start: int, k: int) -> tuple[Any, ...]:
    """A split's marker, threshold and address, and the bits in which each child's address differs from that."""
    split = np.uint64(start + k)
    left, right = np.int32(children[split, 0] ^ k), np.int32(children[split, 1] ^ k)
    return marker[split], threshold[split], np.int32(k), left, right


@kernel
def _moved(at: np.int32, value: np.float32, split: tuple[Any, ...]) -> np.int32:
    """Where a cell is after a split. A plain choice would compile to masked stores, which are slow on AMD's cores."""
    _, limit, here, left, right = split
    step = right if value > limit else left
    return np.int32(at ^ (step if at == here else np.int32(0)))


# Indices are unsigned throughout the kernel, which spares numba its test for negative ones.
@kernel
def _vote(
    features: np.ndarray,
    starts: np.ndarray,
    roots: np.ndarray,
    marker: np.ndarray,
    threshold: np.ndarray,
    children: np.ndarray,
    shares: np.ndarray,
    subject: np.ndarray,
    out: np.ndarray,
) -> None:
    n_types = shares.shape[1]
    block = np.zeros((features.shape[1], _BLOCK), dtype=np.float32)
    votes = np.empty((n_types, _BLOCK), dtype=np.float32)
    at = np.empty(_BLOCK, dtype=np.int32)
    walking = np.empty(_BLOCK, dtype=np.uint32)
    for first in range(0, len(features), _BLOCK):
        n = min(_BLOCK, len(features) - first)
        for i in range(n):
            for m in range(features.shape[1]):
                block[m, i] = features[first + i, m]
        votes[:] = 0
        for tree in range(len(roots)):
            start, n_splits = starts[tree], starts[tree + 1] - starts[tree]
            at[:] = roots[tree]
            # Two splits in a pass halve its loads and stores. An odd last one is tried twice, which changes nothing.
            for k in range(0, min(n_splits, _SWEPT), 2):
                one = _split(marker, threshold, children, start, k)
                other = _split(marker, threshold, children, start, min(k + 1, n_splits - 1))
                for i in range(_BLOCK):
                    at[i] = _moved(_moved(at[i], block[one[0], i], one), block[other[0], i], other)
            if n_splits > _SWEPT:
                n_walking = 0
                for i in range(n):
                    walking[np.uint32(n_walking)] = i
                    n_walking += at[i] >= 0
                while n_walking:
                    n_left = 0
                    for j in range(n_walking):
                        cell = walking[j]
                        split = np.uint64(start + at[cell])
                        child = children[split, np.uint32(block[marker[split], cell] > threshold[split])]
                        at[cell] = child
                        walking[np.uint32(n_left)] = cell
                        n_left += child >= 0
                    n_walking = n_left
            if subject[tree] >= 0:
                own = np.uint32(subject[tree])
                for i in range(_BLOCK):
                    votes[own, i] += np.float32(at[i] == ~1)
                continue
            for i in range(n):
                leaf = np.uint32(~at[i])
                if leaf < n_types:
                    votes[leaf, i] += np.float32(1)
                else:
                    for t in range(n_types):
                        votes[t, i] += shares[leaf, t]
        for t in range(n_types):
            for i in range(n):
                out[t, first + i] = votes[t, i] / np.float32(len(roots))
