"""The stain check on a table: which cells it looks at, and which markers then count as missing in each sample."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from .._cells import obs
from .._cells.kinds import stained
from .._cells.stains import decided
from .._cells.table import CellTable
from .._learning.selection import evenly, turns
from .._learning.stain_check import StainReference, check_stains
from .._utils import keys
from .normalization import split_batches

_CELLS = 100_000
_LEAST_PER_SAMPLE, _MOST_PER_SAMPLE = 300, 4_000
_LIKELIEST_SHARE, _LEAST_LIKELIEST = 0.02, 10


@dataclass(frozen=True)
class Stains:
    """The outcome for a table. The arrays are samples × markers."""

    found: np.ndarray
    verdicts: np.ndarray
    """The same, but for what a person overruled."""
    missing: np.ndarray
    """Where a marker is not to be used."""
    contrast: np.ndarray
    reference: StainReference

    @classmethod
    def check(
        cls,
        cells: CellTable,
        markers: list[str],
        scaled: Callable[[np.ndarray], np.ndarray],
        gains: Callable[[np.ndarray], np.ndarray],
        trained_in: StainReference | None,
        is_heeded: bool,
    ) -> Stains:
        """Judge every sample, by the features of some of its rows and the gains that were divided out of those."""
        table, samples = cells.table, cells.samples
        rows = witnesses(cells)
        features, codes, n_samples = scaled(rows), samples.codes[rows], len(samples.categories)
        found = np.full((n_samples, len(markers)), keys.UNCLEAR, dtype=object)
        contrast, reference = (
            np.zeros(found.shape, np.float32),
            trained_in or StainReference(np.zeros((1, len(markers)))),
        )
        if len(rows):
            seen, first = np.unique(codes, return_index=True)
            by_sample = [part for part in split_batches(features, codes, n_samples) if len(part)]
            found[seen], evidence, reference = check_stains(by_sample, gains(rows[first]), trained_in, cells.n_jobs)
            contrast[seen] = evidence.contrast
        contrast[:, ~np.isin(markers, table.var_names)] = np.nan
        found[:, ~np.isin(markers, stained(table, markers))] = keys.OK
        found[absent := np.isnan(contrast)] = keys.FAILED
        given = np.where(absent, "", decided(table, list(samples.categories), markers))
        verdicts = np.where(given == "", found, given)
        missing = verdicts == keys.FAILED
        if not is_heeded:
            missing = (given == keys.FAILED) | ~np.isin(markers, table.var_names)
        return cls(found, verdicts, missing, contrast, reference)


def likeliest_positives(expected: np.ndarray) -> np.ndarray:
    """The positions of the few cells in which a marker is most expected."""
    return np.argsort(-expected)[: max(_LEAST_LIKELIEST, int(_LIKELIEST_SHARE * len(expected)))]


def most_crowded(xy: np.ndarray, radius: float) -> np.ndarray:
    """The point that has most others near it."""
    return xy[KDTree(xy).query_ball_point(xy, radius, return_length=True).argmax()]


def witnesses(cells: CellTable) -> np.ndarray:
    """The rows of some cells of every sample, in an order that goes by their names and not by the table's."""
    codes, rows = cells.samples.codes, np.flatnonzero(~obs.excluded(cells.table))
    most = max(_CELLS, _LEAST_PER_SAMPLE * len(cells.samples.categories))
    if len(rows) > most:
        rows = np.sort(rows[evenly(codes[rows], most, np.random.default_rng(0))])
    rows = rows[np.argsort(obs.name_hashes(cells.table, rows))]
    return rows[turns(codes[rows], np.arange(len(rows))) < _MOST_PER_SAMPLE]
