"""What a TIFF's header says: its images, their levels, channel names and pixel size."""

import math
import re
import struct
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import tifffile

from ..._imaging.lazy import ChannelsLast
from ..._utils.image_kinds import COMPANION
from ..._utils.messages import listed
from .decoded import file_version
from .image_file import ImageFile, damaged, in_microns
from .scenes import NOT_TISSUE, join_levels
from .tiff_pixels import Page, TiffArray

_DEPTH = re.compile(r"(?<![a-z])(z|t|slice|plane|frame)[\s:=_-]*\d", re.IGNORECASE)
_MAX_CHANNELS = 2048


def open_tiff(path: Path) -> Sequence[ImageFile]:
    """The images of a TIFF: one, unless it holds several scenes."""
    return join_levels(_current(path))


def _current(path: Path) -> Sequence[ImageFile]:
    if not all(_tiff_array(image.levels[0]).is_current() for image in _open(path, file_version(path))):
        _open.cache_clear()
    return _open(path, file_version(path))


@lru_cache(maxsize=256)
def _open(path: Path, version: tuple[int, int]) -> Sequence[ImageFile]:
    try:
        with _tiff_file(path) as tiff:
            _check_pages(tiff, path)
            described = _ome_images(tiff, path)
            return [_image(tiff, path, i, group, described) for i, group in enumerate(_scenes(tiff))]
    except (tifffile.TiffFileError, struct.error, ElementTree.ParseError, LookupError, RuntimeError) as error:
        raise damaged(path, "a TIFF", error) from error


def _tiff_file(path: Path) -> tifffile.TiffFile:
    if path.suffix.lower() != COMPANION:
        return tifffile.TiffFile(path)
    root = ElementTree.fromstring(path.read_bytes())
    files = [path.parent / uuid.get("FileName", "") for uuid in root.iterfind(".//{*}TiffData/{*}UUID")]
    if not files or (gone := [file.name for file in files if not file.is_file()]):
        raise _claims_more(path, "pixels in other files", f"no {listed(gone)} beside it" if files else "no names")
    return tifffile.TiffFile(files[0], omexml=ElementTree.tostring(root, "unicode"))


def _level(path: Path, scene: int, level: int) -> Any:
    return _tiff_array(_current(path)[scene].levels[level])


def _tiff_array(level: Any) -> TiffArray:
    return level.image if isinstance(level, ChannelsLast) else level


def _check_pages(tiff: Any, path: Path) -> None:
    """Refuse a file that tifffile would, with only a log line, read as a smaller one."""
    broken = not len(tiff.pages)
    if not broken and not tiff.is_lsm:
        tiff.filehandle.seek(tiff.pages.next_page_offset)
        broken = tiff.filehandle.read(tiff.tiff.offsetsize) != bytes(tiff.tiff.offsetsize)
    if broken:
        raise ValueError(f"{path} is truncated: it ends before its last page. Copy or export it again.")


def _claims_more(path: Path, claim: str, held: str) -> ValueError:
    return ValueError(f"The header of {path} claims {claim}, but the file holds {held}. Export the image again.")


def _ome_images(tiff: Any, path: Path) -> list[Any]:
    """The ``Pixels`` elements of the OME-XML, checked before tifffile makes room for all that they claim."""
    if not tiff.is_ome:
        return []
    root = ElementTree.fromstring(tiff.ome_metadata)
    images = root.findall("{*}Image/{*}Pixels")
    images = [pixels for pixels in images if pixels.find("{*}TiffData") is not None] or images
    files = {uuid.get("FileName") for uuid in root.iterfind(".//{*}TiffData/{*}UUID")}
    planes = sum(
        math.prod(int(pixels.get(f"Size{axis}", 1)) for axis in "CZT")
        // max([1, *(int(channel.get("SamplesPerPixel", 1)) for channel in pixels.iterfind("{*}Channel"))])
        for pixels in images
    )
    if planes > (len(tiff.pages) if len(files) <= 1 else len(files) * _MAX_CHANNELS):
        raise _claims_more(path, f"{planes:,} channels or planes", f"{len(tiff.pages):,}")
    return images


def _scenes(tiff: Any) -> list[list[Any]]:
    """Each image as the series that it is made of. Thumbnails and photographs of the slide are left out."""
    found = [series for series in tiff.series if not NOT_TISSUE.fullmatch(series.name or "")] or tiff.series
    main = max(found, key=lambda series: series.size)
    alike = [s for s in found if (s.axes, s.dtype, _depth(s)) == (main.axes, main.dtype, _depth(main))]
    if main.kind == "ome":
        return [[series] for series in alike]
    return [[series for series in alike if series.shape == main.shape]]  # as when written one channel at a time


def _depth(series: Any) -> list[int]:
    return [size for axis, size in zip(series.axes, series.shape, strict=True) if axis not in "YX"]


def _image(tiff: Any, path: Path, scene: int, group: list[Any], described: list[Any]) -> ImageFile:
    series = group[0]
    _check_claims(tiff, path, series, described)
    levels: list[Any] = [
        TiffArray([page for part in parts for page in _pages(part, path)], (_level, (path, scene, i)))
        for i, parts in enumerate(zip(*(part.levels for part in group), strict=False))
    ]
    levels = [level for level in levels if level.shape[0] == levels[0].shape[0]]
    corner = (0, 0)
    names, pixel_size = None, _resolution(series.keyframe, tiff.imagej_metadata or {})
    if series.kind == "ome":
        pixels = described[tiff.series.index(series)]
        names = [channel.get("Name") or channel.get("Fluor") or "" for channel in pixels.iterfind("{*}Channel")]
        pixel_size = in_microns(pixels.get("PhysicalSizeX"), pixels.get("PhysicalSizeXUnit", "µm")) or pixel_size
        corner = _corner(pixels.find("{*}Plane"))
    elif series.kind == "imagej":
        labels = tiff.imagej_metadata.get("Labels") or []
        names = [label.partition("\n")[0] for label in ([labels] if isinstance(labels, str) else labels)]
    unnamed = not any(names or ()) or len(names or ()) != levels[0].shape[0]
    if unnamed and levels[0].files == {Path(tiff.filehandle.path)} and levels[0].shape[0] <= _MAX_CHANNELS:
        names = [_page_name(page.aspage()) for part in group for page in part.pages]

    n_planes, height, width = levels[0].shape
    if series.axes == "QYX" and series.kind == "shaped" and n_planes > width and height > width and width <= 128:
        levels, names = [ChannelsLast(levels[0])], None  # tifffile saves (y, x, channel) as a page for each row
    names = names if names and any(names) and len(names) == levels[0].shape[0] else None
    is_rgb = series.keyframe.photometric in (2, 6) and series.keyframe.samplesperpixel in (3, 4)
    doubt = _doubt(series, path, names)
    return ImageFile(path, levels, names, pixel_size, is_rgb, doubt, scene, header=_header(tiff, path), corner=corner)


def _header(tiff: Any, path: Path) -> Path | None:
    """The file that has this one's OME-XML, if that is another and is there."""
    if not tiff.is_ome or "BinaryOnly" not in tiff.ome_metadata:
        return None
    links = ElementTree.fromstring(tiff.ome_metadata).iterfind("{*}BinaryOnly")
    files = (path.parent / link.get("MetadataFile", "") for link in links)
    return next((file for file in files if file.is_file() and file != path), None)


def _corner(plane: Any) -> tuple[int, int]:
    """MACSima notes the drift of each cycle as its plane's position, in pixels. A stage's position has a unit."""
    if plane is None or plane.get("PositionXUnit", "pixel") not in ("pixel", "reference frame"):
        return 0, 0
    return round(float(plane.get("PositionY", 0))), round(float(plane.get("PositionX", 0)))


def _check_claims(tiff: Any, path: Path, series: Any, described: list[Any]) -> None:
    """Where a header does not fit the pages, tifffile falls back on the pages alone."""
    held = f"pages of shape {series.shape}"
    if described and series.kind != "ome":
        sizes = tuple(int(described[0].get(f"Size{axis}", 1)) for axis in "CYX")
        raise _claims_more(path, f"shape {sizes}", held)
    claimed = (tiff.imagej_metadata or {}).get("images", 1) if not described else 1
    if claimed > math.prod(_depth(series)):
        raise _claims_more(path, f"{claimed:,} planes", held)
    if series.kind != "ome" and (shaped := tiff.pages.first.shaped_description):
        shape = [int(size) for size in re.findall(r"\d+", re.split(r"[\])]", shaped.partition("shape")[2])[0])]
        if math.prod(shape) > sum(part.size for part in tiff.series):
            raise _claims_more(path, f"shape {tuple(shape)}", held)


def _pages(series: Any, path: Path) -> list[Page]:
    key = series.keyframe
    if key.dtype is None or key.dtype.kind not in "biuf" or not key.size:
        raise ValueError(f"{path} holds no pixels of a type that can be measured. Save it as integers or floats.")
    if key.imagedepth > 1:
        raise ValueError(f"{path} is a Z-stack. Choose one plane or project it, since cells are typed in 2D.")
    needed = series.size // key.size
    if series.is_truncated and series.dataoffset is not None:
        return [Page(key, series.dataoffset + i * key.nbytes) for i in range(needed)]
    pages = [page for page in series if page is not None]
    if len(pages) < needed:
        raise _claims_more(path, f"{needed:,} planes, perhaps in other files", f"{len(pages):,}")
    return [Page(page) for page in pages]


def _doubt(series: Any, path: Path, names: list[str] | None) -> str | None:
    """Why the planes may not be channels. Cycles × channels, as CODEX saves them, are all channels."""
    sizes = {axis: size for axis, size in zip(series.axes, series.shape, strict=True) if size > 1}
    stacked = [size for size in _depth(series) if size > 1]
    if "Z" in sizes and len(stacked) > 1:
        raise ValueError(
            f"{path} is a Z-stack, with axes {series.axes} and shape {series.shape}. "
            "Choose one plane or project it, since cells are typed in 2D."
        )
    named = names is not None and len(set(names)) > 1 and not all(map(_DEPTH.search, names))
    if len(stacked) > 1 and not {"T", "C"} <= set(sizes) and not named:
        return f"a Z-stack or a series, of shape {series.shape}"
    if len(stacked) == 1 and sizes.keys() & {"Z", "T"} and not named:
        return f"a {'Z-stack' if 'Z' in sizes else 'time series'} of {stacked[0]} planes"
    return None


def _page_name(page: Any) -> str:
    """What Akoya's scanners, inForm or IONpath call a page, else TIFF's own name for it."""
    text = page.description
    if text.startswith("<?xml") and ("PerkinElmer-QPI" in text[:200] or "<SegmentationImage" in text[:200]):
        root = ElementTree.fromstring(text.partition("?>")[2])
        places = ("Biomarker/Name", "Biomarker", "Name", "CompartmentType")
        names = ((root.findtext(place) or "").strip() for place in places)
        return next((name for name in names if name not in ("", "None", "--")), "")
    if target := re.search(r'"channel\.target":\s*"([^"]*)"', text):
        return target[1]
    return str(page.tags.valueof("PageName", ""))


def _resolution(page: Any, imagej: dict[str, Any]) -> float | None:
    pixels, length = page.tags.valueof("XResolution", (0, 1))[:2]
    if not pixels:
        return None
    if size := in_microns(length / pixels, imagej.get("unit")):
        return size
    size = in_microns(length / pixels, {2: "inch", 3: "cm"}.get(page.resolutionunit))
    return size if size and size < 5 else None  # 72 or 300 dots per inch is for the printer
