import anndata
import numpy as np
import pandas as pd


def test_doubtful_columns_are_named_settled_and_listed(run):
    cells = pd.read_csv("cells.csv")
    markers = cells.iloc[:, cells.columns.get_loc("y") + 1 :].copy()
    markers.insert(1, "visit", np.random.default_rng(0).integers(1, 9, len(cells)))
    markers.assign(nr=np.arange(len(cells))[::-1] * 2).to_csv("plain.csv", index=False)
    error = run("predict plain.csv --model model.npz -o out.h5ad", 1).err
    assert all(part in error for part in ("'visit'", "--also-markers", "--not-markers"))

    options = "--not-markers visit --columns id=nr"
    lines = {line.split()[0]: line.split()[1] for line in run(f"columns plain.csv {options}").out.splitlines()}
    assert (lines["visit"], lines["nr"], lines[markers.columns[0]]) == ("obs", "id", "marker")
    run(f"predict plain.csv --model model.npz -o out.h5ad {options}")
    assert list(anndata.read_h5ad("out.h5ad").obs["visit"]) == list(markers["visit"])


def test_a_table_that_comes_with_images_takes_the_same_options(run):
    cells = pd.read_csv("cells.csv")
    cells.assign(extra=cells["x"] / 7).to_csv("more.csv", index=False)
    images = "images --masks masks --channels panel.csv"
    run(f"predict {images} --table more.csv --not-markers extra --model model.npz -o out.h5ad")
    assert "extra" in anndata.read_h5ad("out.h5ad").obs
