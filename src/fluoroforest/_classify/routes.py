"""Which model types which cells of a table, given the markers that failed in their sample."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Self

import numpy as np
import pandas as pd

from .._cells.matrix import map_blocks, marker_columns, stored_matrix
from .._cells.stains import Loss, StainRecord, missing_name, sentences
from .._labels.type_tree import TypeTree
from .._learning.model import Model
from .._learning.scaling import Scaler
from .._utils import keys
from .._utils.messages import log, named, warn
from .features import Features
from .missing_markers import Substitute, defining_markers, substitutes
from .normalization import by_name
from .panels import suggestion

_MOST_SENTENCES = 8


@dataclass(frozen=True)
class Routes:
    """A substitute for each set of markers that some sample is without, which for most is the model itself."""

    space: Features
    model: Model
    tree: TypeTree
    substitutes: list[Substitute]
    of_samples: np.ndarray
    """Positions in `substitutes`."""

    @classmethod
    def plan(cls, space: Features, model: Model, tree: TypeTree) -> Self:
        """By the stain check of the table."""
        patterns, of_samples = np.unique(space.stains.missing, axis=0, return_inverse=True)
        found = substitutes(model, patterns, tree, space.cells.n_jobs)
        return cls(space, model, tree, found, of_samples.ravel().astype(np.int32))

    @cached_property
    def of_cells(self) -> np.ndarray:
        """Positions in `substitutes`."""
        return self.of_samples[self.space.cells.samples.codes]

    @property
    def missing(self) -> pd.Categorical:
        """The markers that each cell is typed without."""
        markers = np.array(self.model.markers, dtype=object)
        names = pd.Categorical([missing_name(list(markers[used.missing])) or None for used in self.substitutes])
        return names.take(self.of_cells)

    def predict(self) -> tuple[np.ndarray, np.ndarray, list[np.ndarray]]:
        """Each cell's type code (-1 without measurements), its probability, and an array of probabilities per type."""
        space, table = self.space, self.space.table
        called, confidence = np.empty(table.n_obs, dtype=np.int16), np.empty(table.n_obs, dtype=np.float32)
        columns = [np.empty(table.n_obs, dtype=np.float32) for _ in self.model.cell_types]
        present = [name for name in self.model.markers if name in table.var_names]
        work = partial(
            _predict_block, self.substitutes, space.recipe, present, marker_columns(table, present), space.staining
        )
        paths = space.batches.codes.astype(np.int32) * len(self.substitutes) + self.of_cells
        for rows, (codes, top, by_type) in map_blocks(
            work, stored_matrix(table, space.layer), paths, "Typing cells", space.cells.n_jobs
        ):
            if self.model.debris is not None:
                revised = space.with_debris(self.model.debris, np.arange(rows.start, rows.stop), by_type.T)
                codes, top, by_type = _calls(revised)
            called[rows], confidence[rows] = codes, top
            for column, part in zip(columns, by_type, strict=True):
                column[rows] = part
        return called, confidence, columns

    def predict_rows(self, rows: np.ndarray) -> np.ndarray:
        """The probabilities of some cells."""
        routes = self.of_samples[self.space.cells.samples.codes[rows]]
        result = _probabilities(self.substitutes, self.space.scaled(rows), routes)
        return self.space.with_debris(self.model.debris, rows, result)

    def back_off(
        self,
        codes: np.ndarray,
        names: list[str],
        confidence: np.ndarray | None = None,
        columns: Sequence[np.ndarray] = (),
    ) -> None:
        """Replace, in place, each call that cannot be made in its sample; and its `confidence` with the lineage's."""
        for route, substitute in enumerate(self.substitutes):
            rows = np.flatnonzero(self.of_cells == route) if substitute.uncalled else np.empty(0, dtype=int)
            before = codes[rows]
            for name, answer in substitute.uncalled.items():
                codes[changed := rows[before == names.index(name)]] = names.index(answer)
                if confidence is not None and answer != keys.UNKNOWN:
                    members = np.flatnonzero(self.tree.members([answer], self.model.cell_types)[0])
                    confidence[changed] = np.minimum(sum(columns[i][changed] for i in members.tolist()), 1)

    def store(self, key: str) -> None:
        """Keep the verdicts and what they cost, and tell the user."""
        space, table, stains = self.space, self.space.table, self.space.stains
        samples, markers = space.cells.samples.categories, np.array(self.model.markers, dtype=object)
        losses = [
            Loss(list(samples[self.of_samples == route]), list(markers[used.missing]), list(used.uncalled), used.fates)
            for route, used in enumerate(self.substitutes)
            if used.missing.any()
        ]
        StainRecord(
            space.cells.library_key,
            space.cells.layer,
            list(samples),
            list(markers),
            stains.verdicts,
            stains.found,
            stains.contrast,
            losses,
            space.heeds_stains,
            defining_markers(self.model),
        ).store(table, key)
        if keys.missing(key) in table.obs:
            del table.obs[keys.missing(key)]
        if losses:
            table.obs[keys.missing(key)] = self.missing

        said = sentences(table, key)
        if more := len(said[_MOST_SENTENCES:]):
            said = [*said[:_MOST_SENTENCES], f"There are {more:,} more such findings."]
        is_grave = any(used.uncalled or used.model is not self.model for used in self.substitutes)
        is_grave |= bool((np.isin(stains.verdicts, [keys.FAILED, keys.WEAK]) & ~stains.missing).any())
        if said:
            advice = f"See the evidence with {named('ff.pl.stains')}, and overrule it with {named('ff.pp.set_stain')}."
            (warn if is_grave else log.info)(" ".join([*said, *suggestion(self.model, table), advice]))


def _predict_block(
    routes: list[Substitute],
    recipe: Scaler,
    present: list[str],
    columns: np.ndarray,
    staining: np.ndarray,
    values: np.ndarray,
    paths: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    values = values.take(columns, axis=1)
    if present != recipe.markers:
        values = by_name(values, present, recipe.markers, np.nan)
    batches, route_of_cells = np.divmod(paths, len(routes))
    return _calls(_probabilities(routes, recipe.apply(values, staining, batches), route_of_cells))


def _calls(result: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    return np.where(np.isnan(result[:, 0]), -1, result.argmax(axis=1)), result.max(axis=1), result.T


def _probabilities(routes: list[Substitute], features: np.ndarray, route_of_cells: np.ndarray) -> np.ndarray:
    used = np.flatnonzero(np.bincount(route_of_cells))
    if len(used) == 1:
        return routes[used[0]].predict_proba(features)
    result = np.empty((len(features), len(routes[0].model.cell_types)), dtype=np.float32, order="F")
    for route in used:
        result[route_of_cells == route] = routes[route].predict_proba(features[route_of_cells == route])
    return result
