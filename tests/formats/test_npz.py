import io
import os
import pickle
import tracemalloc
import zipfile

import anndata
import numpy as np
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st
from skimage.measure import regionprops_table

import fluoroforest as ff
from fluoroforest._formats.npz import arrays as npz
from fluoroforest._tissue.locate import open_slides

CHANNELS = ["CD3", "Au", "CD20", "PanCK", "NO"]
CODES = {0: "BACKGROUND", 1: "TUMOR", 7: "T/NK", 13: "BCELL", 18: "FAILED_HARMONIZATION"}
MARKER_OF = {1: 3, 7: 0, 13: 2, 18: 4}


def image(seed, side=96):
    """A grid of square cells with gaps in their ids, each bright in the marker of its type."""
    rng = np.random.default_rng(seed)
    ids = 3 * rng.permutation((side // 8) ** 2).reshape(side // 8, -1) + 2
    cells, nuclei = (np.kron(ids, np.pad(np.ones((8 - 2 * gap,) * 2, int), gap)) for gap in (1, 3))
    types = {np.int32(cell): np.int64(rng.choice([1, 7, 13, 18], p=[0.4, 0.3, 0.25, 0.05])) for cell in ids.ravel()}
    X = rng.poisson(0.5, (side, side, len(CHANNELS))).astype(np.float32)
    for cell, code in types.items():
        X[cells == cell, MARKER_OF[code]] += rng.uniform(4, 9)
    return {"X": X[None], "y": np.stack([nuclei + 1000 * (nuclei > 0), cells], -1)[None], "cell_types": {0: 0, **types}}


def write(folder, save=np.savez, key="targets", **arrays):
    (folder / "meta.yaml").write_text(yaml.safe_dump({"cell_types": CODES, key: CHANNELS}).replace("'", ""))
    save(folder / "a.npz", **{name: value for name, value in (image(0) | arrays).items() if value is not None})
    return folder / "a.npz"


def means(arrays):
    found = regionprops_table(arrays["y"][0, ..., 1], arrays["X"][0], ["intensity_mean"])
    return np.column_stack(list(found.values()))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("archives")
    write(folder)
    np.savez_compressed(folder / "b.npz", **image(1))
    (folder / "._a.npz").write_bytes(b"left by macOS")
    return folder


@pytest.fixture(scope="module")
def sdata(folder):
    return ff.io.read_npz(folder)


@pytest.fixture(scope="module")
def model(sdata):
    return ff.tl.train(sdata, label_key="cell_type")


def test_a_folder_gives_whole_cell_means_and_type_names(sdata):
    table = sdata["table"]
    for seed, name in enumerate("ab"):
        own, arrays = table[table.obs["image"] == name], image(seed)
        np.testing.assert_allclose(own.X, means(arrays), rtol=1e-5)
        expected = [CODES[arrays["cell_types"][cell]] for cell in own.obs["cell_id"]]
        assert own.obs["cell_type"].astype(object).fillna("FAILED_HARMONIZATION").tolist() == expected
        np.testing.assert_array_equal(sdata.labels[f"{name}_nuclei"], arrays["y"][0, ..., 0])
    assert set(table.obs["cell_type"].cat.categories) == {"TUMOR", "T/NK", "BCELL"}
    assert list(table.var_names[table.var["ff_feature"]]) == ["CD3", "CD20", "PanCK", "NO"]


@pytest.mark.parametrize(
    "change",
    [
        lambda a: {"cell_types": None, "key": "channels"},
        lambda a: {"X": a["X"][0], "y": a["y"][0]},
        lambda a: {"y": a["y"][..., 1].astype(np.float32)},
        lambda a: {"X": np.asfortranarray(a["X"].astype(">f8")), "save": np.savez_compressed},
    ],
)
def test_other_layouts_give_the_same_means(tmp_path, change):
    table = ff.io.read_npz(write(tmp_path, **change(image(0))))["table"]
    np.testing.assert_allclose(table.X, means(image(0)), rtol=1e-5)


def test_each_image_of_a_batch_has_its_own_types(tmp_path, sdata):
    both = [image(0), image(1)]
    arrays = {name: np.concatenate([one[name] for one in both]) for name in "Xy"}
    table = ff.io.read_npz(write(tmp_path, **arrays, cell_types=[one["cell_types"] for one in both]))["table"]
    np.testing.assert_allclose(table.X, sdata["table"].X)
    assert table.obs["cell_type"].array.equals(sdata["table"].obs["cell_type"].array)
    with pytest.raises(ValueError, match="Give one for each image"):
        ff.io.read_npz(write(tmp_path, **arrays))


@given(st.lists(st.tuples(*[st.integers(0, 96)] * 4), min_size=1, max_size=4))
def test_compressed_windows_match_numpy_in_any_order(folder, windows):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(npz, "_BLOCK", 5_003)
        npz._inflater.cache_clear()
        pixels = npz.NpzArray(npz.Member.find(folder / "b.npz", "X"), (1, 96, 96, 5), 0)
        expected = np.load(folder / "b.npz")["X"][0].transpose(2, 0, 1)
        for top, bottom, left, right in windows:
            window = [3, 0], slice(top, bottom), slice(left, right)
            np.testing.assert_array_equal(pickle.loads(pickle.dumps(pixels))[window], expected[window])
    npz._inflater.cache_clear()


@pytest.mark.slow
def test_pixels_stay_on_disk(tmp_path, sdata):
    arrays = image(0, side=256)
    arrays["X"] = np.tile(arrays["X"], 10)
    for i in range(6):
        np.savez(tmp_path / f"{i}.npz", **arrays)
    tracemalloc.start()
    read = ff.io.read_npz(tmp_path, meta={"targets": [f"M{i}" for i in range(50)]})
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert len(read.images) == 6 and held < arrays["X"].nbytes


@pytest.mark.parametrize("protocol", [2, 3, 4, 5])
def test_pickles_of_other_numpy_versions_are_read(tmp_path, sdata, protocol):
    path, member = write(tmp_path, cell_types=None), io.BytesIO()
    np.lib.format.write_array_header_1_0(member, {"descr": "|O", "fortran_order": False, "shape": ()})
    pickled = pickle.dumps(np.array(image(0)["cell_types"]), protocol)
    with zipfile.ZipFile(path, "a") as archive:
        older = pickled.replace(b"numpy._core", b"numpy.core") if protocol < 4 else pickled
        archive.writestr("cell_types.npy", member.getvalue() + older)
    types = ff.io.read_npz(path)["table"].obs["cell_type"]
    assert types.equals(sdata["table"].obs["cell_type"][types.index])


def test_a_pickle_runs_nothing(tmp_path):
    class MakesFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    with pytest.raises(ValueError, match=r"refused.*mkdir"):
        ff.io.read_npz(write(tmp_path, cell_types={1: MakesFolder()}))
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"y": None}, "no array 'y'"),
        ({"X": np.zeros((1, 96, 96, 4))}, "4 channels.*names 5"),
        ({"X": np.zeros((1, 5, 96, 96))}, "shape"),
        ({"X": np.array([{}])}, "numbers"),
        ({"cell_types": {2: 99}}, "99"),
        ({"cell_types": np.arange(4)}, "plain dict"),
        ({"key": "markers"}, "'targets' or 'channels'"),
    ],
)
def test_bad_archives_are_refused(tmp_path, arrays, message):
    with pytest.raises(ValueError, match=message):
        ff.io.read_npz(write(tmp_path, **arrays))


def test_a_meta_file_may_be_copied_from_a_web_page_and_a_tab_is_refused_by_its_line(tmp_path):
    path, meta = write(tmp_path), tmp_path / "meta.yaml"
    clean = meta.read_text()
    meta.write_text(clean.replace(" ", "\xa0"), "utf-8-sig", newline="\r\n")
    assert set(ff.io.read_npz(path)["table"].obs["cell_type"].dropna()) == {"TUMOR", "T/NK", "BCELL"}
    meta.write_text(clean.replace("  ", "\t"))
    with pytest.raises(ValueError, match=r"on line 2.*Indent with spaces"):
        ff.io.read_npz(path)


def test_damaged_and_missing_files_are_named(tmp_path):
    path = write(tmp_path, save=np.savez_compressed)
    whole = path.read_bytes()
    for broken in (whole[:-200], whole[:9000] + bytes(8) + whole[9008:]):
        path.write_bytes(broken)
        with pytest.raises(ValueError, match=r"a\.npz is damaged"):
            ff.io.read_npz(path)
    (tmp_path / "meta.yaml").unlink()
    with pytest.raises(FileNotFoundError, match="meta="):
        ff.io.read_npz(path)


def test_a_saved_table_finds_its_pixels(tmp_path, sdata):
    ff.io.write(sdata, tmp_path / "cells.h5ad")
    slide = open_slides(anndata.read_h5ad(tmp_path / "cells.h5ad"))["b"]
    np.testing.assert_array_equal(slide.read(slice(0, 96), slice(0, 96)), image(1)["X"][0].transpose(2, 0, 1))
    np.testing.assert_array_equal(slide.read_mask(slice(0, 96), slice(0, 96)), image(1)["y"][0, ..., 1])


def test_a_saved_model_gives_plain_codes_for_every_cell_of_a_new_image(tmp_path, model):
    model.save(tmp_path / "model.npz")
    new = image(5)
    calls = ff.tl.predict_image(new["X"], new["y"], ff.Model.load(tmp_path / "model.npz"))
    assert set(calls) == set(new["cell_types"]) - {0}
    assert {type(number) for pair in calls.items() for number in pair} == {int}
    assert all(calls[cell] == code for cell, code in new["cell_types"].items() if code not in (0, 18))


def test_a_batch_gives_a_list_and_channels_match_by_name(model):
    X, y = (np.concatenate([image(5)[name], image(6)[name], 0 * image(6)[name]]) for name in "Xy")
    calls = ff.tl.predict_image(X[..., ::-1], y, model, channels=CHANNELS[::-1])
    assert calls == [ff.tl.predict_image(X[0], y[0], model), ff.tl.predict_image(X[1], y[1, ..., 1], model), {}]
    with pytest.raises(ValueError, match=r"4 channels.*channels="):
        ff.tl.predict_image(X[..., 1:], y, model)


@pytest.mark.parametrize("options", [{"normalize_image": "clahe"}, {"extras": ["nucleus", "rim", "shape"]}])
@pytest.mark.slow
def test_arrays_are_measured_and_scaled_as_the_models_table_was(folder, options):
    table = ff.io.read_npz(folder, **options)["table"]
    ff.pp.normalize(table)
    # Arbitrary labels leave close calls, which any difference in the features would tip.
    table.obs["ff_label"] = table.obs["cell_id"].mod(2).map({0: "even", 1: "odd"}).where(table.obs["image"] == "a")
    ff.tl.classify(table)
    expected = table.obs[table.obs["image"] == "b"].set_index("cell_id")["ff_predicted"].to_dict()
    assert ff.tl.predict_image(image(1)["X"], image(1)["y"], ff.get.model(table)) == expected


@pytest.mark.filterwarnings("ignore:These samples lie far")
def test_a_crop_gives_the_answer_of_the_whole_image(model):
    X, y = image(5)["X"][0] + np.random.default_rng(0).gamma(0.05, 60, (96, 96, 5)), image(5)["y"][0]
    whole = ff.tl.predict_image(X, y, model)
    for top in range(0, 96, 8):
        window = slice(top + 1, top + 7), slice(17, 23)
        cell = int(y[window][0, 0, 1])
        assert ff.tl.predict_image(X[window], y[window], model) == {cell: whole[cell]}


def test_whole_images_can_be_held_out(sdata):
    table = sdata["table"].copy()
    ff.tl.cross_validate(table, label_key="cell_type", groupby="image")
    assert np.trace(ff.get.confusion(table)) == table.obs["cell_type"].notna().sum()
