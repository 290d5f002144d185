"""Noticing that a table was filtered by its answers.

The answer of an audit cell is its label, and that of the cells it stands for is their call. So such a filter treats the
two differently, and what is left of the audit is no longer a random sample of what is left of the tissue.
"""

import numpy as np
import pandas as pd

from .._cells import obs, results
from .._utils import keys
from .label_set import LabelSet
from .type_tree import TypeTree

_FALSE_ALARMS = 1e-6
# Types that are gone matter if the model gives them this much probability in the cells that are left. The second limit
# is for draws without a record, where a subset of whole samples looks like a filter, unless most types are gone.
_MATTERS, _SURELY_MATTERS = 0.002, 0.1


def spoiled(labels: LabelSet, drawn: np.ndarray, covered: np.ndarray, size: np.ndarray) -> np.ndarray:
    """The `covered` cells that the audit no longer speaks for, and those `drawn` that no longer speak for any."""
    columns = labels.table.obs.columns
    found = np.zeros(len(drawn), dtype=bool)
    for key in (str(name).removesuffix(keys.predicted("")) for name in columns):
        if keys.escape(key) == key and keys.predicted(key) in columns and keys.cell_type(key) in columns:
            found |= covered if _lost_types(labels, key, drawn, size) else _without_peers(labels, key, drawn, covered)
    return found


def _lost_types(labels: LabelSet, key: str, drawn: np.ndarray, size: np.ndarray) -> bool:
    """Whether whole types were dropped, and with them the audit cells that were labelled so but called otherwise."""
    cells, kept, samples = labels.table.obs, ~labels.excluded, obs.samples(labels.table).codes
    lost = kept & (size > np.bincount(samples, labels.audit & kept)[samples])
    if not lost.any() and not np.isnan(size[drawn]).any():
        return False
    answers = obs.as_names(cells[keys.cell_type(key)][kept])
    left = {keys.NOT_A_CELL, *answers.categories, *labels.names(np.flatnonzero(drawn & labels.answered))}
    learned = {name for name in cells.columns if str(name).startswith(keys.probability("", key))}
    gone = learned - {keys.probability(str(name), key) for name in left}
    least = _MATTERS if lost.any() or len(gone) > 0.75 * len(learned) else _SURELY_MATTERS
    if sum(cells[name][kept].mean() for name in gone) < least:
        return False
    # A filter on the calls alone is harmless. It leaves only some calls, but audit labels of other types too.
    usual = set(answers[~labels.answered[kept]].dropna().unique())
    strays = {keys.probability(name, key) for name in set(labels.labels[drawn].dropna()) - usual} & learned
    return not strays or not set(cells[keys.predicted(key)][drawn].astype(str)) <= usual


def _without_peers(labels: LabelSet, key: str, drawn: np.ndarray, covered: np.ndarray) -> np.ndarray:
    """Audit cells that owe their place to their label: the others with such a call, or so unsure a one, are gone."""
    cells, peers = labels.table.obs, covered & ~labels.excluded & ~labels.answered & ~labels.audit
    calls = obs.as_names(cells[keys.predicted(key)]).codes.astype(np.int32) + 1
    alone = np.bincount(calls, peers)[calls] == 0
    # A model that learned from another column has seen the peers, and is surer of them for that reason.
    column = labels.question.label
    if results.load_params(labels.table, key).get("predict", {}).get("label_key", column) == column:
        for sure in _confidences(cells, TypeTree.of(labels.table), key):
            alone |= sure < np.fmin.reduce(sure[peers], initial=np.inf)
    alone &= drawn
    by_chance = (drawn.sum() / (drawn.sum() + peers.sum())) ** alone.sum()
    return alone & (by_chance < _FALSE_ALARMS)


def _confidences(cells: pd.DataFrame, tree: TypeTree, key: str) -> list[np.ndarray]:
    """What `min_confidence` is compared with: the probability of each call, and of its ancestor at the top."""
    if keys.confidence(key) not in cells:
        return []
    own = cells[keys.confidence(key)].to_numpy(np.float32, na_value=np.nan)
    calls, at_top = obs.as_names(cells[keys.predicted(key)]), own.copy()
    for top in {tree.at_level(name, 1) for name in calls.categories} - set(calls.categories):
        names = [name for name in tree.leaves_of(top) if keys.probability(name, key) in cells]
        rows = calls.isin(names)
        at_top[rows] = sum(cells[keys.probability(name, key)].to_numpy(np.float32)[rows] for name in names)
    return [own, at_top]
