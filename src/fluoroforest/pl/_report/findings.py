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
from ..._labels import snapshots
from ..._labels.label_set import LabelSet
from ..._learning.model import Model
from ..._utils import keys
from ..._utils.messages import listed
from .._common import columns

FEW_LABELS = 10
LOW_CONFIDENCE = 0.6
LOW_F1 = 0.5
_SAMPLE_SHORTFALL = 0.1
_LEAST_CONFUSED = 3
_SNAPSHOTS = {
    keys.MODEL: "the calls",
    keys.CV: "the cross-validation",
    keys.EVALUATION: "the held-out evaluation",
    keys.AUDIT_RESULT: "the audit",
    keys.LEARNING_CURVE: "the learning curve",
}


@dataclass(frozen=True)
class AuditCounts:
    """The numbers and sentences of a report."""

    n_cells: int
    n_samples: int
    n_types: int
    n_labels: int
    n_unlabelled: int
    expected: float
    audit: dict[str, Any] | None
    cv: dict[str, Any] | None
    evaluation: dict[str, Any] | None
    types: list[dict[str, Any]]
    outdated: list[str]
    cautions: list[str]


def percent(share: float, decimals: int = 0) -> str:
    """A share that is never rounded to none or to all."""
    if pd.isna(share):
        return "–"
    step = 0.01 / 10**decimals
    if 0 < share < step or 1 - step < share < 1:
        return f"<{step:.{decimals}%}" if share < step else f">{1 - step:.{decimals}%}"
    return f"{share:.{decimals}%}"


def gather(table: AnnData, model: Model, key: str, library_key: str | None) -> AuditCounts:
    """Read the stored results."""
    stored = results.record(table, key)
    metrics = {
        name: get.cv_metrics(table, key=key, scores=name) for name in (keys.CV, keys.EVALUATION) if name in stored
    }
    scores = {name: {**frame.attrs, "n_cells": frame["support"].sum()} for name, frame in metrics.items()}
    if keys.CV in scores:
        scores[keys.CV]["groupby"] = stored[keys.CV]["groupby"]
    shares, samples = get.abundances(table, key=key), obs.samples(table, library_key)
    unlabelled = columns.unlabelled(table, key)
    sure = np.where(unlabelled, table.obs[keys.confidence(key)].to_numpy(float, na_value=np.nan), np.nan)
    types = _by_type(table, shares, metrics.get(keys.CV), sure, key)
    return AuditCounts(
        n_cells=table.n_obs,
        n_samples=len(samples.categories),
        n_types=len(model.cell_types),
        n_labels=model.n_labels,
        n_unlabelled=int(unlabelled.sum()),
        expected=stored.get(keys.EXPECTED_ACCURACY, np.nan),
        audit=dict(stored[keys.AUDIT_RESULT]) if shares.attrs["audited"] else None,
        cv=scores.get(keys.CV),
        evaluation=scores.get(keys.EVALUATION),
        types=types.reset_index(names="name").to_dict("records"),
        outdated=[words for field, words in _SNAPSHOTS.items() if snapshots.is_stale(table, field, key)],
        cautions=[
            *sentences(table, key),
            *_other_tissue(table, unlabelled, stored),
            *_weak_types(types),
            *_confused_pairs(table, key),
            *_weak_samples(samples, sure),
            *_untyped(table, types),
        ],
    )


def _by_type(table: AnnData, shares: pd.DataFrame, cv: pd.DataFrame | None, sure: np.ndarray, key: str) -> pd.DataFrame:
    scores = pd.DataFrame(cv, columns=["support", "precision", "recall", "f1"], dtype=float)
    types = shares.join(scores, how="outer").fillna({"called": 0})
    types["cells"] = (types["called"] * (~obs.excluded(table)).sum()).round()
    types["confidence"] = _means(obs.as_names(table.obs[keys.predicted(key)]), sure)
    types["color"] = list(columns.palette(table, types.index, key).values())
    return types.sort_values("called", ascending=False, kind="stable")


def _means(groups: pd.Categorical, values: np.ndarray) -> pd.Series:
    counted = np.isfinite(values) & (groups.codes >= 0)
    sums, counts = (np.bincount(groups.codes[counted], w, len(groups.categories)) for w in (values[counted], None))
    return pd.Series(sums / np.where(counts > 0, counts, np.nan), groups.categories)


def _other_tissue(table: AnnData, unlabelled: np.ndarray, stored: dict[str, Any]) -> Iterator[str]:
    if (unlabelled | LabelSet.of(table).audit | obs.excluded(table)).all():
        yield "The model learned on other cells. Where their staining or types differ, it is surer than it should be."
    if len(drifted := stored.get(keys.DRIFT, ())):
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


def _confused_pairs(table: AnnData, key: str) -> Iterator[str]:
    if keys.CV not in results.record(table, key):
        return
    counts = get.confusion(table, key=key)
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


def _untyped(table: AnnData, types: pd.DataFrame) -> Iterator[str]:
    if unknown := types["cells"].get(keys.UNKNOWN, 0):
        yield f"{unknown:,.0f} cells are Unknown: they are below the confidence threshold, or have no measurements."
    if excluded := obs.excluded(table).sum():
        yield f"{excluded:,} cells were excluded. They are grey on the maps, and count in no share or score."
