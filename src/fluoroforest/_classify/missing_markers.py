"""Typing cells without some of a model's markers, and knowing which types that costs."""

from dataclasses import dataclass, field

import numpy as np

from .._labels.type_tree import TypeTree
from .._learning.model import Model
from .._learning.stain_check import StainReference
from .._learning.validation import confusion_matrix
from .._utils import keys
from .._utils.parallel import thread_map

# All are F1 scores of the calls without the markers against those with them. Above the first, a type is untouched.
_UNTOUCHED, _TOLD = 0.9, 0.8
# A type that rests this much on the markers must do better, since the share of its look-alikes differs by sample.
_DEFINING, _TOLD_IF_DEFINED = 0.3, 0.95
# One or two cells may change their call by chance.
_BY_CHANCE = 4
_PARENTS = 4


@dataclass(frozen=True)
class Substitute:
    """A model for cells that lack some markers."""

    model: Model
    missing: np.ndarray
    """Which markers of the whole model."""
    filled_from: StainReference | None = None
    """Where no type rests on them, the whole model is given what the other markers lead one to expect."""
    uncalled: dict[str, str] = field(default_factory=dict)
    """Each type that cannot be told, at any level, with the answer that takes its place."""
    fates: list[str] = field(default_factory=list)

    def predict_proba(self, features: np.ndarray) -> np.ndarray:
        """Probabilities from the features of the whole model, whatever those hold for the missing markers."""
        if self.filled_from is not None:
            return self.model.predict_proba(self.filled_from.filled(features, self.missing))
        return self.model.predict_proba(
            np.ascontiguousarray(features[:, ~self.missing]) if self.missing.any() else features
        )


def substitutes(model: Model, patterns: np.ndarray, tree: TypeTree, n_jobs: int | None) -> list[Substitute]:
    """One for each row of `patterns`, which says which markers are missing."""
    if not patterns.any():
        return [Substitute(model, pattern) for pattern in patterns]
    reference = reference_of(model)
    cells = np.vstack([reference.tissue, model.examples], dtype=np.float32)
    cells = _crossed(cells, model.predict_proba(cells.copy()).argmax(axis=1))
    calls = model.predict_proba(cells.copy()).argmax(axis=1)

    def without(missing: np.ndarray) -> Substitute:
        return (
            _substitute(model, missing, tree, reference, cells, calls) if missing.any() else Substitute(model, missing)
        )

    return list(thread_map(without, patterns, n_jobs))


def defining_markers(model: Model) -> dict[str, str]:
    """The marker of each type that rests largely on one."""
    return {
        name: model.markers[row.argmax()]
        for name, row in zip(model.cell_types, model.importance, strict=True)
        if row.max() > _DEFINING and name != keys.NOT_A_CELL
    }


def reference_of(model: Model) -> StainReference:
    """The tissue that a model was trained in. Of that, one of format 1 has only its labelled cells."""
    return model.stain_reference or StainReference(model.examples)


def _substitute(
    model: Model, missing: np.ndarray, tree: TypeTree, reference: StainReference, cells: np.ndarray, calls: np.ndarray
) -> Substitute:
    types = model.cell_types
    nodes = list(dict.fromkeys(node for name in types for node in tree.lineage(name)))
    members, leaves = tree.members(nodes, types), [nodes.index(name) for name in types]

    def confusion(other: Substitute) -> np.ndarray:
        return confusion_matrix(calls, other.predict_proba(cells.copy()).argmax(axis=1), len(types))

    filled = Substitute(model, missing, reference)
    if missing.all():
        return Substitute(model, missing, reference, dict.fromkeys(nodes, keys.UNKNOWN), ["no type can be called"])
    is_defined = np.zeros(len(nodes), dtype=bool)
    is_defined[leaves] = model.importance[:, missing].sum(axis=1) > _DEFINING
    is_touched = is_defined | (_agreement(confusion(filled), members) < _UNTOUCHED)
    if not is_touched.any():
        return filled

    refitted = model.without([name for name, is_missing in zip(model.markers, missing, strict=True) if is_missing])
    counts = confusion(Substitute(refitted, missing))
    is_lost = is_touched & (_agreement(counts, members) < np.where(is_defined, _TOLD_IF_DEFINED, _TOLD))
    lost = [node for node, flag in zip(nodes, is_lost, strict=True) if flag]
    uncalled = {node: next((a for a in tree.ancestors(node) if a not in lost), keys.UNKNOWN) for node in lost}
    answers = np.array([uncalled.get(name, name) for name in types])
    fates = []
    for name, row in zip(types, counts, strict=True):
        if name in uncalled:
            usual = max(dict.fromkeys([uncalled[name], *answers]), key=lambda answer: row[answers == answer].sum())
            fates.append(f"{name} is called {usual}")
    fates = fates or [f"{name} cannot be counted" for name in uncalled]
    return Substitute(refitted, missing, None, uncalled, fates)


def _crossed(cells: np.ndarray, calls: np.ndarray) -> np.ndarray:
    """New cells, each with the markers of a few of one type, since trees know their training cells by heart."""
    rng, order = np.random.default_rng(0), np.argsort(calls, kind="stable")
    sizes = np.bincount(calls)
    first, among = (np.cumsum(sizes) - sizes)[calls, None], sizes[calls, None]
    parents = order[first + rng.integers(among, size=(len(cells), _PARENTS))]
    donors = np.take_along_axis(parents, rng.integers(_PARENTS, size=cells.shape), axis=1)
    return np.take_along_axis(cells, donors, axis=0)


def _agreement(confusion: np.ndarray, members: np.ndarray) -> np.ndarray:
    """The F1 of each node, given which types are under it."""
    both = np.einsum("ni,ij,nj->n", members.astype(int), confusion, members.astype(int))
    return (2 * both + _BY_CHANCE) / (members @ (confusion.sum(axis=0) + confusion.sum(axis=1)) + _BY_CHANCE)
