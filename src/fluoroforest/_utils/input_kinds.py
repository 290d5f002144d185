"""Telling what kind of input a path is."""

import os
from pathlib import Path
from typing import Literal

from .files import SAVED_TABLES, is_zarr
from .image_kinds import is_image_file

Kind = Literal["saved tables", "SpatialData stores", "images", "archives", "cell tables"]

_OTHER_IMAGES = {".ims", ".vsi", ".im3", ".svs", ".ndpi", ".png", ".jpg", ".jpeg"}

JOURNAL_FORMAT = "fluoroforest-journal"


def kind_of(path: Path, has_image_options: bool = False) -> Kind:
    """What a file is, or what a folder holds."""
    suffix = path.suffix.lower()
    if not path.is_dir():
        if suffix in _OTHER_IMAGES:
            raise ValueError(f"{path} is in an image format that is not read. Export its channels as OME-TIFF.")
        by_suffix: dict[str, Kind] = {".h5ad": "saved tables", ".npz": "archives"}
        return "images" if is_image_file(path) else by_suffix.get(suffix, "cell tables")
    if is_zarr(path):
        if (path / "obs").is_dir():
            return "saved tables"
        return "SpatialData stores" if (path / "images").is_dir() or (path / "tables").is_dir() else "images"
    if has_image_options:
        return "images"
    inside = {child.suffix.lower() for child in path.iterdir()}
    has_images = any(map(is_image_file, path.iterdir()))
    if ".npz" in inside and (inside & {".yaml", ".yml"} or (inside <= {".npz", ""} and not has_images)):
        return "archives"
    saved = [child for child in sorted(path.iterdir()) if child.suffix.lower() in SAVED_TABLES]
    # Saved tables may have clinical data beside them, and cell tables their result.
    texts = sum(child.suffix.lower() not in ("", *SAVED_TABLES) for child in path.iterdir())
    if saved and not has_images and (len(saved) > texts or ".zarr" in inside):
        return kind_of(saved[0])
    if has_images or (inside <= {""} and _only_images_below(path)):
        return "images"
    return "cell tables"


def _only_images_below(folder: Path) -> bool:
    """As deep as a MACSima keeps its channels: rack, well, region and cycle."""
    below = [path for depth in range(1, 5) for path in folder.glob("*/" * depth + "*") if path.suffix]
    tables = (path for path in below if path.suffix.lower() in (".csv", ".tsv", ".txt", ".parquet"))
    return any(map(is_image_file, below)) and all(map(is_image_file, tables))


def is_journal(path: str | os.PathLike[str]) -> bool:
    """Whether a file begins as a journal does, whatever its name."""
    with Path(path).expanduser().open("rb") as file:
        return f'"{JOURNAL_FORMAT}"'.encode() in file.readline(200)
