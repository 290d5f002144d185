import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import fluoroforest as ff


@pytest.fixture
def path(model, tmp_path):
    model.save(tmp_path / "model")
    return tmp_path / "model"


def rewrite(path, **changes):
    with np.load(path, allow_pickle=False) as stored:
        arrays = {name: changes.get(name.rpartition(".")[2], lambda same: same)(stored[name]) for name in stored}
    with path.open("wb") as file:
        np.savez(file, **arrays)


def test_a_loaded_model_types_raw_data_exactly_as_before(path, labelled, typed):
    ff.tl.predict(labelled, ff.Model.load(path))
    pd.testing.assert_frame_equal(ff.get.probabilities(labelled), ff.get.probabilities(typed))


@pytest.mark.parametrize(
    "damage",
    [
        lambda path: path.write_bytes(b""),
        lambda path: path.write_bytes(path.read_bytes()[:5000]),
        lambda path: path.write_bytes(path.read_bytes()[:3000] + bytes(200) + path.read_bytes()[3200:]),
        lambda path: rewrite(path, header=lambda _: "{}"),
        lambda path: rewrite(path, header=lambda _: np.array([{"pickled": True}], dtype=object)),
        lambda path: rewrite(path, children=np.zeros_like),
        lambda path: rewrite(path, children=lambda children: children * 1000),
        lambda path: rewrite(path, marker=lambda marker: marker + 500),
        lambda path: rewrite(path, center=lambda center: center[:3]),
        lambda path: rewrite(path, coefficients=lambda values: values * np.nan),
    ],
)
def test_a_damaged_file_is_refused_by_name(path, damage):
    damage(path)
    with pytest.raises(ValueError, match=str(path)):
        ff.Model.load(path)


def test_a_newer_format_is_refused(path, typed):
    rewrite(path, header=lambda header: json.dumps({**json.loads(str(header)), "version": 99}))
    with pytest.raises(ValueError, match=r"version 99.*Upgrade"):
        ff.Model.load(path)
    typed.uns["ff"]["version"] = 99
    with pytest.raises(ValueError, match=r"version 99.*upgrade"):
        ff.get.probabilities(typed)


def test_a_model_replaces_only_a_model_even_a_truncated_one(model, tmp_path):
    np.savez(tmp_path / "core.npz", X=np.zeros(3))
    (tmp_path / "labels.csv").write_text("id,label\n1,B\n")
    for other in tmp_path.iterdir():
        before = other.read_bytes()
        with pytest.raises(FileExistsError, match="not a model"):
            model.save(other)
        assert other.read_bytes() == before
    for old in Path(__file__).parents[1].glob("package/stored/*/model.npz"):
        (tmp_path / "model.npz").write_bytes(old.read_bytes()[:500])
        model.save(tmp_path / "model.npz")
    assert ff.Model.load(tmp_path / "model.npz").cell_types == model.cell_types
