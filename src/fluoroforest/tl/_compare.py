import os
from collections.abc import Sequence

import pandas as pd
from anndata import AnnData

from .._cells import obs, results
from .._cells.table import Data, copy_if, get_table
from .._classify import comparison
from .._classify.normalization import stored_normalization
from .._classify.sample_counts import SampleCounts
from .._classify.state_counts import counted_state
from .._formats.clinical import Clinical, ClinicalTable, columns_for, columns_like, patient_column, read_clinical
from .._formats.counts import SAMPLE, Counts, parents, read_counts
from .._labels import states
from .._labels.type_tree import TypeTree
from .._utils import keys
from .._utils.docs import shared_arguments
from .._utils.messages import listed, log, named, warn


@shared_arguments
def compare(
    data: Data | Counts,
    *,
    groupby: str | Sequence[str],
    groups: Sequence[str] | None = None,
    patient_key: str | None = None,
    of: str | Sequence[str] | None = None,
    level: int | None = None,
    clinical: Clinical | None = None,
    library_key: str | None = None,
    batch_key: str | None = None,
    state: str | None = None,
    key: str = keys.DEFAULT,
    table_key: str | None = None,
    copy: bool = False,
) -> Data | pd.DataFrame | None:
    """Test whether each type's share of the cells differs between groups of patients.

    Each patient gives one share, as called. The test is a t-test on its logit, corrected for the number of cells, and
    paired if at least half of the patients are in both groups. Of three or more groups every pair is tested, with
    Bonferroni's correction, and the clearest is reported. Patients with under 10 cells to count are left out, and so
    are samples for a type that could not be called in them.

    Parameters
    ----------
    data
        An AnnData or a SpatialData with typed cells. Or a cohort's table of counts, as a file or a frame, with the
        columns ``sample``, ``cell_type`` and ``count``.
    groupby
        The column that tells the groups apart, or several, whose values are joined as in ``"A, before"``.
    groups
        The groups to compare, the reference first; by default all.
    patient_key
    of
        The denominator: a type that has subtypes, or several types. By default all cells. For a state, the types
        whose positive share is compared; by default all that it is asked of.
    level
    clinical
    library_key
    batch_key
    state
    key
    table_key
    copy

    Returns
    -------
    Adds to ``uns[key]["comparisons"]``, which :func:`fluoroforest.get.comparison` reads. For a table of counts, it
    returns that function's frame.

    Examples
    --------
    >>> import fluoroforest as ff
    >>> cells = ff.datasets.cells(n_samples=6)
    >>> ff.tl.classify(cells, label_key="cell_type")
    >>> cells.obs["arm"] = cells.obs["sample"].isin(["core1", "core2", "core3"]).map({True: "A", False: "B"})
    >>> ff.tl.compare(cells, groupby="arm")
    >>> q = ff.get.comparison(cells)["q"]
    """
    by, of, groups = _as_list(groupby), _as_list(of), None if groups is None else _as_list(groups)
    if not by:
        raise ValueError(f"Give {named('groupby')} the column that tells the groups apart.")
    if isinstance(data, str | os.PathLike | pd.DataFrame):
        table, rows = None, read_counts(data)
        samples, tree = obs.as_names(rows[SAMPLE]), TypeTree(parents(rows))
    else:
        data = copy_if(copy, data)
        table = get_table(data, table_key)
        key = states.results_key(table, key, state)
        rows, samples, tree = table.obs, obs.samples(table, library_key), TypeTree.of(table)
    known = read_clinical(clinical)
    patient_key = patient_key or patient_column(rows, samples, known)
    batch_key = batch_key or _batch_key(table, rows, known)
    columns: dict[str, pd.Categorical] = {}
    for argument, names in {"groupby": by, "patient_key": patient_key, "batch_key": batch_key}.items():
        columns |= columns_for(_as_list(names), rows, samples, known, argument)
    counted = counted_state(rows, state) if table is None and state is not None else None
    if counted is not None:
        counts = counted.by_sample(tree, of, columns)
    elif table is None:
        counts = SampleCounts.of_frame(rows, columns)
    else:
        counts = SampleCounts.of_table(table, key, library_key, columns, of if state and of else None)

    counts = counts.among(tree, level, of) if state is None else counts.only(keys.POSITIVE)
    frame = comparison.compare(counts, comparison.Plan(by, groups, patient_key, batch_key))
    frame.attrs["question"] = {"groupby": by, "groups": groups, "patient_key": patient_key, "of": of, "level": level}
    if table is not None and (marker := states.of_key(table, key)):
        frame.attrs["question"] |= {"state": marker, "of": of or list(states.declared(table)[marker])}
    if counted is not None:
        frame.attrs["question"] |= {"state": counted.marker, "of": of or counted.within}
    if (counted and counted.provisional) or (table is not None and results.record(table, key).get(keys.PROVISIONAL)):
        frame.attrs["notes"].append("The calls are provisional: no labelled cell has informed them.")

    for note in frame.attrs["notes"]:
        warn(note)
    differing = frame.index[frame["q"] < 0.05]
    if state is None:
        log.info(f"Of {frame['q'].count()} types, these differ with q under 0.05: {listed(differing)}.")
    else:
        log.info(
            f"The {state} positive share {'differs' if len(differing) else 'shows no difference'} at q under 0.05."
        )
    if table is None:
        return frame
    comparison.store(table, key, frame)
    return data if copy else None


def _as_list(names: str | Sequence[str] | None) -> list[str]:
    return [] if names is None else [names] if isinstance(names, str) else list(dict.fromkeys(map(str, names)))


def _batch_key(table: AnnData | None, rows: pd.DataFrame, known: ClinicalTable) -> str | None:
    """The batches that the values were aligned by, else a column that is called so."""
    stored = None if table is None else stored_normalization(table)
    columns = [*rows.columns, *known.frame.columns]
    aligned = [stored.batch_key] if stored and stored.batch_key in columns and stored.batch_key != keys.SAMPLE else []
    return next(iter([*aligned, *columns_like(("batch", "stainingbatch"), rows, known)]), None)
