"""What the viewer learns while the person answers a state: a boundary, in place of a model."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .._cells.matrix import marker_values, raw_layer
from .._classify import sampling
from .._classify.states import StateFit
from .._labels.label_set import LabelSet
from .._utils import keys
from .._utils.messages import listed
from .._utils.parallel import serial_blas
from .background import Learned, Learner
from .samples import Tissue
from .suggestions import Advice

_POOL = 5_000
_BINS = 80
_DOUBTED = 0.9
_MOST_MARKED = 300


class StateLearner(Learner):
    """It chooses a row of cells only once the last is answered, so that each row closes in on the boundary."""

    shown_ahead = 10
    running_out = 1

    def __init__(self, tissue: Tissue, first: StateFit, rng: np.random.Generator) -> None:
        super().__init__(tissue, None, rng)
        self._first, self._marker = first, str(first.labels.question.state)
        signal = first.signal[first.asked & np.isfinite(first.signal)]
        if not len(signal):
            raise ValueError(
                f"There is nothing to answer: {self._marker} has no signal, or its stain failed, in every cell"
                + f" of {listed(first.labels.question.within)}" * bool(first.labels.question.within)
                + "."
            )
        self._edges = np.linspace(signal.min() - 0.1, np.quantile(signal, 0.999) + 0.1, _BINS + 1)

    def n_wanted(self, now: LabelSet, n_spare: int, is_awaited: bool) -> int:
        """A row, if a page is waiting for one."""
        return self.shown_ahead * (is_awaited and not n_spare)

    def add_evidence(self, cards: list[dict[str, Any]]) -> None:
        """Each cell's scaled ``signal`` and its ``value`` as measured."""
        table, rows = self.tissue.table, np.array([card["row"] for card in cards], np.intp)
        values = marker_values(table, [self._marker], raw_layer(table, self.tissue.cells.layer), rows)[:, 0]
        for card, signal, value in zip(cards, self._shown(rows), values.tolist(), strict=True):
            card["signal"], card["value"] = (None if np.isnan(number) else number for number in (signal, value))

    def fit(self, now: LabelSet) -> StateFit:
        """The fit that both `choose` and `advise` go by."""
        return self._first.again(now)

    @serial_blas
    def advise(self, fit: Any) -> Learned:
        """From the boundary, which before any answer is the automatic gate."""
        now, asked, chance = fit.labels, np.flatnonzero(fit.asked), fit.chance()
        pool = np.sort(self._rng.choice(asked, min(len(asked), _POOL), replace=False))
        names = [keys.POSITIVE, keys.NEGATIVE]
        weights = np.tile(np.array(self.tissue.markers) == self._marker, (2, 1)).astype(float)
        advice = Advice(self.tissue, "model", names, lambda at: np.c_[chance[at], 1 - chance[at]], pool, weights)

        is_yes, rows = np.asarray(now.labels == keys.POSITIVE), fit.answered
        doubted = rows[np.abs(chance[rows] - is_yes[rows]) > _DOUBTED]
        positive = np.where(now.trainable, is_yes, chance > 0.5)[asked]
        middles, marked = fit.boundary.middle, rows[-_MOST_MARKED:]
        gate = {
            "share": float(positive.mean()) if len(asked) else None,
            "cells": len(asked),
            "dark": int(np.isneginf(fit.signal[asked]).sum()),
            "range": self._edges[[0, -1]].tolist(),
            "histogram": np.histogram(fit.signal[asked][np.isfinite(fit.signal[asked])], self._edges)[0].tolist(),
            "boundary": [float(middles.min()), float(middles[-1]), float(middles.max())],
            "answers": list(zip(self._shown(marked), now.names(marked), strict=True)),
        }
        return Learned(advice, int(now.trainable.sum()), None, {int(i): names[int(is_yes[i])] for i in doubted}, gate)

    @serial_blas
    def choose(self, fit: Any, offered: Sequence[int], n: int) -> np.ndarray:
        """Up to `n` more cells to ask about, beyond those `offered`."""
        rows = np.setdiff1d(np.flatnonzero(fit.labels.open & fit.asked), np.array(offered, np.intp))
        this = sampling.Round(self.tissue.cells, fit.labels, rows, min(n, len(rows)), self._rng, state_fit=fit)
        return sampling.choose(this, "auto") if len(rows) else rows

    def _shown(self, rows: np.ndarray) -> list[float]:
        """No signal lies at the left end of the plot."""
        return np.maximum(self._first.signal[rows], self._edges[0]).tolist()
