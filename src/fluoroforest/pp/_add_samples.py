from collections.abc import Mapping
from typing import Any, Literal

import pandas as pd
from anndata import AnnData

from .. import tl
from .._cells import obs, results
from .._cells.matrix import marker_values
from .._cells.stains import stored_stains
from .._cells.table import Data
from .._classify.batches import joined
from .._classify.normalization import check_x_is_unchanged, is_logged, stored_normalization
from .._classify.predict import stored_model
from .._classify.states import answers_used
from .._labels import states
from .._tissue.locate import standalone_table
from .._utils import keys
from .._utils.docs import shared_arguments
from .._utils.messages import log, warn
from ._normalize import normalize
from ._qc import qc


@shared_arguments
def add_samples(
    data: Data,
    new: Data,
    *,
    rename: Mapping[str, str] | None = None,
    library_key: str | None = None,
    n_jobs: int | None = None,
    table_key: str | None = None,
) -> AnnData:
    """Add another batch of samples to the study in `data`.

    The study's labels, exclusions, types and audit carry over. The new cells are checked and normalised as its own
    were, and typed by its model. The next rounds of labelling go to them, until they have caught up.

    Parameters
    ----------
    data
    new
        The new cells, on the scale that the study's had at first. If their samples have names that the study has
        too, theirs get a prefix such as ``batch2_``.
    rename
        The study's names for markers that the new cells call otherwise. One that they lack is a missing measurement.
    library_key
    n_jobs
    table_key

    Returns
    -------
    A new table of all the cells, which remembers their image files. ``obs["ff_added"]`` is 0 for the first batch, 1
    for the next, and so on. Neither input is changed.

    Examples
    --------
    >>> import fluoroforest as ff
    >>> adata = ff.datasets.cells()
    >>> ff.pp.add_labels(adata, adata.obs["cell_type"][::10])
    >>> ff.tl.classify(adata)
    >>> adata = ff.pp.add_samples(adata, ff.datasets.cells(1000, n_samples=1, rng=1))
    >>> ff.tl.sample(adata, 50)
    """
    study, more = standalone_table(data, table_key), standalone_table(new, table_key)
    scaling, stains = stored_normalization(study), stored_stains(study)
    library_key = library_key or (None if stains is None else stains.library_key)
    for table in (study, more):
        check_x_is_unchanged(table, "Add the samples before that step, and then repeat it on all of them.")
    if keys.QC in study.obs and keys.QC not in more.obs:
        limits: dict[str, Any] = results.load_params(study).get("qc", {}) | {"layer": None}
        qc(more := more.copy(), library_key=library_key if library_key in more.obs else None, **limits)
    both = joined(study, more, rename, library_key)

    if scaling is not None:
        markers = [name for name in scaling.recipe.markers if name in both.var_names]
        values = marker_values(both, markers, None, study.n_obs + obs.survey(more))
        if problem := scaling.recipe.select(markers).mismatch(values, is_logged(more, None)):
            raise ValueError(f"The new cells are on another scale than the study's: {problem}. Convert them first.")
        done = results.load_params(study).get("normalize", {})
        batch_key = scaling.batch_key if scaling.batch_key in both.obs else None
        if batch_key is not None and both.obs[batch_key].isna().any():
            samples = pd.Series(obs.samples(both, library_key), both.obs_names, dtype=object)
            both.obs[batch_key] = obs.as_names(both.obs[batch_key].astype(object).fillna(samples))
        method: Literal["asinh", "log1p"] = "log1p" if scaling.recipe.transform == "log1p" else "asinh"
        options: dict[str, Any] = {"clip": done.get("clip"), "align": bool(scaling.recipe.references), "n_jobs": n_jobs}
        normalize(both, method=method, library_key=library_key, batch_key=batch_key, **options)
    for key in results.model_keys(study):
        _type_as_before(both, key, library_key, n_jobs)
    for marker in states.called(study):
        _call_as_before(both, study, marker, library_key)
    log.info(
        f"Added {more.n_obs:,} cells. The study now has {len(obs.samples(both, library_key).categories):,} samples."
    )
    return both


def _call_as_before(both: AnnData, study: AnnData, marker: str, library_key: str | None) -> None:
    """Typing has called the states already, if the study has a model."""
    label_key = answers_used(both, marker).question.label
    label_key = label_key if label_key in both.obs else keys.LABEL
    if stored_model(both, keys.DEFAULT) is None:
        tl.classify(both, state=marker, label_key=label_key, library_key=library_key)
    if keys.AUDIT_RESULT in results.record(study, keys.state(marker)):
        try:
            tl.audit(both, state=marker, label_key=label_key)
        except ValueError as error:  # the joined table is still worth having
            warn(f"There is no audited accuracy of {marker} now. {error}")


def _type_as_before(both: AnnData, key: str, library_key: str | None, n_jobs: int | None) -> None:
    model, done = stored_model(both, key), results.load_params(both, key)
    if model is None or "predict" not in done:
        return
    was_audited, label_key = keys.AUDIT_RESULT in results.record(both, key), done["predict"]["label_key"]
    least = done["predict"]["min_confidence"]
    tl.predict(
        both, model, min_confidence=least, label_key=label_key, library_key=library_key, key_added=key, n_jobs=n_jobs
    )
    if was_audited:
        try:
            tl.audit(both, label_key=label_key, key=key)
        except ValueError as error:  # the joined table is still worth having
            warn(f"There is no audited accuracy now. {error}")
