"""The three figures of accuracy, each in words of its own, so that none is taken for another."""

from collections.abc import Mapping
from typing import Any, Literal

from anndata import AnnData

from ... import get
from ..._cells import obs, results
from ..._utils import keys
from .canvas import plain


def expected(accuracy: float) -> str:
    """What the model believes of itself."""
    return f"Expected accuracy {accuracy:.1%}: the model's own estimate, not a measurement"


def expected_now(table: AnnData, key: str) -> float | None:
    """The expected accuracy of the cells that the table has now, which may be fewer than were typed."""
    if results.record(table, key).get(keys.EXPECTED_ACCURACY) is None:
        return None
    return float(table.obs[keys.confidence(key)][obs.counted(table, key)].astype(float).mean())


def audited(audit: Mapping[str, Any]) -> str:
    """What a blind random sample measured."""
    interval = f"{audit['level']:.0%} interval {audit['accuracy_low']:.1%} to {audit['accuracy_high']:.1%}"
    text = f"Audited accuracy {audit['accuracy']:.1%} ({interval})"
    return (
        f"The reader could call {audit['callable']:.0%} of the cells. On those:\n{text}" if audit["n_unknown"] else text
    )


def scored(table: AnnData, key: str, scores: Literal["cv", "evaluation"], level: int | None = None) -> str:
    """What held-out labels showed, on two lines."""
    metrics = get.cv_metrics(table, level=level, key=key, scores=scores)
    cells, accuracy = f"{metrics['support'].sum():,.0f} labelled cells", f"{metrics.attrs['accuracy']:.1%}"
    if scores == "evaluation":
        return f"Held-out evaluation on {cells}\n{accuracy} agree with their label"
    folds, spread = metrics.attrs["n_folds"], metrics.attrs["accuracy_sd"]
    groupby = results.record(table, key)[keys.CV]["groupby"]
    by = f" by {plain(groupby)}" if groupby else ""
    accuracy += "" if level else f" ± {spread:.1%} (s.d.)"
    return f"{folds}-fold cross-validation{by} on {cells}\n{accuracy} agree with their label"
