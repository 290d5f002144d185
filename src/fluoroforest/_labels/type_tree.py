"""The study's cell types: which is a kind of which, and the markers of each."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
from anndata import AnnData

from .._cells.table import detach
from .._formats.marker_table import Definition
from .._utils import keys
from .._utils.messages import listed, named
from .._utils.names import spelling_key

FORMAT_VERSION = 1
MOST_LEVELS = 20


@dataclass(frozen=True)
class TypeTree:
    """Any name that the tree lacks counts as a leaf at its top, so an empty tree serves a study without one."""

    parents: dict[str, str | None] = field(default_factory=dict)
    rules: dict[str, list[dict[str, str]]] = field(default_factory=dict)
    """For each type, the ways to be it, each with what is asked of its own markers. It inherits its parent's."""

    @classmethod
    def of(cls, table: AnnData) -> Self:
        """The table's tree; empty if it has none."""
        stored = table.uns.get(keys.TYPES)
        if stored is None:
            return cls()
        if not isinstance(stored, Mapping) or keys.VERSION not in stored:
            raise ValueError(f"uns[{keys.TYPES!r}] holds something other than a tree of types. Move it to another key.")
        if stored[keys.VERSION] > FORMAT_VERSION:
            raise ValueError(f"uns[{keys.TYPES!r}] is from a newer fluoroforest: upgrade fluoroforest.")
        names = list(map(str, stored["types"]))
        rules = dict(zip(names, map(json.loads, stored["markers"]), strict=True))
        parents = {name: str(parent) or None for name, parent in zip(names, stored["parents"], strict=True)}
        return cls(parents, {name: ways for name, ways in rules.items() if ways})

    def store(self, table: AnnData) -> None:
        """Keep the tree in ``uns``, with names as values, since a key cannot hold a slash."""
        columns = {
            "types": self.nodes,
            "parents": [self.parents[name] or "" for name in self.nodes],
            "markers": [json.dumps(self.rules.get(name, [])) for name in self.nodes],
        }
        detach(table)
        table.uns[keys.TYPES] = {keys.VERSION: FORMAT_VERSION} | {k: np.array(v, object) for k, v in columns.items()}

    def __post_init__(self) -> None:
        for name in self.parents:
            line = [name]
            while (parent := self.parent(line[-1])) is not None:
                if parent in line:
                    circle = " is under ".join([*line[line.index(parent) :], parent])
                    raise ValueError(f"The types form a cycle: {circle}. Remove one of those parents.")
                line.append(parent)
                if len(line) > MOST_LEVELS:
                    raise ValueError(f"The tree of types is more than {MOST_LEVELS} levels deep, at {name!r}.")

    @cached_property
    def nodes(self) -> list[str]:
        """Every type, each followed by those under it."""
        place = {name: i for i, name in enumerate(self.parents)}
        return sorted(self.parents, key=lambda name: [place[above] for above in self.lineage(name)])

    @cached_property
    def inner(self) -> frozenset[str]:
        """The types that have subtypes."""
        return frozenset(parent for parent in self.parents.values() if parent is not None)

    @property
    def leaves(self) -> list[str]:
        """The types that have none."""
        return [name for name in self.nodes if name not in self.inner]

    @property
    def depth(self) -> int:
        """The number of levels."""
        return max((len(self.lineage(name)) for name in self.parents), default=1)

    @property
    def definitions(self) -> list[Definition]:
        """Every way to be each type."""
        return [Definition(name, way, self.parent(name)) for name in self.nodes for way in self.rules.get(name, [{}])]

    def parent(self, name: str) -> str | None:
        """None at the top."""
        return self.parents.get(name)

    def ancestors(self, name: str) -> list[str]:
        """The types above one, the nearest first."""
        parent = self.parent(name)
        return [] if parent is None else [parent, *self.ancestors(parent)]

    def lineage(self, name: str) -> list[str]:
        """From the top down to the type itself."""
        return [*reversed(self.ancestors(name)), name]

    def leaves_of(self, name: str) -> list[str]:
        """What a label of this type may mean."""
        return [leaf for leaf in self.leaves if name in self.ancestors(leaf)] if name in self.inner else [name]

    def common_ancestor(self, names: Iterable[str]) -> str | None:
        """The deepest type that all of these are, or are under."""
        shared = [level[0] for level in zip(*map(self.lineage, names), strict=False) if len(set(level)) == 1]
        return shared[-1] if shared else None

    def at_level(self, name: str, level: int | None) -> str:
        """The ancestor at a depth, 1 being the top. A shallower type stands for itself."""
        if level is not None and (isinstance(level, bool) or not isinstance(level, int | np.integer) or level < 1):
            raise ValueError(f"{named('level', level)} is not a depth in the tree. Give 1 for the top, 2 for the next.")
        return self.lineage(name)[:level][-1]

    def recoded(self, types: pd.Categorical, level: int | None) -> pd.Categorical:
        """A type for every cell, at a level."""
        codes, names = pd.factorize(pd.Index([self.at_level(name, level) for name in types.categories], dtype=object))
        return pd.Categorical.from_codes(np.append(codes, -1).astype(types.codes.dtype)[types.codes], names)

    def members(self, nodes: Sequence[str], names: Sequence[str]) -> np.ndarray:
        """Nodes × names: whether the name is that node, or under it."""
        lineages = [set(self.lineage(name)) for name in names]
        return np.array([[node in own for own in lineages] for node in nodes], bool).reshape(len(nodes), len(names))

    def with_definitions(self, definitions: Sequence[Definition], labelled: Iterable[str] = ()) -> Self:
        """The tree with more types, spelled as it and the `labelled` types are. New markers replace old ones."""
        spelling = {spelling_key(name): name for name in (*self.parents, *labelled, *keys.RESERVED_TYPES)}

        # "TCELL" under "T cell" is a subtype, and no second spelling of its parent.
        alike = [(d.name, d.parent) for d in definitions if d.parent and spelling_key(d.parent) == spelling_key(d.name)]
        exact = set(self.parents).union(*alike)

        def spelled(name: str) -> str:
            return name if name in exact else spelling.setdefault(spelling_key(name), name)

        parents, given, rules = dict(self.parents), dict[str, str](), dict[str, list[dict[str, str]]]()
        for definition in definitions:
            name, parent = spelled(definition.name), definition.parent and spelled(definition.parent)
            if name in keys.RESERVED_TYPES and not parent:
                continue
            if reserved := {name, parent} & set(keys.RESERVED_TYPES):
                raise ValueError(f"{reserved.pop()!r} is an answer of its own, and has no place in the tree of types.")
            if parent:
                if given.setdefault(name, parent) != parent:
                    raise ValueError(f"{name!r} has two parents, {given[name]!r} and {parent!r}. Keep one.")
                parents.setdefault(parent, None)
            parents[name] = given.get(name, parents.get(name))
            if definition.rules:
                rules.setdefault(name, []).append(definition.rules)
        grown = type(self)(parents, self.rules | rules)
        for name, parent in given.items():
            if (before := self.parent(name)) is not None and before not in grown.ancestors(name):
                raise ValueError(
                    f"{name!r} would have two parents: it is under {before!r}, and is now given under {parent!r}. "
                    f"To start from a new tree, give {named('replace', True)}."
                )
        return grown

    def underived(self, labels: pd.Series) -> pd.Series:
        """Labels with QuPath's derived classes, such as "T cell: Treg", as the types that they end in."""
        derived = {spelling_key(": ".join(self.lineage(name))): name for name in self.nodes if self.parent(name)}
        return labels.map(lambda text: derived.get(spelling_key(text), text), na_action="ignore").astype(object)

    def moved(self, name: str, parent: str | None) -> Self:
        """With a type, and all that is under it, under another."""
        return type(self)(
            {**self.parents, **({parent: self.parent(parent)} if parent else {}), name: parent}, self.rules
        )

    def renamed(self, old: str, new: str | None) -> Self:
        """With a type under a new name, or merged into the type of that name, or for None without it."""
        if old not in self.parents:
            return self
        heir = new or self.parent(old)
        parents = {new if name == old else name: parent for name, parent in self.parents.items()}
        if new is not None and new in self.parents:
            parents[new] = self.parent(old if old in self.ancestors(new) else new)
        rules = {
            new if name == old else name: ways
            for name, ways in self.rules.items()
            if name != old or new not in self.rules
        }
        return type(self)(
            {name: heir if parent == old else parent for name, parent in parents.items() if name is not None},
            {name: ways for name, ways in rules.items() if name is not None},
        )

    def check_known(self, names: Iterable[str], others: Iterable[str], argument: str) -> None:
        """Refuse names that are neither in the tree nor among the `others`."""
        known = list(dict.fromkeys([*self.nodes, *others]))
        if strange := [name for name in names if name not in known]:
            raise ValueError(f"{named(argument)} names no cell type: {listed(strange)}. There are {listed(known, 40)}.")
