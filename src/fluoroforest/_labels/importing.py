"""Bringing in the answers that some sources hold: to the types, and to each state."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from anndata import AnnData

from .._cells import obs
from .._cells.stains import decide
from .._utils import keys, placeholders
from .._utils.messages import listed, log, named, warn
from . import audit_design, states, taken_back
from .label_set import LabelSet, Question
from .level_columns import store_tree
from .merging import lend_positions, merge, removals, respell, sign
from .readings import ANSWER, Readings
from .restoring import seen_by_journal
from .sources import Source, read_source, states_in
from .type_tree import TypeTree


def read_questions(
    given: Sequence[Any],
    table: AnnData,
    column: str | None,
    annotator: str | Sequence[str] | None,
    label_key: str,
    state: str | None,
) -> dict[Question, list[Source]]:
    """What the sources say of one `state`; or else of the types, and of every state that they hold."""
    held, own = [states_in(one, table, column) for one in given], states.declared(table)
    within = {m: types for found in held for m, types in found.items() if types is not None and m in table.var_names}
    within |= own

    def read(sources: Sequence[Any], marker: str | None, annotator: str | Sequence[str] | None) -> list[Source]:
        found = lend_positions([read_source(one, table, column, marker) for one in sources])
        if annotator is not None:
            sign(found, annotator)
        return found

    if state is not None:
        marker = states.spelt_in(within, state) or states.find(table, state)
        asked = {Question.about(marker, within[marker], label_key): read(given, marker, annotator)}
    else:
        asked = {Question(label_key): read(given, None, annotator)}
    for one in next(iter(asked.values())):
        if one.kind != "journal" and one.entries["label"].isna().all():
            raise ValueError(f"There are no labels in {one.name}.")
    for marker in dict.fromkeys(marker for found in held for marker in found) if state is None else ():
        if marker not in within:
            lacks = f"has no such state: declare it with {named('ff.pp.add_state')}, and add them again"
            lacks = lacks if marker in table.var_names else "has no such marker"
            warn(f"The answers to the state {marker} were not added, since this table {lacks}.")
            continue
        places = [i for i, found in enumerate(held) if marker in found]
        has_each = isinstance(annotator, list | tuple) and len(annotator) == len(given)
        readers = [annotator[i] for i in places] if annotator and has_each else annotator
        asked[Question.about(marker, within[marker])] = read([given[i] for i in places], marker, readers)
    return asked


def pass_over_absent(asked: Mapping[Question, list[Source]], quietly: bool) -> None:
    """A journal none of whose cells is here is refused. But a subset may well lack all those of one question."""

    def rows(source: Source) -> pd.Series:
        return source.entries.loc[source.entries["label"].notna(), "row"]

    journals = [(q, i, one) for q, sources in asked.items() for i, one in enumerate(sources) if one.kind == "journal"]
    known = {one.name for *_, one in journals if (rows(one) >= 0).any()}
    for question, i, one in journals:
        if one.name in known and len(rows(one)) and (rows(one) < 0).all():
            what = "labels of types" if question.state is None else f"answers to {question.state}"
            text = f"This table lacks the cells of all {len(rows(one)):,} {what} in {one.name}. They stay there."
            (log.info if quietly else warn)(text)
            asked[question][i] = replace(one, entries=one.entries[one.entries["row"] >= 0].copy())


@dataclass(frozen=True)
class Import:
    """The answers to one question, matched and checked, so that storing them cannot fail half way."""

    known: LabelSet
    sources: Sequence[Source]
    tree: TypeTree
    entries: pd.DataFrame
    answers: pd.DataFrame
    overwrite: bool

    @classmethod
    def match(
        cls, known: LabelSet, sources: Sequence[Source], find_rows: Callable[..., pd.DataFrame], overwrite: bool
    ) -> Self:
        """Find each answer's cell, and refuse conflicts. Nothing is stored."""
        table, readings = known.table, Readings(known)
        tree = next((one.tree for one in reversed(sources) if one.tree is not None), known.tree)
        for one in sources:
            one.entries["label"] = tree.underived(one.entries["label"])
        entries = pd.concat([find_rows(one, labels=known) for one in sources], ignore_index=True)
        is_typed = keys.predicted() in table.obs and known.question.state is None
        called = obs.as_names(table.obs[keys.predicted()]).categories if is_typed else ()
        read = [name for own in readings.by_annotator.values() for name in own.categories]
        entries["label"] = respell(entries["label"], [*known.labels.categories, *read, *called, *tree.nodes])
        answers = merge(entries, readings, overwrite)
        names = listed([one.name for one in sources])
        placeholders.check_commonest(answers.drop_duplicates("row")["label"], table.n_obs, names)
        return cls(known, sources, tree, entries, answers, overwrite)

    def store(self) -> None:
        """Set the answers, and what came with them."""
        table, question, entries, answers = self.known.table, self.known.question, self.entries, self.answers
        was_labelled = self.known.seen
        if question.state is not None and question.state not in states.declared(table):
            states.declare(table, question.state, question.within)
        if self.tree != self.known.tree:  # first, since readers who differ are settled by it
            store_tree(table, self.tree)
        readings = Readings(known := LabelSet(table, question))
        readings.store(answers)
        if "earlier" in entries:  # a journal's labels that are no more
            taken_back.note(table, entries[entries["journal"] & entries["earlier"].astype(bool)])
            if self.overwrite and len(gone := removals(entries, answers)):
                readings = Readings(known := LabelSet(table, question))
                gone = gone.loc[seen_by_journal(readings, gone) & pd.notna(readings.held(gone)), ANSWER]
                if len(gone):
                    readings.store(gone.astype({"settles": bool}))
                    log.info("Removed %s labels that were taken back in the viewer.", f"{len(gone):,}")
        entries = entries.sort_values("excluded_at", kind="stable") if "excluded_at" in entries else entries
        audit_design.restore(known, entries, [sample for one in self.sources for sample in one.audit_record])
        for rows, signed_off in (sample for one in self.sources for sample in one.signed_off):
            known.set_signed_off(rows, signed_off)
        decide(table, {place: verdict for one in self.sources for place, verdict in one.stains.items()})
        what = (
            f"labels of {answers['label'].nunique()} types" if question.state is None else f"{question.state} answers"
        )
        n_new = np.count_nonzero(~was_labelled[answers["row"].unique()])
        log.info("Placed %s %s; %s are new.", f"{len(answers):,}", what, f"{n_new:,}")
        if n_disputed := len(readings.disputed()):
            log.info("The readers differ on %s cells. The viewer lists them under Disagreements.", f"{n_disputed:,}")
