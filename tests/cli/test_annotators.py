import anndata
import pandas as pd
import pytest
from viewer_support import Client

import fluoroforest as ff


def test_classify_keeps_the_labels_of_each_annotator(run):
    first = pd.read_csv("labels.csv", index_col=0)["cell_type"]
    first[:30].replace("CD8 T", "Other").to_csv("second.csv")
    command = "classify cells.h5ad --labels labels.csv --labels second.csv -o out.h5ad"
    assert "--annotator" in run(command, code=1).err
    run(f"{command} --annotator Anna,Ben")
    found = ff.get.agreement(anndata.read_h5ad("out.h5ad")).loc["Anna", "Ben"]
    assert (found["n"], found["agreement"]) == pytest.approx((30, (first[:30] != "CD8 T").mean()))


@pytest.mark.slow
def test_annotate_offers_another_persons_labels_for_a_second_reading(run, here, monkeypatch):
    states = []

    def read_one(viewer):
        client = Client(viewer)
        client("set_mode", mode="second")
        states.append(client.state)
        if not client("hello")["read_only"]:
            client.label([client.state["queue"][0]["row"]], "Tumour")
        viewer.close()

    monkeypatch.setattr(ff.Viewer, "wait", read_one)
    command = "annotate cells.h5ad --labels labels.csv --annotator Ben --journal ben.jsonl --no-browser"
    then = run(command).out.splitlines()[-1].split()[1:]
    before = (here / "ben.jsonl").read_bytes()
    run(f"{command} --read-only")
    assert (here / "ben.jsonl").read_bytes() == before
    n_labels = len(pd.read_csv("labels.csv"))
    assert [state["pending"]["second"] for state in states] == [n_labels, n_labels - 1]
    run(then[: then.index("--report")])
    assert anndata.read_h5ad("cells-typed.h5ad").obs["ff_reading_Ben"].notna().sum() == 1
