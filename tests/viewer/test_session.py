"""The viewer through its WebSocket, without a browser."""

from http.client import HTTPConnection
from urllib.parse import urlsplit

import image_files
import numpy as np
import pytest
from viewer_support import Client, actions, labels_of

import fluoroforest as ff
from fluoroforest._imaging.pyramid import read_shrunk
from fluoroforest._imaging.slide import Slide
from fluoroforest._labels.cell_identity import describe
from fluoroforest._labels.journal import Journal


@pytest.fixture
def table():
    return ff.datasets.cells(400)


@pytest.fixture
def taught(table):
    table.obs["ff_label"] = table.obs["cell_type"].where(np.arange(table.n_obs) % 3 == 0)
    return table


def test_audit_cells_are_blind_everywhere_and_stay_audit_cells_after_a_restart(taught, annotate):
    fresh = taught.copy()
    ff.tl.sample(taught, 30, strategy="audit")
    audit = np.flatnonzero(taught.obs["ff_audit"]).tolist()
    client = Client(annotate(taught))
    client.label(audit[:10], client.types[0])
    state = client.until(lambda state: state["model"]["source"] == "model")
    cards = [*state["queue"], *(client("cells", rows=[row])[0] for row in audit)]
    assert all(card["audit"] and card["likely"] == [] and "profiles" not in card for card in cards)
    assert client("cells", rows=[next(row for row in range(1, 400, 3) if row not in audit)])[0]["likely"]
    assert state["model"]["labels"] == 134
    assert not {spot["row"] for spots in state["examples"].values() for spot in spots} & set(audit)
    in_galleries = {
        card["row"]
        for name in client.types
        for order in ("sure", "labelled")
        for card in client("gallery", types=[name], order=order, start=0, n=200)["cells"]
    }
    assert in_galleries == set(range(400)) - set(audit)
    for place in range(3):
        client("points", place=place, box=None, calls=True, most=1000)
        rows, codes = client.buffers[0].view("<i4"), client.buffers[3].view("<i2")
        assert np.array_equal(codes < 0, np.isin(rows, audit[10:]))
    with pytest.raises(RuntimeError, match="blind"):
        client("more_like", row=audit[-1])

    annotate(fresh)
    assert np.flatnonzero(fresh.obs["ff_audit"]).tolist() == audit
    assert labels_of(fresh) == labels_of(taught)


def test_labels_made_after_an_audit_was_drawn_belong_to_a_later_round(table, annotate):
    client = Client(annotate(table, ["A"]))
    client.label([0], "A")
    client("draw_audit", n=20)
    later = int(np.flatnonzero(~table.obs["ff_sampled"])[0])
    client.label([later], "A")
    assert table.obs["ff_audit"].sum() == 20
    assert set(table.obs["ff_round"][table.obs["ff_audit"]]) == {2}
    assert table.obs["ff_round"].iloc[[0, later]].tolist() == [1, 3]


def test_a_prior_suggests_before_there_is_a_model_and_labels_nothing(table, annotate):
    client = Client(annotate(table, prior={"Tumour": {"PanCK": 1, "CD45": 0}, "Immune": {"CD45": 1, "PanCK": 0}}))
    client.until(lambda state: state["model"]["source"] == "prior")
    tumour = np.flatnonzero(table.obs["cell_type"] == "Tumour")[:20].tolist()
    assert client.types == ["Tumour", "Immune"]
    assert [client("cells", rows=[row])[0]["likely"][0][0] for row in tumour].count("Tumour") >= 16
    assert labels_of(table) == {}


def test_a_slip_is_queued_for_a_second_look(taught, annotate):
    slip = int(np.flatnonzero(taught.obs["ff_label"] == "Tumour")[0])
    taught.obs.loc[taught.obs_names[slip], "ff_label"] = "Fibroblast"
    client = Client(annotate(taught))
    client("set_mode", mode="suspects")
    queue = {card["row"]: card for card in client.until(lambda state: state["queue"])["queue"]}
    assert (queue[slip]["label"], queue[slip]["likely"][0][0]) == ("Fibroblast", "Tumour")
    client.label([slip], "Tumour", was="Fibroblast")
    assert slip not in [card["row"] for card in client.state["queue"]]


def test_the_gallery_of_a_pair_shows_the_markers_that_part_it(taught, annotate):
    client = Client(annotate(taught))
    client.until(lambda state: state["model"]["source"] == "model")
    markers = client("hello")["markers"]
    found = client("gallery", types=["Tumour", "CD8 T"], order="random", start=0, n=9)["markers"]["deciding"][:2]
    assert [markers[i] for i in found] in (["PanCK", "CD8"], ["E-cadherin", "CD8"])


def test_more_like_this_finds_cells_of_the_same_type(table, annotate):
    client = Client(annotate(table, ["A"]))
    is_b = (table.obs["cell_type"] == "B").to_numpy()
    client("more_like", row=int(np.argmax(table[:, "CD20"].X.ravel() * is_b)))
    assert is_b[[card["row"] for card in client.state["queue"][:5]]].sum() >= 4


def test_renames_merges_and_their_undoing_reach_cells_that_were_absent(table, annotate):
    names, whole = table.obs_names, table.copy()
    client = Client(annotate(table, ["A", "B", "C"]))
    for row, name in {0: "A", 1: "B", 399: "A"}.items():
        client.label([row], name)
    half = whole[:200].copy()
    client = Client(annotate(half, ["A", "B", "C"]))
    client("rename_type", old="A", new=" c")
    assert (client.types, labels_of(half)) == (["B", "C"], {names[0]: "C", names[1]: "B"})
    client("undo")
    client("rename_type", old="B", new="Mono/Neu")
    assert Client(annotate(whole, ["A", "B", "C"])).types == ["A", "Mono/Neu", "C"]
    assert labels_of(whole) == {names[0]: "A", names[1]: "Mono/Neu", names[399]: "A"}


def test_a_merge_reaches_the_labels_that_the_table_came_with_but_none_that_it_gains_later(table, annotate):
    names = table.obs_names
    ff.pp.add_labels(table, {names[0]: "Treg"})
    resumed, classified = table.copy(), table.copy()
    viewer = annotate(table, ["CD4 T", "Treg"])
    Client(viewer)("rename_type", old="Treg", new="CD4 T")
    ff.pp.add_labels(resumed, {names[1]: "Treg"})
    annotate(resumed)
    assert labels_of(resumed) == {names[0]: "CD4 T", names[1]: "Treg"}
    ff.pp.add_labels(classified, viewer.journal, overwrite=True)
    assert labels_of(classified) == {names[0]: "CD4 T"}


def test_a_label_from_another_process_is_replaced_only_by_someone_who_has_seen_it(table, annotate):
    viewer = annotate(table, ["A", "B"])
    client = Client(viewer)
    Journal(viewer.journal).append({"action": "label", "cells": [describe(table, np.array([3]))[0] | {"label": "A"}]})
    with pytest.raises(RuntimeError, match="meanwhile been labelled A"):
        client.label([2, 3], "B")
    assert labels_of(table) == {table.obs_names[3]: "A"}
    client.label([3], "B", was="A")
    assert labels_of(table) == {table.obs_names[3]: "B"}


def test_an_older_table_is_brought_up_to_date_but_a_label_made_elsewhere_is_kept(table, annotate):
    viewer = annotate(table, ["A", "B"])
    client = Client(viewer)
    client.label([0, 1, 2], "A")
    older = table.copy()
    client.label([0], "B", was="A")
    client.label([1], None, was="A")
    viewer.close()
    ff.pp.add_labels(older, {table.obs_names[2]: "Mine"}, overwrite=True)
    with pytest.warns(UserWarning, match="disagree on 1 cells"):
        annotate(older)
    assert labels_of(older) == {table.obs_names[0]: "B", table.obs_names[2]: "Mine"}


@pytest.mark.parametrize("prefix", ["", "new_"])
def test_a_new_segmentation_gets_no_labels_but_is_told_how(table, annotate, prefix):
    again = table.copy()
    again.obs_names = prefix + again.obs_names
    with annotate(table, ["A"]) as viewer:
        Client(viewer).label([5], "A")
    again.obsm["spatial"] = again.obsm["spatial"] + 0.4
    with pytest.warns(UserWarning, match='by="position"'):
        viewer = annotate(again)
    assert labels_of(again) == {}
    ff.pp.add_labels(again, viewer.journal, by="position")
    assert labels_of(again) == {again.obs_names[5]: "A"}


def test_a_table_that_is_subset_under_the_viewer_gets_no_more_labels(table, annotate):
    viewer = annotate(table, ["A"])
    client = Client(viewer)
    table._inplace_subset_obs(np.arange(400)[::-1])
    with pytest.raises(RuntimeError, match="cells have changed"):
        client.label([0], "A")
    assert labels_of(table) == {}
    assert actions(viewer.journal, "label") == []


def test_including_cells_again_gives_them_back_their_qc_flags(table, annotate):
    table.obs["ff_qc"] = ["dim", *[None] * 399]
    fresh, client = table.copy(), Client(annotate(table, ["A"]))
    client("exclude", place=0, polygon=None, excluded=True)
    client("exclude", place=1, polygon=None, excluded=True)
    client("exclude", place=0, polygon=None, excluded=False)
    annotate(fresh)
    for result in (table, fresh):
        assert result.obs["ff_qc"].iloc[0] == "dim"
        assert (result.obs["ff_qc"] == "excluded").equals(table.obs["sample"] == "core2")


def test_each_study_in_a_folder_gets_its_own_default_journal(table, annotate, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    other, again = ff.datasets.cells(50, rng=1), table[:9, :5].copy()
    other.var_names = [f"m{i}" for i in range(other.n_vars)]
    Client(annotate(table, ["A"], journal=None)).label([0], "A")
    assert str(tmp_path / "fluoroforest-labels.jsonl") in capsys.readouterr().out
    assert annotate(other, ["B"], journal=None).journal.name == "fluoroforest-labels-2.jsonl"
    annotate(again, journal=None)
    assert labels_of(again) == labels_of(table)


def test_only_its_own_page_with_the_token_is_served(table, annotate):
    viewer = annotate(table, ["A"])
    url = urlsplit(viewer.url)

    def status(path, **headers):
        connection = HTTPConnection(url.hostname, url.port)
        connection.request("GET", path, headers=headers)
        return connection.getresponse().status

    assert url.hostname == "127.0.0.1"
    assert status(f"/?{url.query}") == status(f"/?{url.query}", Host="localhost:9") == 200
    assert status("/") == status("/?token=%C3%A9") == status("/socket") == 403
    assert status(f"/?{url.query}", Host="lab.example") == 403
    assert status(f"/socket?{url.query}", Origin="http://127.0.0.1:9") == 403
    assert status(f"/labels.jsonl?{url.query}") == status(f"/static/app.js?{url.query}") == 404
    once = "/?" + urlsplit(viewer._server.one_time_url()).query
    assert [status(once), status(once)] == [303, 403]
    with pytest.raises(ValueError, match=f"Port {url.port} cannot be used"):
        annotate(table, ["A"], port=url.port, journal=viewer.journal.with_name("other"))


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"cell_types": "A,B"}, TypeError, "list of names"),
        ({"cell_types": ["Treg", "treg"]}, ValueError, "one spelling"),
        ({"prior": "nothing"}, ValueError, "neither a file nor a column"),
        ({"markers": ["CD999"]}, ValueError, "CD999"),
    ],
)
def test_bad_arguments_leave_no_trace(table, annotate, tmp_path, options, error, message):
    columns = list(table.obs)
    with pytest.raises(error, match=message):
        annotate(table, **options)
    assert (list(table.obs), list(tmp_path.iterdir())) == (columns, [])


def test_a_window_holds_the_images_pixels_and_the_tables_rows(tissue, annotate):
    client = Client(annotate(tissue, ["A"]))
    low, high = client("window", place=1, box=[40, 30, 50, 20], step=1, channels=[2], smooth=False, mask=True)[
        "ranges"
    ][0]
    pixels = low + (high - low) * (client.buffers[0].reshape(20, 50) / 255) ** 2
    assert np.allclose(pixels, np.asarray(tissue["core2"][2, 30:50, 40:90]), atol=(high - low) / 250)
    rows, ids = client.buffers[1].view("<i4"), np.asarray(tissue["core2_cells"][30:50, 40:90]).ravel()
    assert np.array_equal(rows < 0, ids == 0)
    assert list(tissue["table"].obs_names[rows[ids > 0]]) == [f"core2_{i}" for i in ids[ids > 0]]


def test_lineage_markers_get_their_places_as_scanners_name_them(annotate):
    channels = ["CD45 (Opal 480)", "CD4 (Opal 520)", "Dy162_CD8a", "CD20-Ga", "CD20", "Pax-5", "191Ir_DNA1", "CD40"]
    table = ff.datasets.cells(100, n_markers=len(channels))
    table.var_names = channels
    fixed = [channels[i] for i in Client(annotate(table))("layout")["fixed"]]
    assert fixed == ["CD45 (Opal 480)", "CD4 (Opal 520)", "Dy162_CD8a", "CD20", "Pax-5"]


def test_a_marker_that_no_cell_has_looks_dark_and_a_stain_bright(annotate):
    mask = image_files.cell_mask()
    image = np.random.default_rng(0).normal(100, 10, (2, *mask.shape))
    image[0, mask == 5] += 300
    sdata = ff.io.read_images(image, masks=mask, channels=["CD4", "CD8"])
    ff.pp.quantify(sdata)
    stained, absent = (
        (np.percentile(plane[mask == 5], 95) - shown["low"]) / (shown["high"] - shown["low"])
        for plane, shown in zip(image, Client(annotate(sdata, ["A"]))("hello")["channels"], strict=True)
    )
    assert absent < 0.3 < 0.8 < stained


@pytest.mark.parametrize("n_levels", [1, 2])
def test_zooming_out_gives_block_means_with_or_without_a_pyramid(n_levels):
    image = np.random.default_rng(0).random((2, 64, 96), np.float32)
    levels = [image, image.reshape(2, 32, 2, 48, 2).mean(axis=(2, 4))][:n_levels]
    found = read_shrunk(Slide("s", ["a", "b"], levels), [1], [-1, 2, 30, 10], 4)[0]
    expected = np.pad(image[1].reshape(16, 4, 24, 4).mean(axis=(1, 3)), [(0, 0), (1, 5)])[2:12]
    assert np.allclose(found, expected)


def test_labels_can_go_to_a_column_of_their_own(taught, annotate):
    before, viewer = labels_of(taught), annotate(taught, ["A", "B"], label_key="fine")
    Client(viewer).label([0, 1], "B")
    assert isinstance(viewer, ff.Viewer)
    assert taught.obs["fine"].dropna().to_dict() == dict.fromkeys(taught.obs_names[:2], "B")
    assert labels_of(taught) == before


@pytest.mark.parametrize("annotator", [None, "Anna"])
def test_overwriting_from_a_journal_removes_what_the_viewer_would(table, annotate, annotator):
    first, second, third = table.obs_names[:3]
    ff.pp.add_labels(table, dict.fromkeys([first, second, third], "A"), annotator=annotator)
    older, bare = table.copy(), ff.datasets.cells(table.n_obs)
    client = Client(viewer := annotate(table, annotator=annotator))
    client.label([0, 1], None, was="A")
    ff.pp.add_labels(older, {second: "B"}, annotator=annotator, overwrite=True)  # which the journal never saw

    ff.pp.add_labels(older, viewer.journal)
    assert labels_of(older) == {first: "A", second: "B", third: "A"}
    ff.pp.add_labels(older, viewer.journal, overwrite=True)
    assert labels_of(older) == {second: "B", third: "A"}
    ff.pp.add_labels(bare, [{first: "A", third: "A"}, viewer.journal], annotator=annotator, overwrite=True)
    assert labels_of(bare) == {third: "A"}
    ff.pp.add_labels(bare, [viewer.journal, {first: "A"}], annotator=annotator, overwrite=True)
    assert labels_of(bare) == {first: "A", third: "A"}
