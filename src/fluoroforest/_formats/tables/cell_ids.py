"""Which image and sample each row of a file belongs to, and its id there."""

import re
from pathlib import Path

import numpy as np
import pandas as pd

from ..._cells import obs
from ..._utils import keys
from ..._utils.messages import named
from .. import text
from ..text import Sheet
from . import column_names
from .vendors import VENDORS


def identify(
    sheet: Sheet, frame: pd.DataFrame, roles: dict[str, list[int]], ids: pd.Series
) -> tuple[dict, list[int], dict[str, str]]:
    """Each cell's image, id and sample; the columns that gave them; and that in words."""
    taken = {"id": repr(sheet.names[roles["id"][0]]) if roles["id"] else "the row number"}
    if ids.hasnans:
        raise ValueError(
            f"Data row {ids.isna().argmax() + 1} of {sheet.path} has no id in {taken['id']}. "
            f"Remove rows that are not cells, or number the cells anew with {named('columns', {'id': None})}."
        )
    pieces = roles["sample"][:1] + roles["core"][:1]
    options: list[int | None] = [*roles["image"], *pieces, *roles["region"], *roles["slide"]] or [None]
    if not roles["image"] and not roles["sample"] and column_names.find(sheet.names, ["tma core", "parent"]):
        options.insert(0, None)  # cores are parts of one image
    own_name = _file_image(sheet.path)

    def image_by(column: int | None) -> pd.Categorical:
        if column is None:
            return repeated(own_name, len(frame))
        image = _image_names(frame[column], own_name)
        if column in roles["region"] + roles["core"] or re.fullmatch(
            column_names.FIELD, column_names.words(sheet.names[column])
        ):
            for outer in (i for i in roles["sample"] + roles["slide"] + roles["image"] if i != column):
                both = _paired(_image_names(frame[outer], own_name), image, prefixed=True)
                if len(both.categories) > len(image.categories):  # several samples have a field 1
                    return both
        return image

    source = options[0]
    if not ids.is_unique and _repeats(image_by(source), ids).any():
        # Ids start again in each core or tile of one image, or else a later column is the one that names the images.
        parts = (roles["core"] if source is None or source in roles["image"] else []) + roles["part"]
        within = next((own for i in parts if not _repeats(image_by(source), own := _ids_in(frame[i], ids)).any()), None)
        others = [] if within is not None else [i for i in options[1:] if not _repeats(image_by(i), ids).any()]
        if within is None and not others:
            raise ValueError(
                f"Cell ids must be unique within an image, but {sheet.path} repeats "
                f"{ids[_repeats(image_by(source), ids)].iloc[0]} in the column {taken['id']}. Name the column that "
                f"tells the images apart with {named('columns', {'image': 'NAME'})}, or number the cells anew with "
                f"{named('columns', {'id': None})}."
            )
        source, ids = (others[0], ids) if within is None else (source, within)
    image = sample = image_by(source)
    piece = next((i for i in pieces if i != source), None)
    if piece is not None:  # every microarray has a core A-1
        sample = _paired(image, obs.as_names(frame[piece]), piece in roles["core"] and len(image.categories) > 1)
    by = piece if piece is not None else source
    taken["sample"] = "the file's name" if by is None else repr(sheet.names[by])
    used = [*roles["id"][:1], *(i for i in (source, piece) if i is not None and i in roles["image"] + roles["sample"])]
    ids = ids.astype(str) if isinstance(ids.dtype, pd.CategoricalDtype) or ids.dtype.kind == "f" else ids
    return {keys.IMAGE: image, keys.CELL_ID: ids, keys.SAMPLE: sample}, used, taken


def repeated(name: str, count: int) -> pd.Categorical:
    """A column with one name in every row."""
    return pd.Categorical.from_codes(np.zeros(count, np.int8), pd.Index([name], dtype=object))


def _repeats(image: pd.Categorical, ids: pd.Series) -> np.ndarray:
    return pd.DataFrame({"image": image.codes, "id": ids.array}).duplicated().to_numpy()


def _ids_in(part: pd.Series, ids: pd.Series) -> pd.Series:
    return pd.Series(_image_names(part, "none"), index=ids.index).astype(str) + "_" + ids.astype(str)


def _file_image(path: Path) -> str:
    """The image that a file is named after."""
    stem = text.plain_name(path).stem
    return column_names.image_name(re.sub("|".join(vendor.file_suffix for vendor in VENDORS), "", stem) or stem)


def _image_names(values: pd.Series, otherwise: str) -> pd.Categorical:
    names = obs.as_names(values)
    short = [column_names.image_name(name) for name in names.categories]
    if len(set(short)) == len(short):
        names = names.rename_categories(short)
    if names.isna().any():
        names = names.set_categories(names.categories.union([otherwise], sort=False)).fillna(otherwise)
    return names


def _paired(outer: pd.Categorical, inner: pd.Categorical, prefixed: bool) -> pd.Categorical:
    """The inner name of each cell, after the outer one if `prefixed`. A cell that has none gets the outer one."""
    width = len(inner.categories) + 1
    codes, pairs = pd.factorize(outer.codes.astype(np.int64) * width + inner.codes + 1)
    names = []
    for of, code in ((outer.categories[pair // width], pair % width - 1) for pair in pairs):
        names.append(of if code < 0 else f"{of}_{inner.categories[code]}" if prefixed else inner.categories[code])
    return pd.Categorical(names, categories=list(dict.fromkeys(names)))[codes]
