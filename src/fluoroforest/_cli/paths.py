"""Telling what kind of input was given, and keeping outputs away from it. This runs before any slow work."""

import os
from argparse import Namespace
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Literal

from .._utils.files import OUTPUTS, existing, is_zarr
from .._utils.image_kinds import is_image_file
from . import arguments

Kind = Literal["saved tables", "SpatialData stores", "images", "archives", "cell tables"]

_OTHER_IMAGES = {".ims", ".vsi", ".im3", ".svs", ".ndpi", ".png", ".jpg", ".jpeg"}
_OUTPUTS = {"--output": OUTPUTS, "--model": (".npz",), "--report": (".html", ".htm")}
_READ_FROM_FOLDERS: dict[Kind, set[str]] = {
    "saved tables": {".h5ad"},
    "images": {".zarr", ".geojson"},
    "archives": {".npz"},
    "cell tables": {".csv", ".geojson"},
}
_PIXEL_OPTIONS = arguments.IMAGE_OPTIONS | arguments.SEGMENT_OPTIONS | arguments.MEASURE_OPTIONS
_OPTIONS: dict[Kind, Mapping[str, object]] = {
    "saved tables": {},
    "SpatialData stores": _PIXEL_OPTIONS,
    "images": _PIXEL_OPTIONS,
    "archives": arguments.ARCHIVE_OPTIONS | arguments.MEASURE_OPTIONS,
    "cell tables": arguments.TABLE_OPTIONS,
}


def input_kind(args: Namespace) -> Kind:
    """The one kind of all the inputs. Refuses options that would be ignored for it."""
    kinds = {
        _kind(existing(path, folder_too=True), bool(args.masks or args.segment or args.table)): path
        for path in args.inputs
    }
    if len(kinds) > 1:
        mixture = " and ".join(f"{kind} ({path})" for kind, path in kinds.items())
        raise ValueError(f"INPUT mixes {mixture}. Run each kind apart; to join a table to its images, use --table.")
    if len({path.resolve() for path in args.inputs}) < len(args.inputs):
        raise ValueError("INPUT names the same path twice. Give each once.")
    (kind,) = kinds
    others = {name for options in _OPTIONS.values() for name in options} - set(_OPTIONS[kind])
    if args.command != "annotate":
        others.discard("pixel_size")  # labels may need it to find their cells, and a GeoJSON to place them
    if idle := sorted(arguments.flag(name) for name in others if getattr(args, name, None) is not None):
        raise ValueError(f"{', '.join(idle)} cannot be used with {kind}, such as {args.inputs[0]}.")
    return kind


def check_outputs(
    args: Namespace, outputs: Mapping[str, Sequence[Path | None]], also_read: Sequence[Path] = ()
) -> None:
    """Refuse outputs, given by option, that cannot be written or that would replace an input or each other."""
    kind = input_kind(args)
    named = [*(args.masks or ()), args.table, args.nuclei, args.meta, *also_read]
    read = [existing(path, folder_too=True) for path in (*args.inputs, *named) if path is not None]
    read += [Path(text).expanduser() for text in (args.channels, getattr(args, "prior", None)) if text]
    read = [path for path in read if os.path.exists(path)]  # noqa: PTH110 (a list of names may be too long for a path)
    taken: set[Path] = set()
    for option, path in ((option, path) for option, paths in outputs.items() for path in paths if path is not None):
        for target in _files_of(path):
            if source := next((s for s in read if _overlaps(target, s, _READ_FROM_FOLDERS.get(kind, set()))), None):
                raise ValueError(f"{option} {path} would write over the input {source}. Choose another path.")
        if option in _OUTPUTS and path.suffix.lower() not in _OUTPUTS[option]:
            raise ValueError(f"{option} {path} must end in {' or '.join(_OUTPUTS[option])}.")
        if path.resolve() in taken:
            raise ValueError(f"{path} is named for two outputs. Give each a path of its own.")
        if path.is_dir() and path.suffix.lower() != ".zarr":
            raise ValueError(f"{option} {path} is a folder. Give the name of a file.")
        check_writable(path.resolve().parent)
        taken.add(path.resolve())


def check_writable(folder: Path) -> None:
    """Refuse a folder that can be neither written in nor made."""
    nearest = next(place for place in (folder, *folder.absolute().parents) if place.exists())
    if not nearest.is_dir() or not os.access(nearest, os.W_OK | os.X_OK):
        raise PermissionError(f"{nearest} is not a folder that can be written in. Choose another place for the output.")


def _kind(path: Path, has_image_options: bool) -> Kind:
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
    if has_images or ".zarr" in inside or (inside <= {""} and _only_images_below(path)):
        return "images"
    if inside - {""} == {".h5ad"}:
        raise ValueError(f"{path} is a folder of .h5ad files. Name the files themselves, as in {path / '*.h5ad'}.")
    return "cell tables"


def _only_images_below(folder: Path) -> bool:
    """As deep as a MACSima keeps its channels: rack, well, region and cycle."""
    below = [path for depth in range(1, 5) for path in folder.glob("*/" * depth + "*") if path.suffix]
    tables = (path for path in below if path.suffix.lower() in (".csv", ".tsv", ".txt", ".parquet"))
    return any(map(is_image_file, below)) and all(map(is_image_file, tables))


def _files_of(output: Path) -> Iterator[Path]:
    """The path, and the files that a GeoJSON of several images may take."""
    yield output
    if output.suffix.lower() == ".geojson" and output.parent.is_dir():
        yield from (path for path in output.parent.glob("*.geojson") if path.name.startswith(f"{output.stem}_"))


def _overlaps(output: Path, source: Path, suffixes_read: set[str]) -> bool:
    output, source = output.resolve(), source.resolve()
    if output.exists() and (output.samefile(source) or output in source.parents):
        return True
    if source not in output.parents:
        return False
    return is_zarr(source) or (output.exists() and output.suffix.lower() in suffixes_read)
