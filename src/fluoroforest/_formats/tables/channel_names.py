"""The names of markers that a header only numbers, or spells with their dye."""

import re
from collections import Counter
from itertools import compress

from ..._utils.messages import warn
from ..._utils.names import without_dye
from ..panel import read_panel
from ..text import Sheet
from .column_names import find, words


def without_fluorophore(_: Sheet, markers: list[str]) -> list[str]:
    """The markers without their dyes, unless only the dye tells two apart."""
    return _shortened(markers, [without_dye(name) for name in markers])


def without_filter(_: Sheet, markers: list[str]) -> list[str]:
    """``CD3`` for Horizon's ``CD3 - TRITC (1)``."""
    return _shortened(markers, [re.sub(r"(?<=.)(?: - |\.{3})(?!.* - ).*", "", name) for name in markers])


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
    try:
        panel = read_panel(path, by_mass=True)
    except ValueError as error:  # a file that the user never named must not stop the reading
        warn(f"{error} The channels of {sheet.path} keep their numbers.")
        return markers
    targets = [name or f"c{i}" for i, name in enumerate(compress(panel.names, panel.keep), 1)]
    stacks = Counter(match[1] for match in channels.values())
    main = stacks.most_common(1)[0][0]
    if (count := max(int(match[2]) for match in channels.values() if match[1] == main)) != len(targets):
        warn(f"{path} names {len(targets)} channels, but {sheet.path} has {count}, so they keep their numbers.")
        return markers
    return [targets[int(channels[n][2]) - 1] if n in channels and channels[n][1] == main else n for n in markers]


def _shortened(names: list[str], short: list[str]) -> list[str]:
    counts = Counter(short)
    return [new if counts[new] == 1 else old for old, new in zip(names, short, strict=True)]
