"""What a report says about the calls: the figures of accuracy, a row for each type, and reasons for caution."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from ... import get
from ..._cells import obs, results
from ..._cells.stains import sentences
from ..._classify.abundances import current_audit
from ..._classify.audit import coverage
from ..._classify.counts import naming_at
from ..._labels import snapshots
from ..._labels.label_set import LabelSet
from ..._labels.type_tree import TypeTree
from ..._learning.model import Model
from ..._utils import keys
from ..._utils.messages import listed
from .._common import columns, wording
from .parts import percent

FEW_LABELS = 10
LOW_CONFIDENCE = 0.6
LOW_F1 = 0.5
_SAMPLE_SHORTFALL = 0.1
_LEAST_CONFUSED = 3
_MOST_STAINS = 3
_MOST_DISAGREEMENTS = 5
_SNAPSHOTS = {
    keys.MODEL: "the calls",
    keys.CV: "the cross-validation",
    keys.EVALUATION: "the held-out evaluation",
    keys.AUDIT_RESULT: "the audit",
    keys.LEARNING_CURVE: "the learning curve",
}


@dataclass(frozen=True)
class Findings:
    """The numbers and sentences of a report."""

    n_types: int
    n_labels: int
    n_unlabelled: int
    provisional: bool
    expected: float | None
    no_estimate: str
    audit: dict[str, Any] | None
    audit_is_old: bool
    coverage: str
    cv: dict[str, Any] | None
    evaluation: dict[str, Any] | None
    types: pd.DataFrame
    outdated: list[str]
    cautions: list[str]


def gather(table: AnnData, model: Model, key: str, library_key: str | None, level: int | None) -> Findings:
    """Read the stored results."""
    stored = results.record(table, key)
    metrics = {
        name: get.cv_metrics(table, key=key, scores=name, level=level)
        for name in (keys.CV, keys.EVALUATION)
        if name in stored
    }
    scores = {name: {**frame.attrs, "n_cells": frame["support"].sum()} for name, frame in metrics.items()}
    if keys.CV in scores:
        scores[keys.CV]["groupby"] = stored[keys.CV]["groupby"]
    shares, samples = get.abundances(table, key=key, level=level), obs.samples(table, library_key)
    audit_level = level or stored.get(keys.AUDIT_RESULT, {}).get("depth") or None
    audit, _ = current_audit(table, key, audit_level) or (None, None)
    unlabelled = columns.unlabelled(table, key)
    sure = np.where(
        unlabelled & obs.counted(table, key), table.obs[keys.confidence(key)].to_numpy(float, na_value=np.nan), np.nan
    )
    types = _by_type(table, shares, metrics.get(keys.CV), sure, key, level)
    return Findings(
        n_types=len(model.cell_types),
        n_labels=model.n_labels,
        n_unlabelled=int(unlabelled.sum()),
        provisional=model.provisional,
        expected=wording.expected_now(table, key),
        no_estimate=str(stored.get(keys.NO_ESTIMATE, "")),
        audit=audit,
        audit_is_old=audit is None and keys.AUDIT_RESULT in stored,
        coverage=coverage(audit) if audit else "",
        cv=scores.get(keys.CV),
        evaluation=scores.get(keys.EVALUATION),
        types=types,
        outdated=[
            words
            for field, words in _SNAPSHOTS.items()
            if snapshots.is_stale(table, field, key) and (audit or field != keys.AUDIT_RESULT)
        ],
        cautions=[
            *_stains(sentences(table, key)),
            *_other_tissue(table, unlabelled, model.provisional),
            *_drifted(stored, samples[~obs.excluded(table)]),
            *stored.get(keys.DISAGREEMENTS, {}).get("message", ())[:_MOST_DISAGREEMENTS],
            *_weak_types(types),
            *_confused_pairs(table, key, level),
            *_weak_samples(samples, sure),
            *_untyped(table, types, key),
        ],
    )


def _by_type(
    table: AnnData, shares: pd.DataFrame, cv: pd.DataFrame | None, sure: np.ndarray, key: str, level: int | None
) -> pd.DataFrame:
    scores = pd.DataFrame(cv, columns=["support", "precision", "recall", "f1"], dtype=float)
    types = shares.join(scores, how="outer")
    types.loc[~types.index.isin(shares.index), "called"] = 0
    answers = obs.as_names(table.obs[keys.cell_type(key)])
    if level is not None:
        answers = obs.as_names(pd.Series(answers).map(naming_at(table, level), na_action="ignore"))
    types.insert(0, "cells", answers[~obs.excluded(table)].value_counts().reindex(types.index, fill_value=0))
    # The confidence that is stored is of a leaf, and not of the lineage to which a doubtful cell falls back.
    types["confidence"] = _means(answers, sure).drop([keys.UNKNOWN, *TypeTree.of(table).inner], errors="ignore")
    types = types.drop(keys.NOT_A_CELL, errors="ignore")
    return types.sort_values("cells", ascending=False, kind="stable")


def _means(groups: pd.Categorical, values: np.ndarray) -> pd.Series:
    counted = np.isfinite(values) & (groups.codes >= 0)
    sums, counts = (np.bincount(groups.codes[counted], w, len(groups.categories)) for w in (values[counted], None))
    return pd.Series(sums / np.where(counts > 0, counts, np.nan), groups.categories)


def _stains(said: list[str]) -> list[str]:
    """The costliest come first."""
    rest = len(said) - _MOST_STAINS
    return (
        [*said[:_MOST_STAINS], f"{rest:,} more remarks on failed or weak stains are under Stains."]
        if rest > 1
        else said
    )


def _other_tissue(table: AnnData, unlabelled: np.ndarray, provisional: bool) -> Iterator[str]:
    if not provisional and (unlabelled | LabelSet.of(table).audit | obs.excluded(table)).all():
        yield "The model learned on other cells. Where their staining or types differ, it is surer than it should be."


def _drifted(stored: dict[str, Any], samples: pd.Categorical) -> Iterator[str]:
    present = tuple(f"{name} (" for name in samples.unique())
    if drifted := [text for text in stored.get(keys.DRIFT, ()) if text.startswith(present)]:
        yield f"These samples are unlike the cells that the model learned on, in these markers: {listed(drifted, 30)}."


def _weak_types(types: pd.DataFrame) -> Iterator[str]:
    types = types.drop(keys.UNKNOWN, errors="ignore")
    if few := [f"{name} ({count:.0f})" for name, count in types["support"].items() if count < FEW_LABELS]:
        yield f"With fewer than {FEW_LABELS} labels, calls and scores are uncertain: {listed(few, 30)}."
    scored = types.loc[types["support"] >= FEW_LABELS, "f1"]
    if poor := [f"{name} ({percent(f1)})" for name, f1 in scored.items() if f1 < LOW_F1]:
        yield f"These types are often mistaken, with a cross-validated F1 below {percent(LOW_F1)}: {listed(poor, 30)}."
    if unsure := [f"{name} ({percent(mean)})" for name, mean in types["confidence"].items() if mean < LOW_CONFIDENCE]:
        yield f"The model's mean confidence is below {percent(LOW_CONFIDENCE)} for: {listed(unsure, 30)}."


def _confused_pairs(table: AnnData, key: str, level: int | None) -> Iterator[str]:
    if keys.CV not in results.record(table, key):
        return
    counts = get.confusion(table, key=key, level=level)
    wrong = counts.stack().loc[lambda pairs: [label != call for label, call in pairs.index]].nlargest(3)
    worst = [
        f"{a} called {b} ({n:,} of {counts.loc[a].sum():,})" for (a, b), n in wrong.items() if n >= _LEAST_CONFUSED
    ]
    if worst:
        yield f"The commonest disagreements in cross-validation: {'; '.join(worst)}."


def _weak_samples(samples: pd.Categorical, sure: np.ndarray) -> Iterator[str]:
    means = _means(samples, sure).dropna().sort_values()
    if len(means) and len(weak := means[means < means.median() - _SAMPLE_SHORTFALL]):
        names = listed([f"{name} ({percent(mean)})" for name, mean in weak.items()])
        yield f"The model is much less sure of some samples than of the median ({percent(means.median())}): {names}."


def _untyped(table: AnnData, types: pd.DataFrame, key: str) -> Iterator[str]:
    if unknown := types["cells"].get(keys.UNKNOWN, 0):
        yield f"{unknown:,.0f} cells are Unknown: their call is too unsure, or measurements that it needs are missing."
    if debris := ((table.obs[keys.cell_type(key)] == keys.NOT_A_CELL) & ~obs.excluded(table)).sum():
        yield f'{debris:,} objects are "{keys.NOT_A_CELL}", such as debris or two cells in one. They count in no share.'
    if excluded := obs.excluded(table).sum():
        yield f"{excluded:,} cells were excluded. They count in no share."
