"""A trained model, and its file."""

import os
import zipfile
import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from .._utils.files import replacing
from .._utils.messages import listed
from . import serialize
from .calibration import sharpen
from .classifier import Classifier
from .scaling import Scaler

FORMAT_VERSION = 1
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
    """The features of some labelled cells, against which new data is checked."""
    fingerprints: np.ndarray
    """A hash of each cell that it was trained on."""
    training: str
    """A hash of its labels, features and method, which a cross-validation of the same shares."""

    @property
    def markers(self) -> list[str]:
        """The markers that it needs."""
        return self.recipe.markers

    @property
    def n_labels(self) -> int:
        """The number of cells that it was trained on."""
        return len(self.fingerprints)

    def __repr__(self) -> str:
        return (
            f"Model({self.params['classifier']}, {self.n_labels:,} labels, {len(self.markers)} markers, "
            f"{len(self.cell_types)} types: {listed(self.cell_types)})"
        )

    def predict_proba(self, features: np.ndarray) -> np.ndarray:
        """Calibrated probabilities of scaled cells, whose gaps it fills in place; NaN without any measurement."""
        measured = fill_gaps(features)
        result = sharpen(self.classifier.predict_proba(features), self.power)
        result[~measured] = np.nan
        return result

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model to one ``.npz`` file of arrays and JSON. A failed write leaves an older file whole."""
        with replacing(path) as staged, staged.open("wb") as file:
            np.savez_compressed(file, allow_pickle=False, **to_stored(self))

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "Model":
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
        model.classifier.forest.check(len(model.markers), len(model.cell_types))
        trial = model.predict_proba(model.recipe.apply(np.ones((1, len(model.markers)))))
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
