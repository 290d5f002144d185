"""The layout of batches of images X (batch, y, x, channel) and their masks y (batch, y, x, 2)."""

import numpy as np

Shape = tuple[int, ...]

NUCLEUS, WHOLE_CELL = 0, -1
"""Positions on the last axis of y. Where there is a single mask, it is of whole cells."""


def full_shapes(image: Shape, masks: Shape, where: str = "") -> tuple[Shape, Shape]:
    """The shapes of X and y with all four axes. A single image may lack the first, and a single mask the last."""
    full = (1, *image) if len(image) == 3 else image
    layouts = [(*full[:3], n) for n in (2, 1)]
    spellings = {shape: shape for shape in layouts} | {full[:3]: layouts[1]}
    if full[:1] == (1,):
        spellings |= {shape[1:]: layout for shape, layout in spellings.items()}
    if len(full) != 4 or masks not in spellings or 0 in full:
        raise ValueError(
            f"X must have the shape (batch, height, width, channels) and y (batch, height, width, 2), "
            f"but{where} they have {image} and {masks}."
        )
    return full, spellings[masks]


def as_ids(mask: np.ndarray) -> np.ndarray:
    """A mask as integers. Many are saved as floats."""
    with np.errstate(invalid="ignore"):
        ids = mask.astype(id_dtype(mask.dtype))
    if mask.dtype.kind == "f" and not np.array_equal(ids, mask):
        raise ValueError("The masks in y must hold whole numbers: 0 for the background, and an id for each cell.")
    return ids


def id_dtype(stored: np.dtype) -> np.dtype:
    """The dtype that `as_ids` gives."""
    return stored.newbyteorder("=") if stored.kind in "iu" else np.dtype(np.uint32)
