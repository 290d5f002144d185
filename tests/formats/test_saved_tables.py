import numpy as np
import pytest
import tifffile

import fluoroforest as ff


def test_saved_tables_are_joined_with_their_cells_and_samples_apart(tmp_path, cells):
    other = cells[:, ::-1].copy()
    ff.pp.normalize(other)
    ff.io.write(cells, tmp_path / "a.h5ad")
    ff.io.write(other, tmp_path / "b.zarr")
    before = other.copy()
    for given in ([tmp_path / "a.h5ad", tmp_path / "b.zarr"], {"a": cells, "b": other}):
        joined = ff.io.read_table(given)
        assert joined.obs["sample"].nunique() == 2 * cells.obs["sample"].nunique()
        for name in "ab":
            np.testing.assert_array_equal(joined[f"{name}_" + cells.obs_names].X, cells.X)
    assert other.obs.equals(before.obs)
    np.testing.assert_array_equal(other.X, before.X)
    np.testing.assert_array_equal(other.layers["ff_raw"], before.layers["ff_raw"])


def test_tables_with_other_markers_are_not_joined(cells):
    with pytest.raises(ValueError, match=f"differ in the markers {cells.var_names[0]}"):
        ff.io.read_table({"a": cells, "b": cells[:, 1:]})


@pytest.mark.slow
def test_joined_tables_find_their_own_images_though_these_have_one_name(tmp_path):
    for name, value in (("a", 1), ("b", 2)):
        tifffile.imwrite(tmp_path / f"{name}.tif", np.full((2, 40, 40), value, np.uint8), photometric="minisblack")
        mask = np.kron(np.arange(25).reshape(5, 5), np.ones((8, 8), int))
        sdata = ff.io.read_images({"core": tmp_path / f"{name}.tif"}, masks=mask, channels=["CD3", "CD8"])
        ff.pp.quantify(sdata)
        ff.io.write(sdata, tmp_path / f"{name}.h5ad")
    joined = ff.io.read_table([tmp_path / "a.h5ad", tmp_path / "b.h5ad"])
    assert set(joined.obs["image"]) == {"a_core", "b_core"}
    crops = ff.get.crops(joined, cells=["a_core_12", "b_core_12"], size=4)
    assert list(crops["pixels"].mean(["channel", "y", "x"])) == [1, 2]
