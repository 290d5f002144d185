"""Differences between groups, with patients and not cells as what is independent."""

from itertools import combinations
from typing import NamedTuple

import numpy as np
import scipy  # loads scipy.stats, which is slow to import, only when a test is run
from scipy.special import betaincinv, gammaln, logit, xlogy

from .audit_intervals import LEVEL

# With more cells of a type than this, counting hardly lowers the logit of its share.
_FEW_CELLS = 25
_TYPICAL_SHARES = 20


class Contrast(NamedTuple):
    """A group against a reference, both as positions among the groups."""

    reference: int
    group: int
    n_reference: int
    n_group: int
    share_reference: float
    share_group: float
    difference: float
    low: float
    high: float
    odds_ratio: float
    """What the test is of. One extreme patient moves it far less than the difference."""
    p: float
    paired: bool


def contrast(counts: np.ndarray, totals: np.ndarray) -> Contrast | None:
    """The pair of groups that differs most surely in one share, allowing for the choice among pairs (Bonferroni).

    The arrays are patients × groups; `totals` is 0 where a patient has no cells. None if no two groups can be tested.
    """
    if not totals.any():
        return None
    shares = counts / np.where(totals > 0, totals, np.nan)
    scores = np.full(shares.shape, np.nan)
    scores[totals > 0] = _scores(shares[totals > 0], totals[totals > 0])
    pairs = [
        (pair, units) for pair in combinations(range(shares.shape[1]), 2) if (units := _units(totals[:, pair] > 0))
    ]
    found = []
    for (a, b), (in_a, in_b, paired) in pairs:
        x, y, level = shares[in_a, a], shares[in_b, b], 1 - (1 - LEVEL) / len(pairs)
        p = min(1, len(pairs) * _p(scores[in_a, a], scores[in_b, b], paired))
        difference, margin = y.mean() - x.mean(), _margin(x, y, paired, level)
        limits = max(difference - margin, -1), min(difference + margin, 1)
        odds = np.exp(scores[in_b, b].mean() - scores[in_a, a].mean())
        found.append(Contrast(a, b, len(x), len(y), x.mean(), y.mean(), difference, *limits, odds, p, paired))
    return min(found, key=lambda one: (one.p, -abs(one.difference)), default=None)


def false_discovery_rates(p: np.ndarray) -> np.ndarray:
    """Benjamini and Hochberg's q of each p that is not missing."""
    q, tested = np.full(len(p), np.nan), np.isfinite(p)
    q[tested] = scipy.stats.false_discovery_control(p[tested])
    return q


def between_samples(counts: np.ndarray, totals: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The margins below and above each pooled share, from how it varies over samples × types (Korn and Graubard)."""
    n, cells, tail = len(totals), totals.sum(), (1 - LEVEL) / 2
    share = counts.sum(axis=0) / cells
    variance = n / (n - 1) * ((counts - share * totals[:, None]) ** 2).sum(axis=0) / cells**2
    # The number of independent cells that would be as uncertain.
    worth = share * (1 - share) / np.where(variance > 0, variance, np.nan)
    worth = np.fmin(worth * (scipy.stats.norm.ppf(tail) / scipy.stats.t.ppf(tail, n - 1)) ** 2, cells)
    seen, unseen = share * worth, (1 - share) * worth
    low = np.where(seen > 0, betaincinv(seen, unseen + 1, tail), 0)
    return share - low, np.where(unseen > 0, betaincinv(seen + 1, unseen, 1 - tail), 1) - share


def _scores(shares: np.ndarray, totals: np.ndarray) -> np.ndarray:
    """The logit of each share, less the bias that comes of counting it in so many cells.

    A patient with few cells often has none of a rare type, and so a far lower logit than the same share in many cells.
    That would set a group of biopsies, or of tumours with few T cells, apart from any other.
    """
    # Half a cell keeps the logit of none finite. It is the same share for all, or small samples would seem richer.
    half = np.mean(0.5 / totals)

    def score(share: np.ndarray) -> np.ndarray:
        return logit((np.minimum(share, 1) + half) / (1 + 2 * half))

    # What each total would make of the shares of the better counted patients, whatever their group.
    typical = np.quantile(shares[totals >= np.median(totals)], (np.arange(_TYPICAL_SHARES) + 0.5) / _TYPICAL_SHARES)
    rarer = np.minimum(typical, 1 - typical)[:, None]  # near 100% the bias is the same, but upward
    n, seen = totals[:, None, None], np.arange(2.5 * _FEW_CELLS)
    ways = gammaln(n + 1) - gammaln(seen + 1) - gammaln(n - seen + 1)
    chance = np.exp(ways + xlogy(seen, rarer) + (n - seen) * np.log1p(-rarer)) * (n * rarer < _FEW_CELLS)
    bias = (chance * (score(seen / n) - score(rarer))).sum(axis=2) * np.sign(0.5 - typical)
    return score(shares) - bias.mean(axis=1)


def _units(present: np.ndarray) -> tuple[np.ndarray, np.ndarray, bool] | None:
    """Which patients count in each of two groups, and whether as pairs: so they do if at least half are in both."""
    both = present[:, 0] & present[:, 1]
    if both.sum() >= max(2, present.any(axis=1).sum() / 2):
        return both, both, True
    present = present.copy()
    for patient in np.flatnonzero(both):  # nobody may count twice
        present[patient, present.sum(axis=0).argmax()] = False
    return (present[:, 0], present[:, 1], False) if present.sum(axis=0).min() >= 2 else None


def _p(x: np.ndarray, y: np.ndarray, paired: bool) -> float:
    """Student's test, or Welch's where the smaller group varies more, since Student's then finds false differences.

    Welch's finds them whenever a small group happens to lack a rare type.
    """
    if np.ptp(y - x) < 1e-12 if paired else max(np.ptp(x), np.ptp(y)) < 1e-12:
        return 1.0 if np.isclose(x[0], y[0]) else 0.0
    if paired:
        return float(scipy.stats.ttest_rel(y, x).pvalue)
    pools = (len(x) - len(y)) * (x.std(ddof=1) - y.std(ddof=1)) >= 0
    moments = y.mean(), y.std(ddof=1), len(y), x.mean(), x.std(ddof=1), len(x)
    return float(scipy.stats.ttest_ind_from_stats(*moments, equal_var=pools).pvalue)


def _margin(x: np.ndarray, y: np.ndarray, paired: bool, level: float) -> float:
    """Of a difference of means. Unpaired, it is the wider of Student's and Welch's, as either can be far too narrow."""
    quantile = (1 + level) / 2
    if paired:
        return float(scipy.stats.t.ppf(quantile, len(x) - 1) * np.sqrt((y - x).var(ddof=1) / len(x)))
    n, spread = np.array([len(x), len(y)]), np.array([x.var(ddof=1), y.var(ddof=1)]) + 1e-30
    student = scipy.stats.t.ppf(quantile, n.sum() - 2) * np.sqrt((n - 1) @ spread / (n.sum() - 2) * (1 / n).sum())
    freedom = (spread / n).sum() ** 2 / ((spread / n) ** 2 / (n - 1)).sum()
    return float(max(student, scipy.stats.t.ppf(quantile, freedom) * np.sqrt((spread / n).sum())))
