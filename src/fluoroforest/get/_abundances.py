from collections.abc import Sequence

import numpy as np
import pandas as pd
from anndata import AnnData

from .._cells import obs, results
from .._cells.grouping import combinations
from .._cells.stains import doubted
from .._cells.table import Data, get_table
from .._classify import abundances as _abundances
from .._classify.audit import AuditTable
from .._classify.counts import answers_within, count_answers, naming_at, why_uncounted
from .._formats.clinical import Clinical, columns_for, patient_column, read_clinical
from .._labels import states
from .._labels.type_tree import TypeTree
from .._utils import keys
from .._utils.docs import shared_arguments


@shared_arguments
def abundances(
    data: Data,
    *,
    groupby: str | Sequence[str] | None = None,
    level: int | None = None,
    clinical: Clinical | None = None,
    patient_key: str | None = None,
    within: str | Sequence[str] | None = None,
    state: str | None = None,
    key: str = keys.DEFAULT,
    table_key: str | None = None,
) -> pd.DataFrame:
    """The share of each type: as called and, after :func:`fluoroforest.tl.audit`, corrected for the model's errors.

    Parameters
    ----------
    data
    groupby
        One or several columns, such as ``"sample"``, for shares within each of their groups. Where a group holds
        several samples, its interval includes the variation between them. A group's own audit cells are few, so its
        figures assume that it errs roughly as the others do, in proportion to the model's doubts.
    level
    clinical
    patient_key
    within
    state
    key
    table_key

    Returns
    -------
    A frame indexed by type, or by group and type. ``called`` is the share in ``ff_cell_type``, without excluded cells
    and those that are "Not a cell". ``estimate`` is the share among the cells that the reader can call, and ``low``
    to ``high`` its 95% interval. These three are missing without an audit, which ``attrs["audited"]`` tells, for
    cells that it does not cover, for Unknown, and with `within`. Where a stain failed, the types that need it
    leave that sample out, and a column ``reason`` says so. Where it is unclear, a low share may be wrong, and a column
    ``doubt`` says so.

    Examples
    --------
    >>> import fluoroforest as ff
    >>> cells = ff.datasets.cells()
    >>> cells.obs["ff_label"] = cells.obs["cell_type"].sample(300, random_state=0)
    >>> ff.tl.classify(cells)
    >>> by_sample = ff.get.abundances(cells, groupby="sample")["called"].unstack()
    """
    table = get_table(data, table_key)
    key = states.results_key(table, key, state)
    answers = TypeTree.of(table).recoded(answers_within(table, key, within), level)
    names = [] if groupby is None else [groupby] if isinstance(groupby, str) else list(groupby)
    samples, known = obs.samples(table), read_clinical(clinical)
    columns = columns_for(names, table.obs, samples, known, "groupby")
    groups, found = combinations({name: _with_gaps_named(values) for name, values in columns.items()}, table.n_obs)
    if names and (patient_key := patient_key or patient_column(table.obs, samples, known)):
        samples = _with_gaps_named(columns_for([patient_key], table.obs, samples, known, "patient_key")[patient_key])
    current = None if within else _abundances.current_audit(table, key, level, anew=bool(names))
    audit, cells = current or (None, None)

    shares = _shares(table, answers, cells if names else None, key, groups, len(found), samples)
    if audit is not None and not names:
        audited = list(map(str, audit["cell_types"]))
        shares |= {name: pd.DataFrame([share], columns=audited) for name, share in audit["abundances"].items()}
    of_cells = pd.Categorical(groups, range(len(found)))
    reasons = why_uncounted(table, of_cells, key, within)
    occupied = shares["called"].notna().any(axis=1) | (reasons != "").any(axis=1).to_numpy()
    types = list(dict.fromkeys(name for wide in shares.values() for name in wide if name != keys.UNKNOWN))
    by_sample = why_uncounted(table, obs.samples(table), key, within) != ""
    if not within or state is not None:  # a type that no sample could have is missing too, and not absent
        naming = naming_at(table, level)
        types += [
            name for name, lost in by_sample.items() if lost.all() and name not in types and naming(str(name)) == name
        ]
    if keys.UNKNOWN in shares["called"] and shares["called"][keys.UNKNOWN].any():
        types.append(keys.UNKNOWN)
    shares["called"] = shares["called"].reindex(columns=types, fill_value=0.0)

    reasons = reasons.filter(types)
    by_sample = by_sample.filter(reasons.columns)
    for lost, same in by_sample.T.groupby(list(by_sample.index)) if reasons.size else ():
        rest = np.where(np.array(lost, ndmin=1)[obs.samples(table).codes], -1, groups)
        for name, wide in _shares(table, answers, cells, key, rest, len(found), samples if names else None).items():
            wide = wide.reindex(columns=same.index, fill_value=0.0 if name == "called" else np.nan)
            shares[name][same.index] = wide[np.bincount(rest + 1, minlength=len(found) + 1)[1:] > 0]
    for name, texts in {"reason": reasons, "doubt": doubted(table, of_cells, key).filter(types)}.items():
        if texts.size:
            shares[name] = texts.reindex(columns=types, fill_value="").reset_index(drop=True)

    rows = found[occupied].astype(object).merge(pd.DataFrame({"": types}), how="cross")
    index = pd.MultiIndex.from_frame(rows, names=[*found, "cell_type"]) if names else pd.Index(types, name="cell_type")
    shares = {**dict.fromkeys(("called", "estimate", "low", "high"), found[[]]), **shares}
    long = {name: wide.reindex(columns=types)[occupied].to_numpy().ravel() for name, wide in shares.items()}
    frame = pd.DataFrame(long, index if len(rows) else index[:0])
    frame.attrs = {"audited": audit is not None, "provisional": keys.PROVISIONAL in results.record(table, key)}
    return frame


def _shares(
    table: AnnData,
    answers: pd.Categorical,
    audit: AuditTable | None,
    key: str,
    groups: np.ndarray,
    n_groups: int,
    units: pd.Categorical | None,
) -> dict[str, pd.DataFrame]:
    """Each column of the result as groups × types."""
    counts = count_answers(table, answers, groups, n_groups)
    shares = {"called": counts.div(counts.sum(axis=1), axis=0)}
    if audit is not None:
        shares |= _abundances.corrected(audit, key, groups, n_groups)
        if units is not None:
            _abundances.add_sample_variation(shares, table, answers, groups, units)
    return shares


def _with_gaps_named(values: pd.Categorical) -> pd.Categorical:
    return values.set_categories(values.categories.union(["NA"], sort=False)).fillna("NA")
