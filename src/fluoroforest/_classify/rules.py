"""From the tree of types to the arrays that a fit takes."""

from collections.abc import Collection, Sequence
from itertools import islice, product

import numpy as np

from .._formats.marker_table import HAS, HAS_ANY, LACKS, LACKS_ANY
from .._labels.type_tree import TypeTree
from .._learning.gates import Rules

_MOST_WAYS = 16

Gate = frozenset[tuple[str, int]]
"""Markers, each with 1 or -1. A cell passes if it has any of the first kind, or lacks any of the second."""


def types_to_learn(tree: TypeTree, labelled: Collection[str], markers: Sequence[str]) -> list[str]:
    """The leaves that have a label or a marker to go by, and all those of a labelled lineage that has no such leaf."""
    types = {name for name in labelled if name not in tree.inner}
    types |= {leaf for leaf in tree.leaves if any(ways_of(tree, leaf, markers))}
    for lineage in sorted(tree.inner & set(labelled), key=lambda name: -len(tree.ancestors(name))):
        if types.isdisjoint(leaves := tree.leaves_of(lineage)):
            types.update(leaves)
    return sorted(types)


def ways_of(tree: TypeTree, name: str, markers: Collection[str]) -> list[dict[Gate, int]]:
    """The ways to be a type: gates to pass (1) or not (-1). Its own rule for a marker replaces an ancestor's."""
    ways = []
    for line in islice(product(*(tree.rules.get(node, [{}]) for node in tree.lineage(name))), _MOST_WAYS):
        way, settled = dict[Gate, int](), set[str]()
        for rules in reversed(line):
            for marker, rule in rules.items():
                if rule in (HAS, LACKS) and marker in markers and marker not in settled:
                    way[frozenset({(marker, 1)})] = 1 if rule == HAS else -1
            for kind, sign in ((HAS_ANY, 1), (LACKS_ANY, -1)):
                group = {marker for marker, rule in rules.items() if rule == kind and marker in markers}
                is_met = any(way.get(frozenset({(marker, 1)})) == sign for marker in group)
                if not is_met and (gate := frozenset((marker, sign) for marker in group - settled)):
                    way[gate] = 1
            settled |= {marker for marker, rule in rules.items() if rule in (HAS, LACKS)}
        ways.append(way)
    return ways


def has_rules(tree: TypeTree, markers: Collection[str]) -> bool:
    """Whether the tree says anything about these markers."""
    return any(marker in markers for ways in tree.rules.values() for way in ways for marker in way)


def rules_of(tree: TypeTree, cell_types: Sequence[str], markers: Sequence[str], tissue: np.ndarray) -> Rules:
    """What the tree asks of the `cell_types`, gated on the features of some cells."""
    ways = [(code, way) for code, name in enumerate(cell_types) for way in ways_of(tree, name, markers)]
    gates = sorted({gate for _, way in ways for gate in way}, key=sorted)
    members = np.array([[dict(gate).get(marker, 0) for marker in markers] for gate in gates], np.int8)
    asked = np.array([[way.get(gate, 0) for gate in gates] for _, way in ways], np.int8)
    return Rules.on(tissue, members.reshape(len(gates), len(markers)), asked, np.array([code for code, _ in ways]))
