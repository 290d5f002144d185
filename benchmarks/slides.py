"""Write a simulated whole slide: a tiled, compressed, pyramidal OME-TIFF with its mask and true types.

    python benchmarks/slides.py FOLDER [--side 20000] [--markers 30]

The slide is a microarray of one core, repeated, so each distinct tile is compressed only once. The default has 24 GB
of pixels and a million cells.
"""

import argparse
from collections.abc import Iterator
from functools import cache
from itertools import product
from pathlib import Path

import imagecodecs
import numpy as np
import pandas as pd
import tifffile

import fluoroforest as ff

PITCH = 2048
CELLS_PER_CORE = 10_500
TILE = 512
PIXEL_SIZE = 0.7


def write_slide(folder: Path, side: int = 20_000, n_markers: int = 30, rng: int = 0) -> tuple[Path, Path]:
    """Write ``slide.ome.tif``, ``slide_mask.tif`` and ``types.parquet``. Return the paths of the first two."""
    core = ff.datasets.tissue(CELLS_PER_CORE, n_samples=1, n_markers=n_markers, rng=rng)
    margin = PITCH - core["core1"].shape[-1]
    padding = [(margin // 2, margin - margin // 2)] * 2
    image, mask = np.pad(core["core1"].to_numpy(), [(0, 0), *padding]), np.pad(core["core1_cells"].to_numpy(), padding)

    folder.mkdir(parents=True, exist_ok=True)
    paths = folder / "slide.ome.tif", folder / "slide_mask.tif"
    _write_image(paths[0], image, list(core["table"].var_names), side)
    ids = _write_mask(paths[1], mask, side)
    types = core["table"].obs["cell_type"].array[(ids - 1) % CELLS_PER_CORE]
    pd.DataFrame({"cell_id": ids, "cell_type": types}).to_parquet(folder / "types.parquet")
    return paths


def _write_image(path: Path, image: np.ndarray, channels: list[str], side: int) -> None:
    steps = [step for step in (1, 4, 16, 64) if step == 1 or side // step >= TILE // 2]
    metadata = {"axes": "CYX", "Channel": {"Name": channels}, "PhysicalSizeX": PIXEL_SIZE, "PhysicalSizeY": PIXEL_SIZE}
    with tifffile.TiffWriter(path, bigtiff=True, ome=True) as file:
        for step in steps:
            file.write(
                _compressed_tiles(image[:, ::step, ::step], side // step),
                shape=(len(image), side // step, side // step),
                dtype=image.dtype,
                tile=(TILE, TILE),
                compression="zstd",
                photometric="minisblack",
                **({"subifds": len(steps) - 1, "metadata": metadata} if step == 1 else {"subfiletype": 1}),
            )


def _compressed_tiles(core: np.ndarray, side: int) -> Iterator[bytes]:
    pitch = core.shape[-1]

    @cache
    def compressed(channel: int, top: int, left: int) -> bytes:
        rows, columns = (np.arange(start, start + TILE) % pitch for start in (top, left))
        return imagecodecs.zstd_encode(core[channel][np.ix_(rows, columns)], level=1)

    for channel, top, left in product(range(len(core)), range(0, side, TILE), range(0, side, TILE)):
        yield compressed(channel, top % pitch, left % pitch)


def _write_mask(path: Path, core: np.ndarray, side: int) -> np.ndarray:
    across = -(-side // PITCH)
    present = np.zeros(across**2 * CELLS_PER_CORE + 1, dtype=bool)

    def tiles() -> Iterator[np.ndarray]:
        for top, left in product(range(0, side, TILE), repeat=2):
            ids = core[top % PITCH :, left % PITCH :][: min(TILE, side - top), : min(TILE, side - left)]
            ids = np.where(ids > 0, ids + (top // PITCH * across + left // PITCH) * CELLS_PER_CORE, 0)
            present[ids] = True
            yield ids

    tifffile.imwrite(path, tiles(), shape=(side, side), dtype=core.dtype, tile=(TILE, TILE), compression="zstd")
    return np.flatnonzero(present[1:]) + 1


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--side", type=int, default=20_000, help="in pixels")
    parser.add_argument("--markers", type=int, default=30)
    arguments = parser.parse_args()
    print(*write_slide(arguments.folder, arguments.side, arguments.markers), sep="\n")
