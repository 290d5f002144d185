"""Knowing a model's calls when they come back as labels: by their column, by their mark, or by their likeness."""

import re
from collections.abc import Iterable

import numpy as np
import pandas as pd
from anndata import AnnData

from .._cells import obs, results
from .._formats.tables.column_names import class_code, words
from .._utils import keys, placeholders
from .._utils.messages import listed, log, warn
from .._utils.names import spelling_key
from .label_set import LabelSet

_DOUBTFUL = 0.6
_MORE_THAN_BY_HAND = 500
_MOST_COMPARED = 20_000


def check_learnable(labels: LabelSet) -> None:
    """Refuse to learn from a column of calls, or from one that may be mostly filler."""
    table, column = labels.table, labels.question.label
    refuse_column(column, table.obs, "the table")
    placeholders.check_commonest(pd.Series(labels.labels[labels.answered]), table.n_obs, f"obs[{column!r}]")
    for key in results.model_keys(table):
        learned = results.record(table, key).get(keys.MODEL, {}).get("fingerprints")
        rows = np.flatnonzero(labels.called & ~labels.sampled)
        # A model repeats the labels that it learned, so only far more than those can be a copy of its calls.
        if learned is None or len(rows) <= 3 * len(learned) or keys.predicted(key) not in table.obs:
            continue
        rows = rows[:: len(rows) // _MOST_COMPARED + 1]
        names, calls = _spellings(labels.labels[rows]), _spellings(table.obs[keys.predicted(key)].iloc[rows])
        same, copied = _likeness(table, key, rows, names, calls, np.ones(len(rows), dtype=bool), may_be_renamed=True)
        if copied and same.mean() >= 0.9:
            raise _copy_refused(same, f"labels in obs[{column!r}]", key)


def refuse_column(name: object, columns: Iterable[object], where: str) -> None:
    """Refuse the name of a column of calls. `columns` are those beside it."""
    spelled = _spelled(name)
    models = "|".join(_models(map(_spelled, columns)))
    if spelled.removeprefix("given_").startswith(keys.state("")) and not re.fullmatch(
        ".+_(?:label|reading_.+)", spelled
    ):
        raise ValueError(
            f"The column {name} of {where} holds a state's calls, which are not answers. "
            f"Those are saved in the column {keys.state('')}<marker>_label."
        )
    if re.fullmatch(rf"(?:{models})_(?:predicted|cell_type|level_\d+)", spelled):
        raise ValueError(
            f"The column {name} of {where} holds a model's predictions, which are not labels. "
            f"Labels are saved in the column {keys.LABEL}."
        )


def unmarked(classes: pd.Series, codes: pd.Series, table: AnnData, where: str) -> np.ndarray:
    """Which of QuPath's `classes` a person gave, going by the `codes` with which our calls were exported."""
    ours = (classes.map({name: class_code(str(name)) for name in classes.unique()}) == codes).to_numpy(bool, copy=True)
    called = (codes > 0).to_numpy(bool)
    if ours.any() or _are_many(called.sum(), table.n_obs / len(obs.frames(table).categories)):
        # To rename or merge a class changes nearly all of its cells alike, and nobody looks at them.
        sizes = classes.groupby(codes).transform("size").to_numpy(float)
        moved = called & ~ours & (classes.groupby([codes, classes]).transform("size").to_numpy(float) >= 0.8 * sizes)
        if (moved & (sizes >= 5)).any():
            ours |= moved
            warn(
                f"In {where}, whole classes of a model's predictions became {listed(classes[moved].unique())}. Those "
                f"{moved.sum():,} cells were not taken for labels. To rename or merge a type, do so in the labels."
            )
    if len(ours) and ours.all():
        raise ValueError(f"All {len(ours):,} classes in {where} are a model's predictions, which are not labels.")
    if ours.any():
        log.info("Left out %s classes in %s that are a model's predictions.", f"{ours.sum():,}", where)
    return ~ours


def unrepeated(
    given: pd.Series, rows: np.ndarray, labels: LabelSet, where: str, from_qupath: bool, our_ids: bool
) -> np.ndarray:
    """Which of the labels `given` for `rows` are not a copy of the table's calls.

    QuPath's classes keep their corrections. Any other copy is refused, as is an export that cannot be checked.
    """
    table, names = labels.table, _spellings(given)
    fresh = ~(labels.answered | labels.sampled)[rows]
    if (saved := f"given_{keys.LABEL}") in table.obs:  # our CSV, read as a table, whose calls learned from these
        fresh &= table.obs[saved].iloc[rows].isna().to_numpy()
    samples = obs.samples(table).codes
    n_cells = int(np.isin(samples, samples[rows]).sum())
    many = _are_many(len(rows), n_cells)
    for key, calls in _calls(table, rows) if fresh.any() else ():
        same, copied = _likeness(table, key, rows, names, calls, fresh, may_be_renamed=many)
        alike = same[fresh].mean()
        if from_qupath and (copied or (alike >= 0.97 if many else our_ids and alike >= 0.5)):
            warn(f"{same.sum():,} of the classes in {where} repeat this table's predictions, and were left out.")
            return ~same
        if copied and alike >= 0.9:
            raise _copy_refused(same[fresh], f"new labels in {where}", key)
        if from_qupath and len(rows) >= n_cells / 2 and (names == calls)[fresh].mean() >= 0.9:
            our_ids = True  # of an earlier model, whose mistakes would pass for corrections
    if our_ids and many and fresh.any():
        raise ValueError(
            f"The {len(rows):,} classes in {where} seem to be a model's predictions, but the marks that tell those "
            "from a person's labels are gone. Export the cells from QuPath again, with their measurements."
        )
    return np.ones(len(rows), dtype=bool)


def _likeness(
    table: AnnData,
    key: str,
    rows: np.ndarray,
    names: np.ndarray,
    calls: np.ndarray,
    judged: np.ndarray,
    may_be_renamed: bool,
) -> tuple[np.ndarray, bool]:
    """Which `names` are the model's `calls`, and whether the `judged` ones are too alike to be a person's."""
    meant = _commonest(names[judged], calls[judged]) if may_be_renamed and len(set(names)) > 1 else {}
    same = names == np.array([meant.get(call, call) for call in calls], dtype=object)
    doubt = 1 - _probability(table, key, rows, names, meant)
    doubtful = judged & (doubt > 1 - _DOUBTFUL)
    # Where the model hesitates, a person often differs from it. A copy does not.
    expected = doubt[doubtful].sum()
    return same, bool(expected >= 10 and (~same[doubtful]).sum() <= 0.1 * expected)


def _copy_refused(same: np.ndarray, what: str, key: str) -> ValueError:
    return ValueError(
        f"{same.mean():.0%} of the {what} repeat this table's predictions, even where the model was in doubt. "
        "Predictions are not labels: give only the cells that a person decided. "
        f"If someone did check each one, first delete obs[{keys.confidence(key)!r}]."
    )


def _spellings(values: pd.Series | pd.Categorical) -> np.ndarray:
    found = obs.as_names(pd.Series(values))
    return np.array([*map(spelling_key, found.categories), ""], dtype=object)[found.codes]


def _spelled(name: object) -> str:
    return words(str(name)).replace(" ", "_")


def _models(columns: Iterable[str]) -> list[str]:
    """The keys of the models whose results are among `columns`."""
    known = set(columns)
    found = {name.removesuffix("_predicted") for name in known if name.endswith("_predicted")}
    return [keys.DEFAULT, *sorted(key for key in found - {keys.DEFAULT} if keys.confidence(key) in known)]


def _are_many(n: int, n_cells: float) -> bool:
    return n >= _MORE_THAN_BY_HAND or n >= max(20, n_cells / 4)


def _calls(table: AnnData, rows: np.ndarray) -> Iterable[tuple[str, np.ndarray]]:
    for key in _models(map(str, table.obs)):
        for column in (keys.cell_type(key), keys.predicted(key)):
            if column in table.obs:
                yield key, _spellings(table.obs[column].iloc[rows])


def _commonest(names: np.ndarray, calls: np.ndarray) -> dict[str, str]:
    """The name that each call has become, if types were renamed or merged."""
    counts = pd.DataFrame({"call": calls, "name": names}).value_counts()
    share = counts / counts.groupby(level="call").transform("sum")
    return dict(counts.index[(share >= 0.8) & (counts >= 3)].tolist())


def _probability(table: AnnData, key: str, rows: np.ndarray, names: np.ndarray, meant: dict[str, str]) -> np.ndarray:
    """How likely the model finds the name that each cell is given, or else its own call; 1 if it does not say."""
    if keys.predicted(key) not in table.obs or keys.confidence(key) not in table.obs:
        return np.ones(len(rows))
    total = np.zeros(len(rows))
    for name in obs.as_names(table.obs[keys.predicted(key)]).categories:
        if (column := keys.probability(name, key)) in table.obs:
            spelt = spelling_key(name)
            total += table.obs[column].to_numpy(float)[rows] * (names == meant.get(spelt, spelt))
    return np.fmax(total, np.nan_to_num(table.obs[keys.confidence(key)].to_numpy(float)[rows], nan=1))
