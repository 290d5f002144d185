"""One AnnData from the cells of one or several files."""

import os
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from anndata import AnnData

from ..._cells import obs as _obs
from ..._utils import keys
from ..._utils.messages import listed, log, named, progress, warn
from ..._utils.names import marker_key
from .. import numbers
from . import account, column_names
from .account import DoubtfulColumns
from .column_roles import Marker, Request
from .marker_values import Verdict, judge
from .read_file import Part, read_part
from .sheets import NoCells


def read_files(files: Sequence[Path], request: Request) -> AnnData:
    """The cells of the files in order. Logs what was taken for what."""
    parts, empty = [], []
    for file in progress(files, "Reading tables") if len(files) > 1 else files:
        try:
            parts.append(read_part(file, request))
        except NoCells as error:
            empty.append((file.name, error))
    if not parts:
        raise empty[0][1]
    if empty:
        warn(f"Files with no cells were left out: {listed([name for name, _ in empty])}.")
    headers = [entry.column.casefold() for part in parts for entry in part.account]
    if unknown := [name for name in request.not_markers if not any(name.casefold() in header for header in headers)]:
        raise ValueError(f"{named('not_markers')} names {listed(unknown)}, but {files[0]} has no such column.")
    return _assemble(parts)


def _assemble(parts: Sequence[Part]) -> AnnData:
    first, panels = parts[0], _panels(parts)
    _tell_images_apart(parts)
    obs = _stacked([part.obs for part in parts])
    markers = {key: marker for panel in panels for key, marker in panel.items()}
    markers = {key: next(panel[key] for panel in panels if key in panel) for key in markers}  # as first spelled
    columns = [dict(zip(panel, part.values, strict=True)) for panel, part in zip(panels, parts, strict=True)]
    values = {key: _stacked_values([own.pop(key, None) for own in columns], parts) for key in markers}
    for part in parts:
        part.values.clear()

    verdicts = judge(markers, values, obs[keys.SAMPLE].cat.codes.to_numpy())
    if doubts := {markers[key].name: verdict.reason for key, verdict in verdicts.items() if verdict.use == "doubtful"}:
        raise DoubtfulColumns(first.path, doubts)
    names = {key: marker.name for key, marker in markers.items()}
    for key in [key for key in markers if verdicts[key].use == account.OBS]:
        column, names[key] = values.pop(key), column_names.obs_key(markers.pop(key).header, obs)
        obs[names[key]] = column.astype(np.int64) if (column % 1 == 0).all() else column
    if not markers:
        reasons = [f"{names[key]} {verdict.reason}" for key, verdict in verdicts.items()]
        raise ValueError(
            f"{first.path} has no marker intensities: {listed(reasons)}. "
            f"If any is a marker, name it with {named('also_markers')}."
        )
    _check_panels(parts, [{key: one for key, one in panel.items() if key in markers} for panel in panels])
    var = pd.DataFrame(
        {
            keys.MEASURE: pd.Categorical([marker.measure for marker in markers.values()]),
            keys.SOURCE_COLUMN: [marker.header for marker in markers.values()],
        },
        index=[marker.name for marker in markers.values()],
    )
    obs.index = _cell_names(parts, obs)
    matrix = _matrix(list(values.values()))
    del values
    pa.default_memory_pool().release_unused()
    entries = [entry for pair in zip(parts, panels, strict=True) for entry in _settled(*pair, verdicts, names)]
    table = AnnData(matrix, obs=obs, var=var, uns={keys.COLUMNS: account.as_frame(entries)})
    numeric = {name for name, kind in obs.dtypes.items() if kind.kind in "iuf"}
    aside = [entry.column for entry in dict.fromkeys(entries) if entry.used_as == account.OBS and entry.name in numeric]
    if any(part.positions is not None for part in parts):
        table.obsm[keys.SPATIAL] = np.concatenate(
            [np.full((len(part.obs), 2), np.nan) if part.positions is None else part.positions for part in parts]
        )
    if all(part.outlines is not None for part in parts):
        table.obsm[keys.OUTLINE] = _stacked([part.outlines for part in parts]).set_axis(table.obs_names)
    log.info(
        "Read %s cells from %s (%s). Markers (%s): %s. Id: %s. Position: %s. Sample: %s. Other numbers: %s. "
        "%s says what became of each column.",
        f"{table.n_obs:,}",
        first.path.name if len(parts) == 1 else f"{len(parts)} files",
        first.format,
        listed(list(var[keys.MEASURE].unique())),
        listed(table.var_names, 120),
        *(first.taken[role] for role in ("id", "position", "sample")),
        listed(aside),
        named("ff.get.columns"),
    )
    return table


def _panels(parts: Sequence[Part]) -> list[dict[str, Marker]]:
    """Each file's markers under keys that PD-1 and pd1 share, unless one file has both."""
    counts = [Counter(marker_key(marker.name) for marker in part.markers) for part in parts]
    clashes = {key for count in counts for key, n in count.items() if n > 1}
    return [
        {m.name if marker_key(m.name) in clashes else marker_key(m.name): m for m in part.markers} for part in parts
    ]


def _stacked_values(columns: list[np.ndarray | None], parts: Sequence[Part]) -> np.ndarray:
    filled = [np.full(len(p.obs), np.nan, np.float32) if c is None else c for c, p in zip(columns, parts, strict=True)]
    return np.concatenate(filled) if len(filled) > 1 else filled[0]


def _settled(
    part: Part, panel: dict[str, Marker], verdicts: dict[str, Verdict], names: dict[str, str]
) -> list[account.Entry]:
    """A file's account, now that the values have been judged."""
    key_of = {marker.name: key for key, marker in panel.items()}
    return [
        account.Entry(entry.column, verdicts[key].use, names[key], verdicts[key].reason)
        if entry.used_as == account.MARKER and (key := key_of[entry.name]) in verdicts
        else entry
        for entry in part.account
    ]


def _check_panels(parts: Sequence[Part], panels: list[dict[str, Marker]]) -> None:
    """Refuse files with different markers."""
    spelling = panels[0]
    shared = [marker.name for key, marker in spelling.items() if all(key in panel for panel in panels)]
    for part, panel in zip(parts[1:], panels[1:], strict=True):
        lacks, adds = ([a[key].name for key in a if key not in b] for a, b in ((spelling, panel), (panel, spelling)))
        if lacks or adds:
            raise ValueError(
                f"The files have different panels. Compared with {parts[0].path}, {part.path} lacks {listed(lacks)} "
                f"and adds {listed(adds)}. "
                f"Read them one by one, or only what they share with {named('markers', shared)}."
            )
        if other := [key for key in panel if panel[key].measure != spelling[key].measure]:
            raise ValueError(
                f"{panel[other[0]].name} is measured as {panel[other[0]].measure!r} in {part.path}, but as "
                f"{spelling[other[0]].measure!r} in {parts[0].path}. "
                f"Choose one with {named('compartment')} and {named('statistic')}."
            )


def _tell_images_apart(parts: Sequence[Part]) -> None:
    """Where files use the same names for different images or cores, put the files' own names in front."""
    if len(parts) == 1:
        return
    cells = pd.concat([part.obs[[keys.IMAGE, keys.CELL_ID]].astype(str) for part in parts])
    if cells.duplicated().any():
        for part, label in zip(parts, _file_labels([part.path for part in parts]), strict=True):
            named_by_file = part.taken["sample"] == "the file's name"
            for key in (keys.IMAGE, keys.SAMPLE):
                names = part.obs[key].cat
                part.obs[key] = names.rename_categories(
                    [label if named_by_file else f"{label}_{n}" for n in names.categories]
                )
        return
    pairs = {
        pair for part in parts for pair in part.obs[[keys.IMAGE, keys.SAMPLE]].drop_duplicates().itertuples(index=False)
    }
    if max(Counter(sample for _, sample in pairs).values()) > 1:
        for part in (part for part in parts if part.has_cores and len(part.obs[keys.IMAGE].cat.categories) == 1):
            image, names = part.obs[keys.IMAGE].iloc[0], part.obs[keys.SAMPLE].cat
            part.obs[keys.SAMPLE] = names.rename_categories(
                [n if n == image else f"{image}_{n}" for n in names.categories]
            )


def _file_labels(paths: list[Path]) -> list[str]:
    """The shortest names that tell files apart: their own, their folders', or their paths."""
    paths = [path.absolute() for path in paths]
    root = os.path.commonpath([path.parent for path in paths])
    for labels in ([path.name.partition(".")[0] for path in paths], [path.parent.name for path in paths]):
        if len(set(labels)) == len(paths):
            return labels
    return ["_".join(path.relative_to(root).parts) for path in paths]


def _stacked(frames: Sequence[pd.DataFrame]) -> pd.DataFrame:
    if len(frames) == 1:
        return frames[0]
    joined = pd.concat(frames, ignore_index=True)
    for name in joined:
        if name == keys.CELL_ID:
            joined[name] = joined[name] if joined[name].dtype.kind == "i" else joined[name].astype(str)
        elif joined[name].dtype.kind not in "biuf":
            joined[name] = _obs.as_names(joined[name])
    return joined


def _matrix(values: list[np.ndarray]) -> np.ndarray:
    matrix = np.empty((len(values[0]), len(values)), np.float32)
    with np.errstate(over="ignore"):
        for start in range(0, len(matrix), 8192):  # in blocks that fit the cache
            matrix[start : start + 8192] = np.array([column[start : start + 8192] for column in values]).T
    return matrix


def _cell_names(parts: Sequence[Part], obs: pd.DataFrame) -> pd.Index:
    if all(part.names is not None for part in parts):  # our own CSV
        names = pd.Index(pd.concat([part.names for part in parts]).astype(str)).rename(None)
        if names.is_unique:
            return names
    image, ids = (numbers.as_arrow(obs[key]) for key in (keys.IMAGE, keys.CELL_ID))
    return pd.Index(pc.binary_join_element_wise(image, ids, pa.scalar("_", pa.large_string())).to_pandas())
