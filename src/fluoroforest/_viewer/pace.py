"""How fast someone is labelling, and how long the rest will take."""

from collections.abc import Sequence

import numpy as np

_FEWEST, _RECENT = 5, 40
_LONGEST = 120  # seconds; any longer is a break
_USUAL_LABELS = 300


def pace(seconds: Sequence[float], n_left: int | None, n_labelled: int) -> dict[str, float | None] | None:
    """Seconds per cell lately, and for the `n_left`. A queue with no end gets a round number of labels as its goal."""
    if len(seconds) < _FEWEST:
        return None
    each, goal = float(np.minimum(seconds[-_RECENT:], _LONGEST).mean()), None
    if n_left is None:
        goal = max(_USUAL_LABELS, (n_labelled // 100 + 1) * 100)
        n_left = goal - n_labelled
    return {"each": each, "left": each * n_left, "goal": goal}
