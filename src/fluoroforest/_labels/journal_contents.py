"""What the actions of a journal add up to. docs/stored.md lists them."""

from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import pandas as pd
from anndata import AnnData

from .._cells.stains import VERDICTS
from . import cell_identity
from .readings import annotator_key

Action = dict[str, Any]

# These speak of the tissue or the screen. Every other action belongs to one question: the types, or its `state`.
_FOR_EVERY_QUESTION = ("exclude", "display", "stain")


class Voice(NamedTuple):
    """Whose answer something is."""

    annotator: str | None = None
    settles: bool = False
    """True for a decision between readings, and False for a reading."""


@dataclass
class Answer:
    """The last word of one voice on one cell."""

    label: str | None = None
    earlier: set[str | None] = field(default_factory=set)
    """The labels that this one replaced. Empty if the voice never labelled the cell."""
    accepted: str | None = None
    """``"suggestion"`` or ``"gallery"`` if the model proposed the label."""
    time: str = ""


@dataclass
class Entry:
    """All that is known of one cell."""

    cell: cell_identity.Cell
    answers: dict[Voice, Answer] = field(default_factory=dict)
    excluded: bool | None = None
    excluded_at: str = ""
    audit: bool = False
    round: int = 0
    reviewed: bool = False
    """Whether its label has had a second look."""
    changed: int = 0
    """The number of the last action that spoke of it."""


@dataclass
class Contents:
    """A journal's word on one question: the types, or one `state`."""

    state: str | None = None
    states: dict[str, tuple[str, ...]] = field(default_factory=dict)
    """Every state that the journal speaks of, with the types that it was last asked of."""
    n_actions: int = 0
    entries: dict[tuple[object, ...], Entry] = field(default_factory=dict)
    markers: list[str] = field(default_factory=list)
    given_types: list[str] = field(default_factory=list)
    type_changes: list[tuple[str | None, str | None]] = field(default_factory=list)
    """In order, an old and a new name. An added type has no old one, and a removed type no new one."""
    tree: dict[str, Any] = field(default_factory=dict)
    given_tree: dict[str, Any] = field(default_factory=dict)
    """The table's tree when a viewer last opened on it."""
    type_styles: dict[str, dict[str, Any]] = field(default_factory=dict)
    renamed: dict[str, str] = field(default_factory=dict)
    display: dict[str, Any] = field(default_factory=dict)
    display_options: dict[str, bool] = field(default_factory=dict)
    suggesting: dict[str | None, bool] = field(default_factory=dict)
    """For each annotator, whether they asked for the suggestion before their answer."""
    skipped: set[str] = field(default_factory=set)
    audit_design: dict[str, dict[str, Any]] = field(default_factory=dict)
    """By sample, how the audit cells were drawn."""
    spoiled_audit: set[str] = field(default_factory=set)
    """The names of those that speak for no others."""
    stains: dict[tuple[str, str], str | None] = field(default_factory=dict)
    """A person's verdict by sample and marker; None where it was left to the check again."""
    signed_off: dict[str, bool] = field(default_factory=dict)
    library_key: str | None = None
    """The column that names the samples of `signed_off`, if it is not the default."""
    annotators: dict[str, str] = field(default_factory=dict)
    seconds: dict[str | None, list[float]] = field(default_factory=dict)
    """For each annotator, the time spent on each cell that was answered singly."""

    def apply(self, action: Action) -> None:
        """Take one more action into account."""
        kind, state, time = action["action"], _text_or_none(action.get("state")), _text(action.get("time", ""))
        self.n_actions += 1
        if state is not None:
            self.states[state] = tuple(map(_text, action.get("within", self.states.get(state, ()))))
        if kind == "rename_type":
            new = {action["old"]: _text(action["new"])}
            self.states = {
                marker: tuple(dict.fromkeys(new.get(name, name) for name in within))
                for marker, within in self.states.items()
            }
        if kind == "open":
            self.markers = [_text(name) for name in action["markers"]]
        if state != self.state and kind not in _FOR_EVERY_QUESTION:
            return
        match kind:
            case "label":
                self._label(action, time)
            case "exclude":
                for cell in action["cells"]:
                    entry = self._entry(cell)
                    entry.excluded, entry.excluded_at = bool(action["excluded"]), time
            case "audit":
                for cell in action["cells"]:
                    entry = self._entry(cell)
                    entry.audit, entry.round = True, int(cell.get("round", 0))
            case "cancel_audit":
                for cell in action["cells"]:
                    entry = self._entry(cell)
                    entry.audit, entry.round = False, 0
            case "audit_design":
                self.audit_design |= {_text(sample["sample"]): sample for sample in action["samples"]}
                self.spoiled_audit = set(map(_text, action["spoiled"]))
            case "keep":
                for cell in action["cells"]:
                    self._entry(cell).reviewed = bool(action["kept"])
            case "open":
                self.given_types = [_text(name) for name in action["types"]]
            case "add_type":
                self.type_changes.append((None, _text(action["name"])))
                self.renamed.pop(action["name"], None)
            case "remove_type":
                self.type_changes.append((_text(action["name"]), None))
            case "tree":
                self.tree, self.given_tree = dict(action["tree"]), dict(action.get("given", self.given_tree))
            case "style_types":
                self.type_styles = {
                    name: style for name, style in (self.type_styles | action["types"]).items() if style
                }
            case "rename_type":
                self._rename(_text(action["old"]), _text(action["new"]), time)
            case "display":
                self.display |= {name: self.display.get(name, {}) | new for name, new in action["channels"].items()}
                self.display_options |= action.get("options", {})
                if (suggest := self.display_options.pop("suggest", None)) is not None:
                    self.suggesting[self._spelt(action.get("annotator"))] = suggest
            case "stain":
                if action["verdict"] not in (*VERDICTS, None):
                    raise ValueError(f"the verdict {action['verdict']!r} is not known")
                self.stains[_text(action["sample"]), _text(action["marker"])] = action["verdict"]
            case "sign_off":
                self.signed_off[_text(action["sample"])] = bool(action["signed_off"])
                self.library_key = _text_or_none(action.get("library_key"))
            case "skip":
                self.skipped.add(action.get("name", ""))
            case other:
                raise ValueError(f"the action {other!r} is not known")

    def cells_labelled(self, label: str) -> list[cell_identity.Cell]:
        """Each answer that is `label`, as a cell with its voice."""
        return [
            entry.cell | voice._asdict() | {"accepted": answer.accepted or False}
            for entry in self.entries.values()
            for voice, answer in entry.answers.items()
            if answer.label == label
        ]

    def options_of(self, annotator: str | None) -> dict[str, bool]:
        """How cells are shown to one person. Only the choice that sways their answers is theirs alone."""
        name = annotator and self.annotators.get(annotator_key(annotator), annotator)
        return self.display_options | {"suggest": self.suggesting.get(name, False)}

    def _label(self, action: Action, time: str) -> None:
        annotator, via = action.get("annotator"), action.get("via")
        for cell in action["cells"]:
            entry, label = self._entry(cell), _text_or_none(cell["label"])
            voice = Voice(self._spelt(cell.get("annotator", annotator)), bool(cell.get("settles")))
            answer = entry.answers.setdefault(voice, Answer())
            answer.earlier |= {answer.label, cell.get("was")}
            answer.label, answer.time = label, _renamed_at(answer.time, time) if via == "rename" else time
            answer.accepted = how_accepted(cell.get("accepted"), via)
            if via != "rename":
                entry.reviewed = (cell.get("was") is not None or voice.settles) and via != "undo"
            entry.round = 0 if cell.get("round") == 0 else entry.round or int(cell.get("round", 0))
        if action.get("seconds") is not None and len(action["cells"]) == 1:
            self.seconds.setdefault(annotator, []).append(float(action["seconds"]))

    def _spelt(self, annotator: object) -> str | None:
        """A person's name as it was first spelt here."""
        if annotator is None:
            return None
        return self.annotators.setdefault(annotator_key(_text(annotator)), _text(annotator))

    def _entry(self, cell: cell_identity.Cell) -> Entry:
        # Moved to the end, so that of two descriptions that turn out to be one cell the later wins.
        _text(cell["name"])
        entry = self.entries.pop(cell_identity.key(cell), None) or Entry(cell_identity.description(cell))
        self.entries[cell_identity.key(cell)] = entry
        entry.changed = self.n_actions
        return entry

    def _rename(self, old: str, new: str, time: str) -> None:
        self.renamed = {was: new if now == old else now for was, now in self.renamed.items() if was != new}
        self.renamed[old] = new
        self.type_changes.append((old, new))
        for entry in self.entries.values():
            for answer in entry.answers.values():
                if answer.label == old:
                    answer.earlier.add(old)
                    answer.label, answer.time, entry.changed = new, _renamed_at(answer.time, time), self.n_actions


def match_cells(contents: Contents, table: AnnData, since: int = 0) -> pd.DataFrame:
    """One row for each answer in a journal, and one for each cell without any, as changed after `since` actions.

    ``row`` is the cell's position in `table`, or -1 unless the very same cell is there. ``moved`` is True where another
    cell has its name. ``name``, ``image``, ``sample``, ``x``, ``y`` and ``unit`` say where it was. The other columns
    are the fields of `Voice`, `Answer` and `Entry`.
    """
    entries = [entry for entry in contents.entries.values() if entry.changed > since]
    rows, moved = cell_identity.find(table, [entry.cell for entry in entries])
    merged: dict[int, tuple[Entry, int, bool]] = {}
    for i, (entry, row) in enumerate(zip(entries, rows.tolist(), strict=True)):
        slot = row if row >= 0 else -1 - i
        merged[slot] = (_joined(merged[slot][0], entry) if slot in merged else entry, row, moved[i])
    records = [
        {**entry.cell, **vars(entry), **voice._asdict(), **vars(answer), "row": row, "moved": has_moved}
        for entry, row, has_moved in merged.values()
        for voice, answer in (entry.answers or {Voice(): Answer()}).items()
    ]
    texts = ["name", "image", "sample", "unit", "annotator", *vars(Answer()), "excluded", "excluded_at"]
    kinds = {
        "row": int,
        "moved": bool,
        "x": float,
        "y": float,
        "settles": bool,
        "audit": bool,
        "round": int,
        "reviewed": bool,
    }
    cells = pd.DataFrame(records, columns=[*texts, *kinds], dtype=object).astype(kinds)
    return cells.assign(spoiled=cells["name"].isin(contents.spoiled_audit))


def how_accepted(accepted: object, via: object) -> str | None:
    """What ``obs["ff_accepted"]`` says of a label. An undo or a rename names it outright."""
    if not accepted or isinstance(accepted, str):
        return str(accepted) if accepted else None
    return "gallery" if via == "gallery" else "suggestion"


def _renamed_at(given: str, renamed: str) -> str:
    """A time just after an answer was given. A new name must not outrank a later answer in another journal."""
    return f"{given} {renamed}"


def _joined(old: Entry, new: Entry) -> Entry:
    """One entry from two that describe the same cell."""
    answers = old.answers | new.answers
    for voice in old.answers.keys() & new.answers.keys():
        first, last = sorted((old.answers[voice], new.answers[voice]), key=lambda answer: answer.time)
        answers[voice] = Answer(last.label, first.earlier | last.earlier, last.accepted, last.time)
    decided = old if new.excluded is None else new
    flags: dict[str, Any] = {"audit": old.audit or new.audit, "round": old.round or new.round}
    return replace(new, answers=answers, excluded=decided.excluded, excluded_at=decided.excluded_at, **flags)


def _text(value: object) -> str:
    if not isinstance(value, str):
        raise TypeError(f"{value!r} should be text")
    return value


def _text_or_none(value: object) -> str | None:
    return None if value is None else _text(value)
