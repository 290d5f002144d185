import base64
import io
import shutil

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from anndata import AnnData
from bs4 import BeautifulSoup
from PIL import Image

import fluoroforest as ff
from fluoroforest.pl._report.parts import percent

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
    monkeypatch.setattr("fluoroforest.pl._report.parts.Plate.picture", lambda plate: ("", 0))
    monkeypatch.setattr("fluoroforest.pl._report.sections.maps", lambda *_: None)


def test_the_page_holds_its_figures_and_refers_to_nothing_else(page):
    assert not page.select("script[src], link, iframe, object, [onerror]") and len(page.select("script")) == 1
    assert all(link["href"].startswith(("#", "data:text/csv")) for link in page.select("a"))
    assert "url(" not in page.style.get_text()
    assert len(page.select("img")) == 14
    for image in page.select("img"):
        picture = Image.open(io.BytesIO(base64.b64decode(image["src"].removeprefix("data:image/png;base64,"))))
        assert np.asarray(picture.convert("L")).std() > 10


def test_names_stay_text(page, typed):
    assert page.h1.get_text() == page.title.get_text() == TITLE
    assert "$CD8^$<b>" in text(page, "section-markers")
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
    assert text(page, "section-markers").endswith("Left out (controls and blanks): Blank.")
    for words in (
        "asinh",
        "200 cells were chosen for labelling, at random",
        "trained on 200 labelled cells",
        "5 folds",
        "100 cells",
        "kmeans",
    ):
        assert words in text(page, "methods")
    assert f"fluoroforest {ff.__version__}" in text(page, "versions")


@pytest.mark.slow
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
    new.X[new.obs["sample"] == "core2", new.var_names.get_loc("$CD8^$<b>")] = 0
    with pytest.warns(UserWarning, match="core2"):
        ff.tl.predict(new, ff.get.model(typed))
    assert "$CD8^$<b> failed in core2. Without $CD8^$<b>, " in text(written(new, tmp_path), "cautions")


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


def saved(page, name):
    link = page.find("a", download=f"{name}.csv")["href"]
    return pd.read_csv(io.BytesIO(base64.b64decode(link.partition(",")[2])), index_col=0)


def test_the_samples_table_has_every_count_and_share(page, typed):
    counts, found = pd.crosstab(typed.obs["sample"], typed.obs["ff_cell_type"]), saved(page, "samples")
    for name in counts:
        assert list(found[f"{name} count"]) == list(counts[name])
        assert list(found[f"{name} share"]) == pytest.approx(list(counts[name] / counts.sum(axis=1)))
    assert len(page.select(".maps img")) == len(counts)


@pytest.mark.parametrize("of_counts", [False, True])
def test_a_report_counts_at_a_level_of_the_tree(typed, tmp_path, undrawn, of_counts):
    ff.pp.add_types(typed, {"T cell": {"CD4 T": {}, "CD8 T": {}, "Treg": {}}})
    page = written(ff.get.counts(typed) if of_counts else typed, tmp_path, level=1)
    t_cells = typed.obs["ff_cell_type"].isin(["CD4 T", "CD8 T", "Treg"]).groupby(typed.obs["sample"]).sum()
    assert list(saved(page, "samples")["T cell count"]) == list(t_cells)
    assert saved(page, "types").loc["T cell", "cells"] == t_cells.sum() and "Treg" not in saved(page, "types").index


def test_the_methods_say_what_was_done(typed, tmp_path, undrawn):
    labels = typed.obs["ff_label"].astype(object)
    labels[typed.obs_names[typed.obs["ff_audit"]][:30]] = "Unknown"
    later = typed.obs_names[labels.isna()][:20]
    typed.obs.loc[later, "ff_sampled"], labels[later] = True, typed.obs["cell_type"][later].astype(object)
    typed.obs["ff_label"], typed.obs["ff_signed_off"] = labels, typed.obs["sample"] == "core2"
    typed.obs["ff_accepted"] = pd.Series("suggestion", later[:5])
    ff.tl.classify(typed)
    ff.tl.audit(typed)
    page, aligned = written(typed, tmp_path), ff.get.model(typed).recipe.aligned_markers
    for words in (
        "220 cells were chosen for labelling: 200 at random; 20 in the viewer.",
        "the 70 cells that were given a type in a random sample of 100",
        "5 labels were suggested",
        "in each of 3 samples",
        "All were first" if len(aligned) == len(ff.get.model(typed).markers) else f"{len(aligned)} of them",
    ):
        assert words in text(page, "methods")
    assert "the reader could call" in text(page, "verdict")
    assert saved(page, "samples")["signed_off"].to_dict() == {"core1": False, "core2": True, "core3": False}


def test_a_single_image_is_not_said_to_be_corrected(tmp_path, undrawn):
    cells = ff.datasets.cells(300, n_samples=1)
    ff.pp.normalize(cells)
    ff.tl.classify(cells, label_key="cell_type")
    assert "corrected" not in text(written(cells, tmp_path), "methods")


@pytest.mark.filterwarnings("ignore:The audit was of", "ignore:The labels have changed")
@pytest.mark.parametrize("how", ["subset", "exclusion"])
def test_figures_are_of_the_cells_that_are_left(typed, tmp_path, undrawn, how):
    gone = typed.obs["sample"] == "core2"
    typed.obs.loc[gone, "ff_confidence"], typed.uns["ff"]["drift"] = np.float32(0.1), np.array(["core2 (CD20)"], object)
    expected = typed.obs["ff_confidence"][~gone].mean()
    typed.obs["ff_qc"] = np.where(gone, "excluded", None)
    page = written(typed[~gone].copy() if how == "subset" else typed, tmp_path)
    assert text(page, "expected").startswith(f"Expected accuracy {expected:.1%}")
    assert "No audit" in text(page, "audit") and "was not audited" in text(page, "methods")
    assert "core2" not in page.body.get_text() and f"{(~gone).sum():,} cells in 2 samples" in text(page, "summary")


def test_a_rows_count_and_confidence_are_of_the_same_cells(typed, tmp_path, undrawn):
    ff.tl.predict(typed, ff.get.model(typed), min_confidence=0.9)
    assert saved(written(typed, tmp_path), "types")["confidence"].min() >= 0.9


def test_provisional_calls_are_said_to_be_so(tmp_path, undrawn):
    cells = ff.datasets.cells(400)
    ff.pp.add_types(cells, {"Tumour": "PanCK+", "T cell": "CD3+", "B": "CD20+"})
    ff.tl.classify(cells)
    page = written(cells, tmp_path)
    assert "provisional" in text(page, "verdict") and "provisional" in text(page, "methods")
    assert "%" not in text(page, "expected")


@pytest.mark.slow
def test_readers_and_their_agreement_are_reported(typed, tmp_path, undrawn):
    first = typed.obs["ff_label"].dropna().astype(object)
    del typed.obs["ff_label"]
    ff.pp.add_labels(typed, first, annotator="A")
    ff.pp.add_labels(typed, first.mask(np.arange(len(first)) < 30, "Mast"), annotator="B")
    ff.tl.classify(typed)
    found = saved(written(typed, tmp_path), "agreement-labelled")
    assert list(found["agreement"]) == pytest.approx([1 - 30 / len(first)])


def cohort_counts(n=14):
    counts = np.random.default_rng(0).integers(1, 2000, (n, 2))
    wide = pd.DataFrame(counts, [f"s{i}" for i in range(n)], ["=T", "B"]).rename_axis(
        index="sample", columns="cell_type"
    )
    return wide, wide.stack().reset_index(name="count")


def test_a_cohorts_counts_make_a_report_with_their_comparison(tmp_path):
    wide, counts = cohort_counts()
    counts.loc[1, ["count", "reason"]] = np.nan, "CD20 failed in s0"
    with pytest.warns(UserWarning, match="CD20 failed"):
        found = ff.tl.compare(counts, groupby="arm", clinical=pd.DataFrame({"arm": list("AB") * 7}, wide.index))
    page = written(counts, tmp_path, comparisons=[found])
    assert list(saved(page, "comparison-1")["q"]) == pytest.approx(list(found["q"]))
    assert list(saved(page, "samples")["B count"].fillna(-1)) == [-1, *wide["B"][1:]]
    assert "'=T count" in saved(page, "samples") and "not called" in text(page, "samples")
    assert "Student's t-test" in text(page, "methods")


@pytest.mark.slow
def test_the_table_is_searched_sorted_and_saved_in_a_browser(tmp_path):
    sync_playwright = pytest.importorskip("playwright.sync_api").sync_playwright
    chromium = shutil.which("chromium") or shutil.which("google-chrome") or pytest.skip("no Chromium on PATH")

    wide, counts = cohort_counts()
    ff.pl.report(counts, tmp_path / "report.html")
    with sync_playwright() as playwright:
        tab = playwright.chromium.launch(executable_path=chromium).new_page()
        tab.goto((tmp_path / "report.html").as_uri())
        names = tab.locator("#samples tbody th:visible")
        tab.locator("#samples").get_by_role("button", name="B", exact=True).click()
        assert names.all_inner_texts() == list((wide["B"] / wide.sum(axis=1)).sort_values(ascending=False).index)
        tab.get_by_role("searchbox").fill("S1")
        assert sorted(names.all_inner_texts()) == ["s1", "s10", "s11", "s12", "s13"]
        with tab.expect_download() as download:
            tab.locator("[download='samples.csv']").click()
        assert list(pd.read_csv(download.value.path())["B count"]) == list(wide["B"])


@pytest.mark.slow
def test_a_hundred_samples_fit_in_15_megabytes(typed, tmp_path):
    rng = np.random.default_rng(0)
    rows = rng.integers(0, typed.n_obs, 1_000_000)
    cells = AnnData(typed.layers["ff_raw"][rows], var=typed.var[[]], obsm={"spatial": rng.random((len(rows), 2))})
    cells.obs["sample"] = pd.Categorical(np.arange(len(rows)) % 100).rename_categories(str)
    ff.tl.predict(cells, ff.get.model(typed))
    maps = written(cells, tmp_path).select(".maps img")
    assert (tmp_path / "report.html").stat().st_size < 15e6 and len(maps) == 100
    assert Image.open(io.BytesIO(base64.b64decode(maps[0]["src"].partition(",")[2]))).width >= 500
