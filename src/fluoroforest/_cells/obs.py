"""Reading what a table knows about its cells: samples, quality and positions."""

from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from .._utils import keys, placeholders
from .._utils.messages import listed, named

_NO_NAMES = pd.CategoricalDtype(pd.Index([], dtype=object))


def column(table: AnnData, name: str, argument: str) -> pd.Series:
    """The ``obs`` column that the user named through `argument`."""
    if name not in table.obs:
        raise ValueError(
            f"{named(argument, name)} is not a column of obs. The columns are {listed(table.obs.columns)}."
        )
    return table.obs[name]


def check_unique_cells(table: AnnData) -> None:
    """Refuse repeated cell names, by which labels could land on the wrong cell."""
    if not table.obs_names.is_unique:
        repeated = table.obs_names[table.obs_names.duplicated()].unique()
        raise ValueError(
            f"Cell ids must be unique, but obs_names has duplicates: {listed(repeated, 5)}. "
            "Join tables with anndata.concat(..., index_unique='-'), or call obs_names_make_unique()."
        )


def name_hashes(table: AnnData, rows: np.ndarray | None = None) -> np.ndarray:
    """A well-mixed 64-bit hash of the name of every cell, or of those in `rows`."""
    names = table.obs_names if rows is None else table.obs_names[rows]
    # In parts, since ten million Python strings at once would take more memory than their markers.
    hashes = np.empty(len(names), dtype=np.uint64)
    for part in (slice(start, start + 10_000) for start in range(0, len(names), 10_000)):
        hashes[part] = pd.util.hash_array(names[part].to_numpy(dtype=object), categorize=False)
    return hashes


def rows_of(table: AnnData, cells: Any | None) -> np.ndarray:
    """The rows that the user chose as ``cells``: by name, by number, or with a boolean for each. None is all."""
    everyone = np.arange(table.n_obs)
    chosen = everyone if cells is None else np.atleast_1d(np.asarray(cells))
    if chosen.dtype == bool:
        if len(chosen) != table.n_obs:
            raise ValueError(f"cells has {len(chosen):,} booleans, but the table has {table.n_obs:,} cells.")
        if isinstance(cells, pd.Series) and not cells.index.equals(table.obs_names) and cells.index.is_unique:
            by_name = cells.index.get_indexer(table.obs_names)
            chosen = chosen[by_name] if (by_name >= 0).all() else chosen
        chosen = everyone[chosen]
    if not len(chosen):
        raise ValueError("No cells are chosen. Give their names or rows, or leave cells= out for all.")
    if chosen.dtype.kind in "iu":
        rows = np.where((chosen >= 0) & (chosen < table.n_obs), chosen.astype(np.int64), -1)
    else:
        check_unique_cells(table)
        rows = table.obs_names.get_indexer(chosen)
    if (rows < 0).any():
        raise ValueError(f"These cells are not in the table: {listed(chosen[rows < 0], 5)}. Give obs_names or rows.")
    return rows


def excluded(table: AnnData) -> np.ndarray:
    """Which cells a person ruled out."""
    if keys.QC not in table.obs:
        return np.zeros(table.n_obs, dtype=bool)
    return (table.obs[keys.QC] == keys.EXCLUDED).to_numpy(dtype=bool, na_value=False, copy=True)


def qc_reasons(table: AnnData) -> pd.Categorical:
    """Why each cell is not offered for labelling; missing where it is."""
    if keys.QC in table.obs:
        return as_names(table.obs[keys.QC])
    return no_names(table.n_obs)


def counted(table: AnnData, key: str) -> np.ndarray:
    """Which objects are in a denominator: those that are neither excluded nor answered "Not a cell"."""
    answers = table.obs.get(keys.cell_type(key))
    return ~excluded(table) & (True if answers is None else ~answers.isin([keys.NOT_A_CELL]).to_numpy())


def survey(table: AnnData, most: int = 20_000, rng: np.random.Generator | int = 0) -> np.ndarray:
    """The rows, in order, of at most `most` random cells that are not excluded: enough to describe the tissue."""
    rows = np.flatnonzero(~excluded(table))
    return rows if len(rows) <= most else np.sort(np.random.default_rng(rng).choice(rows, most, replace=False))


def names_of(values: pd.Categorical) -> list[str | None]:
    """Categories as a list, with None where they are missing."""
    return [value if isinstance(value, str) else None for value in values]


def no_names(n_cells: int) -> pd.Categorical:
    """A column in which every cell's name is missing."""
    return pd.Categorical.from_codes(np.full(n_cells, -1, np.int8), dtype=_NO_NAMES, validate=False)


def as_names(values: pd.Series) -> pd.Categorical:
    """Any column as trimmed text with no unused category. Blanks are missing, and ``1.0`` is ``"1"``."""
    is_categorical = isinstance(values, pd.Series) and isinstance(values.dtype, pd.CategoricalDtype)
    given = values.array if is_categorical else pd.Categorical(values)
    used, categories = _used(given), given.categories.tolist()
    texts = [str(int(v) if isinstance(v, float) and v.is_integer() else v).strip() for v in categories]
    # The viewer reads its own tidy columns dozens of times for each answer.
    if texts == categories and all(texts) and used.all() and given.categories.dtype == object and not given.ordered:
        return given.copy()
    names = pd.Index(dict.fromkeys(t for t, is_used in zip(texts, used, strict=True) if t and is_used), dtype=object)
    recode = np.append(names.get_indexer(pd.Index(texts, dtype=object)), -1).astype(given.codes.dtype)
    codes = given.codes.copy() if len(names) == len(texts) else recode[given.codes]
    return pd.Categorical.from_codes(codes, categories=names, validate=False)


def _used(values: pd.Categorical) -> np.ndarray:
    """Which categories occur. A few of the cells usually show that all do."""
    for codes in (values.codes[:: len(values) // 10_000 + 1], values.codes):
        used = np.bincount(codes[codes >= 0], minlength=len(values.categories)) > 0
        if used.all():
            break
    return used


def groups(table: AnnData, name: str, argument: str) -> pd.Categorical:
    """The group of every cell, by the ``obs`` column `name`. Cells without one form a group of their own."""
    found = as_names(column(table, name, argument))
    if (found.codes < 0).any():
        found = found.set_categories(found.categories.union(["NA"], sort=False)).fillna("NA")
    return found


def samples(table: AnnData, library_key: str | None = None) -> pd.Categorical:
    """The sample of every cell: `library_key`, else ``obs["sample"]``, else one for all."""
    if library_key is None and keys.SAMPLE not in table.obs:
        return pd.Categorical.from_codes(np.zeros(table.n_obs, dtype=np.int8), categories=pd.Index(["all"]))
    return groups(table, library_key or keys.SAMPLE, "library_key")


def as_labels(values: pd.Series) -> pd.Categorical:
    """Any column as names of types, with placeholders as what they stand for: Unknown, or no label."""
    found = as_names(values)
    meant = placeholders.meanings(list(found.categories))
    return as_names(pd.Series(found).map(lambda n: meant.get(n, n) or "", na_action="ignore")) if meant else found


def positions(table: AnnData) -> np.ndarray:
    """The x and y of every cell, in the table's own unit."""
    if keys.SPATIAL not in table.obsm:
        raise ValueError(f"This table has no positions. Put each cell's x and y in obsm[{keys.SPATIAL!r}].")
    xy = np.asarray(table.obsm[keys.SPATIAL], dtype=float)[:, :2]
    # spatialdata-io copies steinbock's centroid as it is, with the row first.
    row_first = "centroid-0" in table.obs and np.array_equal(table.obs["centroid-0"], xy[:, 0])
    return xy[:, ::-1] if row_first else xy


def positions_or_nan(table: AnnData) -> np.ndarray:
    """The x and y of every cell; NaN in a table that has none."""
    return positions(table) if keys.SPATIAL in table.obsm else np.full((table.n_obs, 2), np.nan)


def frames(table: AnnData, located: pd.DataFrame | None = None) -> pd.Categorical:
    """The image of each cell, else its sample. Positions can be compared only within one."""
    if located is not None and located["image"].notna().all():
        return as_names(located["image"])
    linked = table.uns.get(keys.LINK, {}).get("region_key")
    name = next((name for name in (keys.IMAGE, keys.SAMPLE, linked) if name and name in table.obs), None)
    return samples(table, name)


def image_column(table: AnnData) -> str | None:
    """The ``obs`` column that best names each cell's image."""
    return next((name for name in (keys.SLIDE, keys.IMAGE, keys.SAMPLE) if name in table.obs), None)


def in_microns(table: AnnData) -> np.ndarray:
    """Which cells have their position in µm."""
    if keys.SPATIAL_UNIT not in table.obs:
        return np.zeros(table.n_obs, dtype=bool)
    return table.obs[keys.SPATIAL_UNIT].isin([keys.MICRONS]).to_numpy()
