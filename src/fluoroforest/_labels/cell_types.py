"""The list of cell types on offer: their names, keys and colours."""

from collections.abc import Iterable
from typing import Any

from anndata import AnnData

from .._cells.colors import stored_colors, type_colors
from .._utils import keys, placeholders
from .._utils.names import spelling_key
from .journal import Journal
from .label_set import Question
from .type_tree import TypeTree

MOST_TYPES = 2_000
_LONGEST_NAME = 200
_KEYS = range(1, 10)


class CellTypes:
    """Those given, those of the tree, those added, and any other that a cell has.

    A type keeps its key and colour. One that was merged away keeps them too, so that its key never means another type.
    """

    def __init__(self, given: Iterable[str], table: AnnData, question: Question, journal: Journal) -> None:
        self.given, self._journal, contents = list(given), journal, journal.contents
        self.names: list[str] = []
        self.reserved = keys.RESERVED_TYPES if question.state is None else (keys.UNKNOWN,)
        """The answers that are always on offer, and are no types."""
        self.unsaved: dict[str, dict[str, Any]] = {}
        """The styles that the journal does not have yet."""
        self._found: list[str] = []
        own = stored_colors(table, question.label)
        for name, style in contents.type_styles.items():
            # The user's new list of types deals the keys anew, and colours set in the table come first.
            kept = (style if self.given == contents.given_types else {}) | {"color": own.get(name, style["color"])}
            if kept != style:
                self.unsaved[name] = kept

    @property
    def styles(self) -> dict[str, dict[str, Any]]:
        """The ``key`` and ``color`` of each type."""
        return self._journal.contents.type_styles | self.unsaved

    @property
    def colors(self) -> dict[str, str]:
        """The colour of each type."""
        return {name: style["color"] for name, style in self.styles.items()}

    def update(self, table: AnnData, tree: TypeTree, in_use: Iterable[str]) -> None:
        """Follow the journal, the tree, and the labels that are `in_use`."""
        in_use = [name for name in in_use if name not in keys.RESERVED_TYPES]
        spelt = {spelling_key(name): name for name in in_use}
        names = [name if name in in_use else spelt.get(spelling_key(name), name) for name in self.given]
        names = _after(self._journal.contents.type_changes, names)
        names += [name for name in tree.nodes if name not in names]
        # A type that was found in the table stays on offer when its last label is removed.
        found = [name for name in self._found if name not in self._journal.contents.renamed]
        self._found = [name for name in dict.fromkeys([*found, *in_use]) if name not in names]
        names = [name for name in (*names, *self._found) if name not in keys.RESERVED_TYPES]
        self.give_styles(table, [*names, keys.UNKNOWN])
        styles = self.styles
        place = {name: i for i, name in enumerate(sorted(names, key=lambda name: styles[name]["key"] or _KEYS.stop))}
        self.names = sorted(names, key=lambda name: [place[above] for above in tree.lineage(name)])

    def give_styles(self, table: AnnData, names: Iterable[str]) -> None:
        """Choose a key and a colour for those of `names` that lack them."""
        styles = self.styles
        new = [name for name in names if "key" not in styles.get(name, {})]
        if not new:
            return
        free = (key for key in _KEYS if all(style.get("key") != key for style in styles.values()))
        # The table knows only the colours of types that have labels, so it may offer one that is taken here.
        wanted, taken = type_colors(table, new), set(self.colors.values())
        spare = type_colors(table, (f"\0{i:05}" for i in range(len(taken) + 2 * len(new)))).values()
        for name, color in wanted.items():
            if name in styles:
                color = styles[name]["color"]
            elif color in taken:
                color = next(c for c in spare if c not in taken and c not in wanted.values())
            taken.add(color)
            key = 0 if name == keys.UNKNOWN else next(free, None)
            self.unsaved[name] = {"key": key, "color": color}

    def find(self, name: str) -> str | None:
        """The type that `name` spells, if there is one."""
        if name in self.names:
            return name
        return {spelling_key(known): known for known in (*self.names, *self.reserved)}.get(spelling_key(name))


def _after(changes: Iterable[tuple[str | None, str | None]], names: list[str]) -> list[str]:
    """A list of types after each was added, removed, or renamed from old to new. A renamed one keeps its place."""
    for old, new in changes:
        if new is None or new in names:
            names = [name for name in names if name != old]
        else:
            names = [*names, new] if old is None else [new if name == old else name for name in names]
    return names


def clean_name(name: object) -> str:
    """A type's name as it is stored."""
    if not isinstance(name, str):
        raise TypeError(f"A cell type is named by text, but got {name!r}.")
    if not 0 < len(name.strip()) <= _LONGEST_NAME:
        raise ValueError(f"A cell type's name needs 1 to {_LONGEST_NAME} characters, but got {name[:40]!r}.")
    meant = placeholders.meanings([name]).get(name, name)
    if meant is None:
        raise ValueError(f"{name!r} stands for no label, so it cannot name a type. Choose another name.")
    return meant.strip()


def clean_names(names: Iterable[str]) -> list[str]:
    """The user's list of types, less the answers that are always on offer."""
    if isinstance(names, str):
        raise TypeError(f"cell_types must be a list of names, such as {names.split(',')!r}, and not one string.")
    spelt: dict[str, str] = {}
    for name in map(clean_name, names):
        if spelt.setdefault(spelling_key(name), name) != name:
            raise ValueError(f"cell_types has both {spelt[spelling_key(name)]!r} and {name!r}. Keep one spelling.")
    if len(spelt) > MOST_TYPES:
        raise ValueError(f"cell_types has {len(spelt):,} names, and the most is {MOST_TYPES:,}.")
    for name in keys.RESERVED_TYPES:
        spelt.pop(spelling_key(name), None)
    return list(spelt.values())
