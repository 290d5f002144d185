"""Tables of which markers each type has and lacks, as CELESTA, scimap, Astir and people write them."""

import os
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any

import pandas as pd

from .._utils.messages import listed, named, warn
from .._utils.names import marker_key, spelling_key

type MarkerTable = pd.DataFrame | Mapping[Any, Any] | str | os.PathLike[str]

HAS, LACKS, HAS_ANY, LACKS_ANY = "pos", "neg", "anypos", "anyneg"
MAX_ROWS = 2_000
_MOST_NESTING = 50

_TYPE_HEADERS = ("type", "celltype", "name", "phenotype", "subtype", "child")
_PARENT_HEADERS = ("parent", "parents", "parenttype", "parentcelltype")
_MARKER_HEADERS = ("markers", "marker", "rules", "definition", "signature")

# CELESTA numbers the types, where scimap has a column that names each one's parent, or "all".
_LINEAGE = re.compile(r"\d+_(?P<parent>\d+)_(?P<own>\d+)")
# Signs as they come from a paper or a word processor.
_PLAIN_SIGNS = str.maketrans("⁺＋⁻－‐‑‒–—−", "++--------")
# A sign before its marker, or a "not", "or" or "perhaps". Names are matched without punctuation, so it would be lost.
_UNCLEAR = re.compile(r"(?:^|[,;])\W*[+-]\s*\w|\s[+-]\w|[!~¬|?]")
_BLANKS = ("", "na", "n/a", "nan", "none", "null", "-")
_WORDS = {
    **dict.fromkeys("pos allpos positive + ++ +++ high hi true yes x".split(), HAS),
    **dict.fromkeys("neg allneg negative - − – low lo false no".split(), LACKS),
    HAS_ANY: HAS_ANY,
    LACKS_ANY: LACKS_ANY,
    **dict.fromkeys(["", *"na n/a nan none null ? +/- -/+ ± any".split()], None),
}


@dataclass(frozen=True)
class Definition:
    """One way to be a type. A type may have several."""

    name: str
    rules: dict[str, str]
    """What is asked of each marker: one of the four constants above."""
    parent: str | None = None


def read(source: MarkerTable, panel: Sequence[str]) -> list[Definition]:
    """The definitions in `source`, with markers spelled as in `panel`. Absent minor ones are left out."""
    spelling = _Spelling(panel)
    found = _definitions(_loaded(source), spelling)
    if not any(definition.rules for definition in found):
        raise ValueError(
            "The marker table gives no marker for any type. Write it as {'CD8 T': ['CD3', 'CD8', 'CD4-']}."
        )
    return _in_panel(found, spelling, strict=False)


def read_tree(source: MarkerTable | Sequence[str], panel: Sequence[str]) -> list[Definition]:
    """The types in `source` with their parents, and with their markers if it gives any. All must be in `panel`."""
    spelling = _Spelling(panel)
    loaded = {name: {} for name in source} if isinstance(source, list | tuple) else _loaded(source)
    if isinstance(loaded, pd.DataFrame) and loaded.shape[1] == 1 and pd.api.types.is_integer_dtype(loaded.index):
        loaded = loaded.assign(parent="")
    found = _definitions(loaded, spelling)
    if isinstance(loaded, Mapping) and _astir_part(loaded, "celltypes", "celltype"):
        found += _hierarchy(_astir_part(loaded, "hierarchy") or {}, None)
    if not found:
        raise ValueError("There are no types to add. Write them as {'T cell': {'CD4 T': {}, 'Treg': {}}}.")
    return _in_panel(found, spelling, strict=True)


def _loaded(source: MarkerTable | Sequence[str]) -> pd.DataFrame | Mapping[Any, Any]:
    if isinstance(source, str | os.PathLike):
        from . import text, yaml

        is_yaml = Path(source).suffix.lower() in (".yaml", ".yml", ".json")
        source = yaml.read_mapping(source) if is_yaml else text.read_frame(source, text=True)
    if not isinstance(source, pd.DataFrame | Mapping):
        raise TypeError(
            f"A marker table is a frame, a mapping or a file, and {named('prior')} also takes an obs column, "
            f"but got {type(source).__name__}."
        )
    return source


def _definitions(source: pd.DataFrame | Mapping[Any, Any], spelling: _Spelling) -> list[Definition]:
    found: list[Definition] = []
    if len(source) <= MAX_ROWS:
        if isinstance(source, Mapping):
            types = _astir_part(source, "celltypes", "celltype") or source
            rows = _hierarchy(types, None) if _lists_subtypes(types, spelling) else _from_mapping(types, spelling)
        else:
            rows = _from_frame(source, spelling)
        found = list(islice(rows, MAX_ROWS + 1))
    if (size := max(len(source), len(found))) > MAX_ROWS:
        raise ValueError(f"The marker table has {size:,} rows; the limit is {MAX_ROWS:,}. Rows must be types.")
    return found


class _Spelling:
    """Finds a marker in the panel whatever its case and punctuation, which R and people change."""

    def __init__(self, panel: Sequence[str]) -> None:
        self.panel = list(panel)
        self._loose: dict[str, list[str]] = {}
        for name in dict.fromkeys(panel):
            self._loose.setdefault(marker_key(name), []).append(name)

    def find(self, name: object) -> str | None:
        matches = self._loose.get(marker_key(name), [])
        return str(name) if name in matches else matches[0] if len(matches) == 1 else None

    def count(self, names: Iterable[object]) -> int:
        return sum(self.find(name) is not None for name in names)


def _astir_part(source: Mapping[Any, Any], *names: str) -> Mapping[Any, Any] | None:
    return next((part for key, part in source.items() if marker_key(key) in names and isinstance(part, Mapping)), None)


def _from_mapping(source: Mapping[Any, Any], spelling: _Spelling, above: tuple[str, ...] = ()) -> Iterator[Definition]:
    if len(above) > _MOST_NESTING:
        raise ValueError(f"The types are nested more than {_MOST_NESTING} deep, or form a cycle, at {above[-1]!r}.")
    for key, entry in source.items():
        name, subtypes, values = _as_text(key), {}, {}
        rules: dict[str, str] = {}
        for word, value in entry.items() if isinstance(entry, Mapping) else [("markers", entry)]:
            if isinstance(value, Mapping) and marker_key(word) not in _MARKER_HEADERS:
                subtypes[word] = value
            elif marker_key(word) in _MARKER_HEADERS:
                is_grid = isinstance(value, Mapping)
                rules |= (
                    next(_from_mapping({name: value}, spelling)).rules if is_grid else _signed(value, spelling, name)
                )
            elif rule := _WORDS.get(marker_key(word)):
                rules |= dict.fromkeys(_signed(value, spelling, name), rule)
            elif spelling.find(word) or (_is_rule(_as_text(value)) and _as_text(value)):
                values[_as_text(word)] = _as_text(value)
            else:
                subtypes[word] = value
        yield Definition(name, rules | _rules(name, values), above[-1] if above else None)
        yield from _from_mapping(subtypes, spelling, (*above, name))


def _lists_subtypes(source: Mapping[Any, Any], spelling: _Spelling) -> bool:
    """Whether lists name subtypes, as in ``{"T cell": ["CD4 T", "Treg"]}``, and not markers."""
    lists = [entry for entry in source.values() if entry]
    return bool(lists) and all(
        isinstance(entry, list | tuple)
        and len(entry) > 1
        and all(isinstance(item, str) and not item.endswith(("+", "-")) for item in entry)
        and not spelling.count(entry)
        for entry in lists
    )


def _hierarchy(entry: Any, parent: str | None) -> Iterator[Definition]:
    """Types with no markers, from nested mappings and lists of names."""
    if isinstance(entry, Mapping):
        for name, below in entry.items():
            yield Definition(_as_text(name), {}, parent)
            yield from _hierarchy(below, _as_text(name))
    elif isinstance(entry, list | tuple):
        for item in entry:
            yield from _hierarchy(item, parent)
    elif entry:
        yield Definition(_as_text(entry), {}, parent)


def _signed(entry: Any, spelling: _Spelling, name: str) -> dict[str, str]:
    """The rules in ``["CD3", "CD4-"]`` or ``"CD3+ CD4-"``. ``CD4+/-`` is no rule."""
    entry = [] if entry is None else [entry] if isinstance(entry, str) else entry
    if not isinstance(entry, Collection) or not all(isinstance(item, str) for item in entry):
        raise ValueError(f"The markers of {name!r} must be a list of names, such as ['CD3', 'CD4-'].")
    rules = {}
    for item in (item for text in entry for item in _items(text, spelling, name)):
        if item in spelling.panel:
            rules[item] = HAS
        elif item[:-1] in spelling.panel and item[-1] in "+-":  # the name itself may end in a sign, as Na+ does
            rules[item[:-1]] = HAS if item[-1] == "+" else LACKS
        elif (parts := re.fullmatch(r"\W*(.*\w\)?)(\W*)", item, re.DOTALL)) and "±" not in parts[2]:
            rules[parts[1]] = LACKS if "-" in parts[2] else HAS
    return rules


def _items(text: str, spelling: _Spelling, name: str) -> list[str]:
    """Each marker in a text, with its sign."""
    if text in spelling.panel or (text.endswith(("+", "-")) and text[:-1] in spelling.panel):
        return [text]
    plain = re.sub(r"\+ ?/? ?-(?!\w)|- ?/ ?\+", "±", text.translate(_PLAIN_SIGNS))
    plain = re.sub(r"\s*\(([-+±])\)", r"\1 ", plain)
    if marker_key(plain) and _UNCLEAR.search(plain):
        raise ValueError(
            f"The markers of {name!r} are not clear: {text!r}. Put a sign after each, as in CD3+ CD4-. "
            "Leave out those that may be either."
        )
    pieces = (piece.strip("/ ") for piece in re.split(r"[,;]|(?<=[+±])|(?<=-)\s", plain) if marker_key(piece))
    return [item for piece in pieces for item in _run_together(piece, spelling) or [piece]]


def _run_together(text: str, spelling: _Spelling) -> list[str]:
    """The panel's markers that make up ``"CD4-CD8-"``, ``"CD4-/CD8-"`` or ``"CD3 CD4"``; none unless all are found."""
    parts = []
    while not spelling.find(text):
        ends = [gap.end() for gap in re.finditer(r"[-/\s]+", text) if spelling.find(text[: gap.end()])]
        if not ends:
            return []
        parts.append(text[: ends[-1]].rstrip("/ "))
        text = text[ends[-1] :]
    return [*parts, text]


def _from_frame(frame: pd.DataFrame, spelling: _Spelling) -> Iterator[Definition]:
    if not pd.api.types.is_integer_dtype(frame.index):
        frame = frame.reset_index(names=[""] * frame.index.nlevels, allow_duplicates=True)
    header, *rows = ([_as_text(value) for value in row] for row in [frame.columns, *frame.to_numpy(dtype=object)])
    rows = [row for row in rows if any(row)]
    if len(header) < 2 or not rows:
        raise ValueError("The marker table needs a row per type: its name, then a column per marker.")
    is_headed = _column(header, _TYPE_HEADERS) is not None and bool(_marker_columns(header))
    if (is_headed or _column(header, _PARENT_HEADERS) is not None) and not spelling.count(header):
        yield from _from_lists(header, rows, spelling)
        return
    if len(header) == 2 and not spelling.count(header) and not spelling.count(row[0] for row in rows):
        lists: dict[str, dict[str, str]] = {}
        for name, markers in rows:
            lists.setdefault(name, {}).update(_signed(markers, spelling, name))
        yield from (Definition(name, rules) for name, rules in lists.items())
        return
    if spelling.count(row[0] for row in rows) > spelling.count(header):  # a row per marker
        header, *rows = map(list, zip(header, *rows, strict=True))
    if not spelling.count(header):
        raise ValueError(
            f"No column of the marker table is a marker: {listed([name for name in header if name])}. "
            f"The cells have {listed(spelling.panel, 60)}. Use those names."
        )
    yield from _from_grid(header, rows, spelling)


def _from_lists(header: list[str], rows: list[list[str]], spelling: _Spelling) -> Iterator[Definition]:
    """A row per type, with its name and perhaps its parent and lists of its markers. Other columns are notes."""
    parent, markers = _column(header, _PARENT_HEADERS), _marker_columns(header)
    others = [i for i in range(len(header)) if i != parent and i not in markers]
    if not others:
        raise ValueError("The marker table has no column of type names. Call it 'type'.")
    name = others[0] if (headed := _column(header, _TYPE_HEADERS)) is None else headed
    notes = {i: [row[i] for row in rows] for i in others if i != name}
    if not markers:
        unheaded = (i for i, texts in notes.items() if spelling.count(texts) or any(t.endswith("+") for t in texts))
        markers = dict.fromkeys(islice(unheaded, 1))
    signs = [header[i] for i, texts in notes.items() if any(texts) and all(map(_is_rule, texts))]
    if signs and markers and len({row[name] for row in rows}) < len(rows):  # a row per marker, with its sign apart
        raise ValueError(f"The marker table has signs in {listed(signs)}. Put each after its marker, as in CD4-.")
    found: dict[tuple[str, int], Definition] = {}
    for number, row in enumerate(rows):
        # In a tree, each row of a type is another way to be it. In a plain list, its rows add up.
        new = Definition(row[name], {}, None if parent is None else _parent(row[parent]))
        rules = found.setdefault((row[name], 0 if parent is None else number), new).rules
        for i, rule in markers.items():
            own = {} if _word(row[i]) in _BLANKS else _signed(row[i], spelling, row[name])
            rules |= dict.fromkeys(own, rule) if rule else own
    _check_parents(found.values())
    yield from found.values()


def _marker_columns(header: list[str]) -> dict[int, str | None]:
    """The columns that list markers, each with the rule that a header such as "negative markers" gives them."""
    signs = {"pos": HAS, "positive": HAS, "neg": LACKS, "negative": LACKS}
    rules = {i: signs.get(re.sub("markers?", "", marker_key(name))) for i, name in enumerate(header)}
    return {i: rule for i, rule in rules.items() if rule or i == _column(header, _MARKER_HEADERS)}


def _check_parents(definitions: Collection[Definition]) -> None:
    """A parent needs no row of its own, so a slip in its name would start a second lineage."""

    def roughly(name: str) -> str:
        return re.sub(r"\b-\b|s$", "", spelling_key(name))

    known, alike = {spelling_key(d.name) for d in definitions}, {roughly(d.name): d for d in definitions}
    for parent in dict.fromkeys(d.parent for d in definitions if d.parent and spelling_key(d.parent) not in known):
        if (twin := alike.get(roughly(parent))) and twin.parent != parent:
            warn(
                f"The marker table has the type {twin.name!r} and the parent {parent!r}. "
                "If they are one type, spell them alike."
            )


def _column(header: list[str], names: Collection[str]) -> int | None:
    return next((i for i, name in enumerate(header) if marker_key(name) in names), None)


def _parent(text: str) -> str | None:
    """Scimap writes "all" at the top, and "-rest" for the cells that a parent's other subtypes leave."""
    return None if _word(text) in (*_BLANKS, "all") else text.removesuffix("-rest")


def _from_grid(header: list[str], rows: list[list[str]], spelling: _Spelling) -> Iterator[Definition]:
    columns = dict(enumerate(zip(*rows, strict=True)))
    notes = [i for i, values in columns.items() if not spelling.find(header[i]) and not all(map(_is_rule, values))]
    headed = _column(header, _PARENT_HEADERS)
    names, parents = _names_and_parents([columns[i] for i in notes if i != headed])
    parents = parents if headed is None else columns[headed]
    markers = [i for i in columns if i not in (*notes, headed) and header[i]]
    if len({marker_key(header[i]) for i in markers}) < len(markers):
        raise ValueError("The marker table has two columns for one marker. Keep one of each.")
    signed = any((_number(row[i]) or 0) < 0 for row in rows for i in markers)
    for name, parent, row in zip(names, parents, rows, strict=True):
        yield Definition(name, _rules(name, {header[i]: row[i] for i in markers}, signed), _parent(parent))


def _names_and_parents(texts: list[Sequence[str]]) -> tuple[Sequence[str], Sequence[str]]:
    """Each row's type and the type that it refines, from the columns that are not markers."""
    lineage = next((values for values in texts if any(map(_LINEAGE.fullmatch, values))), None)
    gated_from = next((values for values in texts if "all" in map(marker_key, values)), None)
    names = next((values for values in texts if values is not lineage and values is not gated_from), None)
    if names is None:
        raise ValueError("The marker table has no column of type names. Put them first, or in the frame's index.")
    if lineage is None:
        return names, gated_from or [""] * len(names)
    levels = [_LINEAGE.fullmatch(value) for value in lineage]
    if odd := [name for name, level in zip(names, levels, strict=True) if not level]:
        raise ValueError(f"In the marker table, the lineage level of {listed(odd)} must look like 2_5_6.")
    numbered = {level["own"]: name for level, name in zip(levels, names, strict=True) if level}
    return names, [numbered.get(level["parent"], "") for level in levels if level]


def _rules(name: str, values: dict[str, str], signed: bool = False) -> dict[str, str]:
    """Numbers run from 0 (lacks) to 1 (has), or, if any is negative, from -1 to 1."""
    signed = signed or any((_number(value) or 0) < 0 for value in values.values())
    middle, rules = 0 if signed else 0.5, {}
    for marker, value in values.items():
        if not _is_rule(value):
            raise ValueError(
                f"The marker table has {value!r} for {marker} in {name!r}. "
                "Write 1, + or pos; 0, - or neg; or nothing where it does not matter."
            )
        number = _number(value)
        rule = (
            _WORDS[_word(value)] if number is None else None if number == middle else HAS if number > middle else LACKS
        )
        if rule:
            rules[marker] = rule
    return rules


def _in_panel(definitions: list[Definition], spelling: _Spelling, strict: bool) -> list[Definition]:
    """Leave out the markers that were not measured, unless a type depends on them or all are needed."""
    absent = dict.fromkeys(m for d in definitions for m in d.rules if not spelling.find(m))
    kept, undefined = [], []
    for definition in definitions:
        if not definition.name:
            raise ValueError("A row of the marker table has no type name. Name it, or remove it.")
        rules = {found: rule for marker, rule in definition.rules.items() if (found := spelling.find(marker))}
        lost = [marker for marker in definition.rules if marker in absent]
        lost_kinds = {definition.rules[marker] for marker in lost}
        if HAS in lost_kinds or (HAS_ANY in lost_kinds - set(rules.values())) or (lost and (strict or not rules)):
            undefined.append(definition)
        kept.append(replace(definition, rules=rules))
    if undefined:
        types = dict.fromkeys(repr(definition.name) for definition in undefined)
        lacking = dict.fromkeys(marker for definition in undefined for marker in definition.rules if marker in absent)
        raise ValueError(
            f"The marker table defines {listed(types)} by markers that the cells lack: {listed(lacking, 30)}. "
            f"They have {listed(spelling.panel, 60)}. Rename these in the marker table, or remove them."
        )
    if absent:
        warn(f"The marker table names markers that the cells lack, which are ignored: {listed(absent)}.")
    return kept


def _is_rule(value: str) -> bool:
    number = _number(value)
    return _word(value) in _WORDS if number is None else -1 <= number <= 1


def _number(value: str) -> float | None:
    return float(value.replace(",", ".")) if re.fullmatch(r"[+-]?\d+([.,]\d+)?([eE][+-]?\d+)?", value) else None


def _word(value: str) -> str:
    return re.sub(r"[\s_']", "", value.casefold())


def _as_text(value: object) -> str:
    if not isinstance(value, str) and isinstance(value, Collection):
        return f"a {type(value).__name__}"
    return "" if pd.isna(value) else str(value).strip()
