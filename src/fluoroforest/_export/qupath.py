"""Cells and their calls as GeoJSON that QuPath imports."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pandas as pd
import shapely
from anndata import AnnData

from .._cells import obs
from .._cells.colors import type_colors
from .._cells.obs import frames, in_microns
from .._cells.table import Data, get_table
from .._formats.tables.column_names import CLASS_CODE, class_code, exported_id
from .._imaging.slide import Slide
from .._labels import snapshots
from .._labels.label_set import LabelSet
from .._tissue.locate import locate_cells, open_slides
from .._utils import keys
from .._utils.files import replacing
from .._utils.messages import listed, log, named, progress, warn

_UUID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.IGNORECASE)


def write_geojson(data: Data, path: Path, key: str, pixel_size: float | None, table_key: str | None) -> None:
    """Write one file for each image: `path` itself if there is only one."""
    table = get_table(data, table_key)
    try:
        slides = open_slides(data, table_key)
    except FileNotFoundError as error:
        warn(f"Cells are written as points, not outlines. {error}")
        slides = {}
    located = locate_cells(data, table_key, slides) if slides else None
    images = frames(table, located)
    classes = (
        snapshots.calls(table, key)
        if keys.cell_type(key) in table.obs or key != keys.DEFAULT
        else LabelSet.of(table).labels
    )
    files = _file_names(path, list(images.categories))
    with ExitStack() as stack:  # no file is replaced until all are written
        for code, rows in pd.Series(images.codes).groupby(images.codes).indices.items():
            image = images.categories[code]
            shapes = _shapes(table, rows, slides.get(image), located, pixel_size)
            with stack.enter_context(replacing(files[code])).open("w", encoding="utf-8") as file:
                file.write('{"type": "FeatureCollection", "features": [')
                features = _features(table, rows, shapes, classes, key)
                for i, feature in enumerate(progress(features, "Writing cells", len(rows))):
                    file.write(f"{',' if i else ''}\n{feature}")
                file.write("\n]}\n")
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


def _shapes(
    table: AnnData, rows: np.ndarray, slide: Slide | None, located: pd.DataFrame | None, pixel_size: float | None
) -> np.ndarray:
    """The outline or else the point of each cell, and the outline of its nucleus or None, in pixels."""
    shapes = np.full((len(rows), 2), None)
    if keys.OUTLINE in table.obsm:
        outlines = table.obsm[keys.OUTLINE].iloc[rows].astype(object)
        shapes[:] = shapely.from_wkt(outlines.where(outlines.notna(), None).to_numpy())
    if slide is not None and located is not None and slide.mask is not None and (bare := pd.isna(shapes[:, 0])).any():
        from .._imaging.outlines import cell_polygons

        shapes[bare, 0] = cell_polygons(slide.mask, located["mask_id"].to_numpy()[rows[bare]])
    if (bare := pd.isna(shapes[:, 0])).any():
        pixel_size = pixel_size or (slide.pixel_size if slide else None)
        shapes[bare, 0] = shapely.points(_pixels(table, rows[bare], pixel_size))
    return shapes


def _pixels(table: AnnData, rows: np.ndarray, pixel_size: float | None) -> np.ndarray:
    xy, microns = obs.positions(table)[rows], in_microns(table)[rows]
    if microns.any():
        if not pixel_size:
            raise ValueError(
                f"The positions are in µm, and QuPath needs pixels. Give {named('pixel_size')}, in µm per pixel."
            )
        xy[microns] /= pixel_size
    if not (known := np.isfinite(xy).all(axis=1)).all():
        raise ValueError(
            f"Some cells have no position: {listed(table.obs_names[rows[~known]], 5)}. Write the table without them."
        )
    return xy.round(3)


def _features(table: AnnData, rows: np.ndarray, shapes: np.ndarray, classes: pd.Categorical, key: str) -> Iterator[str]:
    colors = type_colors(table, classes.categories, key)
    described = [json.dumps({"name": name, "color": _rgb(colors[name])}) for name in classes.categories]
    codes = [class_code(name) for name in classes.categories]
    called = classes.codes[rows]
    # A class that the person gave may come back as a label; the model's may not.
    by_person = np.asarray(LabelSet.of(table).labels[rows].astype(object) == classes[rows].astype(object))
    scores = [name for name in table.obs if name == keys.confidence(key) or str(name).startswith(f"{key}_prob_")]
    spelled = {keys.probability(name, key): f"{key}_prob_{name}" for name in classes.categories}
    labels = [json.dumps(spelled.get(name, name)) for name in scores]
    values = table.obs[scores].iloc[rows].to_numpy(float).round(5)
    geometries, names = shapely.to_geojson(shapes), table.obs_names[rows].tolist()
    ids = table.obs[keys.CELL_ID].iloc[rows].tolist() if keys.CELL_ID in table.obs else names
    for i, (name, given_id, (outline, nucleus)) in enumerate(zip(names, ids, geometries, strict=True)):
        is_uuid = isinstance(given_id, str) and _UUID.fullmatch(given_id)
        kind = "detection" if outline.startswith('{"type":"Point"') else "cell"
        properties = [f'"objectType":"{kind}"'] + ([] if is_uuid else [f'"name":{json.dumps(name)}'])
        measured = [
            f"{label}:{value}" for label, value in zip(labels, values[i].tolist(), strict=True) if value == value
        ]
        if called[i] >= 0:
            properties.append(f'"classification":{described[called[i]]}')
        measured.append(f'"{CLASS_CODE}":{0 if by_person[i] or called[i] < 0 else codes[called[i]]}')
        yield (
            f'{{"type":"Feature","id":"{given_id if is_uuid else exported_id(name)}","geometry":{outline},'
            + (f'"nucleusGeometry":{nucleus},' if nucleus else "")
            + f'"properties":{{{",".join(properties)},"measurements":{{{",".join(measured)}}}}}}}'
        )


def _rgb(color: str) -> list[int]:
    from matplotlib.colors import to_rgb

    return [round(255 * part) for part in to_rgb(color)]
