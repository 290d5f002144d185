"""Keeping what is known of cells when their table is made again."""

import json

import numpy as np
import pandas as pd
from anndata import AnnData

from .._cells.kinds import kinds
from .._cells.results import model_keys, record
from .._utils import keys
from .._utils.messages import listed, log, named

MEASURED_COLUMNS = (keys.IMAGE, keys.CELL_ID, keys.AREA, keys.SPATIAL_UNIT, keys.REGION, keys.OBJECT)
_MEASURED_UNS = (keys.NORMALIZE, keys.QUANTIFY, keys.IMAGES, keys.IMAGE_SHAPES, keys.LINK)


def carry_over(old: AnnData, old_places: pd.DataFrame, new: AnnData, new_ids: np.ndarray, decided: np.ndarray) -> None:
    """Give the cells of `new` what `old` knows of them. Refuse if a `decided` cell of `old` is not among them.

    `old_places` is from ``locate_cells``, and `new_ids` has each new cell's id in its mask.
    """
    source = _same_cells(old, old_places, new, new_ids)
    lost = decided.copy()
    lost[source[source >= 0]] = False
    if lost.any():
        raise ValueError(
            f"{lost.sum():,} labelled or excluded cells are gone from the masks or have changed: "
            f"{listed(old.obs_names[lost], 5)}. Measuring again would lose their labels. Keep this table and write "
            f"the new one under another {named('table_key')}, then move the labels with ff.pp.add_labels(..., "
            "by='position')."
        )
    matched = source >= 0
    kept, complete = old[source[matched]], bool(matched.all())  # a view, which drops unused types with their colours
    outputs = [] if complete else _model_outputs(old)
    known = kept.obs.drop(columns=[*MEASURED_COLUMNS, *outputs], errors="ignore").set_axis(np.flatnonzero(matched))
    _keep_identities(kept, new, matched)
    for name, values in known.reindex(range(new.n_obs)).set_axis(new.obs_names).items():
        new.obs[name] = _completed(values, old.obs[name].dtype, new.obs.get(name))
    new.uns |= {key: value for key, value in kept.uns.items() if key not in _MEASURED_UNS}
    layers = [key for key in old.layers if key not in (None, keys.RAW)]
    if complete:
        new.obsm.update({key: kept.obsm[key].copy() for key in old.obsm if key != keys.SPATIAL})
        new.obsp.update({key: kept.obsp[key].copy() for key in old.obsp})
        if old.var_names.equals(new.var_names):
            new.layers.update({key: kept.layers[key].copy() for key in layers})
    else:  # calls and scores for some of the cells would pass for the whole
        for key in model_keys(old):
            new.uns[key] = {f: v for f, v in record(old, key).items() if f in (keys.VERSION, keys.PARAMS)}
            new.uns.pop(keys.stains(key), None)
    _carry_var(old, new)
    if codes := json.loads(old.uns.get(keys.QUANTIFY, "{}")).get(keys.TYPE_CODES):
        new.uns[keys.QUANTIFY] = json.dumps(json.loads(new.uns[keys.QUANTIFY]) | {keys.TYPE_CODES: codes})
    if gone := old.n_obs - kept.n_obs:
        log.info("%s cells of the earlier table are gone or changed, and their annotations with them.", f"{gone:,}")
    if unfit := [k for k in (*layers, *old.obsm, *old.obsp) if k not in (*new.layers, *new.obsm, *new.obsp)]:
        log.info("These arrays do not fit the new cells or columns, and were not kept: %s.", listed(unfit))
    if keys.NORMALIZE in old.uns:
        log.info("X holds raw means again. Run ff.pp.normalize to normalise them.")


def _same_cells(old: AnnData, places: pd.DataFrame, new: AnnData, new_ids: np.ndarray) -> np.ndarray:
    """The row of `old` for each row of `new`, or -1. An id alone proves nothing: another mask reuses it."""
    images = pd.Categorical(new.obs[keys.IMAGE])
    old_codes = pd.Categorical(places["image"]).set_categories(images.categories).codes
    before = pd.MultiIndex.from_arrays([old_codes, places["mask_id"].to_numpy()])
    rows = np.flatnonzero(~before.duplicated())
    source = np.append(rows, -1)[before[rows].get_indexer(pd.MultiIndex.from_arrays([images.codes, new_ids]))]
    found = np.flatnonzero(source >= 0)
    shift = np.hypot(*(places[["x", "y"]].to_numpy()[source[found]] - new.obsm[keys.SPATIAL][found]).T)
    area = new.obs[keys.AREA].to_numpy()[found]
    if keys.QUANTIFY in old.uns and keys.AREA in old.obs:
        same = (shift < 0.01) & (old.obs[keys.AREA].to_numpy()[source[found]] == area)
    else:  # other programs define centres and areas in their own ways
        same = shift <= 1 + np.sqrt(area / np.pi)
    source[found[~same]] = -1
    return source


def _keep_identities(kept: AnnData, new: AnnData, matched: np.ndarray) -> None:
    """Cells keep the names and ids by which journals and label files know them."""
    names = new.obs_names.to_numpy(dtype=object, copy=True)
    names[matched] = kept.obs_names
    names[~matched & pd.Index(names).duplicated(keep=False)] += "-new"
    new.obs_names = pd.Index(names, dtype=str)
    if keys.OBJECT in kept.obs and keys.CELL_ID in kept.obs:  # ids of another program's, which are not the mask's
        new.obs[keys.OBJECT], ids = new.obs[keys.CELL_ID], kept.obs[keys.CELL_ID].to_numpy()
        if not np.array_equal(ids, new.obs[keys.CELL_ID].to_numpy()[matched]):
            names[matched] = ids.astype(str)
            new.obs[keys.CELL_ID] = ids if matched.all() else names


def _completed(values: pd.Series, old_dtype: object, default: pd.Series | None) -> pd.Series:
    """An old column, with what it means to have no value filled in for new cells."""
    if not values.hasnans:
        return values
    if default is not None:
        return values.astype(object).fillna(default.astype(object)).astype("category")
    if values.name in (keys.SAMPLED, keys.AUDIT):
        return values.isin([True])
    if values.name == keys.ROUND:
        return values.fillna(0).astype(int)
    # Booleans or text mixed with NaN cannot be saved.
    return (
        values.astype("boolean" if pd.api.types.is_bool_dtype(old_dtype) else "category")
        if values.dtype == object
        else values
    )


def _carry_var(old: AnnData, new: AnnData) -> None:
    if not old.var_names.is_unique:
        return
    if new.var_names.isin(old.var_names).all():
        for name in old.var.columns.difference(new.var.columns):
            new.var[name] = old.var[name].reindex(new.var_names)
    if keys.KIND in old.var:
        new.var[keys.KIND] = old.var[keys.KIND].reindex(new.var_names)
        new.var[keys.KIND] = kinds(new)
    if keys.FEATURE in old.var:
        shared = new.var_names.intersection(old.var_names)
        new.var.loc[shared, keys.FEATURE] = ~old.var.loc[shared, keys.FEATURE].isin([False])


def _model_outputs(table: AnnData) -> list[str]:
    return [
        name
        for key in model_keys(table)
        for name in table.obs.columns
        if name in (keys.cell_type(key), keys.predicted(key), keys.confidence(key))
        or name in (keys.missing(key), keys.changed_from(key))
        or str(name).startswith(keys.probability("", key))
    ]
