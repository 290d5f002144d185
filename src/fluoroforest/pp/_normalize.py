from dataclasses import replace
from functools import partial
from typing import Literal

import numpy as np
from anndata import AnnData

from .._cells import obs, results
from .._cells.kinds import stained
from .._cells.matrix import (
    choose_markers,
    map_blocks,
    marker_values,
    raw_layer,
    stored_matrix,
    transformed,
)
from .._cells.table import Data, copy_if, detach, get_table
from .._classify.normalization import (
    Normalization,
    batches_of,
    check_x_is_unchanged,
    draw,
    estimate_staining,
    is_transformed,
    split_batches,
    with_references,
)
from .._learning.scaling import Scaler, moments
from .._utils import keys
from .._utils.docs import shared_arguments
from .._utils.messages import check_choice, listed, log
from .._utils.parallel import serial_blas


@shared_arguments
@serial_blas
def normalize(
    data: Data,
    *,
    method: Literal["asinh", "log1p"] = "asinh",
    clip: float | tuple[float, float] | None = None,
    align: bool | None = None,
    layer: str | None = None,
    library_key: str | None = None,
    batch_key: str | None = None,
    n_jobs: int | None = None,
    table_key: str | None = None,
    copy: bool = False,
) -> Data | None:
    """Even out staining between samples, then transform and scale every marker.

    It always starts from the raw values, so a second call does not transform twice. Values that are already
    centred, or that went through ``scanpy.pp.log1p``, are not transformed again. If another tool has changed ``X``
    since the last call, it refuses to discard that unless `layer` is given. A model trained afterwards carries the
    recipe and applies it to new data by itself.

    Parameters
    ----------
    data
    method
        ``"asinh"``, with each marker's cofactor taken from the data, works in any unit and on negative values.
        ``"log1p"`` is the paper's. Both end with a z-score over all cells.
    clip
        Percentiles at which each marker is cut off first: an upper one such as ``99.9``, or a lower and an upper.
    align
        Whether to estimate each batch's staining per marker, allowing for its mix of cells, and even it out.
        By default yes for ``"asinh"``, and for ``"log1p"`` if `batch_key` is given.
    layer
        The raw values. By default ``layers["ff_raw"]`` if an earlier call made it, else ``X``.
    library_key
    batch_key
    n_jobs
    table_key
    copy

    Returns
    -------
    Sets ``X`` (float32; lazy if the input is a dask array), ``layers["ff_raw"]`` and ``uns["ff_normalize"]``.

    Examples
    --------
    >>> import fluoroforest as ff
    >>> adata = ff.datasets.cells()
    >>> ff.pp.normalize(adata)
    """
    check_choice("method", method, ["asinh", "log1p"])
    percentiles = _percentiles(clip)
    data = copy_if(copy, data)
    table = get_table(data, table_key)
    results.record(table)
    if table.isbacked:
        raise ValueError(
            f"This table is backed, so its X is the one in {table.filename}, which normalize would overwrite. "
            "Open the file with ff.io.read_table(path, lazy=True), or load it with .to_memory()."
        )
    is_layer_named, layer = layer is not None, raw_layer(table, layer)
    raw, markers = stored_matrix(table, layer), list(table.var_names)
    align = (method == "asinh" or batch_key is not None) if align is None else align
    batches, batch_key = batches_of(table, library_key, batch_key), batch_key or library_key
    pooled_rows, batch_rows = draw(table, batches.codes)
    if not len(pooled_rows):
        raise ValueError("There are no cells to normalise: the table is empty, or every cell is excluded.")
    pooled, sketch = np.split(marker_values(table, markers, layer, np.r_[pooled_rows, batch_rows]), [len(pooled_rows)])

    if layer == keys.RAW:
        _check_raw_is_whole(table, sketch, batch_rows)
        if not is_layer_named:
            check_x_is_unchanged(table, f"The other steps use X as it is. To start afresh, give layer={keys.RAW!r}.")

    transform = "none" if is_transformed(table, pooled, layer) else method
    if transform == "none":
        log.info("These values are already transformed, so normalize only centres and scales them.")
    if transform == "log1p" and (negative := [markers[m] for m in np.flatnonzero((pooled < 0).any(axis=0))]):
        raise ValueError(f"log1p cannot take the negative values of {listed(negative)}. Use method='asinh'.")
    recipe = Scaler.draft(markers, pooled, transform)
    by_batch = split_batches(sketch, batches.codes[batch_rows], len(batches.categories))
    if align and transform != "none":
        recipe = with_references(recipe, by_batch, stained(table, choose_markers(table)))
    staining = estimate_staining(recipe, by_batch, markers)
    aligned = pooled / staining[batches.codes[pooled_rows], 0]
    recipe = replace(
        Scaler.draft(markers, aligned, transform, percentiles),
        reference=recipe.reference,
        sparse_reference=recipe.sparse_reference,
        quantiles=recipe.quantiles,
    )

    counted = np.where(obs.excluded(table), -1, batches.codes)
    blocks = map_blocks(partial(_moments, recipe, staining), raw, counted, "Measuring markers", n_jobs)
    recipe = recipe.standardised(np.sum([part for _, part in blocks], axis=0))
    values = transformed(partial(_features, recipe, staining), raw, batches.codes, "Normalising", n_jobs)

    detach(table)
    table.layers[keys.RAW] = stored_matrix(table, layer)
    table.X = None  # or anndata would write the new values into the old array, which is now the raw layer
    table.X = values
    stored = Normalization(
        recipe, batch_key, list(batches.categories), staining, sketch.copy(), batches.codes[batch_rows]
    )
    table.uns[keys.NORMALIZE] = stored.to_uns()
    params = {"method": transform, "clip": percentiles, "align": bool(recipe.references), "batch_key": batch_key}
    results.store_params(table, "normalize", params)
    return data if copy else None


def _check_raw_is_whole(table: AnnData, raw: np.ndarray, rows: np.ndarray) -> None:
    """An outer `concat` leaves the raw layer empty for cells that were never normalised. X holds their only values."""
    empty = ~np.nan_to_num(raw).any(axis=1)
    if not empty.any() or table.X is None:
        return
    values = marker_values(table, list(table.var_names), None, rows[empty])
    # A sparse layer is filled with zeros. A cell that really is all zeros lies below the mean once it is normalised.
    if ((values > 0).any(axis=1) & (np.isnan(raw[empty]).all(axis=1) | (values >= 0).all(axis=1))).any():
        raise ValueError(
            f"Some cells have values in X but none in layers[{keys.RAW!r}], as when a normalised table is joined to "
            "a raw one. Normalise each table before joining them, and then the joined one."
        )


def _percentiles(clip: float | tuple[float, float] | None) -> tuple[float, float] | None:
    if clip is None:
        return None
    low, high = clip if isinstance(clip, tuple | list) else (0, clip)
    if not 0 <= low < 50 < high <= 100:
        raise ValueError(f"clip={clip!r} is not in percentiles. Give an upper one such as 99.9, or a pair: (1, 99).")
    return low, high


def _features(recipe: Scaler, staining: np.ndarray, values: np.ndarray, batches: np.ndarray) -> np.ndarray:
    return recipe.apply(values, staining, batches)


def _moments(recipe: Scaler, staining: np.ndarray, values: np.ndarray, batches: np.ndarray) -> np.ndarray:
    return moments(_features(recipe, staining, values, batches)[batches >= 0])
