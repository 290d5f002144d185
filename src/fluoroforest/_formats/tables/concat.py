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
from ..._utils.messages import listed, log, named
from .. import numbers
from . import column_names
from .read_file import Part

_ENOUGH_CELLS = 10


def assemble(parts: Sequence[Part]) -> AnnData:
    """Join the parts in order, and log what was taken for what. Their marker values are used up."""
    first = parts[0]
    _check_panels(parts)
    _tell_images_apart(parts)
    obs = _stacked([part.obs for part in parts])
    by_name = [dict(zip((m.name for m in part.markers), part.values, strict=True)) for part in parts]
    values = {name: np.concatenate([own[name] for own in by_name]) for name in by_name[0]} if parts[1:] else by_name[0]
    del by_name
    for part in parts:
        part.values.clear()

    metadata = _metadata(values, [marker.name for marker in first.markers if marker.in_doubt], obs[keys.SAMPLE])
    for name in metadata:
        column = values.pop(name)
        obs[column_names.obs_key(name)] = column.astype(np.int64) if (column % 1 == 0).all() else column
    if not values:
        raise ValueError(
            f"{first.path} has no marker intensities: {listed(metadata)} look like metadata. "
            f"If they are markers, name them with {named('markers')}."
        )
    kept = [
        (marker, header) for marker, header in zip(first.markers, first.headers, strict=True) if marker.name in values
    ]
    var = pd.DataFrame(
        {keys.MEASURE: pd.Categorical([m.measure for m, _ in kept]), keys.SOURCE_COLUMN: [h for _, h in kept]},
        index=list(values),
    )
    obs.index = _cell_names(parts, obs)
    matrix = _matrix(list(values.values()))
    del values
    pa.default_memory_pool().release_unused()
    table = AnnData(matrix, obs=obs, var=var)
    if any(part.positions is not None for part in parts):
        table.obsm[keys.SPATIAL] = np.concatenate(
            [np.full((len(part.obs), 2), np.nan) if part.positions is None else part.positions for part in parts]
        )
    if all(part.outlines is not None for part in parts):
        table.obsm[keys.OUTLINE] = _stacked([part.outlines for part in parts]).set_axis(table.obs_names)
    log.info(
        "Read %s cells from %s (%s). Markers (%s): %s. Id: %s. Position: %s. Sample: %s.%s",
        f"{table.n_obs:,}",
        first.path.name if len(parts) == 1 else f"{len(parts)} files",
        first.format,
        listed(list(var[keys.MEASURE].unique())),
        listed(table.var_names, 120),
        *(first.taken[role] for role in ("id", "position", "sample")),
        f" Taken for metadata by their values: {listed(metadata, 30)}." if metadata else "",
    )
    return table


def _check_panels(parts: Sequence[Part]) -> None:
    """Refuse files with different markers. Case does not count: the first file's spelling is kept."""
    spelling = {marker.name.casefold(): marker for marker in parts[0].markers}
    panels = [{marker.name.casefold(): marker for marker in part.markers} for part in parts]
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
        part.markers = [spelling[marker.name.casefold()] for marker in part.markers]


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


def _metadata(values: dict[str, np.ndarray], in_doubt: list[str], samples: pd.Series) -> list[str]:
    """Those of the columns `in_doubt` whose values are not those of intensities."""
    if len(samples) < _ENOUGH_CELLS or not in_doubt:
        return []
    signal = {name: column for name, column in values.items() if np.nan_to_num(column).any()}
    whole = {name for name, column in signal.items() if _is_whole(column[:99]) and _is_whole(column)}
    sure = [name for name in signal if name not in in_doubt or column_names.surely_marker(name)] or list(signal)
    are_counts = len(whole.intersection(sure)) > 0.7 * len(sure)
    variety = {name: len(np.unique(column[:: len(column) // 5000 + 1])) for name, column in signal.items()}
    usual_variety = np.median([variety[name] for name in sure] or 0)
    _, leaders, sample_of = np.unique(samples.cat.codes, return_index=True, return_inverse=True)

    def is_metadata(name: str) -> bool:
        column = signal[name]
        if name in whole and (not are_counts or (np.diff(column) == 1).mean() > 0.9):
            return True
        is_code = variety[name] <= (30 if name in whole else 10) and 5 * variety[name] < usual_variety
        if is_code and ((np.nan_to_num(column) == 0).mean() <= 0.8 or name.endswith(("+", "-"))):  # else a rare marker
            return True
        return len(leaders) <= len(column) / 5 and np.array_equal(column, column[leaders][sample_of], equal_nan=True)

    return [name for name in in_doubt if name in signal and not column_names.surely_marker(name) and is_metadata(name)]


def _is_whole(values: np.ndarray) -> bool:
    return np.array_equal(values, np.round(values), equal_nan=True)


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
