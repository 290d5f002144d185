"""Which markers to show: those with a fixed place, a set for each lineage, and those that matter for one cell."""

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from .._cells.kinds import is_control, is_state
from .._formats.marker_table import HAS, HAS_ANY
from .._labels.label_set import LabelSet
from .._utils import keys
from .suggestions import Advice

_DECIDING = 3
_IN_SET = 4
_BRIGHTEST = 6
_LEAST_APART = 0.2
# For a study without a marker table. Each word is one marker; the first of its spellings that the panel has counts.
_LINEAGES = {
    "Immune cells": "cd45",
    "T cells": "cd3[de]? cd4 cd8a? foxp3",
    "B cells": "cd20/cd19 pax5/cd79a cd138",
    "Myeloid cells": "cd68/f480 cd163 cd11c cd14",
    "NK cells and granulocytes": "cd56 mpo/cd15/cd66b tryptase",
    "Epithelium and tumour": "pan(ck|krt|(cyto)?keratin)/(cyto)?keratin/ck ecad(herin)?/epcam sox10",
    "Stroma": "a?sma cd31 vim(entin)?",
}
_IN_EVERY_CELL = re.compile(r".*(histone|atpase|dna|dapi|hoechst|microglobulin).*|h?h3(k\d.*)?|nuc|b2m|hla(class)?[1i]")


class MarkerGuide:
    """Markers are positions in `markers`."""

    def __init__(self, markers: Sequence[str], now: LabelSet, advice: Advice | None) -> None:
        self._markers, self._now, self._advice = tuple(markers), now, advice
        self._telling = _telling(self._markers)

    def layout(self) -> dict[str, Any]:
        """The markers with a ``fixed`` place, those that the model has ``learnt`` to be worth one, and the ``sets``."""
        tree, known = self._now.tree, _well_known(self._markers)
        ruled, learnt = _unique(*(self._ruled(name) for name in tree.nodes)), []
        if ruled:
            lineages = [name for name in tree.nodes if name in tree.inner or tree.parent(name) is None]
            sets = {name: self._set_of(name) for name in lineages}
        else:
            sets = known
        named = _unique(*(_named(self._markers, name) for name in self._now.cell_types))
        if self._advice is not None:
            learnt = _unique(*(self._learnt(name)[:1] for name in self._types(self._advice.cell_types)))
        return {
            "fixed": _unique(self._asked(), ruled or _unique(*known.values()), named),
            "learnt": learnt,
            "others": np.argsort(~self._telling, kind="stable").tolist(),
            "sets": [[name, own] for name, own in sets.items() if len(own) > 1],
            "general": _unique(
                *(known.get(name, [])[:1] for name in ("T cells", "B cells", "Epithelium and tumour", "Myeloid cells")),
                ruled,
                np.flatnonzero(self._telling),
            )[:_DECIDING],
        }

    def without_advice(self, scores: np.ndarray) -> dict[str, list[int]]:
        """A cell's brightest markers, which say nothing that its picture does not."""
        ranked = [int(marker) for marker in np.argsort(-scores) if self._telling[marker]]
        usual = {*self._ruled(*self._now.tree.nodes)} or set(_unique(*_well_known(self._markers).values()))
        bright = [marker for marker in ranked[:_BRIGHTEST] if scores[marker] > 1]
        lineage = [marker for marker in ranked if marker in usual and scores[marker] > 0]
        return {
            "lead": _unique(self._asked(), bright),
            "deciding": self._asked() or _unique(bright[:1], lineage, ranked)[:_DECIDING],
        }

    def between(self, ranked: Iterable[str]) -> dict[str, list[int]]:
        """For the first two types: the ``lead``, which defines them and their parents, and the few ``deciding``."""
        advice, names = self._advice, self._types(ranked)[:2]
        if advice is None or not names or self._asked():
            return {}
        tree = self._now.tree
        defining = [self._defining(name) for name in names]
        for_each = []
        for own, name, other in zip(defining, names, reversed(names), strict=True):
            apart = advice.apart(name, other) if name != other else advice.defines(name)
            # A marker that the user named comes before one that only the model has noticed.
            for candidates in (_named(self._markers, name), own, np.flatnonzero(self._telling)):
                if found := [marker for marker in candidates if apart[marker] > _LEAST_APART]:
                    for_each.append(max(found, key=apart.__getitem__))
                    break
        shared = np.sum([advice.defines(name) for name in names], axis=0)
        has = _unique(*(self._ruled(*tree.lineage(name), positive=True) for name in names)) or _unique(*defining)
        deciding = _unique(for_each, sorted(has, key=lambda marker: -shared[marker]))[:_DECIDING]
        return {"lead": _unique(deciding, *defining), "deciding": deciding}

    def _defining(self, name: str) -> list[int]:
        tree = self._now.tree
        lineage = tree.lineage(name)[::-1]
        named = _unique(*(_named(self._markers, node) for node in lineage))
        return _unique(named, self._ruled(*lineage), [] if self._ruled(name) else self._learnt(name))

    def _learnt(self, name: str) -> list[int]:
        assert self._advice is not None
        weights = self._advice.defines(name) * self._telling
        return [int(marker) for marker in np.argsort(-weights)[:3] if weights[marker] > 0.3 * max(weights.max(), 0.1)]

    def _set_of(self, lineage: str) -> list[int]:
        tree = self._now.tree
        below = sorted(
            (name for name in tree.nodes if lineage in tree.lineage(name)), key=lambda n: len(tree.lineage(n))
        )
        return self._ruled(*below, positive=True)[:_IN_SET]

    def _ruled(self, *names: str, positive: bool = False) -> list[int]:
        rules = (rule for name in names for way in self._now.tree.rules.get(name, []) for rule in way.items())
        wanted = (marker for marker, rule in rules if not positive or rule in (HAS, HAS_ANY))
        return _unique(self._markers.index(marker) for marker in wanted if marker in self._markers)

    def _asked(self) -> list[int]:
        """The marker of the state that is being labelled."""
        return [i for i, marker in enumerate(self._markers) if marker == self._now.question.state]

    def _types(self, names: Iterable[str]) -> list[str]:
        known = [] if self._advice is None else self._advice.cell_types
        return [name for name in names if name in known and name != keys.NOT_A_CELL]


def _unique(*parts: Iterable[int | np.integer]) -> list[int]:
    return list(dict.fromkeys(int(marker) for part in parts for marker in part))


def _words(name: str) -> list[str]:
    return re.findall(r"[^\W_]+", name.casefold())


@lru_cache(8)
def _telling(markers: tuple[str, ...]) -> np.ndarray:
    """Which markers can speak for a type at all."""
    idle = [is_control(name) or is_state(name) or _IN_EVERY_CELL.fullmatch("".join(_words(name))) for name in markers]
    return np.array([not found or all(idle) for found in idle])


@lru_cache(8)
def _well_known(markers: tuple[str, ...]) -> dict[str, list[int]]:
    # "Pax-5" is one word, and "CD8 (Opal 570)" several.
    by_length = sorted(enumerate(map(_words, markers)), key=lambda pair: len(pair[1]))
    spellings = [(i, word) for i, words in by_length for word in ("".join(words), *words)]

    def find(wanted: str) -> list[int]:
        return [i for pattern in wanted.split("/") for i, word in spellings if re.fullmatch(pattern, word)][:1]

    return {lineage: _unique(*map(find, wanted.split())) for lineage, wanted in _LINEAGES.items()}


@lru_cache(4096)
def _named(markers: tuple[str, ...], cell_type: str) -> list[int]:
    """The markers in a type's name. Anyone asked about a "CD4 T cell" looks for CD4 first."""
    words = set(_words(cell_type))
    return [i for i, name in enumerate(map(str.casefold, markers)) if words & {name, *re.findall(r"cd\d+", name)}]
