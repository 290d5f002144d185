"""Cells and their calls as GeoJSON that QuPath imports."""

import hashlib
import json
import re
import uuid
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from .._cells import obs
from .._cells.colors import type_colors
from .._cells.table import Data, get_table
from .._formats.tables.column_names import CLASS_CODE, class_code
from .._imaging.outlines import Outlines
from .._imaging.polygons import PolygonMask
from .._labels import snapshots, states, taken_back
from .._labels.label_set import LabelSet
from .._labels.type_tree import TypeTree
from .._tissue.locate import locate_cells, open_slides
from .._utils import keys
from .._utils.files import replacing_all
from .._utils.messages import listed, log, named, progress, warn
from .._utils.parallel import thread_map
from . import geometry, replaceable
from .geometry import filled, joined

_UUID = r"(?i)^[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}$"
_CELLS_AT_ONCE = 10_000


def geojson_writer(
    data: Data,
    path: Path,
    key: str,
    level: int | None,
    pixel_size: float | None,
    table_key: str | None,
    overwrite: bool,
) -> Callable[[], None]:
    """What writes one file for each image: `path` itself if there is only one."""
    cells = _Objects(data, key, level, pixel_size, table_key)
    files = dict(zip(_file_names(path, list(cells.rows)), cells.rows, strict=True))
    for file, image in files.items():
        cells.check(image)
        if not overwrite:
            replaceable.check_geojson(file, path, partial(cells.labelled, image))
    return partial(_write, cells, path, files)


def _write(cells: _Objects, path: Path, files: dict[Path, str]) -> None:
    with replacing_all(path.parent, [file.name for file in files]) as folder:
        for file, image in files.items():
            with (folder / file.name).open("wb") as opened:
                opened.write(f'{replaceable.GEOJSON_START}"name": {json.dumps(path.name)}, "features": ['.encode())
                for i, text in enumerate(cells.features(image)):
                    opened.write(text[1:] if i == 0 else text)  # each begins with a comma
                opened.write(b"\n]}\n")
    if len(files) > 1:
        log.info("Wrote one file for each image: %s.", listed([file.name for file in files], 3))


def _file_names(path: Path, images: list[str]) -> list[Path]:
    if not images:
        raise ValueError("The table has no cells to write.")
    if len(images) == 1:
        return [path]
    names = ["_".join(re.findall(r"[\w.-]+", image)) for image in images]
    if len({name.casefold() for name in names}) < len(names):
        names = [f"{name}_{i}" for i, name in enumerate(names, 1)]
    return [path.with_stem(f"{path.stem}_{name}") for name in names]


class _Objects:
    """A table's cells as QuPath's objects."""

    def __init__(
        self, data: Data, key: str, level: int | None, pixel_size: float | None, table_key: str | None
    ) -> None:
        self.table = table = get_table(data, table_key)
        self.key, self.pixel_size = key, pixel_size
        obs.check_unique_cells(table)
        try:
            self.slides = open_slides(data, table_key)
        except FileNotFoundError as error:
            warn(f"Cells are written as points, not outlines. {error}")
            self.slides = {}
        located = locate_cells(data, table_key, self.slides) if self.slides else None
        self.mask_ids = np.zeros(table.n_obs, np.int64) if located is None else located["mask_id"].to_numpy()
        images = obs.frames(table, located)
        self.rows = {images.categories[c]: r for c, r in pd.Series(images.codes).groupby(images.codes).indices.items()}
        self.labels = LabelSet.of(table).labels
        is_typed = keys.cell_type(key) in table.obs or key != keys.DEFAULT
        self.tree = TypeTree.of(table)
        self.classes = self.tree.recoded(snapshots.calls(table, key) if is_typed else self.labels, level)
        self.xy = obs.positions_or_nan(table)
        self.microns = obs.in_microns(table)

    def check(self, image: str) -> None:
        """Refuse cells that QuPath could not tell apart, or that have neither an outline nor a place."""
        rows = self.rows[image]
        if (given := self._given_ids(rows).drop_null().to_pandas()).duplicated().any():
            raise ValueError(
                f"Cells of {image} share the ids {listed(given[given.duplicated()], 3)}, so QuPath would take them for "
                "one. Write each cell once, or tell their images apart in obs['image']."
            )
        bare = rows[self.mask_ids[rows] == 0]
        if keys.OUTLINE in self.table.obsm:
            bare = bare[self.table.obsm[keys.OUTLINE].iloc[bare, 0].isna().to_numpy()]
        self._pixels(image, bare)

    def labelled(self, image: str) -> tuple[pd.Index, np.ndarray]:
        """The id of each cell of an image, and whether it has a label or had it taken back."""
        known = (self.labels.codes >= 0) | taken_back.cells(self.table)
        return pd.Index(self._ids(self.rows[image]).to_pandas()), known[self.rows[image]]

    def features(self, image: str) -> Iterator[pa.Buffer]:
        """The text of an image's cells, in parts."""
        rows, mask = self.rows[image], self.slides[image].mask if image in self.slides else None
        if keys.OUTLINE in self.table.obsm and self.table.obsm[keys.OUTLINE].iloc[rows, 0].notna().all():
            mask = None
        if mask is not None and not isinstance(mask, PolygonMask):
            mask = Outlines.trace(mask, self.mask_ids[rows])
        names = list(self.classes.categories)
        colors = type_colors(self.table, names, self.key)
        classes = [{"name": _class_name(self.tree.lineage(name)), "color": _rgb(colors[name])} for name in names]
        described = [f',"classification":{json.dumps(one)}' for one in classes]
        parts = np.split(rows, range(_CELLS_AT_ONCE, len(rows), _CELLS_AT_ONCE))
        work = partial(self._text, image, mask, pa.array([*described, ""]))
        yield from progress(thread_map(work, parts), "Writing cells", len(parts))

    def _text(self, image: str, mask: Outlines | PolygonMask | None, classes: pa.Array, rows: np.ndarray) -> pa.Buffer:
        outline, nucleus = self._shapes(image, mask, rows)
        names, called = self.table.obs_names[rows].tolist(), self.classes[rows]
        quoted = pa.array([json.encoder.encode_basestring_ascii(name) for name in names], pa.string())
        # A class that the person gave may come back as a label; the model's may not.
        by_person = self.labels[rows].set_categories(called.categories).codes == called.codes
        codes = np.array([*(class_code(_class_name(self.tree.lineage(name))) for name in called.categories), 0])[
            called.codes
        ]
        marks = pa.array(np.where(by_person, 0, codes)).cast(pa.string())
        text = joined(
            *(',\n{"type":"Feature","id":"', self._ids(rows), '","geometry":', outline),
            joined(',"nucleusGeometry":', nucleus).fill_null(""),
            ',"properties":{"objectType":',
            pc.if_else(pc.starts_with(outline, '{"type":"Point"'), '"detection"', '"cell"'),
            pc.if_else(self._given_ids(rows).is_valid(), "", joined(',"name":', quoted)),
            classes.take(called.codes.astype(np.int32) % len(classes)),
            *(f',"metadata":{{"{CLASS_CODE}":"', marks, '"}'),  # outlasts an export without measurements
            *(',"measurements":{', *self._scores(rows)),
            *(f'"{CLASS_CODE}":', marks, "}}}"),
        )
        return text.buffers()[2][: np.frombuffer(text.buffers()[1], np.int32)[len(text)]]

    def _shapes(self, image: str, mask: Outlines | PolygonMask | None, rows: np.ndarray) -> tuple[pa.Array, pa.Array]:
        """The outline or else the point of each cell, and the outline of its nucleus if it has one, in pixels."""
        outline = nucleus = pa.nulls(len(rows), pa.string())
        if keys.OUTLINE in self.table.obsm:
            given = self.table.obsm[keys.OUTLINE].iloc[rows]
            outline, nucleus = (geometry.of_wkt(values.to_numpy(object)) for _, values in given.items())
        if mask is not None and (bare := _missing(outline)).any():
            ids = self.mask_ids[rows[bare]]
            if isinstance(mask, PolygonMask):
                inside = (ids > 0) & (ids <= len(mask.polygons))
                found = geometry.of_shapes(np.where(inside, mask.polygons.take(ids - 1, mode="clip"), geometry.NOTHING))
            else:
                found = geometry.of_outlines(mask, ids)
            outline = filled(outline, bare, found)
        if (bare := _missing(outline)).any():
            outline = filled(outline, bare, geometry.of_points(self._pixels(image, rows[bare])))
        return outline, nucleus

    def _pixels(self, image: str, rows: np.ndarray) -> np.ndarray:
        xy, microns = self.xy[rows], self.microns[rows]
        if microns.any():
            pixel_size = self.pixel_size or (self.slides[image].pixel_size if image in self.slides else None)
            if not pixel_size:
                raise ValueError(
                    f"The positions are in µm, and QuPath needs pixels. Give {named('pixel_size')}, in µm per pixel."
                )
            xy[microns] /= pixel_size
        if not (known := np.isfinite(xy).all(axis=1)).all():
            obs.positions(self.table)  # refuses a table that has none at all
            unplaced = listed(self.table.obs_names[rows[~known]], 5)
            raise ValueError(f"Some cells have no position: {unplaced}. Write the table without them.")
        return xy

    def _scores(self, rows: np.ndarray) -> Iterator[pa.Array]:
        spelled = {keys.probability(name, self.key): f"{self.key}_prob_{name}" for name in self.classes.categories}
        for name, column in self.table.obs.items():
            if name == keys.confidence(self.key) or str(name).startswith(keys.probability("", self.key)):
                yield _measurement(spelled.get(name, name), column.iloc[rows].to_numpy(float))
        for key in map(keys.state, states.called(self.table)):
            calls = self.table.obs[key].iloc[rows]
            yield _measurement(key, np.where(calls.isna(), np.nan, calls.isin([keys.POSITIVE])))
            if (name := keys.probability(keys.POSITIVE, key)) in self.table.obs:
                yield _measurement(name, self.table.obs[name].iloc[rows].to_numpy(float))

    def _given_ids(self, rows: np.ndarray) -> pa.Array:
        """The UUID of each cell that came with one."""
        ids = (self.table.obs[keys.CELL_ID].array if keys.CELL_ID in self.table.obs else self.table.obs_names)[rows]
        if ids.dtype.kind in "iuf":
            return pa.nulls(len(rows), pa.string())
        texts = pa.array([str(value) for value in ids.tolist()], pa.string())
        return pc.if_else(pc.match_substring_regex(texts, _UUID), texts, None)

    def _ids(self, rows: np.ndarray) -> pa.Array:
        given = self._given_ids(rows)
        bare = _missing(given)
        return filled(given, bare, _name_uuids(self.table.obs_names[rows[bare]].tolist()))


def _name_uuids(names: list[str]) -> pa.Array:
    """``uuid5`` of each name, as `exported_id` gives it but five times as fast."""
    space = uuid.NAMESPACE_OID.bytes
    digests = b"".join([hashlib.sha1(space + name.encode(), usedforsecurity=False).digest() for name in names])
    ids = np.frombuffer(digests, np.uint8).reshape(-1, 20)[:, :16].copy()
    ids[:, 6], ids[:, 8] = ids[:, 6] & 0x0F | 0x50, ids[:, 8] & 0x3F | 0x80  # the version and the variant
    digits = np.frombuffer(ids.tobytes().hex().encode(), np.uint8).reshape(-1, 32)
    dashed = np.ascontiguousarray(np.insert(digits, [8, 12, 16, 20], ord("-"), axis=1))
    return pa.array(dashed.view("S36").ravel()).cast(pa.string())


def _measurement(name: str, values: np.ndarray) -> pa.Array:
    """Each cell's entry, or nothing where it has no value."""
    texts = pa.array(values.round(5), from_pandas=True).cast(pa.string())
    return joined(f"{json.dumps(name)}:", texts, ",").fill_null("")


def _missing(texts: pa.Array) -> np.ndarray:
    return texts.is_null().to_numpy(zero_copy_only=False)


def _class_name(lineage: list[str]) -> str:
    """QuPath derives classes at colons, and rejects the whole file for a line break or an empty part."""
    names = (re.sub(r"[\r\n]+", " ", name) for name in lineage)
    return ": ".join(
        name if all(map(str.strip, name.split(":"))) else name.replace(":", "\N{FULLWIDTH COLON}") for name in names
    )


def _rgb(color: str) -> list[int]:
    from matplotlib.colors import to_rgb

    return [round(255 * part) for part in to_rgb(color)]
