"""Telling the user which samples lie far from what a model has seen."""

import numpy as np

from .._cells import obs
from .._learning.drift import drifted, far_markers
from .._learning.model import Model
from .._learning.selection import evenly
from .._utils.messages import listed, named, warn
from .features import Features

_CELLS_PER_SAMPLE = 300
# Alignment is only an estimate, so a correction of this factor deserves a look even when it succeeds.
_LARGE_GAIN = 5


def warn_of_drift(space: Features, model: Model) -> list[str]:
    """Give one warning that names each such sample with its markers, and return them."""
    samples = space.cells.samples
    rows = np.flatnonzero(~obs.excluded(space.table))
    drawn = evenly(samples.codes[rows], _CELLS_PER_SAMPLE * len(samples.categories), np.random.default_rng(0))
    rows, features = space.of(rows[drawn])
    far = (
        far_markers(features, model.examples)
        | (np.abs(np.log(space.staining[:, 0])) > np.log(_LARGE_GAIN))[space.batches.codes[rows]]
    )
    found = [
        f"{sample} ({listed([model.markers[m] for m in np.flatnonzero(markers)], 6)})"
        for sample, markers in zip(samples.categories, drifted(far, samples.codes[rows]), strict=False)
        if markers.any()
    ]
    if found:
        warn(
            f"These samples lie far from every cell that the model was trained on, in these markers: {listed(found)}. "
            "Their calls may be wrong. "
            f"Check the staining, or label some of their cells: {named('ff.tl.sample')} will offer them."
        )
    return found
