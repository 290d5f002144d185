"""From a table to the features that a model sees."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from anndata import AnnData

from .._cells import obs
from .._cells.matrix import marker_values
from .._cells.table import CellTable
from .._learning.debris import Debris
from .._learning.model import Model, fill_gaps
from .._learning.scaling import Scaler
from .._utils import keys
from .missing_markers import reference_of
from .normalization import by_name, is_logged, plain_recipe, staining_in, stored_normalization
from .stains import Stains

# So many cells stay in the processor's cache through all the steps of scaling.
_BLOCK = 2_048


@dataclass(frozen=True)
class Features:
    """A recipe bound to a table: where its input is, and the staining of the table's batches."""

    cells: CellTable
    recipe: Scaler
    layer: str | None
    batches: pd.Categorical
    staining: np.ndarray
    model: Model | None = None
    """The one that the recipe belongs to, unless it is yet to be trained."""

    @classmethod
    def to_train(cls, cells: CellTable) -> Features:
        """By the recipe of `pp.normalize` if the values still follow from it, else by one fitted to them."""
        table, markers, layer, rows = cells.table, cells.markers, cells.layer, obs.survey(cells.table)
        values = marker_values(table, markers, layer, rows)
        stored = stored_normalization(table)
        if stored is not None and set(markers) <= set(stored.recipe.markers):
            recipe = stored.recipe.select(markers)
            normalised = cls(cells, recipe, keys.RAW, *staining_in(table, recipe, keys.RAW))
            if np.allclose(normalised.scaled(rows), values, atol=1e-3, equal_nan=True):
                return normalised
        recipe = plain_recipe(table, markers, values, layer)
        return cls(cells, recipe, layer, *staining_in(table, recipe, layer))

    @classmethod
    def of_model(cls, cells: CellTable, model: Model) -> Features:
        """By the model's recipe, if the table is on its scale. Markers that it lacks are missing measurements."""
        table, layer = cells.table, cells.layer
        if layer is None and model.source is not None and model.source in table.layers:
            layer = model.source
        values = _values(table, model.markers, layer, obs.survey(table))
        if problem := model.recipe.mismatch(values, is_logged(table, layer)):
            raise ValueError(
                f"The values in {'X' if layer is None else f'the layer {layer}'} are on another scale than the "
                f"model's: {problem}. Name a layer with the same kind of values, convert them, or train on this data."
            )
        batches, staining = staining_in(table, model.recipe, layer, cells.library_key, cells.batch_key)
        return cls(cells, model.recipe, layer, batches, staining, model)

    @property
    def table(self) -> AnnData:
        """The table itself."""
        return self.cells.table

    @property
    def source(self) -> str | None:
        """Where a model should look for its input. Without a raw layer ``X`` is raw, and `normalize` would move it."""
        return keys.RAW if self.layer is None and keys.RAW not in self.table.layers else self.layer

    @property
    def heeds_stains(self) -> bool:
        """Whether the check acts by itself. A model of format 1 gives the calls that it always gave."""
        return self.model is None or self.model.stain_reference is not None

    @cached_property
    def stains(self) -> Stains:
        """Whether each marker worked in each sample."""
        trained_in = None if self.model is None else reference_of(self.model)
        return Stains.check(self.cells, self.recipe.markers, self.scaled, self._gains, trained_in, self.heeds_stains)

    def _gains(self, rows: np.ndarray) -> np.ndarray:
        return self.staining[self.batches.codes[rows], 0]

    def scaled(self, rows: np.ndarray) -> np.ndarray:
        """The features of some cells, NaN where they are missing."""
        values = _values(self.table, self.recipe.markers, self.layer, rows)
        batches = self.batches.codes[rows]
        for start in range(0, len(rows), _BLOCK):
            part = slice(start, start + _BLOCK)
            values[part] = self.recipe.apply(values[part], self.staining, batches[part])
        return values

    def usable(self, rows: np.ndarray) -> np.ndarray:
        """The same, with what the other markers lead one to expect in place of a failed stain."""
        features, missing = self.scaled(rows), self.stains.missing
        return (
            self.stains.reference.filled(features, missing[self.cells.samples.codes[rows]])
            if missing.any()
            else features
        )

    def of(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Those of `rows` that have any measurement, and their usable features with the gaps filled."""
        features = self.usable(rows)
        measured = fill_gaps(features)
        return rows[measured], features[measured]

    @cached_property
    def sizes(self) -> np.ndarray:
        """The log of each object's area over the median of its sample, whatever the unit. NaN if there is none."""
        if keys.AREA not in self.table.obs:
            return np.full(self.table.n_obs, np.nan, np.float32)
        areas = pd.Series(
            pd.to_numeric(self.table.obs[keys.AREA], errors="coerce").to_numpy(np.float32, na_value=np.nan)
        )
        logs = np.log(areas.where(areas.between(0, np.inf, "neither")))
        return (logs - logs.groupby(self.cells.samples.codes).transform("median")).to_numpy()

    def with_debris(self, debris: Debris | None, rows: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
        """The `probabilities` of some objects, revised in place by the chance that each is no cell."""
        return probabilities if debris is None else debris.revised(probabilities, self.usable(rows), self.sizes[rows])

    def fingerprints(self, rows: np.ndarray) -> np.ndarray:
        """A hash of each cell's measurements, by which a model knows a cell that it has seen, under any name."""
        values = _values(self.table, self.recipe.markers, self.layer, rows)
        hashes = pd.util.hash_pandas_object(pd.DataFrame(values), index=False).to_numpy()
        # Cells with hardly any signal can share their values; only their names tell those apart.
        sparse = np.count_nonzero(values != np.round(values), axis=1) < 3
        return hashes + sparse * obs.name_hashes(self.table, rows)


def _values(table: AnnData, markers: list[str], layer: str | None, rows: np.ndarray) -> np.ndarray:
    """NaN for the markers that the table lacks."""
    present = [name for name in markers if name in table.var_names]
    values = marker_values(table, present, layer, rows)
    return values if present == markers else by_name(values, present, markers, np.nan)
