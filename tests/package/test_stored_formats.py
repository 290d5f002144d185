"""Files that earlier releases wrote, from simulated cells. Never remake them: make_stored.py adds a folder."""

import json
import shutil
from pathlib import Path

import anndata
import numpy as np
import pandas as pd
import pytest
from public_api import public

import fluoroforest as ff
from fluoroforest._cells import results
from fluoroforest._classify import normalization
from fluoroforest._labels import journal as _journal
from fluoroforest._learning import model as model_file

FOLDERS = sorted(Path(__file__).parent.glob("stored/[0-9]*"), key=lambda folder: int(folder.name))


@pytest.fixture(params=FOLDERS, ids=lambda folder: folder.name)
def folder(request, tmp_path):
    return shutil.copytree(request.param, tmp_path / "stored")


@pytest.fixture
def typed(folder):
    return ff.io.read_table(folder / "typed.h5ad")


@pytest.fixture
def raw(typed):
    """The same cells, before any step."""
    obs = typed.obs[["image", "cell_id", "sample", "spatial_unit"]]
    return anndata.AnnData(typed.layers["ff_raw"].copy(), obs.copy(), typed.var.copy(), obsm=dict(typed.obsm))


@pytest.fixture
def expected(folder):
    return json.loads((folder / "expected.json").read_bytes())


def assert_same(found, expected):
    expected = pd.DataFrame(**expected)
    assert list(found.index) == list(expected.index)
    for column, values in expected.items():
        assert list(found[column]) == pytest.approx(list(values), abs=1e-4, nan_ok=True), column


def one_version_later(header):
    fields = json.loads(str(header))
    return json.dumps(fields | {"version": fields["version"] + 1})


def test_the_newest_files_have_the_formats_that_are_written_now():
    uns = anndata.read_h5ad(FOLDERS[-1] / "typed.h5ad").uns
    with np.load(FOLDERS[-1] / "model.npz") as arrays:
        assert json.loads(str(arrays["header"]))["version"] == model_file.FORMAT_VERSION
    assert json.loads((FOLDERS[-1] / "labels.jsonl").read_bytes().splitlines()[0])["version"] == _journal.FORMAT_VERSION
    assert json.loads(uns["ff_normalize"]["header"])["version"] == normalization.FORMAT_VERSION
    assert uns["ff"]["version"] == results.FORMAT_VERSION


@pytest.mark.parametrize("source", ["file", "uns"])
def test_a_stored_model_repeats_its_calls(folder, typed, source):
    model = ff.Model.load(folder / "model.npz") if source == "file" else ff.get.model(typed)
    again = ff.tl.predict(typed, model, copy=True)
    assert list(again.obs["ff_cell_type"]) == list(typed.obs["ff_cell_type"])
    pd.testing.assert_frame_equal(ff.get.probabilities(again), ff.get.probabilities(typed), atol=1e-4)
    assert set(again.uns["ff"]) == set(typed.uns["ff"])  # the stored scores are still known to be this model's


def test_a_stored_model_scales_new_data_as_it_did(folder, raw, expected):
    raw.X *= np.linspace(0.7, 1.4, raw.n_vars, dtype="f4")
    ff.tl.predict(raw, ff.Model.load(folder / "model.npz"))
    assert_same(ff.get.probabilities(raw)[::10], expected["restained"])


@pytest.mark.filterwarnings("error:The labels have changed")
def test_stored_results_read_as_they_did(typed, expected):
    for name in ("cv_metrics", "abundances", "learning_curve", "suspect_labels"):
        assert_same(getattr(ff.get, name)(typed), expected[name])
    assert_same(ff.get.confusion(typed, scores="evaluation"), expected["evaluation"])


def test_a_stored_journal_gives_its_labels_exclusions_and_audit(folder, raw, expected):
    ff.pp.add_labels(raw, folder / "labels.jsonl")
    assert expected["journal"] == {
        "labels": raw.obs["ff_label"].dropna().to_dict(),
        "excluded": list(raw.obs_names[raw.obs["ff_qc"] == "excluded"]),
        "audit": list(raw.obs_names[raw.obs["ff_audit"]]),
    }


@pytest.mark.parametrize("folder", FOLDERS[1:], indirect=True, ids=lambda folder: folder.name)
def test_stored_states_readers_and_trees_come_back(folder, raw, typed, expected):
    restored = ff.pp.add_labels(raw, folder / "labels.jsonl", copy=True)
    assert restored.obs["ff_state_FOXP3_label"].dropna().to_dict() == expected["state"]["answers"]
    assert list(restored.uns["ff_types"]["parents"]) == list(typed.uns["ff_types"]["parents"])
    pd.testing.assert_frame_equal(ff.get.agreement(restored), ff.get.agreement(typed))
    raw.X *= np.linspace(0.7, 1.4, raw.n_vars, dtype="f4")
    ff.tl.predict(raw, ff.Model.load(folder / "model.npz"))
    assert raw.obs["ff_state_FOXP3"].dropna().to_dict() == expected["state"]["restained"]


@pytest.mark.parametrize("folder", FOLDERS[-1:], indirect=True, ids=["newest"])
class TestANewerFormatIsRefused:
    REFUSAL = r"(?i)format version \d+, from a newer fluoroforest.*upgrade"

    def test_model(self, folder):
        with np.load(folder / "model.npz") as arrays:
            np.savez(folder / "newer.npz", header=one_version_later(arrays["header"]), unheard_of=np.zeros(3))
        with pytest.raises(ValueError, match=self.REFUSAL):
            ff.Model.load(folder / "newer.npz")

    def test_journal(self, folder, raw):
        journal = folder / "labels.jsonl"
        header, rest = journal.read_text("utf-8").split("\n", 1)
        journal.write_text(newer := f"{one_version_later(header)}\n{rest}", "utf-8")
        with pytest.raises(ValueError, match=self.REFUSAL):
            ff.pp.add_labels(raw, journal)
        with pytest.raises(ValueError, match=self.REFUSAL):
            ff.tl.annotate(raw, journal=journal, open_browser=False, block=False)
        assert journal.read_text("utf-8") == newer

    @pytest.mark.parametrize("step", ["get.model", "get.cv_metrics", "get.abundances", "tl.classify", "tl.audit"])
    def test_results(self, typed, step):
        typed.uns["ff"]["version"] += 1
        before = typed.obs.copy()
        with pytest.raises(ValueError, match=self.REFUSAL):
            public(step)(typed)
        pd.testing.assert_frame_equal(typed.obs, before)

    def test_normalisation(self, typed):
        typed.uns["ff_normalize"]["header"] = one_version_later(typed.uns["ff_normalize"]["header"])
        with pytest.raises(ValueError, match=self.REFUSAL):
            ff.tl.train(typed)
