"""How the calls were made, from the arguments that each step stored."""

import platform
from collections.abc import Iterator
from importlib.metadata import version
from typing import Any

from anndata import AnnData

from ... import __version__, get
from ..._cells import results
from ..._cells.kinds import is_control
from ..._learning.model import Model
from ..._utils import keys
from ..._utils.messages import listed

_LIBRARIES = ("anndata", "spatialdata", "numpy", "numba", "scikit-learn", "matplotlib")
_TRANSFORMS = {"asinh": "transformed with asinh, ", "log1p": "transformed with log(1 + x), "}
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


def paragraph(table: AnnData, model: Model, key: str) -> str:
    """A methods paragraph that claims only what is on record."""
    done = steps(table, key)
    sentences = [*_preparation(done), *_training(done, model), *_checking(results.record(table, key))]
    return " ".join([f"Cells were typed with fluoroforest {__version__}.", *sentences])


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
    drawn = done.get("sample", {}).get("cells", {})
    if ways := [f"{count:,} {_STRATEGIES[name]}" for name, count in drawn.items() if name in _STRATEGIES]:
        yield f"Cells were chosen for labelling: {'; '.join(ways)}."


def _training(done: dict[str, dict[str, Any]], model: Model) -> Iterator[str]:
    recipe, args = model.recipe, model.params
    aligned = "corrected for each batch's strength of staining, " * bool(recipe.references)
    if before := aligned + _TRANSFORMS.get(recipe.transform, ""):
        before = f"{before.removesuffix(', ')} and "
    yield f"The values of {len(model.markers)} markers were {before}z-scored."
    trees = f" of {args['n_trees']} trees" if "n_trees" in args else ""
    if args["classifier"] == "guided_forest":
        trees += " (extra trees for each type, voting with a sparse logistic regression and a linear discriminant)"
    yield (
        f"A {args['classifier'].replace('_', ' ')}{trees} was trained on {model.n_labels:,} labelled cells of "
        f"{len(model.cell_types)} types{_BALANCES.get(args.get('balance') or '', '')}."
    )
    least = done.get("predict", {}).get("min_confidence")
    unknown = f", or Unknown if that probability was below {least:g}" if least else ""
    yield f"Labelled cells kept their label, and every other cell was given its most probable type{unknown}."


def _checking(stored: dict[str, Any]) -> Iterator[str]:
    if cv := stored.get(keys.CV):
        how = f"grouped by {cv['groupby']}" if cv["groupby"] else "stratified by type"
        yield f"The labelled cells were cross-validated in {cv['n_folds']} folds, {how}."
    if keys.EVALUATION in stored:
        yield "The model was also evaluated on labelled cells that it was not trained on."
    if audit := stored.get(keys.AUDIT_RESULT):
        yield f"Accuracy was audited on a random sample of {audit['n_drawn']:,} cells that were kept out of training."
    else:
        yield "Accuracy on the tissue was not audited."
