import anndata
import numpy as np
import pandas as pd
import pytest
from image_files import NAMES, cell_mask, means, pixels, write
from instrument_files import write_czi, write_imc_text, write_macsima, write_mcd

from fluoroforest.cli import main


@pytest.mark.parametrize("name", ["a.mcd", "a.txt", "a.czi", "a.npz", "macsima"])
@pytest.mark.parametrize("as_folder", [False, True])
@pytest.mark.slow
def test_an_instruments_images_are_not_taken_for_tables(tmp_path, monkeypatch, capsys, name, as_folder):
    monkeypatch.chdir(tmp_path)
    path = tmp_path / "run" / name
    path.parent.mkdir()
    {
        "a.mcd": lambda: write_mcd(path, {1: pixels()}),
        "a.txt": lambda: write_imc_text(path, pixels()),
        "a.czi": lambda: write_czi(path, [pixels()]),
        "a.npz": lambda: np.savez(path, data=pixels()),
        "macsima": lambda: [write_macsima(path / f"A1/ROI1/Cycle{i}", pixels()[i], NAMES[i], i) for i in range(5)],
    }[name]()
    pd.DataFrame({"cell_id": range(1, 13), "label": ["T", "B"] * 6}).to_csv("labels.csv", index=False)
    command = ["classify", str(path.parent if as_folder else path), "--labels", "labels.csv", "-o", "out.h5ad"]
    assert main(command) != 0
    assert "These images have no masks" in capsys.readouterr().err
    if not as_folder:
        assert main([*command, "--masks", str(write(tmp_path / "mask.tif", cell_mask()))]) == 0
        np.testing.assert_allclose(
            anndata.read_h5ad("out.h5ad").layers["ff_raw"], means(pixels(), cell_mask()), rtol=1e-6
        )
