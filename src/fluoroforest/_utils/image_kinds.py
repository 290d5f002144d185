"""Telling image files from others, by name and a glance inside. Nothing heavy is imported."""

import zipfile
from pathlib import Path

from .files import TIFF

COMPANION = ".ome"
"""The header of an OME-TIFF, in a file of its own."""


def is_image_file(path: Path) -> bool:
    """Whether a file is in a format that holds multiplexed images, unlike a picture or a table."""
    return (
        path.suffix.lower() in (*TIFF, COMPANION, ".mcd", ".czi", ".nd2", ".lif")
        or is_imc_text(path)
        or is_lone_npz(path)
    )


def is_imc_text(path: Path) -> bool:
    """Whether a file is a Hyperion's export of an acquisition, with a row for each pixel."""
    if path.suffix.lower() != ".txt" or not path.is_file():
        return False
    with path.open("rb") as file:
        return b"Start_push" in file.read(4096)  # perhaps below a title


def is_lone_npz(path: Path) -> bool:
    """Whether a file is an ``.npz`` of one array, as CellSighter keeps each image and mask."""
    if path.suffix.lower() != ".npz" or not zipfile.is_zipfile(path):
        return False
    with zipfile.ZipFile(path) as archive:
        return len(archive.namelist()) == 1 and archive.namelist() != ["X.npy"]
