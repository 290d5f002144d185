"""The list of cell types on offer: their names, order and colours."""

from collections.abc import Iterable

from anndata import AnnData

from .._cells.colors import type_colors
from .._utils import keys
from .._utils.names import spelling_key
from .journal import Contents

MOST_TYPES = 2_000
_LONGEST_NAME = 200


class CellTypes:
    """The given types first, so that their keys never move; then those added, and any other that a cell has."""

    def __init__(self, given: Iterable[str]) -> None:
        self.given = list(given)
        self.colors: dict[str, str] = {}
        self.names: list[str] = []
        self._found: list[str] = []

    def update(self, table: AnnData, contents: Contents, in_use: Iterable[str]) -> None:
        """Follow the journal, and the labels that are `in_use`."""
        in_use = [name for name in in_use if name != keys.UNKNOWN]
        spelt = {spelling_key(name): name for name in in_use}
        listed = [name if name in in_use else spelt.get(spelling_key(name), name) for name in self.given]
        listed += self._found + contents.added_types
        renamed = contents.renamed
        # A merged type gives up its place; a renamed one keeps it.
        names = dict.fromkeys(renamed.get(name, name) for name in listed if renamed.get(name) not in listed)
        unlisted = [name for name in in_use if name not in names]
        self._found += [name for name in unlisted if name not in self._found]
        self.names = [*names, *unlisted]
        for old, new in renamed.items():
            if old in self.colors:
                self.colors.setdefault(new, self.colors[old])
        self._choose_colors(table)

    def find(self, name: str) -> str | None:
        """The type that `name` spells, if there is one."""
        if name in self.names:
            return name
        return {spelling_key(known): known for known in (*self.names, keys.UNKNOWN)}.get(spelling_key(name))

    def _choose_colors(self, table: AnnData) -> None:
        new = [name for name in (*self.names, keys.UNKNOWN) if name not in self.colors]
        if not new:
            return
        # The table knows only the colours of types that have labels, so it may offer one that is taken here.
        wanted = type_colors(table, new)
        spare = type_colors(table, (f"\0{i:05}" for i in range(len(self.colors) + 2 * len(new)))).values()
        for name, color in wanted.items():
            if color in self.colors.values():
                color = next(c for c in spare if c not in self.colors.values() and c not in wanted.values())
            self.colors[name] = color


def clean_name(name: object) -> str:
    """A type's name as it is stored."""
    if not isinstance(name, str):
        raise TypeError(f"A cell type is named by text, but got {name!r}.")
    if not 0 < len(name.strip()) <= _LONGEST_NAME:
        raise ValueError(f"A cell type's name needs 1 to {_LONGEST_NAME} characters, but got {name[:40]!r}.")
    return name.strip()


def clean_names(names: Iterable[str]) -> list[str]:
    """The user's list of types, less Unknown, which is always on offer."""
    if isinstance(names, str):
        raise TypeError(f"cell_types must be a list of names, such as {names.split(',')!r}, and not one string.")
    spelt: dict[str, str] = {}
    for name in map(clean_name, names):
        if spelt.setdefault(spelling_key(name), name) != name:
            raise ValueError(f"cell_types has both {spelt[spelling_key(name)]!r} and {name!r}. Keep one spelling.")
    if len(spelt) > MOST_TYPES:
        raise ValueError(f"cell_types has {len(spelt):,} names, and the most is {MOST_TYPES:,}.")
    spelt.pop(spelling_key(keys.UNKNOWN), None)
    return list(spelt.values())
