"""Where the labels, or the cells themselves, contradict the markers in the tree of types."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from .._cells import results
from .._formats.marker_table import HAS, LACKS
from .._learning.drift import nearest
from .._learning.gates import Rules
from .._learning.selection import cluster_centres
from .._utils import keys
from .._utils.messages import listed, log, named
from .fit import Fit, TrainingSet

_FEWEST_LABELS = 4
# A rule is contradicted if fewer of its labelled cells keep it.
_KEEPING = 0.25
# In gaps between a marker's dim and bright cells: how far a cell may miss a gate.
_NEARLY = 0.2
_FEWEST_CANDIDATES = 3
_LARGE_GROUP, _GROUPS = 0.03, 8
_MOST_LOGGED = 5


class Disagreement(NamedTuple):
    """A row of `get.disagreements`."""

    kind: str
    cell_type: str
    markers: str
    message: str


def store_disagreements(fit: Fit, key: str) -> None:
    """Store and log them, in a study whose tree has markers."""
    training, rules = fit.training, fit.training.hints.rules
    if rules is None:
        return
    found = [*_by_other_markers(training, rules), *_not_found(training, rules), *_fitting_nothing(fit, rules)]
    columns = {name: np.array([row[i] for row in found], dtype=object) for i, name in enumerate(Disagreement._fields)}
    results.store(training.space.table, key, {keys.DISAGREEMENTS: {**columns, "training": fit.digest}})
    for row in found[:_MOST_LOGGED]:
        log.info(row.message)
    if len(found) > _MOST_LOGGED:
        log.info(f"{named('ff.get.disagreements')} lists {len(found) - _MOST_LOGGED} more like these.")


def _by_other_markers(training: TrainingSet, rules: Rules) -> Iterator[Disagreement]:
    tree, markers, hints = training.labels.tree, training.space.recipe.markers, training.hints
    features = np.vstack([training.features, hints.coarse])
    allowed = np.vstack([np.eye(len(training.cell_types), dtype=bool)[training.codes], hints.allowed])
    usual, signs = hints.tissue.mean(axis=0), rules.signs
    for name, ways in tree.rules.items():
        leaves, broken = tree.members([name], training.cell_types)[0], []
        for marker, rule in ways[0].items():
            if rule not in (HAS, LACKS) or marker not in markers or any(way.get(marker) != rule for way in ways):
                continue
            m = markers.index(marker)
            bound = leaves & (signs[:, m] > 0 if rule == HAS else signs[:, m] < 0)
            values = features[~allowed[:, ~bound].any(axis=1), m]
            # Cells below a threshold that is too high may still be the marker's own, if they are brighter than most.
            keeping = values > min(rules.threshold[m], usual[m] + 0.5) if rule == HAS else values <= rules.threshold[m]
            if len(values) >= _FEWEST_LABELS and keeping.mean() < _KEEPING:
                broken.append(marker + ("+" if rule == HAS else "-"))
        if broken:
            own = features[~allowed[:, ~leaves].any(axis=1)]
            yield Disagreement(
                "other markers",
                name,
                " ".join(broken),
                f"The table says that {name} is {' '.join(broken)}, but most of its {len(own)} labelled cells are not. "
                f"They are {_described(np.median(own, axis=0) - usual, markers)}. Check the rule and the labels.",
            )


def _not_found(training: TrainingSet, rules: Rules) -> Iterator[Disagreement]:
    fits = rules.fits(training.hints.tissue, slack=0)
    for name, n_labels, n_fitting in zip(training.cell_types, training.n_labels, fits.sum(axis=0), strict=True):
        if not n_labels and n_fitting < _FEWEST_CANDIDATES:
            message = f"Hardly any cell has the markers of {name}. Check its rule, or label one if you find it."
            yield Disagreement("no candidates", name, "", message)
    for name in training.labels.tree.leaves:
        if name not in training.cell_types:
            message = f"No cell is called {name}, which has neither markers nor labels. Give it either."
            yield Disagreement("no candidates", name, "", message)


def _fitting_nothing(fit: Fit, rules: Rules) -> Iterator[Disagreement]:
    tissue, markers, has_rules = fit.training.hints.tissue, fit.training.space.recipe.markers, rules.signs.any(axis=1)
    cells = tissue[~rules.fits(tissue, _NEARLY)[:, has_rules].any(axis=1)]
    # A type that only labels define explains its cells too.
    cells = cells[has_rules[fit.classifier.predict_proba(cells).argmax(axis=1)]]
    if len(cells) < max(_LARGE_GROUP * len(tissue), _GROUPS):
        return
    centres, sizes = cluster_centres(cells, _GROUPS, np.random.default_rng(0)), Counter[str]()
    for centre, size in zip(centres, np.bincount(nearest(cells, centres), minlength=_GROUPS).tolist(), strict=True):
        sizes[_described(centre - tissue.mean(axis=0), markers)] += size
    for looks, size in sizes.most_common():
        if (share := size / len(tissue)) >= _LARGE_GROUP:
            message = f"{share:.0%} of the cells are {looks}, and fit no type's markers. A type may be missing."
            yield Disagreement("fits no type", "", looks.partition("bright in ")[2], message)


def _described(excess: np.ndarray, markers: list[str]) -> str:
    """Cells that lie some standard deviations above the tissue's mean in each marker."""
    bright = [markers[m] for m in np.argsort(-excess)[:3] if excess[m] > max(0.7, excess.max() / 2)]
    return f"bright in {listed(sorted(bright))}" if bright else "not bright in any marker"
