"""Whether a column is a marker, where its name does not settle that: judged by its values and its neighbours."""

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from .column_names import Standing, series_of
from .column_roles import SPAN, Marker

_ENOUGH_CELLS = 10
_SAMPLE_ROWS = 5000
_GENE = re.compile(r"[A-Za-z]{2,}-?(\d+)[A-Za-z]?")
_SIGNED = "has negative values, unlike the markers"


class Verdict(NamedTuple):
    """What to do with a column, and why."""

    use: Literal["marker", "obs", "doubtful"]
    reason: str


@dataclass(frozen=True)
class _Profile:
    is_whole: bool
    is_signed: bool
    is_rare: bool
    variety: int
    top: float

    @classmethod
    def of(cls, column: np.ndarray) -> _Profile:
        for some in (column[:: len(column) // _SAMPLE_ROWS + 1], column):  # a sample may miss a rare signal
            some = some[np.isfinite(some)]
            if len(distinct := np.unique(some)) > 2:
                break
        signed, zeros = (int(test.sum()) / max(len(some), 1) for test in (some < 0, some == 0))
        whole, top = not (distinct % 1).any(), float(np.abs(distinct).max(initial=0))
        return cls(whole, signed > 0.05, zeros > 0.8, len(distinct), top)


def judge(markers: Mapping[str, Marker], values: Mapping[str, np.ndarray], samples: np.ndarray) -> dict[str, Verdict]:
    """A verdict on each of `markers`, which are in the order of the file. `samples` numbers each cell's sample."""
    verdicts = {key: Verdict("marker", one.reason) for key, one in markers.items() if one.standing == Standing.MARKER}
    if len(verdicts) == len(markers):
        return verdicts
    evidence = _Evidence(markers, values, samples)
    unlike = {key: evidence.unlike(key) for key in markers if key not in verdicts}
    for key in unlike:
        if reason := evidence.no_measurement(key):
            verdicts[key] = Verdict("obs", reason)
        elif markers[key].standing == Standing.UNFAMILIAR and not unlike[key] and evidence.series[key] < 3:
            verdicts[key] = Verdict("marker", "holds values like a marker's")
    ends: dict[int, list[int]] = {}
    for i, (key, marker) in enumerate(markers.items()):
        if key in verdicts and verdicts[key].use == "marker":
            ends.setdefault(marker.block, [i, i])[1] = i
    for i, (key, marker) in enumerate(markers.items()):
        if key not in verdicts:
            first, last = ends.get(marker.block, (i, i))
            among, beside = marker.block == SPAN or first < i < last, marker.block == SPAN or marker.block in ends
            weigh = _weigh_unfamiliar if marker.standing == Standing.UNFAMILIAR else _weigh_suspect
            verdicts[key] = weigh(marker, evidence, key, unlike[key], among, beside)
    return verdicts


class _Evidence:
    """The values of each column, against those of the columns that are likeliest to be markers."""

    def __init__(self, markers: Mapping[str, Marker], values: Mapping[str, np.ndarray], samples: np.ndarray) -> None:
        self.markers, self.values, self.samples = markers, values, samples
        self.profiles = profiles = {key: _Profile.of(values[key]) for key in markers}
        stems = series_of([marker.name for marker in markers.values()])
        signed = Counter(stem for key, stem in zip(markers, stems, strict=True) if stem and profiles[key].is_signed)
        self.series = {key: signed[stem] * profiles[key].is_signed for key, stem in zip(markers, stems, strict=True)}
        """The length of the numbered series of signed columns that each is in, as the axes of an embedding are."""
        sure, unfamiliar = (
            [key for key in markers if markers[key].standing == kind and profiles[key].top]
            for kind in (Standing.MARKER, Standing.UNFAMILIAR)
        )
        self._likely = {*sure, *(key for key in unfamiliar if self.series[key] < 2 and profiles[key].variety > 2)}
        self._signed = sum(profiles[key].is_signed for key in self._likely)
        usual = [profiles[key] for key in sure or self._likely]
        self.are_counts = sum(one.is_whole for one in usual) > 0.7 * len(usual)
        self._variety = np.median([one.variety for one in usual] or 0)
        tops = [profiles[key].top for key in self._likely] or [0, np.inf]
        self._tops = min(tops) / 10, max(tops) * 10
        _, self._leaders, self._sample_of = np.unique(samples, return_index=True, return_inverse=True)

    def no_measurement(self, key: str) -> str | None:
        """What shows that a column is no intensity, wherever it stands."""
        column, own = self.values[key], self.profiles[key]
        if len(column) < _ENOUGH_CELLS or not own.top:
            return None
        if own.is_whole and (np.diff(column[:_SAMPLE_ROWS]) == 1).mean() > 0.9:
            return "counts the rows"
        may_be_constant = own.variety <= len(self._leaders) <= len(column) / 5
        if may_be_constant and np.array_equal(column, column[self._leaders][self._sample_of], equal_nan=True):
            return "is constant within each sample"
        could_be_rare = own.is_rare and (self.are_counts or not own.is_whole)
        if own.variety <= 2 and (not could_be_rare or self.markers[key].name.endswith(("+", "-"))):
            return "has only two values"
        return None

    def unlike(self, key: str) -> str | None:
        """How a column's values differ from those of the markers."""
        own, is_suspect = self.profiles[key], self.markers[key].standing != Standing.UNFAMILIAR
        if not is_suspect and (len(self.samples) < _ENOUGH_CELLS or not own.top):
            return None
        if own.is_whole and not self.are_counts:
            return "holds whole numbers, unlike the markers"
        if own.variety <= (30 if own.is_whole else 10) and 5 * own.variety < self._variety and not own.is_rare:
            return "has few different values, unlike the markers"
        itself = key in self._likely
        if own.is_signed and self._signed - itself < 0.2 * (len(self._likely) - itself):
            return _SIGNED
        return "is on another scale than the markers" if is_suspect and not self._on_scale(own.top) else None

    def _on_scale(self, top: float) -> bool:
        return self._tops[0] <= top <= self._tops[1]


def _weigh_unfamiliar(
    marker: Marker, evidence: _Evidence, key: str, unlike: str | None, among: bool, beside: bool
) -> Verdict:
    if unlike == _SIGNED and evidence.series[key] > 1:
        return Verdict("obs", "is one of a numbered series with negative values, like an embedding")
    if unlike in (None, _SIGNED) or (evidence.are_counts and among):
        reason = unlike or "is one of a numbered series, like an embedding"
        return Verdict("marker", "stands among the markers") if among else Verdict("doubtful", reason)
    gene = _GENE.fullmatch(marker.name) if beside else None
    if gene and evidence.profiles[key].top > int(gene[1]):  # or it may number that many clusters, as meta20 does
        return Verdict("marker", "is named like a protein, and stands with the markers")
    if among or gene:
        return Verdict("doubtful", f"stands with the markers, but {unlike}")
    return Verdict("obs", str(unlike))


def _weigh_suspect(
    marker: Marker, evidence: _Evidence, key: str, unlike: str | None, among: bool, beside: bool
) -> Verdict:
    own, is_either = evidence.profiles[key], marker.standing == Standing.EITHER
    # Clusters are whole numbers, components are signed, and probabilities end at 1.
    refutes_name = not (unlike or own.is_whole or own.is_signed) and own.top > 1
    if is_either and ((among and (not unlike or not own.top)) or (beside and refutes_name)):
        return Verdict("marker", "stands with the markers, and holds values like theirs")
    if unlike and not (is_either and among):
        return Verdict("obs", f"{marker.reason}, and {unlike}")
    if among or marker.standing in (Standing.EITHER, Standing.STRAY):
        place = "stands among the markers" if among else "holds values like a marker's"
        return Verdict("doubtful", f"{unlike or marker.reason}, but {place}")
    return Verdict("obs", marker.reason)
