"""Counting answers, and the names under which they are counted."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
import pandas as pd
from anndata import AnnData

from .._cells import obs, results
from .._cells.stains import uncalled
from .._labels import snapshots, states
from .._labels.label_set import LabelSet
from .._labels.type_tree import TypeTree
from .._utils import keys

type Naming = Callable[[str], str]


def naming_at(table: AnnData, level: int | None, merged: Mapping[str, str] | None = None) -> Naming:
    """The type that a name counts as at a level of the tree. One that is too coarse for it is Unknown."""
    tree, merged = TypeTree.of(table), merged or {}

    def naming(name: str) -> str:
        found = tree.at_level(merged.get(name, name), level)
        too_coarse = found in tree.inner and len(tree.lineage(found)) != level and found not in merged.values()
        return keys.UNKNOWN if too_coarse else found

    return naming


def merged_types(labels: LabelSet, key: str) -> dict[str, str]:
    """The types that the user renamed or merged in the column of answers, each with its new name."""
    table, cells = labels.table, labels.table.obs
    if keys.cell_type(key) not in cells:
        return {}
    answers, by_model = obs.as_names(cells[keys.cell_type(key)]), ~labels.answered & ~labels.excluded
    if keys.confidence(key) in cells:
        least = results.load_params(table, key).get("predict", {}).get("min_confidence", 0)
        by_model &= cells[keys.confidence(key)].to_numpy(float, na_value=np.nan) >= least
    found = renamed(obs.as_names(cells[keys.predicted(key)]), answers, by_model)
    if keys.MODEL in results.record(table, key) and not snapshots.is_stale(table, keys.MODEL, key):
        inner = TypeTree.of(table).inner  # a coarse label is answered with one of its leaves
        found |= {
            old: new for old, new in renamed(labels.labels, answers, labels.trainable).items() if old not in inner
        }
    return found


def renamed(old: pd.Categorical, new: pd.Categorical, rows: np.ndarray, least: int = 1) -> dict[str, str]:
    """Each `old` type that is gone from `new`, and in `least` or more of the `rows` always has one other name there."""
    found = {}
    for name in old.categories.difference([*new.categories, *keys.RESERVED_TYPES]):
        now = new[rows & np.asarray(old == name)].dropna()
        if len(now) >= least and len(now.unique()) == 1 and now[0] not in keys.RESERVED_TYPES:
            found[name] = now[0]
    return found


def answers_within(table: AnnData, key: str, within: str | Sequence[str] | None) -> pd.Categorical:
    """The stored answers, missing for cells of other types than those `within`."""
    answers = snapshots.calls(table, key)
    if within is None:
        return answers
    codes = np.where(LabelSet.of(table).within(within).outside, -1, answers.codes)
    return pd.Categorical.from_codes(codes, dtype=answers.dtype).remove_unused_categories()


def why_uncounted(
    table: AnnData, groups: pd.Categorical, key: str, within: str | Sequence[str] | None = None
) -> pd.DataFrame:
    """As `uncalled`; but where a type that the shares are taken among could not be called, no answer has a share."""
    reasons, marker = uncalled(table, groups, key), states.of_key(table, key)
    among = LabelSet.of(table).known_types(within) if within else states.declared(table)[marker] if marker else ()
    for _, lost in (uncalled(table, groups) if marker else reasons).filter(list(among)).items():
        answers = [keys.POSITIVE, keys.NEGATIVE] if marker else answers_within(table, key, within).categories
        own = reasons.reindex(columns=reasons.columns.union(answers), fill_value="").astype(object)
        reasons = own.mask(own == "", lost, axis=0)
    return reasons


def count_answers(table: AnnData, answers: pd.Categorical, groups: np.ndarray, n_groups: int) -> pd.DataFrame:
    """Groups × answers, of the real cells that are not excluded. `groups` is -1 for a cell to leave out."""
    kept, n_answers = ~obs.excluded(table) & (answers.codes >= 0) & (groups >= 0), len(answers.categories)
    counts = np.bincount(answers.codes[kept] + groups[kept].astype(np.intp) * n_answers, None, n_groups * n_answers)
    frame = pd.DataFrame(counts.reshape(n_groups, n_answers), columns=answers.categories)
    return frame.drop(columns=keys.NOT_A_CELL, errors="ignore")
