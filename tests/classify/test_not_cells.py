import numpy as np
import pytest
from sklearn.metrics import f1_score

import fluoroforest as ff
from fluoroforest._cli.results import print_summary

NOT_A_CELL = "Not a cell"


def answered(table, seed=0):
    """With 15 answers of "Not a cell", and 150 of types."""
    ff.pp.normalize(table)
    truth, rng = table.obs["cell_type"], np.random.default_rng(seed)
    errors, cells = (rng.permutation(truth.index[(truth == NOT_A_CELL) == wanted]) for wanted in (True, False))
    table.obs["ff_label"] = truth.where(truth.index.isin([*errors[:15], *cells[:150]]))
    return table


def found(table):
    rest = table.obs[table.obs["ff_label"].isna()] if "ff_label" in table.obs else table.obs
    return f1_score(rest["cell_type"] == NOT_A_CELL, rest["ff_predicted"] == NOT_A_CELL)


@pytest.fixture(scope="module")
def typed():
    table = answered(ff.datasets.cells(1500, not_cells=0.1))
    ff.pp.add_types(table, {"T cell": {"CD4 T": {}, "CD8 T": {}, "Treg": {}}})
    ff.tl.classify(table)
    return table


def test_fifteen_answers_find_the_fragments_and_merged_cells_of_a_table(typed):
    assert (typed.obs["cell_type"] == NOT_A_CELL).sum() == 150
    assert found(typed) >= 0.8
    assert ff.get.cv_metrics(typed).loc[NOT_A_CELL, "f1"] >= 0.8
    assert np.allclose(ff.get.probabilities(typed).sum(axis=1), 1, atol=1e-4)


@pytest.mark.slow
def test_fifteen_answers_find_them_in_the_simulated_images():
    scores = []
    for seed in range(3):
        sdata = ff.datasets.tissue(not_cells=0.06, rng=seed)
        assert sdata["table"].n_obs == 3000
        ff.tl.classify(table := answered(sdata["table"], seed))
        scores.append(found(table))
    assert np.mean(scores) >= 0.8


def test_a_saved_model_finds_them_in_other_units_and_runs_without_areas(typed, tmp_path):
    ff.get.model(typed).save(tmp_path / "model.npz")
    model, other = ff.Model.load(tmp_path / "model.npz"), ff.datasets.cells(600, not_cells=0.1, rng=1)
    other.obs["area"] *= 0.25
    ff.tl.predict(other, model)
    assert found(other) >= 0.8
    del other.obs["area"]
    ff.tl.predict(other, model)
    assert (other.obs["ff_predicted"] == NOT_A_CELL).mean() < 0.1
    assert other.obs["ff_confidence"].notna().all()


@pytest.mark.parametrize("strategy", ["auto", "random"])
def test_they_are_no_longer_offered(typed, strategy):
    table = typed.copy()
    ff.tl.sample(table, 200, strategy=strategy)
    offered = table.obs["cell_type"][table.obs["ff_sampled"]]
    assert len(offered) == 200
    assert (offered == NOT_A_CELL).mean() < 0.025


def test_they_are_counted_apart_and_in_no_share(typed, capsys):
    answers = typed.obs["ff_cell_type"]
    cells = answers[answers != NOT_A_CELL]
    assert ff.get.abundances(typed).loc["Tumour", "called"] == pytest.approx((cells == "Tumour").mean())
    assert (typed.obs["ff_level_1"] == NOT_A_CELL).equals(answers == NOT_A_CELL)
    expected = typed.obs["ff_confidence"][cells.index].mean()
    assert typed.uns["ff"]["expected_accuracy"] == pytest.approx(expected, abs=1e-5)
    assert f"{expected:.1%}" in ff.pl.confidence(typed).get_title()
    assert ff.get.counts(typed)["count"].sum() == len(cells)
    print_summary(typed)
    said = [line for line in capsys.readouterr().out.splitlines() if NOT_A_CELL in line]
    assert said == [f"Not a cell:        {len(answers) - len(cells)} objects, which are in no row above."]
