"""What does not change while labelling: each cell's measurements and where it lies."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from .._cells import obs
from .._cells.stains import decide, decisions
from .._cells.table import CellTable
from .._classify.features import Features
from .._imaging.slide import Slide
from .._utils import keys

_BINS = 24
_SEARCHED_CELLS = 200_000


@dataclass(frozen=True)
class SampleView:
    """The cells of one sample in one image."""

    name: str
    slide: Slide | None
    rows: np.ndarray
    """In random order, so that the first few stand for all."""
    positions: np.ndarray
    """The x and the y of those rows, side by side in memory, since they are searched for every cell shown."""


class Tissue:
    """A snapshot of a table's measurements, which the notebook may go on to normalise or subset."""

    def __init__(self, cells: CellTable, slides: dict[str, Slide], located: pd.DataFrame) -> None:
        table, samples, layer = cells.table, cells.samples, cells.layer
        layers = {name: table.layers[name] for name in (layer, keys.RAW) if name is not None and name in table.layers}
        uns = {name: table.uns[name] for name in (keys.NORMALIZE, keys.DEFAULT, "log1p") if name in table.uns}
        self.table = AnnData(table.X, table.obs.copy(), table.var.copy(), uns, layers=layers)
        decide(self.table, decisions(table))
        self.cells = replace(cells, table=self.table)
        self.features = Features.to_train(self.cells)
        self.markers = self.features.recipe.markers
        self._surveyed = self.scores(obs.survey(self.table))
        self._low, high = np.percentile(self._surveyed, [0.5, 99.8], axis=0)
        self._span = np.maximum(high - self._low, 0.5)

        self.mask_ids = located["mask_id"].to_numpy()
        self.xy = located[["x", "y"]].to_numpy(float, copy=True)
        images = np.where(np.isfinite(self.xy).all(axis=1), located["image"].cat.codes, -1)
        if keys.SPATIAL in table.obsm:
            self.xy[images < 0] = obs.positions(table)[images < 0]
        image_names = [None, *located["image"].cat.categories]
        self.place_of, pairs = pd.factorize(samples.codes.astype(np.int64) * len(image_names) + images + 1, sort=True)
        order, rng = np.argsort(self.place_of, kind="stable"), np.random.default_rng(0)
        self.sample_of_place = pairs // len(image_names)
        parts = np.bincount(self.sample_of_place)
        self.places = []
        for pair, rows in zip(pairs, np.split(order, np.cumsum(np.bincount(self.place_of))[:-1]), strict=True):
            sample, image = pair // len(image_names), image_names[pair % len(image_names)]
            name = samples.categories[sample] + (f" · {image}" if parts[sample] > 1 and image else "")
            placed = rng.permutation(rows[np.isfinite(self.xy[rows]).all(axis=1)])
            self.places.append(SampleView(name, slides.get(image), placed, self.xy[placed].T.copy()))

    def follow_verdicts(self, table: AnnData) -> None:
        """Take over what a person has since decided about the stains of the live `table`."""
        if (wanted := decisions(table)) != (held := decisions(self.table)):
            decide(self.table, dict.fromkeys(held) | wanted)
            self.features = replace(self.features)  # without its cached check

    def scores(self, rows: np.ndarray) -> np.ndarray:
        """Cells × markers, as standard scores. What was not measured counts as the mean."""
        return np.nan_to_num(self.features.scaled(rows))

    def levels(self, scores: np.ndarray) -> np.ndarray:
        """Scores as percentages of the tissue's range of each marker."""
        return (100 * (scores - self._low) / self._span).clip(0, 100).round().astype(int)

    def histograms(self) -> list[list[int]]:
        """How the tissue's cells spread over each marker's range."""
        return [np.histogram(column, _BINS, (0, 100))[0].tolist() for column in self.levels(self._surveyed).T]

    def spot(self, row: int) -> dict[str, Any]:
        """What the page needs to show a cell."""
        x, y = self.xy[row].tolist() if np.isfinite(self.xy[row]).all() else (None, None)
        return {"row": int(row), "name": self.table.obs_names[row], "place": int(self.place_of[row]), "x": x, "y": y}

    def describe_places(self) -> list[dict[str, Any]]:
        """The name, extent and scale of each place."""
        described, microns = [], obs.in_microns(self.table)
        for place in self.places:
            xy, slide = place.positions.T, place.slide
            in_microns = microns[place.rows[:1]].any()
            described.append(
                {
                    "name": place.name,
                    "cells": len(xy),
                    "box": [*xy.min(axis=0).tolist(), *xy.max(axis=0).tolist()] if len(xy) else None,
                    "image": None if slide is None else list(slide.shape[::-1]),
                    "microns": slide.pixel_size if slide is not None else 1.0 if in_microns else None,
                }
            )
        return described

    def most_like(self, row: int, candidates: np.ndarray, n: int) -> np.ndarray:
        """The `n` candidates nearest to a cell, counting most the markers that are bright in it."""
        if len(candidates) > _SEARCHED_CELLS:
            candidates = np.sort(np.random.default_rng(row).choice(candidates, _SEARCHED_CELLS, replace=False))
        own = self.scores(np.array([row]))[0]
        distance = (self.scores(candidates) - own) ** 2 @ (1 + own.clip(0, 4))
        return candidates[np.argsort(distance, kind="stable")[:n]]
