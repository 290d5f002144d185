from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._classify.predict import check_model
from .._formats.npz.arrays import NUCLEUS, WHOLE_CELL, as_ids, full_shapes
from .._imaging.slide import Slide
from .._learning.model import Model
from .._tissue.quantify import measure_slides
from .._utils import keys
from .._utils.docs import shared_arguments
from .._utils.messages import listed
from ._predict import predict

_CODE_OF_UNKNOWN = -1


@shared_arguments
def predict_image(
    X: ArrayLike,
    y: ArrayLike,
    model: Model,
    *,
    channels: Sequence[str] | None = None,
    n_jobs: int | None = None,
) -> dict[int, Any] | list[dict[int, Any]]:
    """Call a type for every cell of an image, from arrays.

    The cells are measured and scaled as the model's own were. A crop around one cell gives the answer that it gets in
    the whole image, unless the model normalises images or aligns samples, both of which look at the whole image.

    Parameters
    ----------
    X
        Pixels (batch, height, width, channel). A single image may lack the first axis.
    y
        Masks (batch, height, width, 2): nuclear, then whole-cell. Or the whole-cell mask alone.
    model
        From :func:`train` or :meth:`fluoroforest.Model.load`.
    channels
        The name of each channel of `X`. By default, those of the images that the model was trained on.
    n_jobs

    Returns
    -------
    ``{mask id: type}`` for every cell of the whole-cell mask; a list of them for a batch of several images. A type is
    its code in ``meta.yaml`` if every type of the model has one, else its name. A cell whose pixels are all missing
    is -1, or Unknown.

    Examples
    --------
    >>> import fluoroforest as ff
    >>> sdata = ff.datasets.tissue(n_samples=1)
    >>> model = ff.tl.train(sdata, label_key="cell_type")
    >>> X, y = sdata["core1"].transpose("y", "x", "c"), sdata["core1_cells"]
    >>> types = ff.tl.predict_image(X, y, model)
    """
    check_model(model)
    pixels, masks = np.asarray(X), np.asarray(y)
    if pixels.dtype.kind not in "biuf" or masks.dtype.kind not in "biuf":
        raise TypeError(f"X and y must be arrays of numbers, but have the dtypes {pixels.dtype} and {masks.dtype}.")
    shape, mask_shape = full_shapes(pixels.shape, masks.shape)
    names = _channel_names(model, channels, shape[-1])
    codes = model.measurement.get(keys.TYPE_CODES, {})
    answers = {**codes, keys.UNKNOWN: _CODE_OF_UNKNOWN} if set(model.cell_types) <= set(codes) else {}

    found: list[dict[int, Any]] = []
    for i, (image, mask) in enumerate(zip(pixels.reshape(shape), masks.reshape(mask_shape), strict=True)):
        cells, nuclei = as_ids(mask[..., WHOLE_CELL]), as_ids(mask[..., NUCLEUS]) if mask_shape[-1] == 2 else None
        if not cells.any():
            found.append({})
            continue
        slide = Slide(f"image {i}", names, [image.transpose(2, 0, 1)], cells, nuclei)
        table = measure_slides([slide], model.measurement, max_area=np.inf, n_jobs=n_jobs)
        predict(table, model, n_jobs=n_jobs)
        calls = zip(table.obs[keys.CELL_ID].tolist(), table.obs[keys.predicted()].tolist(), strict=True)
        found.append({cell: answers.get(name, name) for cell, name in calls})
    return found[0] if len(found) == 1 else found


def _channel_names(model: Model, channels: Sequence[str] | None, n_channels: int) -> list[str]:
    names = list(model.measurement.get(keys.CHANNELS, model.markers) if channels is None else channels)
    if len(names) != n_channels:
        source = "the model was trained with" if channels is None else "channels= names"
        raise ValueError(
            f"X has {n_channels} channels on its last axis, but {source} {len(names)}: {listed(names, 60)}. "
            "Name each channel of X, in order, with channels=[...]."
        )
    return names
