"""What spatialdata-io's readers know of an image, but do not put where SpatialData would look for it."""

from collections.abc import Sequence
from typing import Any

from .._utils import keys

_NUMBER_THEIR_CHANNELS = ("steinbock", "codex")


def channel_names(sdata: Any, channels: Sequence[Any]) -> list[str]:
    """The names of channels. Where a reader only numbered them, its table has them in the same order."""
    names = list(map(str, channels))
    numbered = names == list(map(str, range(len(names))))
    if numbered and sdata.attrs.get("spatialdata_io_reader") in _NUMBER_THEIR_CHANNELS:
        # A table of ours may have fewer or more columns, but the reader's own is kept beside it.
        for table in sdata.tables.values():
            if keys.QUANTIFY not in table.uns and table.n_vars == len(names):
                return list(table.var_names)
    return names


def is_macsima(sdata: Any, image: str) -> bool:
    """Whether an image is the MACSima reader's, whose coordinates are µm. Joining regions loses the reader's name."""
    table = sdata.tables.get(f"{image.removesuffix('_image')}_table")
    return table is not None and not table.n_obs and "fluorophore" in table.var


def tissue_images(sdata: Any) -> list[str]:
    """The images that have cells of their own. The MACSima reader adds one with the DAPI of every cycle."""
    return [
        image
        for image in sdata.images
        if not (image.endswith("_nuclei_image") and is_macsima(sdata, image.replace("_nuclei_image", "_image")))
    ]
