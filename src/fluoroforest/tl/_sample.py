from collections.abc import Sequence
from typing import Literal

import numpy as np

from .._cells import obs, results
from .._cells.table import CellTable, Data, copy_if, get_table
from .._classify import sampling
from .._classify.prior import Prior
from .._labels import audit_design, states
from .._labels.label_set import LabelSet
from .._utils import keys
from .._utils.docs import shared_arguments
from .._utils.messages import check_choice, listed
from .._utils.parallel import serial_blas


@shared_arguments
@serial_blas
def sample(
    data: Data,
    n: int,
    *,
    strategy: Literal["auto", "cluster", "uncertain", "marker", "random", "audit"] = "auto",
    groupby: str | None = None,
    high: str | Sequence[str] = (),
    low: str | Sequence[str] = (),
    prior: Prior | None = None,
    within: str | Sequence[str] | None = None,
    state: str | None = None,
    label_key: str = keys.LABEL,
    markers: Sequence[str] | None = None,
    layer: str | None = None,
    library_key: str | None = None,
    rng: int | np.random.Generator | None = 0,
    table_key: str | None = None,
    copy: bool = False,
) -> Data | None:
    """Choose exactly `n` more cells to label, spread over the samples.

    No cell is chosen twice, nor one that has a label, is excluded or, except for an audit, failed QC.

    Parameters
    ----------
    data
    n
        How many cells. About 100 suit the first round and 25 the later ones.
    strategy
        - ``"auto"``: cells that stand for the tissue while there are no labels; then the closest calls of every
          predicted type, and cells of samples that are unlike all the labelled ones. For a state, cells on both
          sides of its boundary. With markers in the tree of
          types, it begins with candidates for each type.
        - ``"cluster"``: equal draws from each cluster, as in the paper.
        - ``"uncertain"``: the closest calls, whatever their type.
        - ``"marker"``: cells that are `high` and `low` in the named markers, to hunt a rare type.
        - ``"random"``: equally many random cells from each sample.
        - ``"audit"``: a blind, uniform draw for :func:`audit`. These cells are never trained on. A further draw
          first tops up the tissue that earlier ones did not cover.
    groupby
        For ``"cluster"``, the ``obs`` column of clusters; by default those of :func:`cluster`.
    high
        For ``"marker"``, the markers that the cells should have.
    low
        For ``"marker"``, the markers that they should lack.
    prior
        For ``"auto"``, what is known of the types: a table of which markers each has and lacks (a frame, a mapping
        or a file), or an ``obs`` column such as named clusters. Every type without a label yet gets candidates.
    within
    state
    label_key
    markers
    layer
    library_key
    rng
    table_key
    copy

    Returns
    -------
    Sets ``obs["ff_sampled"]``, ``obs["ff_round"]`` (from 1; 0 for cells never chosen) and, for an audit,
    ``obs["ff_audit"]``, with the draw's design in ``obs["ff_audit_chance"]`` and ``obs["ff_audit_size"]``.

    Examples
    --------
    >>> import fluoroforest as ff
    >>> adata = ff.datasets.cells()
    >>> ff.tl.sample(adata, 100)
    >>> ff.tl.sample(adata, 10, strategy="marker", high=["CD4", "FOXP3"], low="CD8")
    >>> int(adata.obs["ff_sampled"].sum())
    110
    """
    check_choice("strategy", strategy, [*sampling.STRATEGIES, "audit"])
    high, low = ([names] if isinstance(names, str) else list(names) for names in (high, low))
    _check_options(strategy, groupby=groupby is not None, high=bool(high), low=bool(low), prior=prior is not None)
    if within is not None and strategy == "audit":
        raise ValueError("An audit is drawn from all cells, and speaks for every type. Leave out within=.")
    if both := sorted(set(high) & set(low)):
        raise ValueError(f"No cell is both high and low in {listed(both)}. Name each marker once.")
    data = copy_if(copy, data)
    table = get_table(data, table_key)
    obs.check_unique_cells(table)
    key = states.results_key(table, keys.DEFAULT, state)
    results.record(table, key)
    labels = LabelSet.of(table, label_key, state=state, may_be_new=True).within(within)
    open_rows = sampling.open_rows(labels, strategy)
    open_rows = open_rows[~LabelSet.of(table, state=state).seen[open_rows]]
    sampling.check_n(n, len(open_rows))

    # Mixed with the round, so that one seed does not draw the same candidates, or the same audit, again and again.
    generator = np.random.default_rng([int(np.random.default_rng(rng).integers(2**63)), int(labels.sampled.sum())])
    if strategy == "audit":
        audit_design.draw(labels, open_rows, n, generator)
    else:
        cells = CellTable(table, markers, layer, library_key)
        this = sampling.Round(cells, labels, open_rows, n, generator, prior, groupby, high, low)
        chosen = sampling.choose(this, strategy)
        sampling.check_n(n, len(chosen))
        labels.set_chosen(chosen, labels.rounds.max() + 1)

    earlier = results.load_params(table, key).get("sample", {}).get("cells", {})
    results.store_params(table, "sample", {"cells": {**earlier, strategy: earlier.get(strategy, 0) + n}}, key)
    return data if copy else None


def _check_options(strategy: str, **given: bool) -> None:
    for option, needs in {"groupby": "cluster", "high": "marker", "low": "marker", "prior": "auto"}.items():
        if given[option] and strategy != needs:
            raise ValueError(f"{option}= belongs to strategy={needs!r}, but the strategy is {strategy!r}.")
