import anndata
import pandas as pd
import pytest
from viewer_support import Client

import fluoroforest as ff


@pytest.fixture
def reader(monkeypatch, here):
    """Answers a row by each cell's CD8, labels a queue by its true types, and presses Finish."""
    truth, seen = anndata.read_h5ad("cells.h5ad").obs["cell_type"], []

    def work(viewer):
        client = Client(viewer)
        for _ in range(2 if client.state["question"] else 3):
            for card in client.until(lambda state: state["queue"])["queue"]:
                seen.append(name := truth[card["name"]])
                answer = "positive" if name == "CD8 T" else "negative"
                client.label([card["row"]], answer if client.state["question"] else name)
        viewer.finished = True
        viewer.close()

    monkeypatch.setattr(ff.Viewer, "wait", work)
    return seen


@pytest.mark.slow
def test_one_journal_takes_untyped_cells_to_types_and_a_state(run, reader):
    annotate = ["annotate", "cells.h5ad", "--journal", "j.jsonl", "--no-browser"]
    state = [*annotate, "--state", "cd8", "--within", "CD8 T,Other"]
    assert "every cell needs a type" in run(state, 1).err
    types = [*annotate, "--cell-types", "Tumour,CD8 T,Other"]
    run(types)
    assert "CD8 in CD8 T, Other:" in (printed := run(state).out)
    assert "from 20 answers" in printed
    assert "from 20 answers" in run([*types, "--within", "Other,CD8 T"]).out
    assert reader[-24:].count("Tumour") < 6
    run("classify cells.h5ad --labels j.jsonl -o again.h5ad")
    finished, again = (anndata.read_h5ad(name).obs for name in ("cells-typed.h5ad", "again.h5ad"))
    assert again["ff_state_CD8"].notna().equals(again["ff_cell_type"] != "Tumour")
    assert again["ff_state_CD8_label"].equals(finished["ff_state_CD8_label"])
    assert again["ff_state_CD8_label"].count() == 20


def test_a_state_needs_no_types_and_keeps_those_that_there_are(run, here):
    assert "provisional" in run("classify cells.h5ad --state CD8 -o gated.h5ad").out
    assert "ff_cell_type" not in anndata.read_h5ad("gated.h5ad").obs
    assert "--state" in run("classify cells.h5ad --within Other -o gated.h5ad", 1).err

    run("predict cells.h5ad --model model.npz -o typed.h5ad")
    typed = anndata.read_h5ad("typed.h5ad").obs
    (typed["cell_type"] == "CD8 T")[::10].rename("CD8").to_csv("answers.csv")
    printed = run("classify typed.h5ad --state CD8 --labels answers.csv -o both.h5ad").out
    assert f"from {len(typed[::10])} answers" in printed
    assert anndata.read_h5ad("both.h5ad").obs["ff_cell_type"].equals(typed["ff_cell_type"])


@pytest.mark.slow
def test_a_cohorts_counts_carry_its_states_to_a_comparison(run, here):
    cells = ff.datasets.cells(2000, n_samples=4)
    cells.obs["arm"] = cells.obs["sample"].isin(["core1", "core2"]).map({True: "A", False: "B"})
    (here / "tables").mkdir()
    for name in cells.obs["sample"].unique():
        ff.io.write(cells[cells.obs["sample"] == name].copy(), f"tables/{name}.h5ad")
    cells.obs["ff_label"] = cells.obs["cell_type"][::8]
    ff.pp.add_state(cells, "PD-1", within=["CD4 T", "CD8 T"])
    ff.pp.add_labels(cells, cells.obs["true_PD-1"][cells.obs["cell_type"] == "CD8 T"][::4], state="PD-1")
    ff.io.write(cells, "answered.h5ad")

    printed = run("classify tables --labels answered.h5ad -o typed/").out
    each = pd.concat(anndata.read_h5ad(path).obs for path in (here / "typed").glob("*.h5ad"))
    n_positive = (each["ff_state_PD-1"] == "positive").sum()
    assert pd.read_csv("typed/counts.csv")["PD-1 positive cells"].sum() == n_positive > 0
    assert f"({n_positive} of {each['ff_state_PD-1'].count()} cells)" in printed.split("whole cohort")[1]
    assert "PD-1 positive share" in run("compare typed/counts.csv --groupby arm --state PD1 --report r.html").out
    assert "The PD-1 positive share" in (here / "r.html").read_text()
