"""What a fit knows besides the labels of single types: labels of whole lineages, and a marker table."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from .gates import Gates, Rules
from .linear import label_weights
from .selection import evenly, turns
from .state_markers import defining

# With this many labels, the gates and the forest have an equal say.
_EVEN_LABELS = 80
_SAY_OF_TISSUE = 0.3
# Gated cells stand in for a type until it has this many labels.
_STAND_INS = 6
# A lineage is learnt as one type, and its leaves apart, if it has this many labels for each of theirs.
_COARSE_TO_SPLIT, _FEWEST_TO_SPLIT = 0.3, 3
_FAMILIAR_CELLS = 2_000
_MOST_LABELS_FOR_GATES = 3_000


@dataclass(frozen=True)
class Hints:
    """Any of its parts may be empty."""

    coarse: np.ndarray
    """The features of the cells whose label names a lineage."""
    allowed: np.ndarray
    """Those cells × types: what each label may mean."""
    lineages: np.ndarray
    """Lineages × types: the leaves of each."""
    rules: Rules | None
    tissue: np.ndarray
    """The features of random cells, for the rules to gate."""
    states: np.ndarray | None = None
    """Which markers are of a state, and are named by no type."""

    def select(self, columns: np.ndarray) -> Self:
        """For some of the markers."""
        rules = None if self.rules is None else self.rules.select(columns)
        states = None if self.states is None else self.states[columns]
        return replace(self, coarse=self.coarse[:, columns], rules=rules, tissue=self.tissue[:, columns], states=states)

    def without_idle_states(self, features: np.ndarray, codes: np.ndarray) -> tuple[np.ndarray, Self]:
        """The labelled cells' features and the hints, with nothing left of the states that define no type."""
        if self.states is None or self.states.all():
            return features, self
        used = ~self.states | defining(features, codes)
        return features * used, replace(self, coarse=self.coarse * used, tissue=self.tissue * used, states=None)

    def split_lineage(self, codes: np.ndarray) -> np.ndarray | None:
        """The types of a lineage that has many labels of its own, as one has that was split later. The widest first."""
        masks, counts = np.unique(self.allowed, axis=0, return_counts=True)
        for mask, count in sorted(zip(masks, counts, strict=True), key=lambda pair: -pair[0].sum()):
            if 1 < mask.sum() < len(mask) and count >= max(_COARSE_TO_SPLIT * mask[codes].sum(), _FEWEST_TO_SPLIT):
                return mask
        return None

    def merged(self, types: np.ndarray) -> Self:
        """With some types as one, the last."""
        allowed, lineages = (
            np.c_[part[:, ~types], part[:, types].any(axis=1)] for part in (self.allowed, self.lineages)
        )
        return replace(self, allowed=allowed, lineages=lineages, rules=self.rules and self.rules.merged(types))

    def within(self, types: np.ndarray, tissue: np.ndarray) -> Self:
        """For telling some types from each other, whose cells are the `tissue`."""
        inside = self.of_cells(np.flatnonzero(~(self.allowed @ ~types) & (~self.allowed @ types)))
        rules = self.rules.within(types) if self.rules and len(tissue) else None
        return type(self)(inside.coarse, inside.allowed[:, types], self.lineages[:, types], rules, tissue)

    def of_cells(self, which: np.ndarray) -> Self:
        """With only some of the coarse labels."""
        return replace(self, coarse=self.coarse[which], allowed=self.allowed[which])

    def some_labels(self, most: int, rng: np.random.Generator) -> np.ndarray:
        """The positions of at most `most` coarse labels, evenly from the lineages."""
        if len(self.coarse) <= most:
            return np.arange(len(self.coarse))
        return evenly(np.unique(self.allowed, axis=0, return_inverse=True)[1].ravel(), most, rng)

    def thinned(self, most_labels: int, most_cells: int, rng: np.random.Generator) -> Self:
        """Of a bounded size."""
        tissue = self.tissue[rng.permutation(len(self.tissue))[:most_cells]]
        return replace(self.of_cells(self.some_labels(most_labels, rng)), tissue=tissue)

    def familiar(self, examples: np.ndarray) -> np.ndarray:
        """The cells that a model has seen. While its labels are few, it rests on the gated tissue."""
        labelled = np.vstack([examples, self.coarse])
        return labelled if len(labelled) >= _EVEN_LABELS else np.vstack([labelled, self.tissue[:_FAMILIAR_CELLS]])

    def with_examples(
        self,
        features: np.ndarray,
        codes: np.ndarray,
        vote: Callable[[np.ndarray], np.ndarray],
        rng: np.random.Generator,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Some labelled cells, and for the types that have few, cells that a model `vote`s into them."""
        others = np.vstack([self.coarse, self.tissue])
        called, n_types = vote(others).argmax(axis=1), self.allowed.shape[1]
        wanted = _STAND_INS - np.bincount(codes, minlength=n_types)
        added = turns(called, rng.permutation(len(called))) < 3 * wanted[called]
        return np.vstack([features, others[added]]), np.append(codes, called[added])


def say_of_gates(rules: Rules, allowed: np.ndarray) -> float:
    """Their share of the vote: all with no label, and ever less. Less too if the table leaves labelled types out."""
    left_out = ~rules.by_type(np.abs(rules.asked.astype(int)).T).any(axis=0)
    covered = 1 - (allowed @ left_out).sum() / (len(allowed) + _STAND_INS)
    return float(covered / (1 + (len(allowed) / _EVEN_LABELS) ** 0.5))


def gated(
    rules: Rules, tissue: np.ndarray, features: np.ndarray, allowed: np.ndarray, rng: np.random.Generator
) -> tuple[Gates, np.ndarray, np.ndarray]:
    """The gates as the labels move them, and the rows and types of cells of the tissue that stand in for labels."""
    written = Gates.as_written(rules)
    some = rng.permutation(len(features))[:_MOST_LABELS_FOR_GATES]
    gates = written.fitted(features[some], allowed[some], label_weights(allowed[some]))
    votes = gates.predict_proba(tissue)

    # A label that contradicts the table also uses up a stand-in, or a type that is not in the tissue would stay.
    expected = written.predict_proba(features).argmax(axis=1)
    refuted = np.bincount(expected[~allowed[np.arange(len(features)), expected]], minlength=allowed.shape[1])
    wanted = _STAND_INS - allowed[allowed.sum(axis=1) == 1].sum(axis=0) - refuted // 3
    called, rows = votes.argmax(axis=1), [np.empty(0, dtype=np.intp)]
    for code in np.flatnonzero(wanted > 0):
        own = np.flatnonzero(called == code)
        surer = own[np.argsort(-votes[own, code])[: len(own) // 2 + 1]]
        rows.append(rng.permutation(surer)[: wanted[code]])
    stand_ins = np.concatenate(rows)
    return gates.settled(tissue, _SAY_OF_TISSUE * say_of_gates(rules, allowed) ** 2), stand_ins, called[stand_ins]
