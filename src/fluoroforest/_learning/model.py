"""A trained model, and its file."""

import os
import zipfile
import zlib
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from .._utils.files import replacing
from .._utils.messages import listed
from . import serialize
from .classifier import Classifier, ClassifierSpec
from .debris import Debris
from .hints import Hints
from .scaling import Scaler
from .stain_check import StainReference
from .state_rule import StateRule

FORMAT_VERSION = 2
_MOST_BYTES = 2 * 1024**3
# Far beyond any real standard score, and small enough that no sum of them overflows.
_EXTREME = 1e4


@dataclass(frozen=True, repr=False, eq=False)
class Model:
    """The markers, their scaling, the trees and their calibration, which is all that it takes to type cells.

    Made by :func:`fluoroforest.tl.train` and used by :func:`fluoroforest.tl.predict`.

    Examples
    --------
    >>> import fluoroforest as ff
    >>> model = ff.tl.train(ff.datasets.cells(500), label_key="cell_type")
    >>> model.save("model.npz")
    >>> ff.Model.load("model.npz").cell_types == model.cell_types
    True
    """

    cell_types: list[str]
    """The types that it tells apart."""
    importance: np.ndarray
    """How much the call of each type rests on each marker, as types × markers. Rows sum to one."""
    params: dict[str, Any]
    """The arguments that it was trained with."""
    measurement: dict[str, Any]
    """How its cells were measured in their images, so that new ones can be measured alike."""
    recipe: Scaler
    source: str | None
    """The layer that the recipe starts from, in a table that has it; otherwise ``X``."""
    classifier: Classifier
    power: float
    """The power that votes are raised to, which calibrates them."""
    examples: np.ndarray
    """The features of some cells that it learnt from, the labelled ones first, against which new data is checked."""
    fingerprints: np.ndarray
    """A hash of each cell that it was trained on."""
    training: str
    """A hash of its labels, features and method, which a cross-validation of the same shares."""
    example_codes: np.ndarray | None = None
    """The label of each labelled example, as a position in `cell_types`."""
    hints: Hints | None = None
    """Its coarse labels and its marker table."""
    parents: dict[str, str | None] | None = None
    """The tree of types that it was trained on."""
    no_estimate: str = ""
    """Why its confidences give no expected accuracy, if they do not."""
    stain_reference: StainReference | None = None
    """The tissue that it was trained in, against which the stains of other samples are judged."""
    states: tuple[StateRule, ...] = ()
    """The states that were answered in its table, which it calls too."""
    debris: Debris | None = None
    """What tells cells from other objects, also by their size, if it has learnt "Not a cell"."""

    @property
    def markers(self) -> list[str]:
        """The markers that it uses."""
        return self.recipe.markers

    @property
    def n_labels(self) -> int:
        """The number of cells that it was trained on."""
        return len(self.fingerprints)

    @property
    def provisional(self) -> bool:
        """Whether it rests on a marker table alone."""
        return self.n_labels == 0

    def without(self, markers: Collection[str]) -> Model:
        """The model as it would be if it had never seen these markers, fitted again to the cells that it keeps."""
        columns = np.array([m for m, name in enumerate(self.markers) if name not in markers], dtype=np.intp)
        if not len(columns):
            raise ValueError("No model can do without all of its markers. Keep at least one.")
        kept, examples = [self.markers[m] for m in columns], self.examples[:, columns]
        codes = self.example_codes
        if codes is None:  # the first format kept no labels
            codes = self.classifier.predict_proba(self.examples).argmax(axis=1)
        hints = None if self.hints is None else self.hints.select(columns)
        spec = ClassifierSpec(self.params["classifier"], self.params["balance"])
        importance = self.importance[:, columns] + np.float32(1e-9)
        return replace(
            self,
            importance=importance / importance.sum(axis=1, keepdims=True),
            params={**self.params, "markers": kept},
            recipe=self.recipe.select(kept),
            classifier=spec.fit(examples[: len(codes)], codes, len(self.cell_types), np.random.default_rng(0), hints),
            examples=examples,
            example_codes=codes,
            hints=hints,
            stain_reference=None,
            debris=None,
        )

    def __repr__(self) -> str:
        return (
            f"Model({self.params['classifier']}, {'provisional, ' * self.provisional}{self.n_labels:,} labels, "
            f"{len(self.markers)} markers, {len(self.cell_types)} types: {listed(self.cell_types)})"
        )

    def predict_proba(self, features: np.ndarray) -> np.ndarray:
        """Calibrated probabilities of scaled cells, whose gaps it fills in place; NaN without any measurement."""
        measured = fill_gaps(features)
        result = self.classifier.predict_proba(features, self.power)
        result[~measured] = np.nan
        return result

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model to one ``.npz`` file of arrays and JSON.

        It replaces only another model, which a failed write leaves whole.
        """
        if (old := Path(path).expanduser()).is_file():
            with old.open("rb") as file:
                # The first member's name is near the start, so a truncated model is still known.
                start = file.read(64)
            if start and not (start.startswith(b"PK") and start[30:].startswith(f"{serialize.HEADER}.npy".encode())):
                raise FileExistsError(f"{path} is not a model, and would be lost. Choose another name.")
        with replacing(path) as staged, staged.open("wb") as file:
            np.savez_compressed(file, allow_pickle=False, **to_stored(self))

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Model:
        """Read a model that :meth:`save` wrote. Nothing in the file is run."""
        with Path(path).expanduser().open("rb") as file:
            try:
                if sum(member.file_size for member in zipfile.ZipFile(file).infolist()) > _MOST_BYTES:
                    raise ValueError("it unpacks to more than 2 GB")
                arrays = dict(np.lib.npyio.NpzFile(file))
            except (zipfile.BadZipFile, zlib.error, EOFError, OSError, ValueError, RuntimeError, MemoryError) as error:
                raise ValueError(f"{path} is damaged or is not a model file: {error}. Save the model again.") from error
        return from_stored(arrays, str(path))


def to_stored(model: Model) -> dict[str, Any]:
    """The model as arrays and JSON."""
    return serialize.flatten(model, FORMAT_VERSION)


def from_stored(stored: Mapping[str, Any], where: str) -> Model:
    """The model that `to_stored` took apart, checked. `where` names it in errors."""
    try:
        model = serialize.restore(Model, stored, FORMAT_VERSION)
        model.classifier.check(len(model.markers))
        if model.stain_reference is not None and not np.isfinite(model.stain_reference.expected(model.examples)).all():
            raise ValueError("its tissue holds numbers that are not finite")
        trial = model.predict_proba(model.recipe.apply(np.ones((1, len(model.markers)))))
        if model.debris is not None:
            model.debris.revised(trial, np.ones((1, len(model.markers))), np.ones(1))
        if trial.shape[1] != len(model.cell_types):
            raise ValueError("its trees are malformed")
        if not np.isfinite(trial).all():
            raise ValueError("it holds numbers that are not finite")
    except KeyError as error:
        raise ValueError(f"{where} is damaged or is not a fluoroforest model: it has no {error}.") from error
    except (ValueError, TypeError, IndexError, AttributeError, RecursionError) as error:
        raise ValueError(f"The model in {where} cannot be used: {error}.") from error
    return model


def fill_gaps(features: np.ndarray) -> np.ndarray:
    """Give missing features the tissue's mean, in place. Returns which cells had any measurement."""
    missing = np.isnan(features)
    measured = np.ones(len(features), dtype=bool)
    if missing.any():
        features[missing] = 0
        measured = ~missing.all(axis=1)
    np.clip(features, -_EXTREME, _EXTREME, out=features)
    return measured
