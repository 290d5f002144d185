"""What the viewer learns while the person labels, and which cells it chooses next."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from .._classify import sampling
from .._classify.audit import describe, measure_accuracy
from .._classify.features import Features
from .._classify.fit import Fit, suspects_of
from .._classify.predict import stored_model
from .._classify.prior import Prior, prior_scores
from .._labels import audit_design, states
from .._labels.label_set import LabelSet
from .._learning.model import Model
from .._utils import keys
from .._utils.names import spelling_key
from .._utils.parallel import serial_blas
from .samples import Tissue
from .suggestions import Advice

_POOL = 20_000
_FIRST_ROUND = 50
_LATER_ROUNDS = 12
_FEWEST_SPARE = 8
_FEWEST_LABELS = 10
_LABELS_FOR_ACCURACY = 30
_MOST_SUSPECTS = 30
# A few labels know less than a marker table does.
_LABELS_PER_TYPE_TO_REPLACE_PRIOR = 4


@dataclass(frozen=True)
class Learned:
    """What one fit means for the page."""

    advice: Advice | None = None
    n_labels: int = 0
    accuracy: float | None = None
    suspects: dict[int, str] = field(default_factory=dict)
    """The type that cross-validation would give each of these rows instead."""
    gate: dict[str, Any] | None = None
    """For a state, its boundary and its positive share."""


class Learner:
    """Works on a snapshot of the labels and a bounded draw of the other cells, a fresh one each time."""

    shown_ahead = 8
    """How many cells a page is dealt."""
    running_out = 8
    """A page that has fewer needs more at once."""

    def __init__(self, tissue: Tissue, prior: Prior | None, rng: np.random.Generator) -> None:
        self.tissue, self._prior, self._rng = tissue, prior, rng
        self._earlier = stored_model(tissue.table, keys.DEFAULT)
        self.prior_types = [] if prior is None else list(self._prior_scores(prior, np.arange(1)).columns)

    def n_wanted(self, now: LabelSet, n_spare: int, is_awaited: bool) -> int:
        """How many cells to choose now, when `n_spare` are left to deal and a page may be waiting for more."""
        return (n_spare < _FEWEST_SPARE) * (_LATER_ROUNDS if now.trainable.any() else _FIRST_ROUND)

    def add_evidence(self, cards: list[dict[str, Any]]) -> None:
        """Add to what a page is told of some cells."""

    def fit(self, now: LabelSet) -> Any:
        """The fit that both `choose` and `advise` go by."""
        return sampling.quick_fit(self.tissue.features, now, self._rng)

    @serial_blas
    def advise(self, fit: Fit) -> Learned:
        """From the fit given enough labels or the tree's markers; else from the prior, or the table's own model."""
        training, now = fit.training, fit.training.labels
        pool, n_labels = np.flatnonzero(~now.excluded), int(now.trainable.sum())
        pool = np.sort(self._rng.choice(pool, min(len(pool), _POOL), replace=False))
        has_prior = bool(_columns_for(self.prior_types, now)) or self._earlier is not None
        needed = max(_FEWEST_LABELS, has_prior * _LABELS_PER_TYPE_TO_REPLACE_PRIOR * len(now.cell_types))
        if (n_labels < needed and training.hints.rules is None) or len(training.cell_types) < 2:
            return Learned(self._head_start(now, pool), n_labels)
        advice, votes = self._advice_of(fit.model, training.space, now, pool), fit.out_of_fold[1]
        can_doubt = len(votes) and n_labels >= needed
        suspects = suspects_of(votes, training.codes)[0][:_MOST_SUSPECTS] if can_doubt else np.empty(0, int)
        instead = {int(training.rows[i]): training.cell_types[votes[i].argmax()] for i in suspects}
        if advice is None or n_labels < _LABELS_FOR_ACCURACY or fit.model.no_estimate or not len(advice.of_cells):
            return Learned(advice, n_labels, None, instead)
        return Learned(advice, n_labels, float(advice.of_cells.max(axis=1).mean()), instead)

    @serial_blas
    def choose(self, fit: Fit, offered: Sequence[int], n: int) -> np.ndarray:
        """Up to `n` more cells to ask about, beyond those `offered`."""
        now = fit.training.labels
        rows = np.setdiff1d(np.flatnonzero(now.open), np.array(offered, dtype=np.intp), assume_unique=True)
        if not len(rows):
            return rows
        this = sampling.Round(self.tissue.cells, now, rows, min(n, len(rows)), self._rng, self._prior, ready_fit=fit)
        return self._rng.permutation(sampling.choose(this, "auto"))

    def audited(self, now: LabelSet, advice: Advice | None) -> dict[str, Any] | None:
        """The accuracy of the `advice` by the audit. None until that is complete, since it is blind."""
        if advice is None or _is_narrowed(now) or not now.audit.any() or (now.audit & ~now.seen & ~now.excluded).any():
            return None
        rows, codes = np.flatnonzero(now.seen), np.full(len(now.audit), -1, np.int16)
        codes[rows] = advice.calls(rows)
        if (found := measure_accuracy(now, pd.Categorical.from_codes(codes, advice.cell_types))) is None:
            return None
        figures = {"accuracy": found["accuracy"], "low": found["accuracy_low"], "high": found["accuracy_high"]}
        return {name: float(share) for name, share in figures.items()} | {
            "cells": found["n_labelled"],
            "text": describe(found),
        }

    def draw_audit(self, now: LabelSet, n: int) -> tuple[np.ndarray, np.ndarray]:
        """Cells for a blind audit, and every cell's chance of being in it."""
        if _is_narrowed(now):
            raise ValueError("An audit speaks for every type. Open the viewer on all cells to draw one.")
        rows = sampling.open_rows(now, "audit")
        sampling.check_n(n, len(rows))
        return audit_design.plan(now, rows, n, self._rng)

    def _prior_scores(self, prior: Prior, rows: np.ndarray) -> pd.DataFrame:
        return prior_scores(self.tissue.table, prior, rows, layer=self.tissue.cells.layer)

    def _head_start(self, now: LabelSet, pool: np.ndarray) -> Advice | None:
        if (prior := self._prior) is not None and (columns := _columns_for(self.prior_types, now)):

            def predict(rows: np.ndarray) -> np.ndarray:
                scores = self._prior_scores(prior, rows).to_numpy()
                return _merged(scores * (np.ptp(scores, axis=1, keepdims=True) > 0), columns)

            return Advice(self.tissue, "prior", list(columns), predict, pool)
        if self._earlier is None or not _columns_for(self._earlier.cell_types, now):
            return None
        return self._advice_of(self._earlier, Features.of_model(self.tissue.cells, self._earlier), now, pool)

    def _advice_of(self, model: Model, space: Features, now: LabelSet, pool: np.ndarray) -> Advice | None:
        if not (columns := _columns_for(model.cell_types, now)):
            return None
        importance = pd.DataFrame(_merged(model.importance.T, columns).T, columns=model.markers)

        def predict(rows: np.ndarray) -> np.ndarray:
            return _merged(space.with_debris(model.debris, rows, model.predict_proba(space.usable(rows))), columns)

        weights = importance.reindex(columns=self.tissue.markers, fill_value=0).to_numpy()
        return Advice(self.tissue, "markers" if model.provisional else "model", list(columns), predict, pool, weights)


def _is_narrowed(now: LabelSet) -> bool:
    within, state = now.question.within, now.question.state
    return within != (() if state is None else states.declared(now.table)[state])


def _columns_for(names: Sequence[str], now: LabelSet) -> dict[str, list[int]]:
    """For each type on offer, which of `names` stand for it. Only those types are ever suggested."""
    on_offer = {spelling_key(name): name for name in (*now.cell_types, keys.NOT_A_CELL)}
    columns: dict[str, list[int]] = {}
    for i, name in enumerate(names):
        exact = name if name in now.cell_types else None
        if (
            found := exact
            or on_offer.get(spelling_key(name))
            or on_offer.get(spelling_key(now.renamed.get(name, name)))
        ):
            columns.setdefault(found, []).append(i)
    return columns


def _merged(values: np.ndarray, columns: dict[str, list[int]]) -> np.ndarray:
    return np.column_stack([values[:, own].sum(axis=1) for own in columns.values()])
