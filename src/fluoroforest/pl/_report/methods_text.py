"""How the calls were made, from the arguments that each step stored."""

import platform
from collections.abc import Iterator, Mapping, Sequence
from importlib.metadata import version
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from ... import __version__, get
from ..._cells import obs, results
from ..._cells.kinds import is_control
from ..._cells.stains import stored_stains
from ..._classify.comparison import FEWEST_CELLS
from ..._classify.normalization import stored_normalization
from ..._labels.label_set import LabelSet
from ..._labels.readings import Readings
from ..._learning.model import Model
from ..._utils import keys
from ..._utils.messages import listed

_LIBRARIES = ("anndata", "spatialdata", "numpy", "numba", "scikit-learn", "matplotlib")
_TRANSFORMS = {"asinh": "transformed with asinh and ", "log1p": "transformed with log(1 + x) and "}
_BALANCES = {"smote": ", after SMOTE", "downsample": ", after downsampling the larger types"}
_STRATEGIES = {
    "auto": "as representative or as informative for the model",
    "cluster": "in equal numbers from each cluster",
    "uncertain": "as those of which the model was least sure",
    "marker": "by their level of named markers",
    "random": "at random",
}
_MODEL_STEPS = {"train", "predict", "cross_validate", "evaluate", "audit", "learning_curve"}


def versions() -> str:
    """The software that writes the report."""
    found = {"fluoroforest": __version__, "Python": platform.python_version()} | {n: version(n) for n in _LIBRARIES}
    return ", ".join(f"{name} {number}" for name, number in found.items())


def steps(table: AnnData, key: str) -> dict[str, dict[str, Any]]:
    """The arguments of the steps that all models share, and of this model's own."""
    shared = {step: args for step, args in results.load_params(table).items() if step not in _MODEL_STEPS}
    return shared | results.load_params(table, key)


def parameters(table: AnnData, key: str) -> dict[str, str]:
    """Each step's arguments as a line of text."""
    return {
        step: ", ".join(f"{name}={value!r}" for name, value in args.items()) for step, args in steps(table, key).items()
    }


def model_inputs(table: AnnData, key: str) -> dict[str, Any]:
    """The markers and the layer that the model read, as far as the table still has them."""
    model = get.model(table, key=key)
    layer = model.params.get("layer")
    markers = [name for name in model.markers if name in table.var_names]
    default = set(markers) == set(table.var_names[_is_feature(table)])
    return {
        "markers": None if default else markers or None,
        "layer": layer if layer and layer in table.layers else None,
    }


def left_out(table: AnnData, model: Model) -> dict[str, list[str]]:
    """The markers that the model did not use, by reason."""
    reasons: dict[str, list[str]] = {}
    for name, is_feature in zip(table.var_names, _is_feature(table), strict=True):
        if name not in model.markers:
            reason = "Not chosen" if is_feature else "Controls and blanks" if is_control(name) else "Empty or ruled out"
            reasons.setdefault(reason, []).append(name)
    return reasons


def paragraph(table: AnnData, model: Model, key: str, audit: Mapping[str, Any] | None) -> str:
    """A methods paragraph that claims only what is on record, and is true of the cells that the table has now."""
    done, labels = steps(table, key), labels_of(table, key)
    sentences = [
        *_preparation(done),
        *_labelling(done, labels),
        *_scaling(model, labels),
        *_training(model),
        *_calling(done, labels, key),
        *_checking(results.record(table, key), audit),
    ]
    return " ".join([f"Cells were typed with fluoroforest {__version__}.", *sentences])


def comparing(comparisons: Sequence[pd.DataFrame]) -> Iterator[str]:
    """A sentence for each comparison."""
    for frame in (frame for frame in comparisons if not frame.attrs.get("outdated")):
        question, paired = frame.attrs["question"], frame.dropna(subset="p")["paired"]
        unit = "patient" if question["patient_key"] else "sample"
        unpaired = "Student's t-test (Welch's where the smaller group varied more)"
        test = "a paired t-test" if paired.all() else unpaired + ", paired where possible," * bool(paired.any())
        pairs = ", Bonferroni's correction for the pairs of groups" * (len(frame.attrs["groups"]) > 2)
        what, over = "Each type's share", f", and the Benjamini-Hochberg correction over {len(paired)} types"
        if "state" in question:
            what, over = f"The {question['state']} positive share", ""
        yield (
            f"{what} of {listed(question['of']) if question['of'] else 'all cells'} was compared by "
            f"{listed(question['groupby'])}, with {test} on the logit of each {unit}'s share{pairs}{over}. "
            f"Each logit was corrected for the bias of its number of cells, which had to be at least {FEWEST_CELLS}."
        )


def labels_of(table: AnnData, key: str) -> LabelSet:
    """Those that the calls were made with."""
    return LabelSet.or_default(table, results.load_params(table, key).get("predict", {}).get("label_key", keys.LABEL))


def accepted(labels: LabelSet) -> np.ndarray:
    """Which labels the model proposed."""
    column = labels.table.obs.get(keys.accepted(labels.question.label))
    return labels.answered & (column is not None and obs.as_names(column).codes >= 0)


def _is_feature(table: AnnData) -> list[bool]:
    return [True] * table.n_vars if keys.FEATURE not in table.var else list(~table.var[keys.FEATURE].isin([False]))


def _preparation(done: dict[str, dict[str, Any]]) -> Iterator[str]:
    if "segment" in done:
        yield f"Images were segmented with the method {done['segment'].get('method')}."
    if "quantify" in done:
        images, extras = done["quantify"].get("normalize_image"), done["quantify"].get("extras")
        after = f", after normalising each image ({images})" if images else ""
        also = f"; further measurements were {listed(extras)}" if extras else ""
        yield f"The mean of each marker was measured in each cell's mask{after}{also}."
    if "cluster" in done:
        yield f"Cells were clustered ({done['cluster']['method']}) on {done['cluster']['n_pcs']} principal components."


def _labelling(done: dict[str, dict[str, Any]], labels: LabelSet) -> Iterator[str]:
    if n_chosen := (labels.sampled & ~labels.audit).sum():
        drawn = {name: n for name, n in done.get("sample", {}).get("cells", {}).items() if name in _STRATEGIES}
        ways, rest = [f"{n:,} {_STRATEGIES[name]}" for name, n in drawn.items()], n_chosen - sum(drawn.values())
        # The record has the draws of `tl.sample` only, and all of them, even if this is a subset.
        how = f": {'; '.join(ways + [f'{rest:,} in the viewer'] * bool(rest))}" if ways and rest >= 0 else ""
        how = f", {_STRATEGIES[next(iter(drawn))]}" if len(drawn) == 1 and not rest else how
        yield f"{n_chosen:,} cells were chosen for labelling{how}."
    if len(readers := Readings(labels).by_annotator) > 1:
        yield f"The labels are those of {len(readers)} readers."
    if n_accepted := (accepted(labels) & ~labels.excluded).sum():
        yield f"{n_accepted:,} labels were suggested by the model and accepted by the reader."
    if n_excluded := labels.excluded.sum():
        yield f"{n_excluded:,} cells were excluded."


def _scaling(model: Model, labels: LabelSet) -> Iterator[str]:
    aligned, stored = model.recipe.aligned_markers, stored_normalization(labels.table)
    yield f"The values of {len(model.markers)} markers were {_TRANSFORMS.get(model.recipe.transform, '')}z-scored."
    n_batches = len(stored.batches if stored else obs.samples(labels.table).categories)
    which = "All" if len(aligned) == len(model.markers) else f"{len(aligned)} of them ({listed(aligned, 60)})"
    first = f"{which} {'was' if len(aligned) == 1 else 'were'} first corrected for"
    if aligned and not labels.trainable.any() and not model.provisional:
        yield f"{first} the strength of staining, to match the cells that the model was trained on."
    elif aligned and n_batches > 1:
        unit = "samples" if stored is None or stored.batch_key in (None, keys.SAMPLE) else "batches"
        yield f"{first} the strength of staining in each of {n_batches:,} {unit}."


def _training(model: Model) -> Iterator[str]:
    args = model.params
    trees = f" of {args['n_trees']} trees" if "n_trees" in args else ""
    if args["classifier"] == "guided_forest":
        trees += " (extra trees for each type, voting with a sparse logistic regression and a linear discriminant)"
    forest, n_types = f"A {args['classifier'].replace('_', ' ')}{trees}", len(model.cell_types)
    if model.provisional:
        yield f"{forest} was trained on cells that a table of markers gated into {n_types} types."
        yield "No cell was labelled for training, so the calls are provisional."
        return
    balance = _BALANCES.get(args.get("balance") or "", "")
    yield f"{forest} was trained on {model.n_labels:,} labelled cells of {n_types} types{balance}."
    if model.hints is not None and model.hints.rules is not None:
        yield "A table of each type's markers also informed it."


def _calling(done: dict[str, dict[str, Any]], labels: LabelSet, key: str) -> Iterator[str]:
    least = done.get("predict", {}).get("min_confidence")
    instead = "the deepest lineage that reached it, else Unknown," if labels.tree.inner else "Unknown"
    unknown = f", or {instead} if that probability was below {least:g}" if least else ""
    who = "Labelled cells kept their label, and every other cell" if labels.called.any() else "Every cell"
    yield f"{who} was given its most probable type{unknown}."
    if labels.labels.isin(list(labels.tree.inner)).any():
        yield "A cell labelled with a lineage was given the most probable type within it."
    if (record := stored_stains(labels.table, key)) is not None:
        present = set(
            obs.samples(labels.table, record.library_key if record.library_key in labels.table.obs else None).categories
        )
        if lost := {name for loss in record.losses for name in loss.samples} & present:
            yield f"In {len(lost):,} of the samples, cells were typed without markers that had failed or were missing."


def _checking(stored: dict[str, Any], audit: Mapping[str, Any] | None) -> Iterator[str]:
    if cv := stored.get(keys.CV):
        how = f"grouped by {cv['groupby']}" if cv["groupby"] else "stratified by type"
        yield f"The labelled cells were cross-validated in {cv['n_folds']} folds, {how}."
    if keys.EVALUATION in stored:
        yield "The model was also evaluated on labelled cells that it was not trained on."
    if audit is None:
        yield "Accuracy on the tissue was not audited."
        return
    part = f", drawn from {audit['n_cells']:,} of the {audit['n_cells'] + audit['n_uncovered']:,} cells"
    part *= bool(audit["n_uncovered"])
    drawn = f"a random sample of {audit['n_drawn']:,} cells that were kept out of training{part}"
    if audit["n_labelled"] == audit["n_drawn"]:
        yield f"Accuracy was audited on {drawn}."
    else:
        yield f"Accuracy was audited on the {audit['n_labelled']:,} cells that were given a type in {drawn}."
