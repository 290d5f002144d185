"""Values on another scale than a model's are refused, and no step undoes or repeats another's transformation."""

import anndata as ad
import numpy as np
import pytest
import scanpy as sc

import fluoroforest as ff

CURVES = {
    "log1p": np.log1p,
    "log2": lambda x: np.log2(1 + x),
    "asinh": np.arcsinh,
    "asinh with a cofactor": lambda x: np.arcsinh(x / 5),
    "root": np.sqrt,
}


@pytest.fixture
def dim(labelled):
    """In a unit so small that a logarithm hardly changes the size of the values."""
    labelled.X = (3 * labelled.X / np.median(labelled.X, axis=0).clip(1)).astype(np.float32)
    return labelled


@pytest.mark.parametrize("curve", CURVES)
@pytest.mark.slow
def test_a_model_refuses_values_from_the_other_side_of_a_curve(dim, curve):
    curved = dim.copy()
    curved.X = CURVES[curve](dim.X)
    for trained_on, given in ((dim, curved), (curved, dim)):
        with pytest.raises(ValueError, match="another scale"):
            ff.tl.predict(given, ff.tl.train(ff.pp.normalize(trained_on, copy=True)))
        assert "ff_predicted" not in given.obs


@pytest.mark.parametrize("gain", [0.15, 7])
def test_a_model_refuses_values_that_miss_its_range_in_every_marker(labelled, gain):
    labelled.X = np.log1p(labelled.X) + 2
    model = ff.tl.train(labelled)
    labelled.X *= gain
    with pytest.raises(ValueError, match="in nearly every marker"):
        ff.tl.predict(labelled, model)


def test_scanpys_note_of_log1p_is_heeded_in_a_few_cells_but_not_once_it_is_undone(dim):
    model, few = ff.tl.train(ff.pp.normalize(dim, copy=True)), dim[:40].copy()
    expected = ff.tl.predict(few, model, copy=True).obs["ff_predicted"]
    sc.pp.log1p(few)
    with pytest.raises(ValueError, match="expm1"):
        ff.tl.predict(few, model)
    few.X = np.expm1(few.X)
    assert list(ff.tl.predict(few, model, copy=True).obs["ff_predicted"]) == list(expected)


@pytest.mark.filterwarnings("ignore:.*failed in")
@pytest.mark.parametrize("gain", [0.3, 1, 3])
@pytest.mark.slow
def test_another_exposure_or_a_sample_of_one_type_is_not_another_scale(labelled, model, gain):
    labelled.X *= gain
    for cells in (labelled, labelled[labelled.obs["cell_type"] == "Tumour"].copy()):
        ff.tl.predict(cells, model)
        assert (cells.obs["ff_predicted"].astype(str) == cells.obs["cell_type"]).mean() > 0.75


def test_normalising_logarithms_again_changes_nothing(labelled):
    sc.pp.log1p(labelled)
    ff.pp.normalize(labelled)
    once = labelled.X.copy()
    ff.pp.normalize(labelled)
    np.testing.assert_array_equal(labelled.X, once)


@pytest.mark.filterwarnings("ignore:.*zero variance", "ignore::RuntimeWarning")
@pytest.mark.parametrize("correct", [lambda a: sc.pp.combat(a, "sample"), lambda a: sc.pp.scale(a, max_value=2)])
def test_normalize_does_not_discard_what_another_tool_made_of_x(labelled, correct):
    first = ff.pp.normalize(labelled, copy=True)
    corrected = first.copy()
    correct(corrected)
    for table in (corrected, corrected[::2, 2:].copy()):
        before = table.X.copy()
        with pytest.raises(ValueError, match="would discard"):
            ff.pp.normalize(table)
        np.testing.assert_array_equal(table.X, before)
    ff.pp.normalize(corrected, layer="ff_raw")
    np.testing.assert_array_equal(corrected.X, first.X)


def test_normalize_runs_again_after_subsetting_joining_renaming_and_mending_the_raw_values(labelled):
    ff.pp.normalize(labelled)
    other = ff.pp.normalize(ff.datasets.cells(300, rng=1), copy=True)
    joined = ad.concat([labelled[::2], other], index_unique="-", uns_merge="first")
    joined.obs["sample"] = joined.obs["sample"].astype(str) + "x"
    joined.layers["ff_raw"][:100, 3] *= 2
    ff.pp.normalize(joined)
    np.testing.assert_allclose(joined.X.mean(axis=0), 0, atol=1e-4)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*(failed in|stains are weak)")
@pytest.mark.parametrize("name", ["wu2022_codex", "keren2018_mibi"])
def test_real_tables_are_refused_where_a_curve_matters_and_accepted_sample_by_sample_and_type_by_type(
    public_data, name
):
    table = ad.read_h5ad(public_data / "tables" / f"{name}.h5ad")[::3].copy()
    model = ff.tl.train(ff.pp.normalize(table[::20], copy=True), label_key="cell_type")
    recipe = model.recipe

    def accuracy(values):
        cells = ff.tl.predict(ad.AnnData(values, table.obs, table.var), model, copy=True).obs
        return (cells["ff_predicted"].astype(str) == cells["cell_type"]).mean()

    # On small values some curves are little more than a gain, which is evened out.
    for bent in (bend(table.X) for bend in CURVES.values()):
        assert recipe.mismatch(bent) or accuracy(bent) > accuracy(table.X) - 0.02
    groups = [rows for by in ("sample", "cell_type") for rows in table.obs.groupby(by, observed=True).indices.values()]
    assert [recipe.mismatch(gain * table.X[rows]) for rows in groups for gain in (1, 2)] == [None] * 2 * len(groups)
