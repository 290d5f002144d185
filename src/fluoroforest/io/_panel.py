"""Channel names: from a list, or from a steinbock, MCMICRO or plain panel."""

import os
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import pandas as pd

from .. import _text
from .._imaging.image_file import ImageFile
from .._messages import listed
from .._pairing import words

ChannelNames: TypeAlias = str | os.PathLike[str] | Sequence[str] | Mapping[str, str] | pd.DataFrame

# Headers in lower case, letters and digits only; the first that a panel has is used.
_NAMES = "markername cleantarget target marker name antigen antibody protein biomarker channelname label".split()
_NAMES += ["markers", "targets", "names", "channelnames", "channels"]
_TAGS = ["channel", "metaltag", "metal"]
_KEEP, _REMOVE, _NUMBER = ["keep", "full"], ["remove"], ["channelnumber", "channel"]
_YES = ("1", "true", "t", "yes", "y", "x", "wahr", "vrai")
_NO = ("0", "false", "f", "no", "n", "falsch", "faux")


@dataclass(frozen=True)
class Panel:
    """A row for each channel, in the order of an image's planes."""

    source: str
    names: list[str]
    tags: list[str]
    """What the instrument calls the channel, such as ``Sm147``."""
    keep: list[bool]


def read_panel(channels: ChannelNames) -> Panel:
    """The panel in a file, a frame or a list of names."""
    if isinstance(channels, pd.DataFrame):
        return _from_frame(channels, "The panel")
    if not isinstance(channels, str | os.PathLike):
        names = ["" if pd.isna(name) else str(name).strip() for name in channels]
        return Panel("channels=", names, [""] * len(names), [True] * len(names))
    rows = _text.read_frame(channels, header=False, text=True).fillna("")
    if rows.shape[1] > 1 and (len(rows) > 1 or set(map(_header, rows.iloc[0])) & set(_NAMES)):
        return _from_frame(rows[1:].set_axis(list(rows.iloc[0]), axis=1), f"The panel {channels}")
    names = rows.to_numpy().ravel().tolist()
    headers = [i for i, name in enumerate(names) if _header(name) in _NAMES + _TAGS]
    names = names[headers[0] + 1 :] if headers else names
    return Panel(f"The panel {channels}", names, [""] * len(names), [True] * len(names))


def name_channels(image: ImageFile, panel: Panel | Mapping[str, str] | None) -> dict[str, int]:
    """The plane of each channel to keep, by its distinct name."""
    own = [name.strip() for name in image.channels or [""] * image.n_channels]
    if not isinstance(panel, Panel):
        if image.doubt:
            raise ValueError(
                f"{image.path} is {image.doubt}. Choose one plane or project it, since cells are typed in 2D. "
                "If its planes are really channels, name them with channels=."
            )
        found = _distinct(dict(enumerate(own)))
        if unknown := [name for name in panel or () if name not in found]:
            raise ValueError(f"channels= renames {listed(unknown)}, but {image.path} has {listed(found, 60)}.")
        return _distinct({plane: (panel or {}).get(name, name) for name, plane in found.items()})
    rows = _rows_by_name(own, panel) or _rows_by_position(image, own, panel)
    kept = {plane: panel.names[row] or own[plane] for plane, row in enumerate(rows) if panel.keep[row]}
    if not kept:
        raise ValueError(f"{panel.source} keeps none of the channels of {image.path}. Check its keep or remove column.")
    return _distinct(kept)


def _rows_by_name(own: list[str], panel: Panel) -> list[int] | None:
    """Each plane's row, if the file's own names settle it for all, and no row that is to be kept is left over."""
    spelled = [words(name) for name in own]
    names, tags = [words(name) for name in panel.names], [words(tag) for tag in panel.tags]
    for matches in (
        [[row for row, tag in enumerate(tags) if tag and set(tag) <= set(name)] for name in spelled],
        [[row for row, other in enumerate(names) if other and other == name] for name in spelled],
    ):
        rows = [found[0] for found in matches if len(found) == 1]
        if len(set(rows)) == len(own) and all(row in rows for row, keep in enumerate(panel.keep) if keep):
            return rows
    return None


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
    given = [panel.names[row].casefold() for row in rows]
    if moved := [name for name, new in zip(own, given, strict=True) if name and new != name.casefold() in given]:
        raise ValueError(
            f"{panel.source} would give the name {moved[0]!r} to another channel than {image.path} does. "
            f"List the channels in the image's order ({listed(own, 60)}), or rename with channels={{old: new}}."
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


def _from_frame(frame: pd.DataFrame, source: str) -> Panel:
    headers = [_header(name) for name in frame.columns]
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
    if "metaltag" in headers and "full" in headers:  # the IMC Segmentation Pipeline stacks its channels by mass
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


def _header(name: object) -> str:
    return "".join(words(str(name)))
