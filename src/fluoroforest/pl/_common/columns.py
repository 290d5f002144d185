"""Choosing what a figure groups or colours the cells by, and in which colours."""

from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib.colors import to_hex
from natsort import natsorted

from ..._cells import obs, results
from ..._cells.colors import stored_colors, type_colors
from ..._cells.matrix import marker_values
from ..._labels import snapshots
from ..._labels.label_set import LabelSet
from ..._labels.type_tree import TypeTree
from ..._utils import keys
from ..._utils.messages import listed

MOST_GROUPS = 250


def default_column(table: AnnData, key: str) -> str | None:
    """The calls; before there are any, the types that came with the table, the clusters or the labels."""
    if key != keys.DEFAULT:
        return keys.cell_type(key)
    candidates = (keys.cell_type(key), keys.GIVEN_TYPE, keys.CLUSTER, keys.LABEL)
    return next((name for name in candidates if name in table.obs and table.obs[name].notna().any()), None)


def required_column(table: AnnData, name: str | None, key: str, argument: str) -> str:
    """The column that the user named, else the default one."""
    found = default_column(table, key) if name is None else name
    if found is None:
        raise ValueError(f"This table has no cell types yet. Run ff.tl.classify, or name a column with {argument}=.")
    return found


def categories(table: AnnData, name: str, key: str, argument: str, level: int | None = None) -> pd.Categorical:
    """An ``obs`` column as names, at a level of the tree of types, with Unknown last."""
    if not table.n_obs:
        raise ValueError("This table has no cells to draw.")
    is_calls = name == keys.cell_type(key)
    found = snapshots.calls(table, key) if is_calls else obs.as_names(obs.column(table, name, argument))
    if level is not None:
        found = TypeTree.of(table).recoded(found, level)
    if len(found.categories) > MOST_GROUPS:
        raise ValueError(
            f"obs[{name!r}] has {len(found.categories):,} different values, and a figure shows at most {MOST_GROUPS}. "
            f"Name a column of types, clusters or samples with {argument}=, or take a subset of the cells."
        )
    return found.reorder_categories(sorted(in_order(found.categories), key=lambda name: name == keys.UNKNOWN))


def in_order(names: Iterable[str]) -> list[str]:
    """The order that the user gave; or, if that is merely alphabetical, with core2 before core10."""
    names = list(names)
    return natsorted(names) if names == sorted(names) else names


def counted_categories(table: AnnData, name: str, key: str, argument: str, level: int | None = None) -> pd.Categorical:
    """As `categories`, but missing for excluded cells, which count in no figure."""
    found = categories(table, name, key, argument, level)
    codes = np.where(obs.excluded(table), -1, found.codes)
    if not (codes >= 0).any():
        raise ValueError(f"obs[{name!r}] is empty, or all its cells are excluded. Choose another with {argument}=.")
    return obs.as_names(pd.Series(pd.Categorical.from_codes(codes, dtype=found.dtype, validate=False)))


def unlabelled(table: AnnData, key: str) -> np.ndarray:
    """Which cells owe their call to the model. It is too sure of the others, having been told their answers."""
    label_key = results.load_params(table, key).get("predict", {}).get("label_key", keys.LABEL)
    labels = LabelSet.or_default(table, label_key, key)
    return ~labels.called & ~labels.excluded


def cell_values(
    table: AnnData, name: str, key: str, layer: str | None, level: int | None
) -> pd.Categorical | np.ndarray:
    """What ``color=`` names: a column of names, a column of numbers or a marker."""
    if name not in table.obs and name != keys.cell_type(key):
        if name not in table.var_names:
            raise ValueError(
                f"color={name!r} is neither a column of obs nor a marker. "
                f"The columns are {listed(table.obs.columns)}; the markers are {listed(table.var_names)}."
            )
        return marker_values(table, [name], layer)[:, 0]
    if name in table.obs and table.obs[name].dtype.kind in "iuf":
        return table.obs[name].to_numpy(dtype=np.float32, na_value=np.nan)
    return categories(table, name, key, "color", level)


def palette(table: AnnData, names: Iterable[str], key: str, column: str | None = None) -> dict[str, str]:
    """The colour of each name. A cell type has the same one in any column; other columns keep scanpy's."""
    names = list(dict.fromkeys(names))
    types = {*stored_colors(table, keys.LABEL), *stored_colors(table, keys.cell_type(key))} - {keys.UNKNOWN}
    own = stored_colors(table, column) if column and types.isdisjoint(names) else {}
    return {name: to_hex(own.get(name, color)) for name, color in type_colors(table, names, key).items()}


def chosen(wanted: str | Sequence[str] | None, names: Iterable[str], argument: str) -> list[str]:
    """The names that the user picked, in their order; all by default."""
    names = list(names)
    if wanted is None:
        return names
    picked = list(dict.fromkeys(str(name) for name in np.atleast_1d(np.asarray(wanted, dtype=object))))
    if not picked or not set(picked) <= set(names):
        absent = [name for name in picked if name not in names]
        raise ValueError(f"{argument}= names {listed(absent)}, but the choices are {listed(names, 40)}.")
    return picked


def heading(name: str, key: str) -> str:
    """What a column is called in a figure."""
    headings = {
        keys.cell_type(key): key.removeprefix(keys.state("")) if keys.cell_type(key) == key else "Cell type",
        keys.predicted(key): "Predicted type",
        keys.confidence(key): "Confidence",
        keys.GIVEN_TYPE: "Given type",
        keys.CLUSTER: "Cluster",
        keys.LABEL: "Label",
    }
    return headings.get(name, name)


def rows_by_group(groups: pd.Categorical) -> dict[str, np.ndarray]:
    """The positions of each group's cells."""
    order = np.argsort(groups.codes, kind="stable")
    ends = np.cumsum(np.bincount(groups.codes + 1, minlength=len(groups.categories) + 1))
    return dict(zip(groups.categories, np.split(order, ends[:-1])[1:], strict=True))


def cross_counts(rows: pd.Categorical, columns: pd.Categorical) -> pd.DataFrame:
    """How many cells have each pair of values."""
    shape = len(rows.categories) + 1, len(columns.categories) + 1
    pairs = (rows.codes.astype(np.intp) + 1) * shape[1] + columns.codes + 1
    counts = np.bincount(pairs, minlength=shape[0] * shape[1]).reshape(shape)[1:, 1:]
    return pd.DataFrame(counts, index=rows.categories, columns=columns.categories)


def sample_column(table: AnnData, library_key: str | None) -> str | None:
    """The column that tells pieces of tissue apart, if there is one. Images must never be drawn over each other."""
    return library_key or next((name for name in (keys.SAMPLE, keys.IMAGE) if name in table.obs), None)


def placed_samples(table: AnnData, library_key: str | None) -> list[str]:
    """The samples in which some cell has a position."""
    if keys.SPATIAL not in table.obsm:
        return []
    xy, samples = obs.positions(table), obs.samples(table, library_key)
    placed = np.bincount(samples.codes, np.isfinite(xy[:, 0] + xy[:, 1]), len(samples.categories)) > 0
    return in_order(samples.categories[placed])
