import shutil
import warnings

import pytest
import tifffile

import fluoroforest as ff
from fluoroforest.cli import main


@pytest.fixture(scope="session")
def _files(tmp_path_factory):
    """Two small cores as images, as a cell table and as an .h5ad, with labels for every other cell and a model."""
    folder = tmp_path_factory.mktemp("inputs")
    tissue = ff.datasets.tissue(300, n_samples=2, n_markers=8)
    table = tissue["table"]
    for kind, suffix in (("images", ""), ("masks", "_cells")):
        (folder / kind).mkdir()
        for name in tissue.images:
            tifffile.imwrite(folder / kind / f"{name}.tif", tissue[name + suffix].to_numpy(), photometric="minisblack")
    (folder / "panel.csv").write_text("\n".join(["name", *table.var_names]))
    table.obs["cell_type"] = table.obs["cell_type"].map(lambda name: name if name in ("Tumour", "CD8 T") else "Other")
    table.obs["cell_type"][::2].to_csv(folder / "labels.csv")
    ff.io.write(tissue, folder / "cells.h5ad")
    ff.io.write(tissue, folder / "cells.csv")
    ff.tl.train(table, label_key="cell_type").save(folder / "model.npz")
    return folder


@pytest.fixture
def here(_files, tmp_path, monkeypatch):
    """A working folder with the inputs."""
    shutil.copytree(_files, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def run(here, capsys):
    """Run a command in this process, check its exit code, and return what it printed."""

    def run(command, code=0):
        capsys.readouterr()
        with warnings.catch_warnings():
            warnings.simplefilter("default")
            found = main(command.split() if isinstance(command, str) else command)
        printed = capsys.readouterr()
        assert found == code, printed.err
        return printed

    return run
