"""What more labels would bring."""

from dataclasses import dataclass

import numpy as np

from .._utils.messages import progress
from .._utils.parallel import thread_map
from .classifier import ClassifierSpec
from .hints import Hints
from .selection import turns
from .validation import N_FOLDS, confusion_matrix, stratified_folds, type_scores

FEWEST_LABELS = 2 * N_FOLDS
WORTHWHILE_GAIN = 0.03
"""The F1 that twice the labels must be expected to add."""

# Beyond this, two of the folds hold cells enough to score a fit, and the fit without one is as good as that on all.
_MANY_LABELS = 5_000
_HALF = 0.5
_SHARES = (0.125, 0.25, _HALF, 0.75, 1.0)
# Fitted to what doubling the labels gave on five public tables; benchmarks/learning_curve.py checks it on other seeds.
_GAIN_PER_CHANGE = 0.34


@dataclass(frozen=True)
class Curve:
    """Cross-validated scores by the number of labels, and the prospects of each type."""

    scores: dict[str, np.ndarray]
    types: dict[str, np.ndarray]


def learning_curve(
    method: ClassifierSpec,
    features: np.ndarray,
    codes: np.ndarray,
    hints: Hints,
    tissue: np.ndarray,
    rng: np.random.Generator,
    n_jobs: int | None = None,
) -> Curve:
    """Fit on growing parts of the labelled cells. `tissue` holds the features of cells that stand for all."""
    n_labels, folds = np.bincount(codes, minlength=hints.allowed.shape[1]), stratified_folds(codes, N_FOLDS, rng)
    n_tested = N_FOLDS if len(codes) <= _MANY_LABELS else 2
    orders = [_in_proportion(np.flatnonzero(folds != fold), codes, rng) for fold in range(n_tested)]
    sizes = [max(2, round(share * min(map(len, orders)))) for share in _SHARES]
    half = sizes[_SHARES.index(_HALF)]
    if n_tested < N_FOLDS:
        del sizes[-2]
    calls = {size: np.zeros_like(codes) for size in sizes}
    on_tissue: dict[tuple[int, int], np.ndarray] = {}
    fits = [(size, fold, rng.spawn(1)[0]) for size in calls for fold in range(n_tested)]

    def run(fit: tuple[int, int, np.random.Generator]) -> None:
        size, fold, own_rng = fit
        rows = orders[fold][:size]
        classifier = method.fit(features[rows], codes[rows], len(n_labels), own_rng, hints)
        calls[size][folds == fold] = classifier.predict_proba(features[folds == fold]).argmax(axis=1)
        if size == half or (size, fold) == (sizes[-1], 0):
            on_tissue[size, fold] = classifier.predict_proba(tissue).argmax(axis=1)

    list(progress(thread_map(run, fits, n_jobs), "Fitting on fewer labels", len(fits)))
    final = on_tissue[sizes[-1], 0]
    if n_tested == N_FOLDS:
        final = method.fit(features, codes, len(n_labels), rng, hints).predict_proba(tissue).argmax(axis=1)
    agreement = np.array([_f1(final, on_tissue[half, fold], len(n_labels)) for fold in range(n_tested)])
    tested = folds < n_tested
    by_size = [_scores(codes[tested], called[tested], folds[tested]) for called in calls.values()]
    scores = {"n_labels": np.array(list(calls))} | {name: np.array([s[name] for s in by_size]) for name in by_size[0]}
    agreement[:, np.bincount(final, minlength=len(n_labels)) + n_labels == 0] = 1  # a type that is not in the tissue
    # The slope of the curve is too noisy to extend, and describes only the hard cells that were chosen. How far a
    # type's calls on the tissue moved over the last doubling foretells the next; less so where labels are plenty.
    gain = _GAIN_PER_CHANGE * (1 - agreement.mean(axis=0)) / np.maximum(n_labels, 1) ** 0.25
    f1 = _f1(codes[tested], calls[sizes[-1]][tested], len(n_labels))
    return Curve(scores, {"n_labels": n_labels, "f1": f1, "gain": gain})


def _in_proportion(rows: np.ndarray, codes: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """`rows` in a random order of which every beginning has the types in their proportions."""
    own = codes[rows]
    place = turns(own, rng.permutation(len(rows))) + rng.random(len(rows))
    return rows[np.argsort(place / np.bincount(own)[own])]


def _scores(codes: np.ndarray, calls: np.ndarray, folds: np.ndarray) -> dict[str, float]:
    def macro_f1(which: np.ndarray) -> float:
        return float(_f1(codes[which], calls[which], max(codes.max(), calls.max()) + 1)[np.unique(codes[which])].mean())

    accuracy = np.bincount(folds, codes == calls) / np.bincount(folds)
    return {
        "accuracy": accuracy.mean(),
        "accuracy_sd": accuracy.std(ddof=1),
        "macro_f1": macro_f1(folds >= 0),
        "macro_f1_sd": float(np.std([macro_f1(folds == fold) for fold in np.unique(folds)], ddof=1)),
    }


def _f1(reference: np.ndarray, calls: np.ndarray, n_types: int) -> np.ndarray:
    return type_scores(confusion_matrix(reference, calls, n_types))["f1"]
