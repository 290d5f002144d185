"""Telling what kind of input was given, and keeping outputs away from it. This runs before any slow work."""

import os
from argparse import Namespace
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from .._utils.files import OUTPUTS, existing, is_zarr
from .._utils.input_kinds import Kind, kind_of
from . import arguments

COUNTS = "counts.csv"
TRAINING = "training"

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
        kind_of(existing(path, folder_too=True), bool(args.masks or args.segment or args.table)): path
        for path in args.inputs
    }
    if len(kinds) > 1:
        mixture = " and ".join(f"{kind} ({path})" for kind, path in kinds.items())
        raise ValueError(f"INPUT mixes {mixture}. Run each kind apart; to join a table to its images, use --table.")
    if len({path.resolve() for path in args.inputs}) < len(args.inputs):
        raise ValueError("INPUT names the same path twice. Give each once.")
    (kind,) = kinds
    others = {name for options in _OPTIONS.values() for name in options} - set(_OPTIONS[kind])
    if args.table:
        others -= set(arguments.TABLE_OPTIONS)
    if args.command != "annotate":
        others.discard("pixel_size")  # labels may need it to find their cells, and a GeoJSON to place them
    if idle := sorted(arguments.flag(name) for name in others if getattr(args, name, None) is not None):
        raise ValueError(f"{', '.join(idle)} cannot be used with {kind}, such as {args.inputs[0]}.")
    return kind


def is_cohort(args: Namespace) -> bool:
    """Whether the output is a folder, for which the inputs are taken one at a time."""
    return any(map(_is_folder, args.output or ()))


def _is_folder(output: Path) -> bool:
    return output.suffix.lower() not in OUTPUTS and (output.is_dir() or not output.suffix)


def _check_folder(args: Namespace, read: Sequence[Path]) -> None:
    folder = args.output[0].resolve()
    if len(args.output) > 1:
        raise ValueError("A folder is the only --output. Choose the kinds of files in it with --format, as h5ad,csv.")
    if unknown := [name for name in args.format or () if f".{name}" not in OUTPUTS]:
        raise ValueError(f"--format {unknown[0]} is not known. Choose from {', '.join(OUTPUTS).replace('.', '')}.")
    for source in (path.resolve() for path in read):
        if folder in (source, source.parent) or (source in folder.parents and is_zarr(source)):
            raise ValueError(f"--output {args.output[0]} could write over the input {source}. Choose a new folder.")
    check_writable(folder)


def check_outputs(
    args: Namespace, outputs: Mapping[str, Sequence[Path | None]], also_read: Sequence[Path] = ()
) -> None:
    """Refuse outputs, given by option, that cannot be written or that would replace an input or each other."""
    kind = input_kind(args)
    named = [*(args.masks or ()), args.table, args.nuclei, args.meta, *also_read]
    read = [existing(path, folder_too=True) for path in (*args.inputs, *named) if path is not None]
    read += [existing(types)] if isinstance(types := getattr(args, "cell_types", None), Path) else []
    read += [Path(text).expanduser() for text in (args.channels, getattr(args, "prior", None)) if text]
    read = [path for path in read if os.path.exists(path)]  # noqa: PTH110 (a list of names may be too long for a path)
    if is_cohort(args):
        _check_folder(args, [*args.inputs, *(path for path in read if path.suffix.lower() in OUTPUTS and args.format)])
        outputs = {option: paths for option, paths in outputs.items() if option != "--output"}
    elif args.format or (args.output and getattr(args, "max_cells", None)):
        raise ValueError("--format and --max-cells are for a cohort. Name a folder with --output.")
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
