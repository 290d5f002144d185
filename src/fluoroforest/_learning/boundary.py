"""Where one marker turns from negative to positive, in each sample, from a few answers.

Each sample's boundary lies near the study's. How near, where, and how sharp the turn is are averaged over a grid, by
how well each choice explains the answers. With no answers, that leaves Otsu's threshold and a wide doubt.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit, softmax

from .gating import otsu

_STEPS = 160
# As shares of the range of the marker's signal.
_WIDTHS = 0.004 * 1.8 ** np.arange(7)
_BETWEEN_SAMPLES = np.array([1e-4, 0.015, 0.03, 0.06, 0.12])
_DOUBT_OF_OTSU = 0.2
_SLIPS = 0.01
_LOGISTIC_VARIANCE = np.pi**2 / 3


@dataclass(frozen=True)
class Boundary:
    """A logistic curve for each sample, and last one for any other sample."""

    middle: np.ndarray
    width: np.ndarray

    @classmethod
    def fit(
        cls, tissue: np.ndarray, signal: np.ndarray, positive: np.ndarray, samples: np.ndarray, n_samples: int
    ) -> Boundary:
        """From the signal of some cells of the `tissue`, and the signal, answer and sample of the answered ones."""
        low, high = np.quantile(tissue, [0.001, 0.999])
        low, high = signal.min(initial=low), signal.max(initial=high)
        span, places = max(high - low, 1e-3), np.linspace(0, 1, _STEPS)
        start = (otsu(tissue)[0] - low) / span if np.ptp(tissue) else 1

        answered, which = np.unique(samples, return_inverse=True)
        # Answers in one step of the grid count alike, so time and memory do not grow with their number.
        counts = np.zeros((len(answered) + 1, 2, _STEPS))
        np.add.at(counts, (which, positive.astype(int), np.rint((signal - low) / span * (_STEPS - 1)).astype(int)), 1)
        yes = _SLIPS + (1 - 2 * _SLIPS) * expit((places[:, None, None] - places) / _WIDTHS[:, None])
        own = np.tensordot(counts, np.log([1 - yes, yes]))  # samples × widths × the sample's boundary
        own = np.exp(own - own.max(axis=(1, 2), keepdims=True)) + 1e-100

        near = softmax(-(((places[:, None] - places) / _BETWEEN_SAMPLES[:, None, None]) ** 2) / 2, axis=2)
        moments = [np.einsum("swt,dbt->sdwb", own, near * places**k, optimize=True) for k in range(3)]
        weights = softmax(np.log(moments[0]).sum(axis=0) - ((places - start) / _DOUBT_OF_OTSU) ** 2 / 2)
        mean, square = (np.tensordot(moment / moments[0], weights, 3) for moment in moments[1:])
        width = np.sqrt((weights.sum(axis=(0, 2)) @ _WIDTHS) ** 2 + np.abs(square - mean**2) / _LOGISTIC_VARIANCE)

        row = np.full(n_samples + 1, len(answered))
        row[answered] = np.arange(len(answered))
        return cls(low + span * (mean[row] if len(signal) else np.full(len(row), start)), span * width[row])

    def chance(self, signal: np.ndarray, samples: np.ndarray) -> np.ndarray:
        """The probability that each cell is positive. Sample -1 is any other."""
        return expit((signal - self.middle[samples]) / self.width[samples]).astype(np.float32)


def telling(chance: np.ndarray, n: int) -> np.ndarray:
    """Up to `n` cells, from probably negative to probably positive, so that the answers close in from both sides."""
    order = np.argsort(chance, kind="stable")
    places = np.searchsorted(chance[order], 0.1 + 0.8 * (np.arange(n) + 0.5) / n) - np.arange(n)
    places = np.clip(np.maximum.accumulate(places), 0, max(len(order) - n, 0)) + np.arange(n)
    return order[places[places < len(order)]]
