"""The calls that a table held before a run: keeping those of signed-off samples, and saying which others changed."""

import numpy as np
import pandas as pd
from anndata import AnnData

from .._cells import obs
from .._cells.colors import store_categories, type_colors
from .._labels.label_set import LabelSet
from .._utils import keys
from .._utils.messages import listed, log, named


def keep_signed_off(
    known: LabelSet,
    key: str,
    names: list[str],
    codes: dict[str, np.ndarray],
    numbers: dict[str, np.ndarray],
    missing: pd.Categorical,
) -> None:
    """Put the earlier values of signed-off cells back into the new columns `codes`, of `names`, and `numbers`.

    A call is renewed all the same if its type is gone, or if the markers that count as `missing` have changed.
    """
    frame = known.table.obs
    if not known.signed_off.any() or not {*codes, keys.confidence(key)} <= set(frame.columns):
        return
    rows = np.flatnonzero(known.signed_off)
    earlier = {name: obs.as_names(frame[name].iloc[rows]).set_categories(names).codes for name in codes}
    was_missing = obs.as_names(frame.get(keys.missing(key), pd.Series(index=frame.index)).iloc[rows])
    is_kept = np.all([old >= 0 for old in earlier.values()], axis=0)
    is_kept &= np.array(obs.names_of(was_missing)) == np.array(obs.names_of(missing[rows]))
    for name, new in codes.items():
        new[rows[is_kept]] = earlier[name][is_kept]
    for name, new in numbers.items():
        new[rows[is_kept]] = frame[name].to_numpy()[rows[is_kept]] if name in frame else 0
    log.info(f"Kept the earlier calls of {is_kept.sum():,} cells in signed-off samples.")


def note_changes(known: LabelSet, key: str, answers: pd.Categorical) -> None:
    """Before `answers` are stored, note the earlier answer of each cell whose call they change."""
    table = known.table
    if keys.changed_from(key) in table.obs:
        del table.obs[keys.changed_from(key)]
    table.uns.pop(keys.colors(keys.changed_from(key)), None)
    if keys.cell_type(key) not in table.obs:
        return
    earlier = obs.as_names(table.obs[keys.cell_type(key)])
    # What a person labelled or excluded has not changed unseen.
    compared = (earlier.codes >= 0) & ~known.called & ~known.excluded
    is_changed = compared & (earlier.set_categories(answers.categories).codes != answers.codes)
    if not is_changed.any():
        return
    before = obs.as_names(
        pd.Series(pd.Categorical.from_codes(np.where(is_changed, earlier.codes, -1), earlier.categories))
    )
    store_categories(table, keys.changed_from(key), before, type_colors(table, before.categories, key))
    moves = pd.DataFrame({"from": before[is_changed], "to": answers[is_changed]}).value_counts()
    commonest = [f"{old} to {new} ({n:,})" for (old, new), n in zip(moves.index[:3], moves, strict=False) if n]
    log.info(
        f"{is_changed.sum():,} earlier calls changed ({is_changed.sum() / compared.sum():.1%}), most often "
        f"{listed(commonest)}. See {named('ff.get.changes')}."
    )


def changes(table: AnnData, key: str, samples: pd.Categorical) -> pd.DataFrame:
    """A row for each sample and each change from one type to another in it."""
    before = obs.as_names(table.obs.get(keys.changed_from(key), pd.Series(index=table.obs_names)))
    cells = pd.DataFrame({"sample": samples, "before": before, "after": obs.as_names(table.obs[keys.cell_type(key)])})
    counts = cells.groupby(["sample", "before", "after"], observed=True).size().rename("cells").reset_index()
    sizes = np.bincount(samples.codes[obs.counted(table, key)], minlength=len(samples.categories))
    counts["share"] = counts["cells"] / np.maximum(sizes, 1)[samples.categories.get_indexer(counts["sample"])]
    return counts.sort_values("cells", ascending=False, kind="stable", ignore_index=True)
