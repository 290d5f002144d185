"""Cellpose and StarDist as functions from stains to a mask."""

import os
import threading
import uuid
from collections.abc import Mapping
from functools import lru_cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from ..._utils.messages import listed

# A network uses the whole device by itself, and neither library promises to be safe on threads.
_one_at_a_time = threading.Lock()


class Network:
    """A model that is loaded where it first runs, so that only its name travels to a cluster's workers."""

    def __init__(self, library: str, model: Any, options: Mapping[str, Any]) -> None:
        for package in (library, "tensorflow") if library == "stardist" else (library,):
            if find_spec(package) is None:
                wanted = "stardist tensorflow" if library == "stardist" else "'cellpose>=4.0.6'"
                raise ImportError(f"method={library!r} needs {package}: pip install {wanted}")
        if isinstance(model, str | os.PathLike):
            path = Path(model).expanduser()
            model = str(path.resolve()) if path.exists() else str(model)
        self.library, self.model, self.options = library, model, dict(options)
        self._run = uuid.uuid4().hex  # a model's file may have changed by the next run

    def __call__(self, stains: np.ndarray) -> np.ndarray:
        """The mask of stains (one or two, y, x) that are scaled already."""
        with _one_at_a_time:
            named = self.model is None or isinstance(self.model, str)
            model = _load(self.library, self.model, self._run) if named else self.model
            if self.library == "stardist":
                image = stains[0] if model.config.n_channel_in == 1 else np.moveaxis(stains, 0, -1)
                return model.predict_instances(image, **self.options)[0]
            # Cellpose stores a plain normalize=False in its own defaults, for every later caller.
            options = {"channel_axis": 0, "normalize": {"normalize": False}} | self.options
            return model.eval(stains, **options)[0]


def release_models() -> None:
    """Free the memory of the model that this process loaded."""
    _load.cache_clear()


@lru_cache(maxsize=1)
def _load(library: str, name: str | None, run: str) -> Any:
    return _load_stardist(name or "2D_versatile_fluo") if library == "stardist" else _load_cellpose(name)


def _load_cellpose(name: str | None) -> Any:
    from cellpose import core, models

    # Cellpose would carry on with its default model.
    known = [*models.MODEL_NAMES, *models.get_user_models()]
    if name is not None and name not in known and not Path(name).is_file():
        raise ValueError(f"Cellpose has no model {name!r}. Give the path of a model's file, or one of {listed(known)}.")
    device, on_gpu = core.assign_device(gpu=True)
    # Its default of 16-bit floats is for GPUs: most CPUs only emulate them.
    return models.CellposeModel(device=device, use_bfloat16=on_gpu, **({"pretrained_model": name} if name else {}))


def _load_stardist(name: str) -> Any:
    from csbdeep.models.pretrained import get_registered_models
    from stardist.models import StarDist2D

    if Path(name).is_dir():
        # StarDist would only warn, and find cells with random weights.
        if not any(file.suffix in (".h5", ".hdf5") for file in Path(name).iterdir()):
            raise ValueError(f"{name} has no weights, such as weights_best.h5. Give the folder of a trained model.")
        return StarDist2D(None, name=Path(name).name, basedir=Path(name).parent)
    known, aliases = get_registered_models(StarDist2D)
    if name not in known and not any(name in others for others in aliases.values()):
        raise ValueError(
            f"StarDist has no model {name!r}. Give the path of a model's folder, or one of {listed(known)}."
        )
    return StarDist2D.from_pretrained(name)
