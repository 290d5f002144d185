"""Labels from any source, as one kind of frame: what each says, and of which cell."""

import os
import re
import unicodedata
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

import anndata
import numpy as np
import pandas as pd
import shapely
from anndata import AnnData

from .._cells import obs
from .._cells.table import get_table, is_spatialdata
from .._formats import geojson
from .._formats import numbers as _numbers
from .._formats import text as _text
from .._formats.tables import column_names
from .._formats.tables.column_names import CLASS_CODE, ROLES, find
from .._utils import keys as _keys
from .._utils import placeholders
from .._utils.messages import listed, log, named
from . import audit_design, journal, own_calls, states
from .journal_contents import match_cells
from .journal_tree import reconciled_tree
from .label_set import LabelSet, Question
from .readings import Readings, clean_annotator
from .sign_off import signed_rows
from .type_tree import TypeTree

FIELDS: dict[str, Any] = {
    "label": None,
    "id": None,
    "image": None,
    "sample": None,
    "x": np.nan,
    "y": np.nan,
    "unit": None,
}
FIELDS |= {"annotator": None, "settles": False, "accepted": None, "time": ""}
_NO_ANSWER = {"label": None, "annotator": None, "settles": False}

_LABEL_COLUMNS = (
    r"(?:cell |manual |my )?(?:labels?|types?|class|classification|annotations?|phenotypes?)|cell(?:type|label)",
)
_ANNOTATOR_COLUMNS = (r"(?:annotator|reader|rater|observer)s?(?: id| name)?|(?:annotated|label+ed|read) by",)
_TRUE = ("true", "1", "1.0", "wahr", "vrai", "verdadero", "vero", "waar")  # as spreadsheets save it
_PIXEL_CENTRE = 0.5  # where QuPath has the middle of pixel 0
_POINTS_HEADER = re.compile("x y(?: c)?(?: z)?(?: t)? (?:class|name|class name)(?: color)?")  # QuPath's, in pixels


@dataclass(frozen=True)
class Source:
    """What one file or object says: a row for each label, with the columns `FIELDS`. A journal's has more."""

    entries: pd.DataFrame
    kind: Literal["labels", "journal", "positions", "marked classes", "unmarked classes"] = "labels"
    """QuPath's classes are marked if they still have the code that tells our calls from a person's labels."""
    name: str = ""
    by_row_number: bool = False
    our_ids: bool = False
    """Whether the ids are those that we gave the cells on export."""
    audit_record: Sequence[Mapping[str, Any]] = ()
    """How its audit cells were drawn."""
    signed_off: Sequence[tuple[np.ndarray, bool]] = ()
    """The table's rows of each sample that it signs off or reopens."""
    stains: Mapping[tuple[str, str], str | None] = field(default_factory=dict)
    """Where it overrules the stain check."""
    tree: TypeTree | None = None
    """The table's tree of types with a journal's own, if that has one."""


def read_source(source: Any, table: AnnData, column: str | None, state: str | None = None) -> Source:
    """Read a source of labels for `table`: of types, or of the answers to a `state`."""
    name = type(source).__name__
    if isinstance(source, str | os.PathLike):
        name, found = str(source), _from_file(_text.existing(source), table, column, state)
    elif isinstance(source, AnnData) or is_spatialdata(source):
        found = _from_table(get_table(source), column, state)
    elif isinstance(source, pd.DataFrame):
        frame = source if isinstance(source.index, pd.RangeIndex) else source.reset_index(allow_duplicates=True)
        names = [*map(str, frame.columns)]
        if frame is not source and source.index.names == [None]:
            names[0] = ""
        names, column = _as_asked(names, column, state)
        found = _from_columns(names, lambda i: frame.iloc[:, i], pd.to_numeric, table, column, "The DataFrame")
    elif isinstance(source, pd.Series | Mapping):
        own_calls.refuse_column(getattr(source, "name", ""), table.obs, "the table")
        found = _from_series(source if isinstance(source, pd.Series) else pd.Series(dict(source), dtype=object))
    else:
        raise TypeError(
            f"Labels cannot come from {name}. Give a path, a Series or a mapping from cell id to label, "
            "a DataFrame, an AnnData, or a list of these."
        )
    if found.by_row_number and "0" not in table.obs_names:
        raise ValueError(f"{name} is indexed by row number. Labels are matched by cell id: index it by obs_names.")
    return replace(found, name=name, entries=_tidied(found.entries, table, name, state))


def states_in(source: Any, table: AnnData, column: str | None) -> Mapping[str, tuple[str, ...] | None]:
    """The states that a journal or a table of ours has answers to, with their types; None where it does not say."""
    path = _text.existing(source) if isinstance(source, str | os.PathLike) else None
    if path is not None and journal.is_journal(path):
        return journal.Journal(path).contents.states
    if column is not None or isinstance(source, pd.Series | Mapping) or (path and geojson.is_geojson(path)):
        return {}
    if isinstance(source, pd.DataFrame) or (path and path.suffix.lower() != ".h5ad"):
        names = source.columns if path is None else _text.Sheet(path).names
        return {marker: None for marker in table.var_names if _is_in(names, Question.about(marker).label)}
    if path is None and not (isinstance(source, AnnData) or is_spatialdata(source)):
        return {}
    saved = get_table(source) if path is None else _opened(path)
    return {
        marker: own for marker, own in states.declared(saved).items() if LabelSet.of(saved, state=marker).seen.any()
    }


def _is_in(names: Iterable[object], column: str) -> bool:
    """Also as R or a spreadsheet has respelt it."""
    ours = (str(name) for name in names if str(name).lower().startswith(_keys.DEFAULT))
    return column_names.words(column) in map(column_names.words, ours)


def _as_asked(names: list[str], column: str | None, state: str | None) -> tuple[list[str], str | None]:
    """The header of a table of ours, with the columns of a state's answers named as those of the types are."""
    if state is None or not _is_in(names if column is None else [column], Question.about(state).label):
        return names, column
    prefix = f"{column_names.words(_keys.state(state))} "

    def renamed(name: str) -> str:
        spelt = column_names.words(name)
        if not spelt.startswith(prefix):
            return "ff" if spelt.startswith("ff ") and name != _keys.QC else name
        # The reader's name keeps its spelling.
        _, reading, reader = name.partition("_reading_")
        return f"ff{reading}{reader}" if reading else f"ff_{spelt.removeprefix(prefix).replace(' ', '_')}"

    return [*map(renamed, names)], None


def _opened(path: Path) -> AnnData:
    saved = anndata.read_h5ad(path, backed="r")
    saved.file.close()
    return saved


def _tidied(entries: pd.DataFrame, table: AnnData, name: str, state: str | None) -> pd.DataFrame:
    """Entries with every field, names as text, and placeholders as what they stand for."""
    found = entries.reset_index(drop=True).assign(**{key: blank for key, blank in FIELDS.items() if key not in entries})
    for key in ("label", "id", "image", "sample", "annotator"):
        found[key] = pd.Series(obs.as_names(found[key])).astype(object)
    types = found["label"].dropna().unique()
    if len(types) > 1 and not any(map(str.isdigit, types)) and table.obs_names.isin(types).sum() >= len(types):
        raise ValueError(f"The labels in {name} are names of cells. Give a column of cell ids, then one of labels.")
    for key, clean in (("label", str), ("annotator", clean_annotator)):
        tidy = {text: unicodedata.normalize("NFC", _numbers.unguard(text)) for text in found[key].dropna().unique()}
        found[key] = found[key].map({text: clean(" ".join(new.split())) for text, new in tidy.items()}).astype(object)
    if state is not None:
        found["label"] = pd.Series(states.as_answers(found["label"], state)).astype(object)
    elif meant := placeholders.meanings(found["label"].dropna().unique()):
        told = [f"{text!r} as {new or 'no label'}" for text, new in meant.items()]
        log.info("In %s, read %s.", name, listed(told))
        found["label"] = found["label"].map(lambda text: meant.get(text, text)).astype(object)
    return found


def _from_file(path: Path, table: AnnData, column: str | None, state: str | None) -> Source:
    if journal.is_journal(path):
        contents = journal.Journal(path, state=state).contents
        cells = match_cells(contents, table).rename(columns={"name": "id"})
        record = list(contents.audit_design.values())
        return Source(
            cells,
            "journal",
            audit_record=record,
            signed_off=list(signed_rows(contents, table)),
            stains=contents.stains,
            tree=reconciled_tree(table, contents) if contents.tree else None,
        )
    if geojson.is_geojson(path):
        return _from_objects(geojson.read_objects(path), path, table)
    if path.suffix.lower() == ".h5ad":
        return _from_table(_opened(path), column, state)
    sheet = _text.Sheet(path)
    names, column = _as_asked(sheet.names, column, state)
    if len(names) <= 3 and _lacks_header(sheet, table):
        sheet, names = _text.Sheet(path, header=False), ["image", "id", "label"][-len(names) :]
    wanted = range(len(names)) if len(names) < 10 else _columns_of_use(names, column)
    frame = sheet.read(dict.fromkeys(wanted, "string"))
    if column is None and "name" in names and _POINTS_HEADER.fullmatch(" ".join(names)):
        # Points without a class go by the name of their group.
        names = names if "class" in names else ["class" if name == "name" else name for name in names]
        frame[names.index("class")] = frame[names.index("class")].fillna(frame[sheet.names.index("name")])
    return _from_columns(names, frame.__getitem__, sheet.numbers, table, column, str(path))


def _columns_of_use(names: Sequence[str], column: str | None) -> list[int]:
    patterns = [p for role in ROLES.values() for p in role] + [
        *_LABEL_COLUMNS,
        *_ANNOTATOR_COLUMNS,
        "ff label|ff reading .+|ff settled by|ff accepted|ff class code|name|obs name|spatial unit",
        "ff audit(?: chance| size)?|ff round|ff qc",
    ]
    return sorted({0, *find(names, [*patterns, re.escape(column_names.words(column or ""))])})


def _lacks_header(sheet: _text.Sheet, table: AnnData) -> bool:
    names = sheet.names
    if len(names) < 2 or not all(names) or names == ["0", "1"]:
        return False
    ids = table.obs[_keys.CELL_ID].astype(str) if _keys.CELL_ID in table.obs else table.obs_names
    if names[-2] in table.obs_names or (ids == names[-2]).any():
        return True
    known = find(names, [*ROLES["id"], *_LABEL_COLUMNS, "x"])
    return not known and (_numbers.is_number(names[-2]) or any(row[-1] == names[-1] for row in sheet.head))


def _from_series(labels: pd.Series) -> Source:
    if isinstance(labels.index, pd.MultiIndex) and labels.index.nlevels == 2:
        image, ids = (labels.index.get_level_values(level) for level in (0, 1))
        return Source(pd.DataFrame({"image": image, "id": ids, "label": labels.array}))
    if not all(map(pd.api.types.is_scalar, labels.iloc[:100])):
        raise ValueError("A mapping gives one label for each cell id, as in {'core1_17': 'Treg'}.")
    found = pd.DataFrame({"id": labels.index, "label": labels.array})
    return Source(found, by_row_number=isinstance(labels.index, pd.RangeIndex) and 0 in labels.index[:1])


def _from_table(table: AnnData, column: str | None, state: str | None) -> Source:
    own_calls.refuse_column(column, table.obs, "the table")
    found = pd.DataFrame({"id": table.obs_names})
    for name, key in (("image", _keys.IMAGE), ("sample", _keys.SAMPLE)):
        found[name] = table.obs[key].array if key in table.obs else None
    if _keys.SPATIAL in table.obsm:
        found[["x", "y"]] = obs.positions(table)
        if _keys.SPATIAL_UNIT in table.obs:
            found["unit"] = np.where(obs.in_microns(table), _keys.MICRONS, _keys.PIXELS)
    labels = LabelSet.of(table, column or _keys.LABEL)
    if state is not None:
        labels = LabelSet(table, Question.about(state, (), labels.question.label))
    return _saved(found, labels)


def _saved(cells: pd.DataFrame, labels: LabelSet) -> Source:
    """The labels of a table that we saved. Without their flags, its audit cells would be trained on."""
    if not labels.audit.any():
        return Source(_by_reader(cells, labels))
    flagged = cells.assign(audit=labels.audit, round=labels.rounds, spoiled=audit_design.spoiled(labels))
    entries = pd.concat([_by_reader(flagged, labels), flagged[labels.audit & ~labels.seen].assign(**_NO_ANSWER)])
    return Source(entries, audit_record=audit_design.by_sample(labels))


def _by_reader(cells: pd.DataFrame, labels: LabelSet) -> pd.DataFrame:
    """A row for each reading and decision of a saved table, from one for each of its `cells`."""
    answers = Readings(labels).answers()
    described = cells.drop(columns=answers.columns, errors="ignore").iloc[answers.pop("row")]
    return pd.concat([described.reset_index(drop=True), answers], axis=1)


def _from_objects(objects: list[geojson.Object], path: Path, table: AnnData) -> Source:
    cells = {id(cell) for cell in geojson.cells(objects)}
    entries = []
    for found in (found for found in objects if found.classification):
        code = found.measurements.get(CLASS_CODE, found.metadata.get(CLASS_CODE))
        if id(found) in cells or code is not None:
            x, y = geojson.centroids([found])[0]
            entries.append((found.classification, found.id, found.name, code, x, y))
        elif found.kind != "tmaCore" and found.geometry.geom_type in ("Point", "MultiPoint"):
            points = shapely.get_coordinates(found.geometry) - _PIXEL_CENTRE
            entries += [(found.classification, None, None, None, x, y) for x, y in points]
    frame = pd.DataFrame(entries, columns=["label", "id", "name", "code", "x", "y"]).assign(unit=_keys.PIXELS)
    return _classes(frame, table, str(path))


def _from_columns(
    names: Sequence[str],
    read: Callable[[int], pd.Series],
    numbers: Callable[[pd.Series], pd.Series],
    table: AnnData,
    column: str | None,
    where: str,
) -> Source:
    label = _label_column(names, read, column, where)
    annotators = [i for i in find(names, _ANNOTATOR_COLUMNS) if i != label]
    roles = {role: [i for i in find(names, patterns) if i != label] for role, patterns in ROLES.items()}
    roles["id"] = find(names, ["obs name"]) + roles["id"]
    placed = bool(roles["x"] and roles["y"])
    taken = {label, *annotators, *(i for found in roles.values() for i in found)}
    if not roles["id"] and 0 not in taken and not placed:
        roles["id"] = [1 if not names[0] and len(names) == 3 and 1 not in taken else 0]
    elif not roles["id"] and len(names) == 2 and label == 0:
        roles["id"] = [1]
    if not roles["id"] and not placed:
        raise ValueError(f"{where} has no column of cell ids, and no x and y. Its columns are {listed(names)}.")
    if label is None and not (roles["id"] and placed):
        raise ValueError(f"{where} has no column of labels. Name one with {named('column')}: {listed(names)}.")
    slides = [i for i in roles["slide"] if find([names[i]], ROLES["slide"][:1])]
    fields = {
        "label": [] if label is None else [label],
        "id": roles["id"],
        "image": roles["image"],
        "sample": roles["core"] + roles["sample"] + [i for i in roles["region"] if not roles["kind"]] + slides,
        "name": find(names, ["name"]),
        "annotator": annotators,
    }
    found = pd.DataFrame({field: read(at[0]) for field, at in fields.items() if at})
    unnamed_ids = "id" in found and not names[roles["id"][0]]
    by_row_number = unnamed_ids and list(found["id"].astype(str)) == [str(row) for row in range(len(found))]
    if "id" in found and not pd.api.types.is_numeric_dtype(found["id"]):
        found["id"] = found["id"].astype("string").str.replace(r"^(\d+)\.0$", r"\1", regex=True)
    if placed:
        found["x"], found["y"] = (numbers(read(roles[axis][0])) for axis in "xy")
        points = where.endswith(".tsv") and _POINTS_HEADER.fullmatch(" ".join(names)) is not None
        found["unit"] = _keys.PIXELS if points else column_names.unit(names[roles["x"][0]])
        found[["x", "y"]] -= _PIXEL_CENTRE * points
        if unit := find(names, ["spatial unit"]):
            found["unit"] = read(unit[0])
    if label is None:
        return Source(found, "positions", by_row_number=by_row_number)
    if kept := find(names, ["ff audit" + "|ff reading .+|ff settled by|ff accepted" * (names[label] == _keys.LABEL)]):
        numeric = find(names, ["ff audit (?:chance|size)|ff round"])
        columns = {names[i]: read(i) for i in (*kept, *find(names, ["ff qc|sample"]))} | {_keys.LABEL: read(label)}
        columns |= {names[i]: numbers(read(i)) for i in numeric}
        saved = pd.DataFrame({name: values.array for name, values in columns.items()}, index=found.index.astype(str))
        if _keys.AUDIT in saved:
            saved[_keys.AUDIT] = saved[_keys.AUDIT].astype("string").str.lower().isin(_TRUE)
        return replace(_saved(found, LabelSet.of(AnnData(obs=saved, uns=dict(table.uns)))), by_row_number=by_row_number)
    if code := find(names, ["ff class code"]):
        found["code"] = numbers(read(code[0]))
    if not (code or re.fullmatch("(?:cell )?class(?:ification)?", column_names.words(names[label]))):
        return Source(found, by_row_number=by_row_number)
    if roles["kind"]:
        found = found[~read(roles["kind"][0]).str.contains("annotation|core|tile", case=False, na=False)]
    return replace(_classes(found, table, where), by_row_number=by_row_number)


def _label_column(names: Sequence[str], read: Callable[[int], pd.Series], column: str | None, where: str) -> int | None:
    if column is not None:
        found = find(names, [re.escape(column_names.words(column))])
        if not found:
            raise ValueError(f"{where} has no column {column!r}. Its columns are {listed(names, 30)}.")
    elif not (found := find(names, ["ff label"])):
        found = [i for i in find(names, _LABEL_COLUMNS) if read(i).notna().any()] or find(names, _LABEL_COLUMNS)[:1]
        if len(found) > 1:  # "label" is what scikit-image calls a cell's id
            found = [i for i in found if not find([names[i]], ROLES["id"]) or not _is_numeric(read(i))] or found
        if not found and (calls := find(names, [".+ predicted", "ff cell type"])):
            found = calls[:1]
        if not found:
            known = find(names, [*(p for role in ROLES.values() for p in role), *_ANNOTATOR_COLUMNS])
            known = [] if list(names) == ["", "x"] else known  # as R writes a named vector
            others = [i for i in range(0 if find(names, ROLES["id"]) else 1, len(names)) if i not in known and names[i]]
            found = others if len(others) == 1 and len(names) <= 4 else []
        elif find(names, ["obs name"]) and not find(names, [".+ predicted"]) and len(names) > 4:
            raise ValueError(
                f"{where} has no column {_keys.LABEL}. Name the one that holds labels with {named('column')}."
            )
    if len(found) > 1:
        raise ValueError(
            f"{where} has several columns of labels: {listed([names[i] for i in found])}. "
            f"Choose with {named('column')}."
        )
    if found:
        own_calls.refuse_column(names[found[0]], names, where)
    return found[0] if found else None


def _is_numeric(values: pd.Series) -> bool:
    return bool(pd.to_numeric(values.dropna(), errors="coerce").notna().all())


def _classes(found: pd.DataFrame, table: AnnData, where: str) -> Source:
    """QuPath's classes, without those that are still marked as our calls."""
    names = [str(name) for name in found["label"].dropna().unique()]
    none = [name for name, meant in placeholders.meanings(names).items() if meant is None]
    none += [name for name in names if name.endswith("*")]  # QuPath ignores such a class
    found = found[found["label"].notna() & ~found["label"].astype(str).isin(none)].copy()
    codes = pd.to_numeric(found["code"], errors="coerce").astype(float) if "code" in found else pd.Series(dtype=float)
    if marked := codes.notna().any():
        found = found[own_calls.unmarked(found["label"], codes.fillna(0), table, where)]
    ours = [False]
    if "name" in found and "id" in found:
        pairs = list(zip(found["id"], found["name"], strict=True))
        ours = [
            isinstance(name, str) and isinstance(i, str) and column_names.exported_id(name) == i for i, name in pairs
        ]
        found = found.assign(id=[name if is_ours else i for (i, name), is_ours in zip(pairs, ours, strict=True)])
    return Source(found, "marked classes" if marked else "unmarked classes", our_ids=any(ours))
