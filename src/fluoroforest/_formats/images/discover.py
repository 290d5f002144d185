"""From what the user gave as images or masks to a source for each, by name."""

import os
import re
from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from natsort import natsorted

from ..._utils.files import TIFF, existing, is_zarr
from ..._utils.image_kinds import is_image_file, is_imc_text, is_lone_npz
from ..._utils.messages import listed, log, warn
from ..._utils.names import is_mask, is_nuclear, names_a_sample, stem
from .. import geojson
from . import macsima, open
from .image_file import ImageFile
from .numpy_files import from_array

LONE_ARRAY = "image"
_CHANNEL_FOLDER = re.compile(r"tiff?s?(_?no_?(agg|bg|noise))?", re.IGNORECASE)
"""MIBI's ``Point1/TIFs``, whose sample is the folder above."""


def find_images(images: Any, masks: Collection[Path]) -> dict[str, ImageFile]:
    """The images by sample name. The files `masks` are never taken for images or channels."""
    found: list[tuple[str, ImageFile]] = []
    for name, source in _named(images, "images"):
        within = _images_at(source, masks) if isinstance(source, Path) else [(LONE_ARRAY, _array(source, name))]
        if name is not None:
            within = [(name if len(within) == 1 else f"{name}_{own}", image) for own, image in within]
        found += within
    return _by_name([(name, image, image.path) for name, image in found], "images")


def find_masks(masks: Any, argument: str = "masks") -> dict[str, Any]:
    """The path or array of each mask, by the name that is to pair it with an image."""
    found: list[tuple[str, Any]] = []
    given = _named(masks, argument)
    counts = Counter(source.name for _, source in given if isinstance(source, Path))
    for name, source in given:
        if isinstance(source, Path) and source.is_dir() and not is_zarr(source):
            inside = _masks_in(source)
            found += [(f"{name or ''} {path.relative_to(source).as_posix()}".strip(), path) for path in inside]
        elif name is None and isinstance(source, Path):
            found.append((f"{source.parent.name}/{source.name}" if counts[source.name] > 1 else source.name, source))
        else:
            found.append((name or LONE_ARRAY, source))
    return _by_name([(name, source, source if isinstance(source, Path) else name) for name, source in found], argument)


def as_path(path: str | os.PathLike[str]) -> Path:
    """An absolute path that exists."""
    return existing(os.path.normpath(Path(path).expanduser().absolute()), folder_too=True)


def _named(given: Any, argument: str) -> list[tuple[str | None, Any]]:
    if isinstance(given, Mapping):
        items: list[tuple[str | None, Any]] = [(str(name), source) for name, source in given.items()]
    elif isinstance(given, str | os.PathLike) or hasattr(given, "dtype") or not hasattr(given, "__iter__"):
        items = [(None, given)]
    else:
        items = [(None, source) for source in given]
    if not items:
        raise ValueError(f"{argument}= is empty. Give a file, a folder, or a mapping from sample name to path.")
    if odd := [s for _, s in items if not isinstance(s, str | os.PathLike) and not hasattr(s, "dtype")]:
        raise TypeError(
            f"{argument}= takes paths or arrays, or a mapping of names to them, not {type(odd[0]).__name__}."
        )
    return [(name, as_path(s) if isinstance(s, str | os.PathLike) else s) for name, s in items]


def _by_name(found: list[tuple[str, Any, Any]], argument: str) -> dict[str, Any]:
    places: dict[str, list[Any]] = {}
    for name, _, place in found:
        places.setdefault(name, []).append(place)
    if twins := next((same for same in places.values() if len(same) > 1), None):
        raise ValueError(f"Several {argument} have the same name: {listed(twins)}. Give {argument}={{name: path}}.")
    return {name: source for name, source, _ in found}


def _array(array: Any, name: str | None) -> ImageFile:
    return from_array(array, f"The array {name!r}" if name else "The array")


def _children(folder: Path) -> list[Path]:
    return sorted(path for path in folder.iterdir() if not path.name.startswith((".", "__MACOSX")))


def _images_at(path: Path, masks: Collection[Path], depth: int = 0) -> list[tuple[str, ImageFile]]:
    if not path.is_dir() or is_zarr(path):
        return _images_in_file(path)
    if not depth and (regions := macsima.find_regions(path, masks)):
        return [
            (name, _channel_files(home, files, [macsima.channel_name(f) or f for f in files]))
            for name, home, files in regions
        ]
    children = [child for child in _children(path) if child not in masks]
    taken_for_masks = any(mask.parent == path for mask in masks)
    files = {child: _images_in_file(child) for child in without_copies(children) if is_image_file(child)}
    planes = [
        child
        for child, found in files.items()
        if child.suffix.lower() in TIFF and len(found) == 1 and found[0][1].n_channels == 1
    ]
    stacks = [image for child, found in files.items() if child not in planes for image in found]
    stacks += [image for child in children if is_zarr(child) for image in _images_at(child, ())]
    channels = [child.name for child in planes if not is_mask(child.name)]
    pictures = [image for image in stacks if image[1].is_rgb and image[1].levels[0].dtype.itemsize == 1]
    # inForm and others leave previews and maps of several pages beside the images.
    plain = [image for image in stacks if image not in pictures and not is_mask(image[0])]
    depths = {image.n_channels for _, image in plain}
    if plain:
        stacks = [image for image in stacks if image not in pictures and image[1].n_channels in depths]

    if not plain and len(channels) > len(stacks):
        found, used = [_channel_folder(path, channels)], channels
    elif stacks:
        if len(channels) > len(stacks):
            raise ValueError(
                f"{path} has both files of one channel ({listed(channels, 4)}) and stacks "
                f"({listed([name for name, _ in stacks], 4)}). Move one kind elsewhere, or give a list of the images."
            )
        found, used = _without_repeats(stacks), [Path(image.path).name for _, image in stacks]
    else:
        found, used = _images_in_subfolders(children, masks, depth), []
    if not found and not depth:
        raise ValueError(
            f"There are no images in {path}: no TIFF, OME-Zarr, MCD, CZI, ND2 or LIF, nor a folder of them."
            + (" Its files were taken for masks: put 'mask' in the names of those that are." * taken_for_masks)
        )
    if skipped := [
        child.name
        for child, held in files.items()
        if found and not {child.name, Path(held[0][1].path).name} & set(used)
    ]:
        log.info("Not read as images or channels, in %s: %s.", path, listed(skipped, 6))
    return found


def _images_in_file(path: Path) -> list[tuple[str, ImageFile]]:
    scenes = open.open_file(path)
    if scenes[0].header:
        path, scenes = scenes[0].header, open.open_file(scenes[0].header)
    name = stem(path.stem if is_imc_text(path) else path.name)
    return [(name + (s.suffix or (f"_{i}" if len(scenes) > 1 else "")), s) for i, s in enumerate(scenes, 1)]


def without_copies(files: list[Path]) -> list[Path]:
    """A Hyperion writes each acquisition of an ``.mcd`` again as text."""
    originals = tuple(f"{path.stem}_" for path in files if path.suffix.lower() == ".mcd")
    return [path for path in files if not (path.name.startswith(originals) and is_imc_text(path))]


def _channel_folder(folder: Path, names: list[str]) -> tuple[str, ImageFile]:
    """The name of the sample and its image, from a file for each channel."""
    sample = folder.parent.name if _CHANNEL_FOLDER.fullmatch(folder.name) else folder.name
    if len({re.split(r"\d", name)[0] for name in names}) == 1:  # numbered alike, so ch2 comes before ch10
        names = natsorted(names)
    # With the sample's name in them, no two samples would share a channel.
    own = [re.sub(rf"^{re.escape(sample)}[ _-]+(?=.)", "", stem(name)) for name in names]
    channels = own if not set(own) & set(map(stem, names)) else list(map(stem, names))
    return sample, _channel_files(folder, names, channels)


def _channel_files(folder: Path, files: list[str], channels: list[str]) -> ImageFile:
    image = replace(open.open_channel_files(folder, files), channels=channels)
    if len(image.plane_corners) > 1:
        warn(
            f"The channels in {folder} differ a little in shape: {listed(image.plane_corners, 4)}. The smaller ones "
            f"are padded with 0 to {image.shape}, so cells at the edge may seem to lack those markers."
        )
    return image


def _images_in_subfolders(children: list[Path], masks: Collection[Path], depth: int) -> list[tuple[str, ImageFile]]:
    """A folder for each sample, with its image in it or one folder further down, as in ``Point1/TIFs``."""
    found: list[tuple[str, ImageFile]] = []
    for folder in (child for child in children if child.is_dir() and depth < 2):
        if names_a_sample(folder.name) or not is_mask(folder.name):
            within = _images_at(folder, masks, depth + 1)
            found += [(folder.name, within[0][1])] if len(within) == 1 and names_a_sample(folder.name) else within
    return found


def _without_repeats(images: list[tuple[str, ImageFile]]) -> list[tuple[str, ImageFile]]:
    """Each file of an OME-TIFF that spans several opens as the whole image."""
    first: dict[Any, tuple[str, ImageFile]] = {}
    for name, image in images:
        first.setdefault((getattr(image.levels[0], "files", image.path), image.scene), (name, image))
    return list(first.values())


def _masks_in(folder: Path) -> list[Path]:
    def inside(parent: Path) -> list[Path]:
        suffixes = (*TIFF, ".png", ".npy")
        found = [
            p
            for p in _children(parent)
            if p.suffix.lower() in suffixes or is_zarr(p) or is_lone_npz(p) or geojson.is_geojson(p)
        ]
        # Cellpose leaves a pickle beside each mask, MCMICRO the cytoplasm, and many programs their settings as JSON.
        return [p for p in found if not re.search(r"_seg\.npy$|^cyto(Ring)?(Mask)?\.|\.json$", p.name)] or found

    found = inside(folder) or [path for child in _children(folder) if child.is_dir() for path in inside(child)]
    if not found:
        raise ValueError(f"There are no masks in {folder}: no TIFF, PNG, .npy, .npz, OME-Zarr or GeoJSON.")
    # Where some files say that they are masks, the others are the images themselves.
    called = [path for path in found if is_mask(path.name) or geojson.is_geojson(path)]
    return [path for path in found if path in called or is_nuclear(path.name)] if called else found
