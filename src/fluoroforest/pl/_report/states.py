"""A section of the report for each state."""

from collections.abc import Iterator, Sequence
from functools import partial

import pandas as pd
from anndata import AnnData

from ... import pl
from ..._cells.matrix import marker_values, raw_layer
from ..._cells.stains import stored_stains
from ..._classify.abundances import current_audit
from ..._classify.audit import describe
from ..._classify.sample_counts import SampleCounts
from ..._classify.state_counts import CountedState, is_provisional
from ..._classify.states import stored_rule
from ..._labels import snapshots, states
from ..._utils import keys
from ..._utils.messages import listed
from .._common import columns
from . import sections
from .parts import Cell, Plate, Section, Table, count_cell, percent, share_cell

_MOST_CURVES = 120
_PROVISIONAL = "These calls are provisional: they rest on an automatic gate, and on no answer."


def of_cells(table: AnnData, marker: str, library_key: str | None, compared: Sequence[pd.DataFrame]) -> Section:
    """Its share, how far to trust it, and each sample's signal."""
    key = keys.state(marker)
    counts, audit = SampleCounts.of_table(table, key, library_key), current_audit(table, key)
    cautions = [_PROVISIONAL] * is_provisional(table, marker)
    if snapshots.is_stale(table, keys.RULE, key):
        cautions.append("The answers have changed since these calls were made, so they are out of date.")
    trust = describe(audit[0]) if audit else "The accuracy of these calls has not been measured by an audit."
    more: list[str | Plate] = [f"{_basis(table, marker)} {trust}"]
    called = table.obs[key].notna().to_numpy().nonzero()[0]
    has_signal = marker in table.var_names and marker_values(table, [marker], raw_layer(table), called).any()
    if has_signal and len(counts.samples) <= _MOST_CURVES:
        caption = "A boundary should part the answers. Cells with no signal are negative, and are not in the curves."
        more.append(Plate("The signal in each sample", caption, partial(pl.state, table, state=marker)))
    return _section(marker, states.declared(table)[marker], counts, cautions, more, compared)


def of_counts(state: CountedState, compared: Sequence[pd.DataFrame]) -> Section:
    """From a table of counts."""
    return _section(state.marker, state.within, state.by_sample(), [_PROVISIONAL] * state.provisional, [], compared)


def methods(table: AnnData, marker: str) -> Iterator[str]:
    """How the state was called."""
    yield _basis(table, marker)
    if (record := stored_stains(table, keys.state(marker))) is not None and record.losses:
        yield f"{marker} was not called in the samples in which its stain had failed."


def _basis(table: AnnData, marker: str) -> str:
    rule, within = stored_rule(table, marker), states.declared(table)[marker]
    who = f"Cells of {listed(within, 30)}" if within else "All cells"
    called = f"{who} were called positive or negative for {marker}"
    if rule is None:
        return f"{called}."
    evened = ", corrected for the strength of staining" * (marker in rule.recipe.aligned_markers)
    if not rule.n_answers:
        how = "by Otsu's threshold, which no answer checked, so these calls are provisional"
    elif rule.is_borrowed:
        how = f"by a boundary that was fitted to {rule.n_answers:,} answers on other cells"
    else:
        how = f"by a boundary in each sample that was fitted to {rule.n_answers:,} answers"
    return f"{called} from that marker alone{evened}, {how}."


def _section(
    marker: str,
    within: Sequence[str],
    counts: SampleCounts,
    cautions: list[str],
    more: Sequence[str | Plate],
    compared: Sequence[pd.DataFrame],
) -> Section:
    counts, name = counts.only(keys.POSITIVE), f"state-{keys.escape(marker)}"
    why = counts.why_missing[keys.POSITIVE].to_numpy()
    frame = pd.DataFrame({"cells": counts.totals, "positive": counts.counts[keys.POSITIVE].to_numpy()}, dtype="Int64")
    frame = frame.set_axis(pd.Index(counts.samples, name="sample"))
    frame.loc[why != ""] = pd.NA
    frame["share"] = frame["positive"].astype(float) / frame["cells"].astype(float)
    frame = frame.loc[columns.in_order(counts.samples)]
    rows = [
        [Cell(sample), count_cell(n), count_cell(k), Cell("not called") if pd.isna(n) else share_cell(share, 1)]
        for sample, n, k, share in frame.itertuples()
    ]
    note = f"Not called: {'; '.join(dict.fromkeys(why[why != '']))}." * bool((why != "").any())
    if len(unclear := counts.samples[counts.is_doubted[keys.POSITIVE] & (counts.totals > 0)]):
        note = f"{note} {marker} is unclear, so its stain may be dead, in {listed(unclear, 30)}.".strip()
    listing = Table(name, ["Sample", "Cells", "Positive", "Positive share, as called"], rows, frame, note=note)
    n, k = frame["cells"].sum(), frame["positive"].sum()
    among = f" of {listed(within)}" * bool(within)
    share = (
        f"{k:,} of the {n:,} cells{among} are {marker} positive: {percent(k / n, 1)}." if n else "No cell was called."
    )
    own = [frame for frame in compared if frame.attrs["question"].get("state") == marker]
    parts = [cautions, share, *more, listing, *sections.compared(own, f"{name}-comparison")]
    return Section(name, f"{marker} in {listed(within, 4)}" if within else marker, parts)
