"""Saving to .h5ad and .zarr, also over the store that the data is still being read from."""

from __future__ import annotations

import json
import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import nullcontext, suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import anndata
import h5py
import numpy as np
import zarr
from anndata import AnnData

from .._cells.table import Data, detach, get_table
from .._formats.h5ad import portable
from .._imaging.lazy import LazyArray
from .._tissue.locate import standalone_table
from .._utils.files import replacing
from .._utils.messages import named
from . import replaceable

if TYPE_CHECKING:
    from spatialdata import SpatialData

MAX_UNASKED_BYTES = 1 << 30
_BYTES_PER_CHUNK = 1 << 22


def table_writer(data: Data, path: Path, table_key: str | None, overwrite: bool) -> Callable[[], None]:
    """What saves the table alone."""
    original = get_table(data, table_key)
    if path.suffix.lower() == ".zarr" and _store_kind(path) == "spatialdata":
        raise ValueError(f"{path} holds a SpatialData, whose images a table alone would replace. Choose another path.")
    if not overwrite:
        replaceable.check_saved_table(path, original)
    return lambda: _write_table(standalone_table(data, table_key), path, original)


def _write_table(table: AnnData, path: Path, original: AnnData) -> None:
    """Save `table`, which shares its matrices with the user's `original`."""
    saved, stale = portable(table), _matrices_from(original, path)
    with replacing(path) as new, anndata.settings.override(allow_write_nullable_strings=False):
        write = saved.write_zarr if path.suffix.lower() == ".zarr" else saved.write_h5ad
        write(new, convert_strings_to_categoricals=False)
        with nullcontext(zarr.open_group(new, mode="r+")) if new.is_dir() else h5py.File(new, "r+") as root:
            root.attrs[replaceable.WRITTEN_BY] = "fluoroforest"
    _read_again(original, stale, path)


def spatialdata_writer(sdata: SpatialData, path: Path, copy_images: bool, overwrite: bool) -> Callable[[], None]:
    """What saves every element. What the store at `path` holds already is not written again."""
    from spatialdata import read_zarr

    exists = _store_kind(path) == "spatialdata"
    elements = {(kind, name): element for kind, name, element in sdata.gen_elements() if kind != "tables"}
    lazy = {key for key, element in elements.items() if exists and _element_reads_from(element, path)}
    stored = read_zarr(path, selection=("images", "labels")) if lazy else None
    kept = {key for key in lazy if _is_unchanged(elements[key], stored, key[1], path.joinpath(*key))}
    size = sum(_scales(e)[0].nbytes for key, e in elements.items() if key[0] == "images" and key not in kept)
    if size > MAX_UNASKED_BYTES and not copy_images:
        raise ValueError(
            f"A SpatialData store would hold a copy of the images, {size / 1e9:,.1f} GB before compression. "
            f"Write an .h5ad, which only remembers where they are, or ask for the copy with {named('images', True)}."
        )
    is_own = exists and bool(lazy or (sdata.path is not None and Path(sdata.path).resolve() == path))
    if exists and not overwrite:
        replaceable.check_spatialdata(path, sdata, is_own)
    changed = {name: element for (kind, name), element in elements.items() if (kind, name) not in kept}
    return partial(_write_spatialdata, sdata, path, changed, lazy - kept, is_own)


def _write_spatialdata(
    sdata: SpatialData, path: Path, changed: dict[str, Any], outdated: set[tuple[str, str]], is_own: bool
) -> None:
    from spatialdata import SpatialData, read_zarr

    stale = {name: _matrices_from(table, path) for name, table in sdata.tables.items()}
    saved = SpatialData.init_from_elements(
        {name: _in_few_chunks(e) for name, e in changed.items()}, attrs=dict(sdata.attrs)
    )
    # Setting a table would warn about each element that it annotates and that is not written again.
    saved.tables.data.update({name: portable(table, strict=True) for name, table in sdata.tables.items()})
    with replacing(path) as new, anndata.settings.override(allow_write_nullable_strings=False):
        saved.write(new, consolidate_metadata=False)
        if is_own:
            _carry_over(path, new, {*changed, *sdata.tables})
        saved.write_consolidated_metadata()
    if outdated:
        stored = read_zarr(path, selection=tuple({kind for kind, _ in outdated}))
        for kind, name in outdated:
            getattr(sdata, kind).data[name] = stored[name]
    for name, table in sdata.tables.items():
        _read_again(table, stale[name], path / "tables" / name)


def _in_few_chunks(element: Any) -> Any:
    """A small image as one chunk, since each costs a task and a file."""
    is_small_image = getattr(element, "ndim", 0) == 3 and element.nbytes <= _BYTES_PER_CHUNK
    return element.copy(deep=False, data=element.data.rechunk(-1)) if is_small_image else element


def _store_kind(path: Path) -> str | None:
    """Whether `path` holds a "spatialdata", an "anndata" or nothing. Anything else is not ours to replace."""
    if not path.exists() or (path.is_dir() and not any(path.iterdir())):
        return None
    for name in ("zarr.json", ".zattrs"):
        with suppress(OSError, ValueError):
            found = json.loads((path / name).read_bytes())
            attrs = found.get("attributes", found)
            if "spatialdata_attrs" in attrs:
                return "spatialdata"
            if attrs.get("encoding-type") == "anndata":
                return "anndata"
    raise ValueError(
        f"{path} exists and is not an AnnData or SpatialData store, so it was left alone. Choose another path."
    )


def _carry_over(old: Path, new: Path, written: set[str]) -> None:
    """Link all that was not written into the new store. An element that was never loaded must not be lost."""

    def link(source: str, target: str) -> None:
        if Path(source).name not in metadata:
            with suppress(OSError):  # not every file system has hard links
                os.link(source, target)
        if not Path(target).exists():
            shutil.copy2(source, target)

    def replaced(folder: str, names: list[str]) -> set[str]:
        return metadata if Path(folder) == old else written if Path(folder).parent == old else set()

    metadata = {"zarr.json", ".zattrs", ".zgroup", ".zmetadata", "zmetadata"}
    if (old / "zarr.json").exists() != (new / "zarr.json").exists():
        raise ValueError(f"{old} is in an older zarr format, which cannot be updated in place. Choose another path.")
    shutil.copytree(old, new, symlinks=True, ignore=replaced, copy_function=link, dirs_exist_ok=True)
    if (new / "labels").is_dir():
        group = zarr.open_group(new / "labels", mode="r+", use_consolidated=False)
        group.attrs["labels"] = sorted(group.group_keys())


def _scales(element: Any) -> list[Any]:
    from .._tissue.elements import scales_of

    return scales_of(element)


def _element_reads_from(element: Any, store: Path) -> bool:
    from spatialdata import get_dask_backing_files

    if hasattr(element, "columns"):
        return any(Path(file).is_relative_to(store) for file in get_dask_backing_files(element))
    return any(_reads_from(scale.data, store) for scale in _scales(element))


def _is_unchanged(element: Any, stored: Any, name: str, folder: Path) -> bool:
    """Whether an image or a mask is just what reading `folder` gives."""
    from spatialdata.transformations import get_transformation

    if name not in stored or hasattr(element, "columns"):
        return False
    ours, theirs = _scales(element), _scales(stored[name])
    return (
        [scale.shape for scale in ours] == [scale.shape for scale in theirs]
        and all(len(scale.data.dask.layers) == 2 and _reads_from(scale.data, folder) for scale in ours)
        and np.array_equal(ours[0].coords.get("c", ()), theirs[0].coords.get("c", ()))
        and get_transformation(element, get_all=True) == get_transformation(stored[name], get_all=True)
    )


def _reads_from(array: Any, store: Path) -> bool:
    """Whether `array` is lazy, and some source of it is a path in `store`."""
    layers = array.dask.layers.values() if hasattr(array, "dask") else ()
    # Arrays enter a graph as the values of a plain layer, and readers as the arguments of a blockwise one.
    sources = (source for layer in layers for source in getattr(layer, "indices", None) or layer.values())
    return any(path.resolve().is_relative_to(store) for source in sources for path in _paths(source))


def _paths(source: Any) -> Iterator[Path]:
    if isinstance(source, Path):
        yield source
    elif isinstance(source, zarr.Array | zarr.Group) and hasattr(source.store, "root"):
        yield Path(source.store.root, source.path)
    elif isinstance(source, LazyArray) and source.origin:
        yield Path(source.origin["path"])
    elif isinstance(source, anndata.abc.CSRDataset | anndata.abc.CSCDataset):
        yield from _paths(source.group)
    elif isinstance(source, tuple | partial):
        yield from (path for part in (source if isinstance(source, tuple) else source.args) for path in _paths(part))


def _matrices_from(table: AnnData, store: Path) -> list[tuple[str, str | None]]:
    """The slot and key of each matrix that is read from `store` on demand."""
    found: list[tuple[str, str | None]] = [("X", None)] if not table.isbacked and _reads_from(table.X, store) else []
    for slot in ("layers", "obsm", "varm", "obsp", "varp"):
        found += [(slot, key) for key, item in getattr(table, slot).items() if key and _reads_from(item, store)]
    return found


def _read_again(table: AnnData, matrices: list[tuple[str, str | None]], store: Path) -> None:
    """Point lazy matrices at the new store, in which they have the same values. Their old chunks are gone."""
    if not matrices:
        return
    root = zarr.open_group(store, mode="r") if store.is_dir() else h5py.File(store)
    detach(table)
    for slot, key in matrices:
        if key is None:
            table.X = anndata.experimental.read_elem_lazy(root["X"])
        else:
            getattr(table, slot)[key] = anndata.experimental.read_elem_lazy(root[slot][key])
    if isinstance(root, h5py.File):
        root.close()
