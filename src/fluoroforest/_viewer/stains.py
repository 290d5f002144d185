"""The stain check, for the Overview: a sample's verdicts, and one marker there and in a good sample."""

from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np
from anndata import AnnData

from .._cells.kinds import stained
from .._cells.matrix import marker_values
from .._cells.stains import decided
from .._classify.features import Features
from .._classify.predict import stored_model
from .._classify.stains import likeliest_positives, most_crowded
from .._utils import keys
from .._utils.messages import check_choice
from .samples import Tissue

_MOST_CELLS = 20_000
_CROWD = 10  # cell widths


class StainReview:
    """It judges by the table's model, if there is one, so that it says what `get.stains` says."""

    def __init__(self, tissue: Tissue) -> None:
        self._tissue = tissue

    def of_place(self, table: AnnData, place: int) -> list[dict[str, Any]]:
        """Each measured stain's ``verdict``, what the check ``found``, and whether a person has ``decided``."""
        space, sample = self._space, self._tissue.sample_of_place[place]
        found, given = space.stains.found[sample], self._decided(table)[sample]
        stains = set(stained(space.table, [name for name in space.recipe.markers if name in space.table.var_names]))
        return [
            {"marker": marker, "verdict": given[i] or found[i], "found": found[i], "decided": bool(given[i])}
            for i, marker in enumerate(space.recipe.markers)
            if marker in stains and not np.isnan(space.stains.contrast[sample, i])
        ]

    def evidence(self, table: AnnData, place: int, marker: str, diameter: float) -> list[dict[str, Any]]:
        """The marker in a place and, if it worked in any other sample, in the most typical of those."""
        check_choice("marker", marker, self._space.recipe.markers)
        stains, samples = self._space.stains, self._tissue.sample_of_place
        column = self._space.recipe.markers.index(marker)
        given = self._decided(table)[:, column]
        is_good = (np.where(given == "", stains.found[:, column], given) == keys.OK)[samples]
        good = np.flatnonzero(is_good & (samples != samples[place]))
        beside = good[np.argsort(np.abs(stains.contrast[samples[good], column] - 1))[:1]]
        return [self._view(int(own), column, diameter) for own in (place, *beside)]

    @cached_property
    def _space(self) -> Features:
        if (model := stored_model(self._tissue.table, keys.DEFAULT)) is not None:
            with suppress(ValueError):  # the table has been rescaled since
                return Features.of_model(self._tissue.cells, model)
        return self._tissue.features

    def _decided(self, table: AnnData) -> np.ndarray:
        return decided(table, list(self._tissue.cells.samples.categories), self._space.recipe.markers)

    def _view(self, place: int, column: int, diameter: float) -> dict[str, Any]:
        """Some cells as x, y and the measured value; those that should be positive; and where most of these are."""
        space, rows = self._space, np.sort(self._tissue.places[place].rows[:_MOST_CELLS])
        if not len(rows):
            return {"place": place, "cells": [], "likeliest": [], "centre": None}
        values = marker_values(space.table, [space.recipe.markers[column]], space.layer, rows)
        xy = self._tissue.xy[rows]
        likeliest = xy[likeliest_positives(space.stains.reference.expected(space.scaled(rows))[:, column])]
        return {
            "place": place,
            "cells": np.column_stack([xy, values])[np.isfinite(values[:, 0])].round(4).tolist(),
            "likeliest": likeliest.tolist(),
            "centre": most_crowded(likeliest, _CROWD * diameter).tolist(),
        }
