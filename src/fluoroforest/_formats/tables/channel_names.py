"""The names of markers that a header only numbers, or spells with their dye."""

import re
from collections import Counter

import pandas as pd

from ..._utils.messages import warn
from ..text import Sheet, read_frame
from .column_names import find, words

_DYE = r"(?:opal|alexa(?:\W*fluor)?|af|atto|cy|cf)\W*\d+(?:\.5)?|opal\W*polaris\W*\d+|dapi|fitc|tritc|texas\W*red"
_WITH_DYE = re.compile(rf"(.+?)(?:\s*\(|\.\.)(?:{_DYE})[).]?", re.IGNORECASE)


def without_dye(name: str) -> str:
    """``CD8`` for ``CD8 (Opal 520)``."""
    return match[1] if (match := _WITH_DYE.fullmatch(name)) else name


def without_fluorophore(_: Sheet, markers: list[str]) -> list[str]:
    """The markers without their dyes, unless only the dye tells two apart."""
    short = [without_dye(name) for name in markers]
    counts = Counter(short)
    return [new if counts[new] == 1 else old for old, new in zip(markers, short, strict=True)]


def from_analysis_inputs(sheet: Sheet, markers: list[str]) -> list[str]:
    """HALO's ``Dye 1``, as the settings in its column ``Analysis Inputs`` name it."""
    columns = find(sheet.names, ["analysis inputs"])
    numbered = columns and any(re.fullmatch(r"dye \d+", words(name)) for name in markers)
    dyes: dict[str, str] = {}
    for settings in sheet.read({columns[0]: "category"})[columns[0]].dropna().unique() if numbered else ():
        for number, name in re.findall(r"(?:^|;) ?Dye (\d+): *([^;]*?) *(?=;|$)", settings):
            if (first := dyes.setdefault(f"dye {number}", name)) != name:
                raise ValueError(
                    f"In {sheet.path}, Dye {number} is {first} for some cells and {name} for others. "
                    "Export each analysis to a file of its own."
                )
    return without_fluorophore(sheet, [dyes.get(words(name)) or name for name in markers])


def from_panel(sheet: Sheet, markers: list[str]) -> list[str]:
    """CellProfiler's ``FullStack_c1``, as a ``panel.csv`` beside the table or above it names it."""
    channels = {name: match for name in markers if (match := re.fullmatch(r"(.+)_c(\d+)", name, re.IGNORECASE))}
    folder = sheet.path.absolute().parent
    path = next((file for file in (folder / "panel.csv", folder.parent / "panel.csv") if file.is_file()), None)
    if not channels or path is None:
        return markers
    targets, stacks = _stack_order(read_frame(path, text=True)), Counter(match[1] for match in channels.values())
    main = stacks.most_common(1)[0][0]
    if (count := max(int(match[2]) for match in channels.values() if match[1] == main)) != len(targets):
        warn(f"{path} names {len(targets)} channels, but {sheet.path} has {count}, so they keep their numbers.")
        return markers
    return [targets[int(channels[n][2]) - 1] if n in channels and channels[n][1] == main else n for n in markers]


def _stack_order(panel: pd.DataFrame) -> list[str]:
    """The targets of a panel, in the order of the image's channels."""
    names = list(panel.columns)
    if not (target := find(names, ["clean target", "target|name|marker(?: name)?"])):
        return []
    if keep := find(names, ["full|keep"]):
        panel = panel[panel.iloc[:, keep[0]].astype(str).str.casefold().isin(["1", "1.0", "true", "yes"])]
    targets = panel.iloc[:, target[0]]
    # The IMC Segmentation Pipeline, whose panel has this column, sorts its stacks by mass. steinbock does not.
    if metal := find(names, ["metal tag"]):
        tags = panel.iloc[:, metal[0]]
        masses = [int(re.sub(r"\D", "", str(tag)) or 0) for tag in tags]
        targets = targets.fillna(tags).iloc[sorted(range(len(masses)), key=masses.__getitem__)]
    return [name if isinstance(name, str) else f"c{i}" for i, name in enumerate(targets, 1)]
