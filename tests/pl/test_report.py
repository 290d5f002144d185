import base64
import io

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from anndata import AnnData
from bs4 import BeautifulSoup
from PIL import Image

import fluoroforest as ff
from fluoroforest.pl._report.findings import percent

TITLE = "</title><img src=x onerror=alert(1)> {{ 7 * 7 }} µ"


def written(data, folder, **options):
    ff.pl.report(data, folder / "report.html", **options)
    assert not plt.get_fignums()
    return BeautifulSoup((folder / "report.html").read_text("utf-8"), "html.parser")


def text(page, name):
    return " ".join(page.find(id=name).get_text().split())


@pytest.fixture(scope="module")
def page(_typed, tmp_path_factory):
    return written(_typed, tmp_path_factory.mktemp("report"), title=TITLE)


@pytest.fixture
def undrawn(monkeypatch):
    """For tests of the words alone."""
    monkeypatch.setattr("fluoroforest.pl._report._picture", lambda plate: ("", 0))


def test_the_page_holds_its_figures_and_refers_to_nothing_else(page):
    assert not page.select("script, link, iframe, a, object, [onerror]")
    assert "url(" not in page.style.get_text()
    assert len(page.select("img")) == 11
    for image in page.select("img"):
        picture = Image.open(io.BytesIO(base64.b64decode(image["src"].removeprefix("data:image/png;base64,"))))
        assert np.asarray(picture.convert("L")).std() > 10


def test_names_stay_text(page, typed):
    assert page.h1.get_text() == page.title.get_text() == TITLE
    assert "$CD8^$<b>" in text(page, "features")
    cells = {row.th.get_text(): row.td.get_text() for row in page.select("#types tbody tr")}
    assert cells == typed.obs["ff_cell_type"].value_counts().astype(str).to_dict()


def test_each_accuracy_has_its_own_place(page, typed):
    stored = typed.uns["ff"]
    assert text(page, "audit").startswith(f"Audited accuracy {stored['audit']['accuracy']:.1%}")
    assert text(page, "expected").startswith(f"Expected accuracy {stored['expected_accuracy']:.1%}")
    assert text(page, "cv").startswith(f"Cross-validation {stored['cv']['accuracy']:.1%}")
    assert f"about {100 * stored['audit']['accuracy']:.0f} calls in 100" in text(page, "verdict")
    assert not page.find(id="outdated")
    assert "other cells" not in text(page, "cautions")


def test_markers_methods_and_versions_are_given(page):
    assert [cell.get_text() for cell in page.select(".left-out")] == ["Blank"]
    for words in ("asinh", "200 at random", "trained on 200 labelled cells", "5 folds", "100 cells", "kmeans"):
        assert words in text(page, "methods")
    assert f"fluoroforest {ff.__version__}" in text(page, "versions")


def test_predictions_on_a_bare_table_claim_no_measurement(typed, tmp_path):
    bare = AnnData(typed.layers["ff_raw"][:200], var=typed.var[[]])
    ff.tl.predict(bare, ff.get.model(typed), min_confidence=0.9)
    page = written(bare, tmp_path)
    assert "has not been measured" in text(page, "verdict")
    assert "No audit" in text(page, "audit")
    assert not page.find(id="cv")
    assert "learned on other cells" in text(page, "cautions")
    assert "cross-validated" not in text(page, "methods")
    assert f"{(bare.obs['ff_cell_type'] == 'Unknown').sum()} cells are Unknown" in text(page, "cautions")


def test_results_from_older_labels_are_marked(typed, tmp_path, undrawn):
    typed.obs.loc[typed.obs["ff_label"] == "Tumour", "ff_label"] = "Fibroblast"
    with pytest.warns(UserWarning, match="labels have changed"):
        assert "the calls, the cross-validation" in text(written(typed, tmp_path), "outdated")


def test_weak_types_weak_samples_and_exclusions_are_pointed_out(typed, tmp_path, undrawn):
    del typed.uns["ff"]["audit"]
    typed.obs.loc[typed.obs["sample"] == "core2", "ff_confidence"] = np.float32(0.3)
    typed.obs["ff_qc"] = pd.Categorical(["excluded"] * 7 + [None] * (typed.n_obs - 7))
    cautions = text(written(typed, tmp_path), "cautions")
    support = ff.get.cv_metrics(typed)["support"]
    assert f"{support.idxmin()} ({support.min()})" in cautions
    assert "core2 (30%)" in cautions
    assert "core1" not in cautions
    assert "7 cells were excluded" in cautions


def test_confidence_is_that_of_unlabelled_cells_and_poorly_learned_types_are_named(typed, tmp_path, undrawn):
    typed.obs["ff_confidence"] = np.where(typed.obs["ff_label"].isna(), 0.4, 1)
    row = list(typed.uns["ff"]["cv"]["cell_types"]).index("Tumour")
    typed.uns["ff"]["cv"]["confusion"][row] = np.roll(typed.uns["ff"]["cv"]["confusion"][row], 1)
    page = written(typed, tmp_path)
    assert {row.select("td")[3].get_text() for row in page.select("#types tbody tr")} == {"40%"}
    assert "F1 below 50%: Tumour (0%)" in text(page, "cautions")


def test_calls_that_are_all_labels_are_not_passed_off_as_the_models(typed, tmp_path, undrawn):
    del typed.uns["ff"]["audit"]
    ff.tl.predict(typed, ff.get.model(typed), label_key="cell_type")
    page = written(typed, tmp_path)
    assert "the labels themselves" in text(page, "verdict")
    assert {row.select("td")[2].get_text() for row in page.select("#types tbody tr")} == {"–"}


def test_a_failed_stain_is_named_with_its_cost(typed, tmp_path, undrawn):
    new = AnnData(typed.layers["ff_raw"].copy(), obs=typed.obs[["sample"]], var=typed.var[[]])
    new.X[new.obs["sample"] == "core2", new.var_names.get_loc("CD8")] = 0
    with pytest.warns(UserWarning, match="core2"):
        ff.tl.predict(new, ff.get.model(typed))
    assert "CD8 failed in core2. Without CD8, " in text(written(new, tmp_path), "cautions")


def test_a_refusal_leaves_the_older_report_and_other_files_alone(typed, tmp_path):
    for name in ("report.html", "cells.h5ad"):
        (tmp_path / name).write_text("older")
    with pytest.raises(ValueError, match=r"ends in \.html"):
        ff.pl.report(typed, tmp_path / "cells.h5ad")
    with pytest.raises(ValueError, match=r"Run ff\.tl\.classify"):
        ff.pl.report(ff.datasets.cells(50), tmp_path / "report.html")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["older", "older"]


def test_a_share_is_never_rounded_to_none_or_all():
    assert [percent(share) for share in (0, 0.001, 0.5, 0.999, 1, np.nan)] == ["0%", "<1%", "50%", ">99%", "100%", "–"]
