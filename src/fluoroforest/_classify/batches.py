"""Another batch of samples: joining it to a study that has labels and results, and giving it the next rounds."""

from collections.abc import Mapping
from typing import Any

import anndata
import numpy as np
import pandas as pd
from anndata import AnnData

from .._cells import obs
from .._cells.colors import store_categories, stored_colors, type_colors
from .._cells.matrix import marker_values, raw_layer, stored_matrix
from .._cells.stains import decide, decisions
from .._labels.label_set import LabelSet
from .._tissue import image_links
from .._utils import keys
from .._utils.messages import listed, log, named
from .normalization import by_name
from .panels import matched_names

_CELLS_TO_COMPARE = 200
# A new sample has caught up once it has this many labels, or as many as the earlier ones have each.
_LABELS_PER_SAMPLE = 50


def joined(study: AnnData, new: AnnData, rename: Mapping[str, str] | None, library_key: str | None) -> AnnData:
    """The raw values of both, with all that the study holds. None of its cells, samples or images changes its name."""
    for table in (study, new):
        obs.check_unique_cells(table)
    if not new.n_obs:
        raise ValueError("There are no cells to add.")
    earlier, samples = _batch_numbers(study), library_key or keys.SAMPLE
    first = _part(study, stored_matrix(study, raw_layer(study)), study.var)
    second = _part(new, _in_panel(new, list(study.var_names), rename), study.var)
    _refuse_repeats(first, second)
    first.obs[keys.ADDED], second.obs[keys.ADDED] = earlier, earlier.max(initial=0) + np.int16(1)
    name = f"batch{earlier.max(initial=0) + 2}"
    first.obs[samples] = first.obs[samples] if samples in first.obs else obs.samples(first, library_key)
    if samples not in second.obs:
        second.obs[samples] = second.obs.get(keys.SAMPLE, name)

    columns = [
        column for column in {samples, keys.SAMPLE, keys.IMAGE, keys.SLIDE} if column in {*first.obs} & {*second.obs}
    ]
    has_clash = any(
        obs.as_names(second.obs[c]).categories.isin(obs.as_names(first.obs[c]).categories).any() for c in columns
    )
    prefix = f"{name}_" * has_clash
    if has_clash:
        log.info(f"The study has samples of the same names, so those of the new ones begin with {prefix}.")
    for column in columns:
        second.obs[column] = obs.as_names(second.obs[column]).rename_categories(lambda old: prefix + old)
        first.obs[column] = obs.as_names(first.obs[column])
    if has_clash or second.obs_names.isin(first.obs_names).any():
        second.obs_names = f"{name}_" + second.obs_names
        for frame in (part for part in second.obsm.values() if isinstance(part, pd.DataFrame)):
            frame.index = second.obs_names

    both = anndata.concat([first, second], join="outer")
    both.var, both.uns = study.var.copy(), {key: value for key, value in study.uns.items() if key != keys.NORMALIZE}
    both.layers.update(anndata.concat([_other_layers(study, first), _other_layers(new, second)]).layers)
    for column in study.obs:
        if colors := stored_colors(study, column):
            values = obs.as_names(both.obs[column])
            store_categories(both, column, values, type_colors(study, values.categories) | colors)
    _link_images(both, new, prefix)
    decide(both, {(prefix + sample, marker): verdict for (sample, marker), verdict in decisions(new).items()})
    return both


def behind(labels: LabelSet, samples: np.ndarray) -> np.ndarray | None:
    """The cells of the newest batch, while its samples have fewer labels than the earlier ones."""
    if keys.ADDED not in labels.table.obs:
        return None
    numbers = _batch_numbers(labels.table)
    is_new, asked = numbers == numbers.max(initial=0), (labels.answered | labels.sampled) & ~labels.audit
    if is_new.all():
        return None
    now, before = ((asked & part).sum() / np.count_nonzero(np.bincount(samples[part])) for part in (is_new, ~is_new))
    return is_new if now < min(before, _LABELS_PER_SAMPLE) else None


def _batch_numbers(table: AnnData) -> np.ndarray:
    return pd.to_numeric(table.obs.get(keys.ADDED, pd.Series(0, table.obs_names))).fillna(0).to_numpy(np.int16)


def _part(table: AnnData, values: Any, var: pd.DataFrame) -> AnnData:
    obsm = {key: part.copy() for key, part in table.obsm.items() if key != keys.PCA}
    return AnnData(values, table.obs.copy(), var[[]], obsm=obsm)


def _other_layers(table: AnnData, part: AnnData) -> AnnData:
    """The user's own layers, where the markers are the study's."""
    same = table.var_names.equals(part.var_names)
    layers = {key: layer for key, layer in table.layers.items() if key not in (None, keys.RAW) and same}
    return AnnData(obs=part.obs[[]], var=part.var, layers=layers)


def _in_panel(new: AnnData, markers: list[str], rename: Mapping[str, str] | None) -> Any:
    """The raw values of the new cells, in the study's markers."""
    present, layer = list(map(str, new.var_names)), raw_layer(new)
    wanted = matched_names(markers, present, rename)
    if wanted == present:
        return stored_matrix(new, layer)
    shared = [name for name in wanted if name in present]
    if 2 * len(shared) < len(markers):
        raise ValueError(
            f"The new cells lack most of the study's markers: {listed([m for m in wanted if m not in shared])}. "
            f"They have {listed(present, 60)}. Match other names with {named('rename')}."
        )
    if extra := [name for name in present if name not in wanted]:
        log.info(f"Left out the markers that only the new cells have: {listed(extra)}.")
    return by_name(marker_values(new, shared, layer), shared, wanted, np.nan)


def _refuse_repeats(first: AnnData, second: AnnData) -> None:
    """A cell that is there under its own name or a prefixed one, with the same values."""
    rows = np.unique(np.linspace(0, second.n_obs - 1, _CELLS_TO_COMPARE).astype(int))
    markers = list(first.var_names)
    for prefix in ("", *(f"batch{number + 1}_" for number in np.unique(_batch_numbers(first)) if number)):
        places = first.obs_names.get_indexer(prefix + second.obs_names[rows])
        old, new = (
            marker_values(first, markers, None, places[places >= 0]),
            marker_values(second, markers, None, rows[places >= 0]),
        )
        same = ((old == new) | np.isnan(new)).all(axis=1) & ((np.abs(new) > 0).sum(axis=1) > 1)
        if same.any():
            repeated = obs.samples(first)[places[places >= 0][same]].unique()
            raise ValueError(f"The study already has cells of {listed(repeated)}. Add only the new samples.")


def _link_images(both: AnnData, new: AnnData, prefix: str) -> None:
    image_links.extend(both, new, prefix)
    if (link := both.uns.get(keys.LINK)) is not None:
        regions = both.obs[link["region_key"]]
        if prefix or regions.isna().any():
            del both.uns[keys.LINK]
        else:
            both.uns[keys.LINK] = {**link, "region": list(obs.as_names(regions).categories)}
