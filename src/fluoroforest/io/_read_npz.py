from __future__ import annotations

import json
import os
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from .._cells.controls import mark_features
from .._formats.npz.arrays import NUCLEUS, WHOLE_CELL, Member, NpzArray, full_shapes
from .._formats.npz.meta import Meta, is_type, read_cell_types
from .._formats.text import existing
from .._imaging.slide import Slide
from .._tissue import locate
from .._tissue.quantify import measure_slides
from .._utils import keys
from .._utils.docs import shared_arguments
from .._utils.messages import listed, log, named

if TYPE_CHECKING:
    from spatialdata import SpatialData

PathLike = str | os.PathLike[str]


@shared_arguments
def read_npz(
    path: PathLike | Sequence[PathLike],
    *,
    meta: PathLike | Mapping[str, Any] | None = None,
    extras: str | Sequence[str] = (),
    normalize_image: str | None = None,
    max_area: float | None = None,
    n_jobs: int | None = None,
) -> SpatialData:
    """Read and quantify ``.npz`` archives of images, masks and cell types.

    An archive holds ``X`` (batch, height, width, channel), ``y`` (batch, height, width, 2) with the nuclear and then
    the whole-cell mask, and optionally ``cell_types``, a dict from mask id to type code. The pixels stay on disk.
    Only plain dicts and numbers are unpickled, so no file can run code.

    Parameters
    ----------
    path
        An archive, several, or a folder of them.
    meta
        A YAML file or a mapping, with the channel names under ``targets`` or ``channels`` and the names of the type
        codes under ``cell_types``. By default, ``meta.yaml`` beside the archives.
    extras, normalize_image, max_area
        As in :func:`fluoroforest.pp.quantify`. A model trained on the table measures new images in the same way.
    n_jobs

    Returns
    -------
    A SpatialData with an image and masks for each archive, named after its file, and a ``table`` of cells. The
    archives' types are in ``obs["cell_type"]``, which is missing for BACKGROUND and FAILED_HARMONIZATION. Control
    channels are False in ``var["ff_feature"]``.

    Examples
    --------
    >>> import numpy as np
    >>> import fluoroforest as ff
    >>> X, y = np.ones((1, 8, 8, 2)), np.zeros((1, 8, 8, 2), dtype=int)
    >>> y[0, 2:6, 2:6] = 1
    >>> np.savez("point1.npz", X=X, y=y, cell_types={1: 7})
    >>> sdata = ff.io.read_npz("point1.npz", meta={"targets": ["CD3", "CD68"], "cell_types": {7: "MACS"}})
    >>> sdata["table"].obs["cell_type"].to_dict()
    {'point1_1': 'MACS'}
    """
    files = _archives(path)
    names = _meta_beside(files) if meta is None else Meta.read(meta)
    images = [image for file in files for image in _images(file, names)]
    slides, types = [slide for slide, _ in images], {slide.name: found for slide, found in images}
    if repeated := [name for name, count in Counter(slide.name for slide in slides).items() if count > 1]:
        raise ValueError(f"Several images would be named {listed(repeated)}. Give each archive a name of its own.")

    options = {"extras": extras, "normalize_image": normalize_image}
    table = measure_slides(slides, options, max_area=max_area, n_jobs=n_jobs)
    mark_features(table)
    codes = {name: code for code, name in reversed(names.types.items()) if is_type(name)}
    if any(types.values()):
        cells = zip(table.obs[keys.IMAGE], table.obs[keys.CELL_ID], strict=True)
        given = pd.Categorical([types[image].get(cell) for image, cell in cells])
        if not names.types:
            codes = {name: int(name) for name in given.categories if name.isdecimal()}
        table.obs[keys.GIVEN_TYPE] = given
        log.info(f"{given.notna().sum():,} of {table.n_obs:,} cells have a type in obs[{keys.GIVEN_TYPE!r}].")
    recipe = json.loads(table.uns[keys.QUANTIFY])
    table.uns[keys.QUANTIFY] = json.dumps(recipe | {keys.TYPE_CODES: codes})
    from .._tissue.elements import build_spatialdata

    sdata = build_spatialdata(slides)
    locate.attach_table(sdata, table)
    return sdata


def _archives(path: PathLike | Sequence[PathLike]) -> list[Path]:
    files: list[Path] = []
    for given in [path] if isinstance(path, str | os.PathLike) else path:
        place = Path(given).expanduser().absolute()
        if place.is_dir():
            files += sorted(f for f in place.iterdir() if f.suffix.lower() == ".npz" and not f.name.startswith("."))
        else:
            files.append(existing(place))
    if not files:
        raise FileNotFoundError(f"There are no .npz archives in {path}.")
    return files


def _meta_beside(files: list[Path]) -> Meta:
    found = []
    for folder in dict.fromkeys(file.parent for file in files):
        candidates = [folder / name for name in ("meta.yaml", "meta.yml") if (folder / name).is_file()]
        if not candidates:
            raise FileNotFoundError(
                f"There is no meta.yaml in {folder} to name the channels. Give one with {named('meta')}."
            )
        found.append(Meta.read(candidates[0]))
    if any(other != found[0] for other in found):
        raise ValueError("The folders of these archives have different meta.yaml files. Read each folder by itself.")
    return found[0]


def _images(file: Path, meta: Meta) -> Iterator[tuple[Slide, dict[int, str | None]]]:
    """Each image of an archive, with the types of its cells."""
    pixels, masks = Member.find(file, "X"), Member.find(file, "y")
    shape, mask_shape = full_shapes(pixels.shape, masks.shape, f" in {file}")
    if shape[-1] != len(meta.channels):
        raise ValueError(
            f"X in {file} has {shape[-1]} channels, but meta.yaml names {len(meta.channels)}. "
            "It must name each one, in order."
        )
    n_images, types = shape[0], [meta.type_names(given, file) for given in read_cell_types(file)] or [{}]
    if len(types) != n_images and types != [{}]:
        raise ValueError(f"{file} has {n_images} images but {len(types)} dicts in cell_types. Give one for each image.")
    for i in range(n_images):
        slide = Slide(
            name=file.stem if n_images == 1 else f"{file.stem}-{i}",
            channels=meta.channels,
            levels=[NpzArray(pixels, shape, i)],
            mask=NpzArray(masks, mask_shape, i, WHOLE_CELL),
            nuclei=NpzArray(masks, mask_shape, i, NUCLEUS) if mask_shape[-1] == 2 else None,
        )
        yield slide, types[i % len(types)]
