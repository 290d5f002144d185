"""The slides of a cohort, each with its masks. None is read, so that a damaged one hides no other."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from .._utils.files import SAVED_TABLES, is_zarr
from .._utils.image_kinds import is_image_file
from .._utils.input_kinds import Kind
from .._utils.names import is_mask, is_nuclear, names_a_sample, pair_by_name, words
from .images import macsima
from .images.discover import find_masks, without_copies
from .images.open import open_file
from .tables.discover import table_files


def inputs_in(path: Path, kind: Kind, masks: Sequence[Path]) -> list[Path]:
    """What a file or a folder holds that can be read by itself."""
    if not path.is_dir() or is_zarr(path):
        return [path]
    if kind == "cell tables":
        return table_files(path)
    children = [child for child in sorted(path.iterdir()) if not child.name.startswith((".", "__MACOSX"))]
    if kind != "images":
        return [
            child for child in children if child.suffix.lower() in ((".npz",) if kind == "archives" else SAVED_TABLES)
        ]
    children = [child for child in children if child.resolve() not in masks]
    files = [child for child in without_copies(children) if is_image_file(child) or is_zarr(child)]
    files = [file for file in files if not is_mask(file.name)] or files
    if macsima.find_regions(path, masks) or (files and all(_single_channels(files))):
        return [path]
    folders = [child for child in children if child.is_dir() and any(map(is_image_file, child.rglob("*")))]
    return files or [folder for folder in folders if names_a_sample(folder.name) or not is_mask(folder.name)]


def _single_channels(files: list[Path]) -> Iterator[bool]:
    for file in files:
        try:
            yield open_file(file)[0].n_channels == 1
        except OSError, ValueError:  # it is reported when its turn comes
            continue


def masks_of(names: list[str], masks: Any, argument: str) -> dict[str, list[Path]]:
    """The mask files of each input: of its cells and its nuclei, or of each of its scenes."""
    files = find_masks(masks, argument)
    if len(names) == 1:
        return {names[0]: list(files.values())}
    found: dict[str, list[str]] = {name: [] for name in names}
    for nuclear in (False, True):
        some = [file for file in files if is_nuclear(file) == nuclear]
        pairs = pair_by_name(names, some)
        spare = {file: words(file) for file in some if file not in pairs.values()}
        for name in names:
            scenes = [] if name in pairs else [f for f, own in spare.items() if own[: len(words(name))] == words(name)]
            found[name] += [pairs[name]] if name in pairs else scenes if len(scenes) > 1 else []
    return {name: [files[file] for file in own] for name, own in found.items()}
