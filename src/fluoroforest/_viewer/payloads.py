"""What the page is told about cells. Advice leaves for the page only from here, and audit cells get none."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .._labels.label_set import LabelSet
from .._utils import keys
from .background import Learned
from .markers import MarkerGuide
from .samples import Tissue

NO_TYPE, UNKNOWN, EXCLUDED = -1, -2, -3

_EXAMPLES = 4


def cards(
    tissue: Tissue, now: LabelSet, fit: Learned, rows: Sequence[int], reasons: Sequence[str | None]
) -> list[dict[str, Any]]:
    """Each cell's position, label, marker levels and, if there is any, the advice on it."""
    at = np.array(rows, dtype=np.intp)
    if not len(at):
        return []
    scores, advice, found = tissue.scores(at), fit.advice, []
    guide = MarkerGuide(tissue.markers, now, advice)
    probabilities = None if advice is None else advice.probabilities(at)
    for i, (row, label, reason) in enumerate(zip(rows, now.names(at), reasons, strict=True)):
        card: dict[str, Any] = tissue.spot(row) | {
            "label": label,
            "audit": bool(now.audit[row]),
            "excluded": bool(now.excluded[row]),
            "reason": reason,
            "levels": tissue.levels(scores[i]).tolist(),
            "likely": [],
            **guide.without_advice(scores[i]),
        }
        if advice is not None and probabilities is not None and not now.audit[row]:
            own = probabilities[i]
            if label is not None and (instead := fit.suspects.get(row)) in advice.cell_types and instead != label:
                # The model has seen this label and repeats it; only cross-validation can doubt it.
                own = np.array([{instead: 0.6, label: 0.4}.get(name, 0) for name in advice.cell_types])
                card |= advice.opinion(own) | {"source": "doubt"}
            else:
                card |= advice.opinion(own)
            card |= guide.between(advice.ranked(own))
            card["likely"] = [pair for pair in card["likely"] if pair[0] in (*now.cell_types, keys.NOT_A_CELL)]
            card["profiles"] = [advice.profile(name) for name, _ in card["likely"][:2]]
        found.append(card)
    return found


def examples(tissue: Tissue, now: LabelSet) -> dict[str, list[dict[str, Any]]]:
    """The most typical labelled cells of each type."""
    rows = np.flatnonzero(now.trainable)
    codes, found = now.labels.codes[rows], {}
    rows = rows[np.argsort(codes, kind="stable")]
    present, starts = np.unique(np.sort(codes), return_index=True)
    for code, own in zip(present, np.split(rows, starts[1:]), strict=False):
        scores = tissue.scores(own[:50])
        typical = np.argsort(((scores - np.median(scores, axis=0)) ** 2).sum(axis=1), kind="stable")
        found[now.labels.categories[code]] = [tissue.spot(row) for row in own[typical[:_EXAMPLES]]]
    return found


def points(
    tissue: Tissue, now: LabelSet, fit: Learned, place: int, box: list[float] | None, calls: bool, most: int
) -> tuple[dict[str, Any], list[bytes]]:
    """The cells in a box, thinned to the `most`: rows, x, y, types, and which of those are labels.

    A type is a position in the reply's ``types``, or one of the codes above.
    """
    rows = tissue.places[place].rows
    if box is not None:
        x, y = tissue.places[place].positions
        rows = rows[(x >= box[0]) & (y >= box[1]) & (x <= box[2]) & (y <= box[3])]
    total, rows = len(rows), rows[:most]
    types = [*now.cell_types, keys.NOT_A_CELL]
    position = {name: i for i, name in enumerate(types)}
    codes = np.array([*(position.get(name, UNKNOWN) for name in now.labels.categories), NO_TYPE])[
        now.labels.codes[rows]
    ]
    labelled = codes != NO_TYPE
    if calls and (advice := fit.advice) is not None:
        unlabelled = np.flatnonzero(~labelled & ~now.audit[rows])
        recode = np.array([*(position.get(name, NO_TYPE) for name in advice.cell_types), NO_TYPE])
        codes[unlabelled] = recode[advice.calls(rows[unlabelled])]
    codes[now.excluded[rows]] = EXCLUDED
    arrays = (rows.astype("<i4"), *tissue.xy[rows].T.astype("<f4"), codes.astype("<i2"), labelled.astype("u1"))
    return {"total": total, "types": types}, [array.tobytes() for array in arrays]
