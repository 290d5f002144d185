"""Simulated inputs. Each is written once, by a process of its own so that it adds to no one's memory."""

import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np

import fluoroforest as ff

from .timing import in_new_process

CORE_CELLS = 5_000
QUPATH_COLUMNS = 200


@dataclass(frozen=True)
class Inputs:
    folder: Path
    cells: int
    side: int
    seed: int
    keren: Path | None

    def table(self, n_cells, n_markers=30):
        return self._made(f"{n_cells}x{n_markers}.h5ad", _write_table, n_cells, n_markers)

    def core(self):
        """A folder like that of `slide`, with the same pixels in core.npz."""
        return self._made("core", _write_core)

    def slide(self):
        """A folder with slide.ome.tif, slide_mask.tif and types.parquet."""
        return self._made(f"slide{self.side}", _write_slide, self.side)

    def qupath(self):
        return self._made(f"qupath{self.cells}.csv", _write_qupath, self.cells)

    def _made(self, name, write, *args):
        path = self.folder / f"seed{self.seed}-{name}"
        if not path.exists():
            unfinished = path.with_name(f"unfinished-{path.name}")
            in_new_process(write, unfinished, *args, self.seed)
            unfinished.rename(path)
        return path


def prepare(inputs, results):
    """Write the large inputs, so that the disk is at rest when anything is timed."""
    inputs.slide()
    inputs.qupath()
    inputs.table(inputs.cells)
    for n_cells in (inputs.cells, 10 * inputs.cells):
        inputs.table(n_cells, 40)
    os.sync()


def label_at_random(cells, n):
    rows = np.random.default_rng(0).choice(cells.n_obs, n, replace=False)
    cells.obs["ff_label"] = cells.obs["cell_type"].where(np.isin(np.arange(cells.n_obs), rows))
    return rows


def _write_table(path, n_cells, n_markers, seed):
    ff.datasets.cells(n_cells, n_samples=max(1, n_cells // 100_000), n_markers=n_markers, rng=seed).write_h5ad(path)


def _write_slide(folder, side, seed):
    from slides import write_slide

    write_slide(folder, side, rng=seed)


def _write_core(folder, seed):
    import tifffile
    import yaml

    core = ff.datasets.tissue(CORE_CELLS, n_samples=1, n_markers=30, rng=seed)
    image, nuclei, mask = (core[f"core1{suffix}"].to_numpy() for suffix in ("", "_nuclei", "_cells"))
    channels = list(core["table"].var_names)
    folder.mkdir(exist_ok=True)
    metadata = {"axes": "CYX", "Channel": {"Name": channels}}
    tifffile.imwrite(folder / "slide.ome.tif", image, tile=(512, 512), compression="zstd", metadata=metadata)
    tifffile.imwrite(folder / "slide_mask.tif", mask, compression="zstd")
    core["table"].obs[["cell_id", "cell_type"]].to_parquet(folder / "types.parquet")
    np.savez_compressed(folder / "core.npz", X=image.transpose(1, 2, 0)[None], y=np.stack([nuclei, mask], -1)[None])
    (folder / "meta.yaml").write_text(yaml.safe_dump({"targets": channels}))


def _write_qupath(path, n_cells, seed):
    """A measurement export, with four statistics of each marker."""
    import uuid

    import pyarrow as pa
    import pyarrow.csv

    rng = np.random.default_rng(seed)
    cells = ff.datasets.cells(n_cells, n_samples=1, n_markers=(QUPATH_COLUMNS - 8) // 4, rng=seed)
    columns = {
        "Image": pa.repeat("slide.ome.tif", n_cells),
        "Object ID": [str(uuid.UUID(bytes=rng.bytes(16))) for _ in range(n_cells)],
        "Object type": pa.repeat("Cell", n_cells),
        "Parent": pa.repeat("Root object (Image)", n_cells),
        "ROI": pa.repeat("Polygon", n_cells),
        "Centroid X µm": cells.obsm["spatial"][:, 0].round(2),
        "Centroid Y µm": cells.obsm["spatial"][:, 1].round(2),
        "Cell: Area": cells.obs["area"].to_numpy(),
    }
    for statistic, factor in {"mean": 1, "std dev": 0.3, "max": 2, "min": 0.2}.items():
        for marker, values in zip(cells.var_names, cells.X.T, strict=True):
            columns[f"Cell: {marker} {statistic}"] = (factor * values.astype(float)).round(4)
    pyarrow.csv.write_csv(pa.table(columns), path, pyarrow.csv.WriteOptions(quoting_style="none"))
