"""MACSima's processed images: a TIFF for each channel, whose name gives its cycle, region and antigen."""

import os
import re
from collections import Counter
from collections.abc import Collection, Iterator
from pathlib import Path

from ..._utils.files import TIFF, is_zarr
from ..._utils.messages import listed, log
from ..._utils.names import is_mask, stem

# C-001_S-000_S_APC_R-01_W-C-1_ROI-01_A-CD15_C-VIMC6, or from older software 001_S_R-01_W-B-1_ROI-01_A-CD14_C-REA599.
_NAME = re.compile(
    r"(?:C-\d+_S-\d+|\d+)_(?P<scan>[A-Z]+)_(?:(?P<dye>[^_]+)_)?(?P<region>R-\d+_W-[^_]+_ROI-\d+)"
    r"(?:_A-(?P<antigen>.*?))?(?:_(?:C|D|EXP)-.*)?"
)
_RAW_TILE = re.compile(r"CYC-\d+_SCN-\d+_ST-.*_F-\d+.*|\d+_(Antigen|Bleach)Cycle_.*_F-\d+.*")
_DEEPEST = 5


def find_regions(folder: Path, masks: Collection[Path]) -> list[tuple[str, Path, list[str]]]:
    """The name, folder and files of each region below `folder`, however its cycles are sorted into folders."""
    by_region: dict[str, list[Path]] = {}
    tiffs = list(_tiffs_below(folder, masks))
    others: list[Path] = []
    for path in tiffs:
        match = _NAME.fullmatch(stem(path.name))
        (by_region.setdefault(match["region"], []) if match else others).append(path)
    if by_region and others:
        log.info("Not read, in %s, since no MACSima named them: %s.", folder, listed([p.name for p in others], 6))
    if not by_region and tiffs and all(_RAW_TILE.fullmatch(stem(path.name)) for path in tiffs):
        raise ValueError(
            f"{folder} holds a MACSima's raw tiles, which are not stitched or aligned. "
            "Give the folder that MACS iQ View's preprocessing wrote, or stitch them with MCMICRO."
        )
    found = [(region, files) for region, paths in sorted(by_region.items()) for files in _experiments(paths)]
    homes = [_home(files) for _, files in found]
    spellings = [
        [home.name for home in homes],
        [region for region, _ in found],
        ["_".join(home.relative_to(folder).parts) or home.name for home in homes],
        ["_".join([*home.relative_to(folder).parts, region]) for home, (region, _) in zip(homes, found, strict=True)],
    ]
    names = next((names for names in spellings if len(set(names)) == len(names)), spellings[-1])
    return [
        (name, home, [path.relative_to(home).as_posix() for path in sorted(files, key=lambda path: path.name)])
        for name, home, (_, files) in zip(names, homes, found, strict=True)
    ]


def channel_name(file: str) -> str | None:
    """The antigen of a file, or None if it is not a MACSima's. Scans of no stain are named as controls."""
    if not (match := _NAME.fullmatch(stem(Path(file).name))):
        return None
    name = match["antigen"] if match["antigen"] not in (None, "", "None") else match["dye"] or "channel"
    if match["scan"] != "S":
        return f"{name}_{'background' if match['scan'] == 'B' else 'autofluorescence'}"
    return f"{name}_blank" if name == match["dye"] != "DAPI" else name


def _tiffs_below(folder: Path, masks: Collection[Path]) -> Iterator[Path]:
    for parent, subfolders, names in os.walk(folder, followlinks=True):
        here = Path(parent)
        files = [here / name for name in names if name.lower().endswith(TIFF) and name[0] != "." and not is_mask(name)]
        files = [path for path in files if path not in masks]
        # Other images are meant as they are, even beside the folders that they were made from.
        foreign = here == folder and files and not any(_NAME.fullmatch(stem(path.name)) for path in files)
        last = foreign or is_zarr(here) or len(here.relative_to(folder).parts) >= _DEEPEST
        subfolders[:] = [] if last else sorted(name for name in subfolders if not name.startswith((".", "__")))
        yield from files


def _home(files: list[Path]) -> Path:
    return Path(os.path.commonpath([path.parent for path in files]))


def _experiments(files: list[Path]) -> list[list[Path]]:
    """Two runs may both have a ROI-01. They are told apart by scanning one dye in one cycle twice."""
    scans = Counter(path.name.partition("_R-")[0] if path.name[0] == "C" else path.name for path in files)
    home, parts = _home(files), dict[str, list[Path]]()
    for path in files:
        parts.setdefault("".join(path.parent.relative_to(home).parts[:1]), []).append(path)
    if max(scans.values()) == 1 or len(parts) == 1:
        return [files]
    return [run for part in parts.values() for run in _experiments(part)]
