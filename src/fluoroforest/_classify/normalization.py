"""What `pp.normalize` leaves in a table, and how the values that a model sees follow from it."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from .._cells import obs
from .._cells.matrix import marker_values
from .._learning import serialize
from .._learning.batch_alignment import Reference, unchanged
from .._learning.scale_check import looks_centred
from .._learning.scaling import Scaler, moments
from .._learning.selection import turns
from .._learning.sparse_alignment import SparseReference
from .._utils import keys

FORMAT_VERSION = 2

_CELLS_FOR_POOLED_STATISTICS = 30_000
_CELLS_PER_BATCH = 600


@dataclass(frozen=True)
class Normalization:
    """A recipe, with what it was told about each batch."""

    recipe: Scaler
    batch_key: str | None
    batches: list[str]
    staining: np.ndarray
    """Batches × (gain, stretch) × markers."""
    sketch: np.ndarray
    """Raw values of some cells of each batch. With them any model finds the same staining in any subset."""
    sketch_batch: np.ndarray

    def staining_for(self, recipe: Scaler) -> np.ndarray:
        """The staining that aligns these batches to the reference of `recipe`, which may be another table's."""
        if _levels(self.recipe) == _levels(recipe):
            return by_name(self.staining, self.recipe.markers, recipe.markers, 1)
        by_batch = split_batches(self.sketch, self.sketch_batch, len(self.batches))
        return estimate_staining(recipe, by_batch, self.recipe.markers)

    def select(self, markers: list[str]) -> Normalization:
        """What it says of some of its markers."""
        staining, sketch = (by_name(part, self.recipe.markers, markers, 1) for part in (self.staining, self.sketch))
        return replace(self, recipe=self.recipe.select(markers), staining=staining, sketch=sketch)

    def output_was_changed(self, raw: np.ndarray, values: np.ndarray) -> bool:
        """Whether some cells still have the `raw` values of the sketch, but no longer the `values` made from them."""
        known, found = (pd.util.hash_pandas_object(pd.DataFrame(cells), index=False) for cells in (self.sketch, raw))
        known = known.drop_duplicates(keep=False)
        places = pd.Index(known).get_indexer(pd.Index(found))
        # Cells with hardly any signal can share their values with a cell of another batch.
        same = (places >= 0) & (np.count_nonzero(raw, axis=1) > 1)
        made = self.recipe.apply(raw[same], self.staining, self.sketch_batch[known.index[places[same]]])
        is_kept = np.isclose(made, values[same], atol=1e-3, equal_nan=True) | (raw[same] == values[same])
        return not is_kept.all()

    def to_uns(self) -> dict[str, Any]:
        """The form that is kept in ``uns``."""
        return serialize.flatten(self, FORMAT_VERSION)


def stored_normalization(table: AnnData) -> Normalization | None:
    """How the table was normalised, if it was."""
    if keys.NORMALIZE not in table.uns or keys.RAW not in table.layers:
        return None
    try:
        return serialize.restore(Normalization, table.uns[keys.NORMALIZE], FORMAT_VERSION)
    except (KeyError, ValueError, TypeError) as error:
        raise ValueError(f"uns[{keys.NORMALIZE!r}] cannot be read: {error}.") from error


def check_x_is_unchanged(table: AnnData, way_out: str) -> None:
    """Refuse to normalise again what another tool has corrected since, which the raw layer would not bring back."""
    stored = stored_normalization(table)
    if stored is None or table.X is None or not (shared := [m for m in table.var_names if m in stored.recipe.markers]):
        return
    _, rows = draw(table, batches_of(table, None, stored.batch_key if stored.batch_key in table.obs else None).codes)
    if stored.select(shared).output_was_changed(
        *(marker_values(table, shared, part, rows) for part in (keys.RAW, None))
    ):
        raise ValueError(
            "X has been changed since it was normalised, as by scanpy.pp.combat, and normalising again would discard "
            f"that. {way_out}"
        )


def batches_of(table: AnnData, library_key: str | None, batch_key: str | None) -> pd.Categorical:
    """The batch of every cell; the samples if there is no `batch_key`."""
    return obs.samples(table, library_key) if batch_key is None else obs.groups(table, batch_key, "batch_key")


def is_transformed(table: AnnData, cells: np.ndarray, layer: str | None) -> bool:
    """Whether the user has already put values on a log or standard scale."""
    stored = stored_normalization(table) if layer == keys.RAW else None
    was_logged = stored is not None and stored.recipe.transform == "none" and keys.LOG1P in table.uns
    return looks_centred(cells) or is_logged(table, layer) or was_logged


def is_logged(table: AnnData, layer: str | None) -> bool:
    """Whether scanpy has noted that it took the logarithm of these values."""
    return keys.LOG1P in table.uns and layer is None


def plain_recipe(table: AnnData, markers: list[str], values: np.ndarray, layer: str | None) -> Scaler:
    """Z-scores fitted to the `values` of some cells: of their asinh, unless they are transformed already."""
    recipe = Scaler.draft(markers, values, "none" if is_transformed(table, values, layer) else "asinh")
    return recipe.standardised(moments(recipe.apply(values)))


def draw(table: AnnData, batches: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Rows of cells that stand for the tissue, and of cells that stand for each batch. No excluded cell is drawn.

    The draw goes by the cells' names, so it does not depend on the order of rows or on the other batches.
    """
    included, luck = ~obs.excluded(table), obs.name_hashes(table)
    sizes = np.bincount(batches[included], minlength=int(batches.max(initial=0)) + 1)
    chance = np.maximum(
        2 * _CELLS_PER_BATCH / np.maximum(sizes, 1), 2 * _CELLS_FOR_POOLED_STATISTICS / max(included.sum().item(), 1)
    )
    rows = np.flatnonzero(included & (luck < (chance * 2.0**64)[batches]))
    rows = rows[np.argsort(luck[rows])]
    return rows[:_CELLS_FOR_POOLED_STATISTICS], rows[turns(batches[rows], np.arange(len(rows))) < _CELLS_PER_BATCH]


def split_batches(cells: np.ndarray, batches: np.ndarray, n_batches: int) -> list[np.ndarray]:
    """The cells of each batch, in their order."""
    ends = np.cumsum(np.bincount(batches, minlength=n_batches))
    return np.split(cells[np.argsort(batches, kind="stable")], ends[:-1])


def with_references(recipe: Scaler, by_batch: list[np.ndarray], stains: list[str]) -> Scaler:
    """The recipe, made to align the markers `stains` to the batches, given the raw values of some cells of each."""
    if not stains:
        return recipe
    by_batch = [by_name(cells, recipe.markers, stains, np.nan) for cells in by_batch]
    dense = Reference.fit(stains, by_batch)
    rest = [name for name in stains if dense is None or name not in dense.markers]
    sparse = SparseReference.fit(rest, [by_name(cells, stains, rest, np.nan) for cells in by_batch])
    return replace(recipe, reference=dense, sparse_reference=sparse)


def estimate_staining(recipe: Scaler, by_batch: list[np.ndarray], markers: list[str]) -> np.ndarray:
    """The staining of the recipe's markers, from the raw values of `markers` in some cells of each batch."""
    result = unchanged(len(by_batch), len(recipe.markers))
    for reference in recipe.references:
        staining = reference.staining([by_name(cells, markers, reference.markers, np.nan) for cells in by_batch])
        result *= by_name(staining, reference.markers, recipe.markers, 1)
    return result


def staining_in(
    table: AnnData, recipe: Scaler, layer: str | None, library_key: str | None = None, batch_key: str | None = None
) -> tuple[pd.Categorical, np.ndarray]:
    """The batch of every cell, and the staining of each that aligns the table to the recipe's reference."""
    stored = stored_normalization(table) if layer == keys.RAW else None
    if batch_key is None and stored is not None and stored.batch_key in table.obs:
        batch_key = stored.batch_key
    batches = batches_of(table, library_key, batch_key)
    staining = unchanged(len(batches.categories), len(recipe.markers))
    if not recipe.references:
        return batches, staining

    known = np.full(len(staining), -1)
    if (
        stored is not None
        and stored.batch_key == (batch_key or stored.batch_key)
        and set(recipe.markers) & set(table.var_names) <= set(stored.recipe.markers)
    ):
        known = pd.Index(stored.batches).get_indexer(batches.categories)
        staining[known >= 0] = stored.staining_for(recipe)[known[known >= 0]]
    if (known < 0).any():
        markers = [name for reference in recipe.references for name in reference.markers if name in table.var_names]
        _, rows = draw(table, batches.codes)
        by_batch = split_batches(marker_values(table, markers, layer, rows), batches.codes[rows], len(staining))
        staining[known < 0] = estimate_staining(recipe, by_batch, markers)[known < 0]
    return batches, staining


def _levels(recipe: Scaler) -> list[bytes]:
    """What tells the references of two recipes apart."""
    return [(r.means if isinstance(r, Reference) else r.levels).tobytes() for r in recipe.references]


def by_name(values: np.ndarray, names: list[str], wanted: list[str], missing: float) -> np.ndarray:
    """The `wanted` columns of values whose last axis is `names`, with `missing` for those that it lacks."""
    padded = np.concatenate([values, np.full((*values.shape[:-1], 1), missing, dtype=np.float32)], axis=-1)
    columns = {name: i for i, name in enumerate(names)}
    return padded[..., [columns.get(name, -1) for name in wanted]]
