"""Fitting a model and choosing cells on a snapshot, so that neither touches the table or grows with it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from anndata import AnnData

from .._classify.features import Features
from .._classify.predict import stored_model
from .._classify.prior import Prior, prior_scores
from .._learning.model import Model, probabilities
from .._learning.selection import evenly
from .._utils import keys
from .._utils.names import spelling_key
from .samples import Tissue
from .suggestions import Advice

_POOL = 20_000
_MOST_LABELS = 3_000
_FEWEST_LABELS = 10
_LABELS_FOR_ACCURACY = 30
# A few labels know less than a marker table does.
_LABELS_PER_TYPE_TO_REPLACE_PRIOR = 4


@dataclass(frozen=True)
class Tools:
    """The public functions that the viewer calls, with the user's options bound."""

    sample: Callable[..., object]
    classify: Callable[[AnnData], object]
    suspect_labels: Callable[[AnnData], pd.DataFrame]
    prior: Prior | None
    layer: str | None
    library_key: str | None


@dataclass(frozen=True)
class Moment:
    """What had been decided of every cell at one time."""

    labels: pd.Categorical
    audit: np.ndarray
    excluded: np.ndarray
    failed_qc: np.ndarray
    cell_types: list[str]
    renamed: dict[str, str]

    @property
    def trainable(self) -> np.ndarray:
        """Which cells have a label to learn from."""
        return (self.labels.codes >= 0) & np.asarray(self.labels != keys.UNKNOWN) & ~self.audit & ~self.excluded

    @property
    def open(self) -> np.ndarray:
        """Which cells may be offered with a suggestion."""
        return (self.labels.codes < 0) & ~self.audit & ~self.failed_qc


@dataclass(frozen=True)
class Fit:
    """What was learned from one moment."""

    advice: Advice | None = None
    n_labels: int = 0
    accuracy: float | None = None
    suspects: dict[int, str] = field(default_factory=dict)
    """The type that cross-validation would give each of these rows instead."""


class Learner:
    """Works on the labelled cells and a bounded draw of the others, a fresh one each time."""

    def __init__(self, tissue: Tissue, tools: Tools, rng: np.random.Generator) -> None:
        self.tissue, self.tools, self._rng = tissue, tools, rng
        self._earlier = stored_model(tissue.table, keys.DEFAULT)
        self.prior_types: list[str] = []
        if tools.prior is not None:
            self.prior_types = list(prior_scores(tissue.table, tools.prior, np.arange(1), layer=tools.layer).columns)

    def fit(self, now: Moment) -> Fit:
        """Train if there are labels enough; else fall back on the table's own model, or on the prior."""
        rows, pool = self._rows(now)
        codes = now.labels.codes[now.trainable]
        has_prior = bool(_columns_for(self.prior_types, now)) or self._earlier is not None
        needed = max(_FEWEST_LABELS, has_prior * _LABELS_PER_TYPE_TO_REPLACE_PRIOR * len(now.cell_types))
        if len(codes) < needed or len(np.unique(codes)) < 2:
            return Fit(self._head_start(now, pool), len(codes))
        snapshot = self._snapshot(now, rows)
        self.tools.classify(snapshot)
        model = stored_model(snapshot, keys.DEFAULT)
        assert model is not None
        suspects = self.tools.suspect_labels(snapshot)
        suspect_rows = rows[snapshot.obs_names.get_indexer(suspects.index)].tolist()
        accuracy = float(snapshot.uns[keys.DEFAULT][keys.EXPECTED_ACCURACY])
        return Fit(
            self._advice_of(model, now, pool),
            len(codes),
            accuracy if len(codes) >= _LABELS_FOR_ACCURACY and np.isfinite(accuracy) else None,
            dict(zip(suspect_rows, suspects["suggested"], strict=True)),
        )

    def choose(self, now: Moment, offered: Sequence[int], n: int) -> np.ndarray:
        """Up to `n` more cells to ask about, beyond those `offered`."""
        rows, _ = self._rows(now)
        taken = np.isin(rows, offered)
        n = min(n, int((now.open[rows] & ~taken).sum()))
        if n == 0:
            return np.empty(0, dtype=np.intp)
        snapshot = self._snapshot(now, rows)
        snapshot.obs[keys.SAMPLED], snapshot.obs[keys.ROUND] = taken, taken.astype(np.int32)
        self.tools.sample(snapshot, n, prior=self.tools.prior, rng=self._rng)
        return self._rng.permutation(rows[snapshot.obs[keys.SAMPLED].to_numpy() & ~taken])

    def draw_audit(self, now: Moment, offered: np.ndarray, n: int) -> np.ndarray:
        """Cells for a blind audit, which must come from the whole table and not from a snapshot."""
        table = AnnData(obs=self._obs(now, np.arange(len(now.audit))))
        table.obs[keys.SAMPLED] = offered
        self.tools.sample(table, n, strategy="audit", rng=self._rng, library_key=None)
        return np.flatnonzero(table.obs[keys.AUDIT].to_numpy() & ~now.audit)

    def _rows(self, now: Moment) -> tuple[np.ndarray, np.ndarray]:
        """The rows of a snapshot, and the uniform draw among them."""
        pool, labelled = np.flatnonzero(~now.excluded), np.flatnonzero(now.trainable)
        pool = np.sort(self._rng.choice(pool, min(len(pool), _POOL), replace=False))
        if len(labelled) <= _MOST_LABELS:
            return np.union1d(pool, labelled), pool
        labelled = labelled[evenly(now.labels.codes[labelled], _MOST_LABELS, self._rng)]
        return np.union1d(pool[~now.trainable[pool]], labelled), pool

    def _obs(self, now: Moment, rows: np.ndarray) -> pd.DataFrame:
        reasons = pd.Categorical.from_codes(
            now.failed_qc[rows].astype(int) + now.excluded[rows] - 1, ["failed", keys.EXCLUDED]
        )
        columns = {keys.LABEL: now.labels[rows], keys.AUDIT: now.audit[rows], keys.QC: reasons}
        return pd.DataFrame(columns, self.tissue.table.obs_names[rows])

    def _snapshot(self, now: Moment, rows: np.ndarray) -> AnnData:
        snapshot = self.tissue.subset(rows)
        for name, values in self._obs(now, rows).items():
            snapshot.obs[name] = values
        return snapshot

    def _head_start(self, now: Moment, pool: np.ndarray) -> Advice | None:
        prior, tissue = self.tools.prior, self.tissue
        if prior is not None and (columns := _columns_for(self.prior_types, now)):

            def predict(rows: np.ndarray) -> np.ndarray:
                scores = prior_scores(tissue.table, prior, rows, layer=self.tools.layer).to_numpy()
                return _merged(scores * (np.ptp(scores, axis=1, keepdims=True) > 0), columns)

            return Advice(tissue, "prior", list(columns), predict, pool)
        return None if self._earlier is None else self._advice_of(self._earlier, now, pool)

    def _advice_of(self, model: Model, now: Moment, pool: np.ndarray) -> Advice | None:
        if not (columns := _columns_for(model.cell_types, now)):
            return None
        space = Features.of_model(self.tissue.table, model, self.tools.layer, self.tools.library_key)
        importance = pd.DataFrame(_merged(model.importance.T, columns).T, columns=model.markers)

        def predict(rows: np.ndarray) -> np.ndarray:
            return _merged(probabilities(model, space.scaled(rows))[0], columns)

        weights = importance.reindex(columns=self.tissue.markers, fill_value=0).to_numpy()
        return Advice(self.tissue, "model", list(columns), predict, pool, weights)


def _columns_for(names: Sequence[str], now: Moment) -> dict[str, list[int]]:
    """For each type on offer, which of `names` stand for it. Only those types are ever suggested."""
    on_offer = {spelling_key(name): name for name in now.cell_types}
    columns: dict[str, list[int]] = {}
    for i, name in enumerate(names):
        if found := on_offer.get(spelling_key(name)) or on_offer.get(spelling_key(now.renamed.get(name, name))):
            columns.setdefault(found, []).append(i)
    return columns


def _merged(values: np.ndarray, columns: dict[str, list[int]]) -> np.ndarray:
    return np.column_stack([values[:, own].sum(axis=1) for own in columns.values()])
