"""Channel names: from a list, or from a steinbock, MCMICRO or plain panel."""

import os
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import combinations

import pandas as pd

from .._utils.messages import listed, log, named
from .._utils.names import without_dye, words
from . import text
from .images.image_file import ImageFile

type ChannelNames = str | os.PathLike[str] | Sequence[str] | Mapping[str, str] | pd.DataFrame

# Headers in lower case, letters and digits only; the first that a panel has is used.
_NAMES = "markername cleantarget target marker name antigen antibody protein biomarker channelname label".split()
_NAMES += ["markers", "targets", "names", "channelnames", "channels"]
_TAGS = ["channel", "metaltag", "metal"]
_KEEP, _REMOVE, _NUMBER = ["keep", "full"], ["remove"], ["channelnumber", "channel"]
_YES = ("1", "true", "t", "yes", "y", "x", "wahr", "vrai")
_NO = ("0", "false", "f", "no", "n", "falsch", "faux")
_MOST_WORDS = 20


@dataclass(frozen=True)
class Panel:
    """A row for each channel, in the order of an image's planes."""

    source: str
    names: list[str]
    tags: list[str]
    """What the instrument calls the channel, such as ``Sm147``."""
    keep: list[bool]


def name_channels(images: Mapping[str, ImageFile], channels: ChannelNames | None) -> dict[str, dict[str, int]]:
    """For each image, the plane of each channel to keep, by its distinct name."""
    panel = channels if channels is None or isinstance(channels, Mapping) else read_panel(channels)
    first, found = next(iter(images.values())), {}
    for name, image in images.items():
        # A panel lists one order, so samples with the same channels take the first one's order and spelling.
        if order := _same_channels(first, image):
            planes = _name_planes(replace(image, channels=first.channels, tags=first.tags), panel)
            found[name] = {channel: order[plane] for channel, plane in planes.items()}
        else:
            found[name] = _name_planes(image, panel)
    if isinstance(panel, Panel):
        _check_named_alike(images, found, panel)
        own = first.channels or ()
        planes = next(iter(found.values())) if own else {}
        if renamed := [f"{own[i]} is {new}" for new, i in planes.items() if own[i] and not _mentions(own[i], new)]:
            log.info("Channels renamed: %s.", listed(renamed, 6))
    return found


def spelled_like(channels: Sequence[str], markers: Sequence[str]) -> list[str]:
    """The channels under a table's names, where those differ only in case, punctuation or the dye after them."""
    ours, theirs = ([_header(without_dye(name)) for name in names] for names in (channels, markers))
    return [
        markers[theirs.index(key)] if name not in markers and ours.count(key) == theirs.count(key) == 1 else name
        for name, key in zip(channels, ours, strict=True)
    ]


def _same_channels(first: ImageFile, image: ImageFile) -> dict[int, int] | None:
    """The plane of `image` for each plane of `first`, if they have the same names but for case and punctuation."""
    ours, theirs = (
        sorted((_header(name), plane) for plane, name in enumerate(file.channels or ())) for file in (first, image)
    )
    if [name for name, _ in ours] != [name for name, _ in theirs] or first.tags != image.tags:
        return None
    return {plane: other for (_, plane), (_, other) in zip(ours, theirs, strict=True)}


def _check_named_alike(images: Mapping[str, ImageFile], planes: dict[str, dict[str, int]], panel: Panel) -> None:
    """One list of names, laid by position on images with different channels, would mix their markers up."""
    seen: dict[str, tuple[str, ImageFile]] = {}
    for name, image in images.items():
        own = [_header(channel) for channel in image.channels or [""] * image.n_channels]
        for new, plane in planes[name].items():
            if own[plane] and own.count(own[plane]) == 1:
                before, other = seen.setdefault(own[plane], (new, image))
                if before != new:
                    raise ValueError(
                        f"{panel.source} would call one channel {before!r} in {other.path} and {new!r} in "
                        f"{image.path}, since their channels differ. Read them separately, "
                        "or rename with ff.io.read_images(..., channels={old: new})."
                    )


def read_panel(channels: ChannelNames, by_mass: bool = False) -> Panel:
    """The panel in a file, a frame or a list of names. With `by_mass`, a column "Metal Tag" gives its order."""
    if isinstance(channels, pd.DataFrame):
        return _from_frame(channels, "The panel", by_mass)
    if not isinstance(channels, str | os.PathLike):
        names = ["" if pd.isna(name) else str(name).strip() for name in channels]
        return Panel(named("channels"), names, [""] * len(names), [True] * len(names))
    rows = text.read_frame(channels, header=False, text=True).fillna("")
    if rows.shape[1] > 1 and (len(rows) > 1 or set(map(_header, rows.iloc[0])) & set(_NAMES)):
        return _from_frame(rows[1:].set_axis(list(rows.iloc[0]), axis=1), f"The panel {channels}", by_mass)
    names = rows.to_numpy().ravel().tolist()
    headers = [i for i, name in enumerate(names) if _header(name) in _NAMES + _TAGS]
    names = names[headers[0] + 1 :] if headers else names
    return Panel(f"The panel {channels}", names, [""] * len(names), [True] * len(names))


def _name_planes(image: ImageFile, panel: Panel | Mapping[str, str] | None) -> dict[str, int]:
    own = [name.strip() for name in image.channels or [""] * image.n_channels]
    if not isinstance(panel, Panel):
        if image.doubt:
            raise ValueError(
                f"{image.path} is {image.doubt}. Choose one plane or project it, since cells are typed in 2D. "
                f"If its planes are really channels, name them with {named('channels')}."
            )
        found = _distinct(dict(enumerate(own)))
        if unknown := [name for name in panel or () if name not in found]:
            raise ValueError(f"channels= renames {listed(unknown)}, but {image.path} has {listed(found, 60)}.")
        return _distinct({plane: (panel or {}).get(name, name) for name, plane in found.items()})
    rows = _rows_by_metal(image, panel) or dict(
        enumerate(_rows_by_name(own, panel) or _rows_by_position(image, own, panel))
    )
    kept = {plane: panel.names[row] or own[plane] for plane, row in rows.items() if panel.keep[row]}
    if not kept:
        raise ValueError(f"{panel.source} keeps none of the channels of {image.path}. Check its keep or remove column.")
    return _distinct(kept)


def _rows_by_metal(image: ImageFile, panel: Panel) -> dict[int, int]:
    """The row of each plane of raw IMC data that the panel lists. The instrument records more metals than that."""
    listed_metals = [_metal(tag) for tag in panel.tags]
    metals = [_metal(tag) for tag in image.tags or ()]
    if not set(metals) & set(listed_metals):
        return {}
    wanted = zip(panel.tags, listed_metals, panel.keep, strict=True)
    if absent := [tag for tag, metal, keep in wanted if keep and tag and metal not in metals]:
        raise ValueError(f"{panel.source} keeps {listed(absent)}, which {image.path} lacks. Set its keep column to 0.")
    return {plane: listed_metals.index(metal) for plane, metal in enumerate(metals) if metal in listed_metals}


def _metal(tag: str) -> frozenset[str]:
    """What ``Sm147``, ``147Sm`` and ``Sm147Di`` share."""
    return frozenset(re.findall(r"[a-z]+|\d+", tag.casefold())) - {"di"}


def _rows_by_name(own: list[str], panel: Panel) -> list[int] | None:
    """Each plane's row, if the file's own names settle it for all, and no row that is to be kept is left over."""
    tags = [set(words(tag)) for tag in panel.tags]
    for matches in (
        [[row for row, tag in enumerate(tags) if tag and tag <= spelled] for spelled in map(set, map(words, own))],
        [_rows_mentioned(name, panel) for name in own],
    ):
        rows = [found[0] for found in matches if len(found) == 1]
        if len(set(rows)) == len(own) and all(row in rows for row, keep in enumerate(panel.keep) if keep):
            return rows
    return None


def _rows_mentioned(own: str, panel: Panel) -> list[int]:
    """The rows with the longest name that is in `own`: for ``CD45_RO_Er170``, ``CD45RO`` and not ``CD45``."""
    lengths = {row: len(_header(name)) for row, name in enumerate(panel.names) if _mentions(own, name)}
    return [row for row, length in lengths.items() if length == max(lengths.values())]


def _mentions(own: str, name: str) -> bool:
    return _header(name) in _spellings(own)


@lru_cache(maxsize=4096)
def _spellings(own: str) -> set[str]:
    """A channel's name, and each run of its words that is too long to be there by chance, as P or Na may be."""
    parts = words(own)[:_MOST_WORDS]
    runs = ("".join(parts[start:stop]) for start, stop in combinations(range(len(parts) + 1), 2))
    return {_header(own), *(run for run in runs if len(run) > 2)} - {""}


def _rows_by_position(image: ImageFile, own: list[str], panel: Panel) -> list[int]:
    kept = [row for row, keep in enumerate(panel.keep) if keep]
    # steinbock and MCMICRO write images with the kept channels only, but leave every row in the panel.
    rows = kept if len(kept) == len(own) else list(range(len(panel.names)))
    if len(rows) != len(own):
        of_which = f", {len(kept)} of them to keep" if len(kept) < len(rows) else ""
        raise ValueError(
            f"{panel.source} has {len(rows)} channels{of_which}, but {image.path} has {len(own)}"
            + (f" and is {image.doubt}" if image.doubt else "")
            + ". Give one name for each channel, in the image's order."
        )
    for here, row in zip(own, rows, strict=True):
        name = panel.names[row]
        elsewhere = (other for other in own if _mentions(other, name) and row in _rows_mentioned(other, panel))
        if here and not _mentions(here, name) and (rightful := next(elsewhere, None)):
            raise ValueError(
                f"{panel.source} would give the name {name!r} to another channel than {image.path} does: to {here!r} "
                f"and not {rightful!r}. List the channels in the image's order ({listed(own, 60)}), "
                "or rename with ff.io.read_images(..., channels={old: new})."
            )
    return rows


def _distinct(names: dict[int, str]) -> dict[str, int]:
    """The second DAPI becomes ``DAPI_2``, and a channel without a name ``channel_<its number from 1>``."""
    given = {plane: name or f"channel_{plane + 1}" for plane, name in names.items()}
    taken, found, seen = set(given.values()), {}, Counter[str]()
    for plane, name in given.items():
        seen[name] += 1
        while seen[name] > 1 and f"{name}_{seen[name]}" in taken:
            seen[name] += 1
        found[name if seen[name] == 1 else f"{name}_{seen[name]}"] = plane
    return found


def _from_frame(frame: pd.DataFrame, source: str, by_mass: bool) -> Panel:
    headers = [_header(str(name)) for name in frame.columns]
    cells = frame.astype(object).where(frame.notna(), "").map(lambda value: str(value).strip())

    def column(choices: list[str]) -> list[str]:
        found = next((headers.index(name) for name in choices if name in headers), None)
        return [""] * len(cells) if found is None else cells.iloc[:, found].tolist()

    names, tags, numbers = column(_NAMES), column(_TAGS), column(_NUMBER)
    tags = [tag if re.search(r"[^\W\d]", tag) else "" for tag in tags]
    if not any(names) and not any(tags):
        raise ValueError(
            f"{source} has no column with channel names in it. Its columns are {listed(frame.columns)}. "
            "Call the right one 'name' or 'marker_name'."
        )
    keep = zip(_flags(column(_KEEP), True, source), _flags(column(_REMOVE), False, source), strict=True)
    rows = [(name or tag, tag, yes and not no) for name, tag, (yes, no) in zip(names, tags, keep, strict=True)]
    if "metaltag" in headers and (by_mass or "full" in headers):  # as the IMC Segmentation Pipeline stacks them
        numbers = [re.sub(r"\D", "", tag) for tag in tags]
    order = pd.to_numeric(pd.Series(numbers), errors="coerce")
    if (order % 1 == 0).all() and order.is_unique:
        rows = [rows[i] for i in order.argsort()]
    return Panel(source, [row[0] for row in rows], [row[1] for row in rows], [row[2] for row in rows])


def _flags(values: list[str], default: bool, source: str) -> list[bool]:
    """A column of yes and no. Where only one of the two is written, a blank is the other."""
    written = [re.sub(r"^([01])([.,]0*)?(e[+-]?0+)?$", r"\1", value.casefold()) for value in values]
    if odd := [value for value, flag in zip(values, written, strict=True) if flag not in ("", *_YES, *_NO)]:
        raise ValueError(f"{source} has {odd[0]!r} in its keep or remove column. Write 1 or 0, or TRUE or FALSE.")
    blank = default and not (set(written) & set(_YES) and not set(written) & set(_NO))
    return [value in _YES if value else blank for value in written]


@lru_cache(maxsize=4096)
def _header(name: str) -> str:
    return "".join(words(name))
