from collections.abc import Sequence

import numpy as np
import pandas as pd

from .._cells import results
from .._cells.table import CellTable, Data, copy_if, get_table
from .._classify.fit import fit
from .._labels import snapshots
from .._labels.label_set import LabelSet
from .._learning import learning_curve as curve
from .._learning.classifier import Balance, ClassifierName, ClassifierSpec
from .._utils import keys
from .._utils.docs import shared_arguments
from .._utils.messages import listed, log
from .._utils.parallel import serial_blas


@shared_arguments
@serial_blas
def learning_curve(
    data: Data,
    *,
    classifier: ClassifierName = "guided_forest",
    balance: Balance = None,
    label_key: str = keys.LABEL,
    markers: Sequence[str] | None = None,
    layer: str | None = None,
    key_added: str = keys.DEFAULT,
    rng: int | np.random.Generator | None = 0,
    n_jobs: int | None = None,
    table_key: str | None = None,
    copy: bool = False,
) -> Data | None:
    """Estimate whether more labels would help, and of which types.

    Models are fitted on growing parts of the labels and cross-validated. A type's prospects follow from how much its
    calls on the tissue still changed between half of the labels and all. A type that nobody has labelled is not seen.

    Parameters
    ----------
    data
    classifier
    balance
    label_key
    markers
    layer
    key_added
    rng
    n_jobs
    table_key
    copy

    Returns
    -------
    Sets ``uns["ff"]["learning_curve"]``, and logs the advice. Read it with :func:`fluoroforest.get.learning_curve`.

    Examples
    --------
    >>> import fluoroforest as ff
    >>> adata = ff.datasets.cells()
    >>> adata.obs["ff_label"] = adata.obs["cell_type"].sample(150, random_state=0)
    >>> ff.tl.learning_curve(adata)
    """
    spec = ClassifierSpec(classifier, balance)
    data = copy_if(copy, data)
    table = get_table(data, table_key)
    results.record(table, key_added)
    fitted = fit(CellTable(table, markers, layer, n_jobs=n_jobs), LabelSet.of(table, label_key), spec, rng)
    training = fitted.training
    if len(training.rows) < curve.FEWEST_LABELS:
        raise ValueError(
            f"A learning curve needs {curve.FEWEST_LABELS} labels, but there are {len(training.rows)}. Label more."
        )

    tissue = max(training.tissue()[1], training.features, key=len)
    found = curve.learning_curve(spec, training.features, training.codes, training.hints, tissue, fitted.rng, n_jobs)
    gains = pd.Series(found.types["gain"], training.cell_types)
    label_more = found.types["gain"] >= curve.WORTHWHILE_GAIN
    advice = _advice(gains, len(training.rows))

    result = {
        "scores": found.scores,
        "cell_types": np.array(training.cell_types, dtype=object),
        "types": {**found.types, "label_more": label_more},
        "go_on": bool(label_more.any()),
        "advice": advice,
        "training": fitted.digest,
    }
    snapshots.store(training.labels, key_added, {keys.LEARNING_CURVE: result})
    results.store_params(table, "learning_curve", vars(spec), key_added)
    log.info(advice)
    return data if copy else None


def _advice(gains: pd.Series, n_labels: int) -> str:
    wanting = gains[gains >= curve.WORTHWHILE_GAIN].sort_values(ascending=False).index
    prospect = f"another {n_labels:,} labels should raise"
    if gains.mean() >= curve.WORTHWHILE_GAIN:
        return f"Go on: {prospect} the mean F1 by about {gains.mean():.2f}. Most of all, label {listed(wanting[:5])}."
    if len(wanting):
        gain = gains[wanting].mean()
        return f"Go on for {listed(wanting, 5)}: {prospect} F1 by about {gain:.2f} there, and little for the rest."
    return f"You can stop: {prospect} no type's F1 by as much as {curve.WORTHWHILE_GAIN}."
