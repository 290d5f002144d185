"""The note in ``uns`` by which a table, saved alone, finds its images and masks again.

Pixels are never copied: the note has their paths. A mask that is in no file, or is made of polygons, is inside it.
"""

import json
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from .._imaging.slide import Slide
from .._utils import keys

_SLIDES, _ARRAYS = "slides", "arrays"


def remember(table: AnnData, slides: Iterable[Slide]) -> None:
    """Note those slides whose images are in files, in place of any earlier note."""
    from .._formats.images.open import origin_of

    notes: list[dict[str, Any]] = []
    arrays = {}
    for slide in slides:
        levels = [origin_of(level) for level in slide.levels]
        if levels[0] is None:
            continue
        note: dict[str, Any] = {"name": slide.name, "channels": list(slide.channels), "pixel_size": slide.pixel_size}
        stored: dict[str, Any] = {}
        for role, mask in (("mask", slide.mask), ("nuclei", slide.nuclei)):
            note[role] = origin_of(mask)
            if mask is not None and note[role] is None:
                stored[role] = _pack(mask)
        if slide.object_ids is not None:
            stored["object_ids"] = np.frombuffer(json.dumps(list(map(str, slide.object_ids))).encode(), np.uint8)
        arrays[str(len(notes))] = stored
        notes.append(note | {"levels": list(filter(None, levels))})
    table.uns.pop(keys.IMAGES, None)
    if notes:
        table.uns[keys.IMAGES] = {_SLIDES: json.dumps(notes), _ARRAYS: arrays}


def open_remembered(table: AnnData) -> dict[str, Slide]:
    """The slides that a table remembers. Files that have moved are looked for around the working folder."""
    if keys.IMAGES not in table.uns:
        return {}
    from .._formats.images.open import reopen

    notes, slides = json.loads(table.uns[keys.IMAGES][_SLIDES]), {}
    if lost := _find_files(notes, Path.cwd()):
        state = "has changed since the cells were measured" if Path(lost[0]).exists() else "is gone"
        raise FileNotFoundError(
            f"This table's pixels were in {lost[0]}, which {state}"
            + (f"; {len(lost) - 1} more of its files are missing too. " if len(lost) > 1 else ". ")
            + "If they were moved along with the table, open it with ff.io.read_table(path). "
            + "Else put them back, or name them: ff.io.read_images(images, masks=, table=adata)."
        )
    for i, note in enumerate(notes):
        stored = table.uns[keys.IMAGES][_ARRAYS].get(str(i), {})
        levels = [reopen(origin) for origin in note["levels"]]
        mask, nuclei = (
            _unpack(stored[role], levels[0].shape[1:]) if role in stored else note[role] and reopen(note[role])
            for role in ("mask", "nuclei")
        )
        ids = pd.Index(json.loads(stored["object_ids"].tobytes())) if "object_ids" in stored else None
        slides[note["name"]] = Slide(note["name"], note["channels"], levels, mask, nuclei, note["pixel_size"], ids)
    return slides


def extend(table: AnnData, other: AnnData, prefix: str) -> None:
    """Note the slides of another table too, with a `prefix` to their names."""
    notes: list[dict[str, Any]] = []
    arrays = {}
    for source, start in ((table, ""), (other, prefix)):
        stored = source.uns.get(keys.IMAGES, {_SLIDES: "[]"})
        for i, note in enumerate(json.loads(stored[_SLIDES])):
            arrays[str(len(notes))] = stored[_ARRAYS].get(str(i), {})
            notes.append(note | {"name": start + note["name"]})
    if notes:
        table.uns[keys.IMAGES] = {_SLIDES: json.dumps(notes), _ARRAYS: arrays}
    if shapes := {prefix + name: shape for name, shape in json.loads(other.uns.get(keys.IMAGE_SHAPES, "{}")).items()}:
        table.uns[keys.IMAGE_SHAPES] = json.dumps(json.loads(table.uns.get(keys.IMAGE_SHAPES, "{}")) | shapes)


def relink(table: AnnData, path: str | os.PathLike[str]) -> None:
    """Point the note at files that moved together with the table's own file, `path`."""
    if keys.IMAGES in table.uns:
        notes = json.loads(table.uns[keys.IMAGES][_SLIDES])
        _find_files(notes, Path(path).expanduser().absolute().parent)
        table.uns[keys.IMAGES] = {**table.uns[keys.IMAGES], _SLIDES: json.dumps(notes)}


def _find_files(notes: list[dict[str, Any]], near: Path) -> list[str]:
    """Correct the paths of the files that can be found, by their fingerprints, and return those that cannot."""
    from .._formats.images.open import fingerprint

    found: dict[tuple[str, str], Path | None] = {}
    for origin in (o for note in notes for o in (*note["levels"], note["mask"], note["nuclei"]) if o):
        path, digest = key = origin["path"], origin["fingerprint"]
        if key not in found:
            found[key] = next((p for p in _places(path, near) if fingerprint(p, origin["files"]) == digest), None)
        origin["path"] = str(found[key] or path)
    return [path for (path, _), place in found.items() if place is None]


def _places(path: str, near: Path) -> Iterator[Path]:
    """Where a file was, then each end of that path under `near` and the folders above it."""
    yield Path(path)
    parts = path.replace("\\", "/").split("/")[1:]
    for folder in (near, *near.parents[:3]):
        yield from (folder.joinpath(*parts[start:]) for start in range(len(parts)))


def _pack(mask: Any) -> dict[str, Any]:
    from .._imaging.packed import PackedMask
    from .._imaging.polygons import PolygonMask, to_arrays

    if isinstance(mask, PolygonMask):
        points, rings, parts, objects = to_arrays(mask.polygons)
        return {"points": points.astype(np.float32), "rings": rings, "parts": parts, "objects": objects}
    packed = PackedMask.of(mask)
    return {"data": packed.data, "offsets": packed.offsets, "dtype": packed.dtype.str}


def _unpack(stored: dict[str, Any], shape: tuple[int, int]) -> Any:
    if "points" in stored:
        from .._imaging.polygons import PolygonMask, from_arrays

        return PolygonMask(from_arrays(**stored), shape)
    from .._imaging.packed import PackedMask

    return PackedMask(shape=shape, **stored)
