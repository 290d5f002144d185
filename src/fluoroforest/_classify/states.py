"""Calling a state: from the answers to a boundary in each sample, and from that to every cell's call."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
from anndata import AnnData

from .._cells import obs, results
from .._cells.colors import store_categories, type_colors
from .._cells.kinds import stained
from .._cells.matrix import choose_markers, marker_values
from .._cells.stains import Loss, StainRecord, decided, stored_stains
from .._cells.table import CellTable, detach
from .._labels import audit_design, own_calls, snapshots, states
from .._labels.label_set import LabelSet
from .._labels.unread_journal import point_to_journal
from .._learning import serialize
from .._learning.boundary import Boundary, telling
from .._learning.state_rule import FORMAT_VERSION, StateRule
from .._utils import keys
from .._utils.messages import log, warn
from .features import Features
from .normalization import draw, split_batches, staining_in, stored_normalization, with_references

_ANSWERS = [keys.NEGATIVE, keys.POSITIVE]
_CELLS_TO_SURVEY = 20_000
_FEWEST_ANSWERS = 10


@dataclass(frozen=True)
class StateFit:
    """What follows from the answers to one state; while there are none, from the `given` rule of another table."""

    space: Features
    labels: LabelSet
    given: StateRule | None = None

    @classmethod
    def of(cls, cells: CellTable, labels: LabelSet, given: StateRule | None = None) -> Self:
        """The fit for the state that `labels` answer."""
        table, marker = cells.table, str(labels.question.state)
        cells, given = replace(cells, named_markers=[marker]), given or stored_rule(table, marker)
        if labels.trainable.any() or given is None or not given.is_borrowed:
            return cls.unaided(cells, labels)
        layer = cells.layer or (given.source if given.source is not None and given.source in table.layers else None)
        staining = staining_in(table, given.recipe, layer, cells.library_key, cells.batch_key)
        return cls(Features(cells, given.recipe, layer, *staining), labels, given)

    @classmethod
    def unaided(cls, cells: CellTable, labels: LabelSet) -> Self:
        """The fit that owes nothing to another table. Staining is evened out even if `pp.normalize` has not run."""
        table, marker = cells.table, str(labels.question.state)
        own_calls.refuse_column(labels.question.label, table.obs, "the table")
        space = Features.to_train(replace(cells, named_markers=[marker]))
        is_raw = cells.layer is None and space.recipe.transform == "asinh" and stored_normalization(table) is None
        if not is_raw or len(space.staining) < 2 or not stained(table, [marker]):
            return cls(space, labels)
        # The other markers tell a sample that is brighter from one that has more positive cells.
        markers = stained(table, list(dict.fromkeys([marker, *choose_markers(table)])))
        rows = draw(table, space.batches.codes)[1]
        by_batch = split_batches(
            marker_values(table, markers, None, rows), space.batches.codes[rows], len(space.staining)
        )
        panel = Features.to_train(replace(cells, named_markers=markers)).recipe
        recipe = with_references(panel, by_batch, markers).select([marker])
        staining = staining_in(table, recipe, None, cells.library_key, cells.batch_key)
        return cls(Features(space.cells, recipe, None, *staining), labels)

    def again(self, labels: LabelSet) -> Self:
        """The fit to other answers. It reads no measurement a second time."""
        fit = replace(self, labels=labels)
        vars(fit).update(signal=self.signal, stain=self.stain)
        return fit

    def most_telling(self, rows: np.ndarray, n: int, rng: np.random.Generator) -> np.ndarray:
        """Up to `n` of `rows`, on both sides of the boundary. A cell with no signal has nothing to teach."""
        rows = rows[np.isfinite(self.signal[rows])]
        rows = rng.choice(rows, min(len(rows), max(_CELLS_TO_SURVEY, 2 * n)), replace=False)
        return rows[telling(self.chance(rows), n)]

    @cached_property
    def signal(self) -> np.ndarray:
        """The scaled marker of every cell. NaN where it is unmeasured or its stain failed, and -inf for no signal."""
        space = self.space
        values = marker_values(space.table, space.recipe.markers, space.layer)
        signal = space.recipe.apply(values, space.staining, space.batches.codes)[:, 0]
        signal[values[:, 0] == 0] = -np.inf
        signal[self.failed[space.cells.samples.codes]] = np.nan
        return signal

    @cached_property
    def stain(self) -> StainRecord:
        """The check of the marker: that of the types if it judged this one, else one of its own."""
        cells, (marker,) = self.space.cells, self.space.recipe.markers
        samples, record = list(cells.samples.categories), stored_stains(cells.table)
        if record is not None and marker in record.markers and set(samples) <= set(record.samples):
            found, contrast = (
                record.frame(part).loc[samples, [marker]].to_numpy() for part in (record.found, record.contrast)
            )
        else:
            markers = list(dict.fromkeys([marker, *choose_markers(cells.table)]))
            checked = Features.to_train(replace(cells, named_markers=markers)).stains
            found, contrast = checked.found[:, :1], checked.contrast[:, :1]
        given = decided(cells.table, samples, [marker])
        verdicts = np.where(given == "", found, given)
        failed = [name for name, verdict in zip(samples, verdicts[:, 0], strict=True) if verdict == keys.FAILED]
        losses = [Loss(failed, [marker], _ANSWERS, ["the state is missing"])] if failed else []
        checked_as = cells.library_key, cells.layer, samples, [marker]
        return StainRecord(*checked_as, verdicts, found, contrast, losses, rests_on={keys.POSITIVE: marker})

    @property
    def failed(self) -> np.ndarray:
        """The samples in which the marker's stain failed."""
        return self.stain.verdicts[:, 0] == keys.FAILED

    @cached_property
    def asked(self) -> np.ndarray:
        """Which cells get a call."""
        return ~(self.labels.excluded | self.labels.outside | np.isnan(self.signal))

    @cached_property
    def answered(self) -> np.ndarray:
        """The rows of the answers that place the boundary."""
        return np.flatnonzero(self.labels.trainable & np.isfinite(self.signal))

    @cached_property
    def boundary(self) -> Boundary:
        """In each of the table's samples."""
        samples, rows = self.space.cells.samples, self.answered
        if self.given is not None:
            return Boundary(*np.repeat([[self.given.middle], [self.given.width]], len(samples.categories) + 1, axis=1))
        tissue = np.sort(self.signal[self.asked])[:: self.asked.sum() // _CELLS_TO_SURVEY + 1]
        tissue = np.maximum(tissue, self.lowest) if len(tissue) else np.zeros(1)
        positive = np.asarray(self.labels.labels[rows] == keys.POSITIVE)
        return Boundary.fit(tissue, self.signal[rows], positive, samples.codes[rows], len(samples.categories))

    @property
    def lowest(self) -> float:
        """Where no signal lies on the scale of `signal`."""
        return float(self.space.recipe.apply(np.zeros((1, 1)))[0, 0])

    @property
    def rule(self) -> StateRule:
        """What another table needs."""
        if self.given is not None:
            return self.given
        space, question = self.space, self.labels.question
        middle, width = float(self.boundary.middle[-1]), float(self.boundary.width[-1])
        n_answers = int(self.labels.trainable.sum())
        return StateRule(
            str(question.state), list(question.within), space.recipe, space.source, middle, width, n_answers
        )

    def chance(self, rows: np.ndarray | slice = slice(None)) -> np.ndarray:
        """The probability that each cell is positive; NaN for those that get no call."""
        chance = self.boundary.chance(self.signal[rows], self.space.cells.samples.codes[rows])
        return np.where(self.asked[rows], chance, np.float32(np.nan))


def stored_rule(table: AnnData, marker: str) -> StateRule | None:
    """The rule behind a state's calls, if it has any."""
    stored = results.record(table, keys.state(marker)).get(keys.RULE)
    return None if stored is None else serialize.restore(StateRule, stored, FORMAT_VERSION)


def answers_used(table: AnnData, marker: str) -> LabelSet:
    """The answers in the column that the state was last called from."""
    used = results.load_params(table, keys.state(marker)).get("predict", {})
    return LabelSet.or_default(table, used.get("label_key", keys.LABEL), keys.state(marker))


def stored_rules(table: AnnData) -> tuple[StateRule, ...]:
    """Those of the table's states that rest on answers. An automatic gate is not worth passing on."""
    rules = (stored_rule(table, marker) for marker in states.declared(table))
    return tuple(rule for rule in rules if rule is not None and rule.n_answers)


def call_state(fit: StateFit) -> None:
    """Replace all of a state's outputs. An answer takes the place of the call."""
    labels, table, rule, chance = fit.labels, fit.labels.table, fit.rule, fit.chance()
    key = keys.state(rule.marker)
    if not rule.n_answers:
        point_to_journal(labels)
    predicted = np.where(fit.asked, chance > 0.5, -1).astype(np.int8)
    given = labels.labels.set_categories(_ANSWERS).codes
    columns = {key: np.where(fit.asked & (given >= 0), given, predicted), keys.predicted(key): predicted}
    before = table.obs.get(keys.predicted(key))
    is_same = before is not None and np.array_equal(obs.as_names(before).set_categories(_ANSWERS).codes, predicted)
    confidence = np.maximum(chance, 1 - chance)

    audit_design.settle(labels)
    detach(table)
    for name, codes in columns.items():
        store_categories(table, name, pd.Categorical.from_codes(codes, _ANSWERS), type_colors(table, _ANSWERS))
    table.obs[keys.confidence(key)] = confidence
    table.obs[keys.probability(keys.NEGATIVE, key)] = 1 - chance
    table.obs[keys.probability(keys.POSITIVE, key)] = chance
    fit.stain.store(table, key)
    is_lost = fit.failed[fit.space.cells.samples.codes]
    if is_lost.any() or keys.missing(key) in table.obs:
        table.obs[keys.missing(key)] = pd.Categorical.from_codes(is_lost.astype(np.int8) - 1, [rule.marker])
    has_estimate = fit.given is None and rule.n_answers >= _FEWEST_ANSWERS and fit.asked.any()
    fields = {
        keys.RULE: serialize.flatten(rule, FORMAT_VERSION),
        keys.EXPECTED_ACCURACY: float(np.nanmean(confidence, dtype=np.float64)) if has_estimate else None,
    }
    results.store(
        table, key, {keys.PROVISIONAL: not rule.n_answers or None, **({} if is_same else {keys.AUDIT_RESULT: None})}
    )
    snapshots.store(labels, key, fields)
    params = {
        "label_key": labels.question.label,
        "layer": fit.space.cells.layer,
        "library_key": fit.space.cells.library_key,
    }
    results.store_params(table, "predict", params, key)
    basis = f"from {rule.n_answers:,} answers" if rule.n_answers else "by a provisional automatic gate"
    log.info(f"{(columns[key] == 1).sum():,} of {fit.asked.sum():,} cells are {rule.marker} positive, {basis}.")
    for loss in fit.stain.losses:
        warn(f"{fit.stain.reason(loss, loss.samples)}, so its state is missing there.")


def call_states(cells: CellTable, borrowed: Sequence[StateRule] = ()) -> None:
    """Call every state of a table whose types have changed, and those that a model brings."""
    table, rules = cells.table, {rule.marker: replace(rule, is_borrowed=True) for rule in borrowed}
    for marker, rule in rules.items():
        if marker not in table.var_names:
            log.info(f"The model's state {marker} is not called, since the table lacks that marker.")
        elif marker not in states.declared(table):
            states.declare(table, marker, rule.within)
    for marker in (marker for marker in states.declared(table) if marker in table.var_names):
        call_state(StateFit.of(cells, answers_used(table, marker), rules.get(marker)))
