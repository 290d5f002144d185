"""Several people at the viewer: over its socket, and in a browser."""

import re
import runpy
import time
from pathlib import Path

import numpy as np
import pytest
from playwright.sync_api import expect
from viewer_support import Client, actions, cell, labels_of, press, saved

import fluoroforest as ff

TYPES = ["B", "Treg", "CD4 T"]


def column(table, name):
    return table.obs[name].dropna().astype(str).to_dict() if name in table.obs else {}


def queue(client):
    return [card["row"] for card in client.state["queue"]]


@pytest.fixture
def table():
    return ff.pp.normalize(ff.datasets.cells(300), copy=True)


def test_two_people_on_one_journal_keep_their_own_answers_to_the_same_cell(table, annotate):
    tables = [table.copy(), table.copy()]
    viewers = [annotate(own, TYPES, annotator=who) for own, who in zip(tables, "AB", strict=True)]
    first, second = map(Client, viewers)
    first.label([0, 1], "B")
    second.label([0, 2], "Treg")
    first("ping")
    names = table.obs_names
    for own in (*tables, ff.pp.add_labels(table, viewers[0].journal, copy=True)):
        assert column(own, "ff_reading_A") == {names[0]: "B", names[1]: "B"}
        assert column(own, "ff_reading_B") == {names[0]: "Treg", names[2]: "Treg"}
        assert labels_of(own) == {names[1]: "B", names[2]: "Treg"}
    assert first.state["pending"] == {"second": 1, "reread": 2, "disagreements": 1}
    second("undo")
    assert labels_of(tables[1]) == {names[0]: "B", names[1]: "B"}


def test_a_second_reading_begins_with_the_audit_and_shows_no_label_or_call(table, annotate):
    ff.tl.sample(table, 5, strategy="audit")
    audit = np.flatnonzero(table.obs["ff_audit"])
    read = np.union1d(audit, np.arange(60))
    ff.pp.add_labels(table, table.obs["cell_type"].iloc[read], annotator="A")
    client = Client(annotate(table, annotator="B"))
    client.until(lambda state: state["model"]["source"] == "model")
    client("set_mode", mode="second")
    assert set(queue(client)[:5]) == set(audit)
    assert client.state["pending"]["second"] == len(read)
    shown = client.state["queue"] + client("cells", rows=read.tolist())
    assert all(card["label"] is None and not card["likely"] and "readings" not in card for card in shown)
    assert client.state["examples"] == {}
    client("points", place=0, box=None, calls=True, most=1000)
    assert set(client.buffers[3].view("<i2")) == {-1}
    assert client("gallery", types=client.types, order="labelled", start=0, n=50)["cells"] == []
    row = queue(client)[0]
    client.label([row], "Unknown")
    assert row not in queue(client)
    assert table.obs["ff_label"].iloc[row] == table.obs["cell_type"].iloc[row]


def test_a_rereading_is_kept_beside_the_first(table, annotate):
    client = Client(annotate(table, TYPES, annotator="A"))
    client.label([0, 1, 2], "B")
    client("set_mode", mode="reread")
    assert sorted(queue(client)) == [0, 1, 2]
    assert all(card["label"] is None for card in client.state["queue"])
    client.label([0, 1], "B")
    client.label([2], "Treg")
    assert list(ff.get.agreement(table).loc[("A", "A-reread"), ["n", "agreement"]]) == pytest.approx([3, 2 / 3])
    assert client.state["pending"] == {"second": 0, "reread": 0, "disagreements": 1}


def test_a_decision_leaves_the_readings_and_can_be_undone_and_resumed(table, annotate):
    names = table.obs_names
    ff.pp.add_labels(table, [{names[0]: "B", names[1]: "B"}, {names[0]: "Treg"}], annotator=["A", "B"])
    resumed, third = table.copy(), Client(annotate(table, TYPES, annotator="C"))
    with pytest.raises(RuntimeError, match="another reader's label"):
        third.label([1], None, was="B")
    third.label([1], "Treg", was="B")
    third("set_mode", mode="disagreements")
    third.label([0], "CD4 T")
    fourth = Client(annotate(table, TYPES, annotator="D"))
    fourth.label([0], "B", was="CD4 T")
    assert column(table, "ff_settled_by") == {names[0]: "D", names[1]: "C"}
    fourth("undo")
    annotate(resumed, annotator="E")
    for own in (table, resumed):
        assert labels_of(own) == {names[0]: "CD4 T", names[1]: "Treg"}
        assert column(own, "ff_settled_by") == {names[0]: "C", names[1]: "C"}
        assert column(own, "ff_reading_A") == {names[0]: "B", names[1]: "B"}
    third("undo")
    assert labels_of(table) == {names[1]: "Treg"}
    assert queue(third) == [0]


def test_merging_types_reaches_every_readers_labels_and_can_be_undone(table, annotate):
    names = table.obs_names
    ff.pp.add_labels(table, {names[0]: "Treg"}, annotator="A")
    resumed, client = table.copy(), Client(viewer := annotate(table, TYPES, annotator="B"))
    client.label([0], "CD4 T")
    client("rename_type", old="Treg", new="CD4 T")
    assert labels_of(table) == column(table, "ff_reading_A") == {names[0]: "CD4 T"}
    assert labels_of(ff.pp.add_labels(resumed, viewer.journal, overwrite=True, copy=True)) == labels_of(table)
    client("undo")
    assert (labels_of(table), column(table, "ff_reading_A")) == ({}, {names[0]: "Treg"})
    assert column(table, "ff_reading_B") == {names[0]: "CD4 T"}


def test_accepted_suggestions_are_marked_until_a_person_relabels_them(table, annotate):
    fresh, names, client = table.copy(), table.obs_names, Client(viewer := annotate(table, TYPES))
    client("label", rows=[0], types=["B"], was=[None], suggested=["B"], via="enter")
    client("label", rows=[1, 2], types=["B", "B"], was=[None, None], suggested=["B", "B"], via="gallery")
    client("label", rows=[3], types=["B"], was=[None], suggested=["B"], via="key")
    client.label([2], "Treg", was="B")
    assert column(table, "ff_accepted") == {names[0]: "suggestion", names[1]: "gallery"}
    client("undo")
    for own in (table, ff.pp.add_labels(fresh, viewer.journal, copy=True)):
        assert column(own, "ff_accepted") == {names[0]: "suggestion", names[1]: "gallery", names[2]: "gallery"}
    assert not table.obs.columns.str.contains("reading|settled").any()
    assert client.state["pending"] == {}


def test_the_pace_is_ones_own_and_gives_the_time_left(table, annotate):
    ff.tl.sample(table, 20)
    client = Client(annotate(table, TYPES, annotator="A"))
    for seconds in (2, 4, 6, 8, 3600):
        assert client.state["pace"] is None
        client("label", rows=queue(client)[:1], types=["B"], was=[None], suggested=[None], via="key", seconds=seconds)
    assert client.state["pace"] == {"each": 28, "left": 15 * 28, "goal": None}
    assert Client(annotate(table, annotator="B")).state["pace"] is None


@pytest.mark.slow
def test_the_benchmark_turns_a_journal_into_seconds_and_accuracy(table, annotate):
    truth = table.obs["cell_type"].astype(str)
    ff.tl.sample(read := table.copy(), 60, strategy="audit")
    client, audit = Client(viewer := annotate(read, sorted(set(truth)), annotator="A")), read.obs["ff_audit"].to_numpy()
    for rows, seconds in ((np.flatnonzero(~audit)[:80], 3), (np.flatnonzero(audit), 6)):
        for part in np.split(rows, 4):
            blank, given = [None] * len(part), list(truth.iloc[part])
            client(
                "label",
                rows=part.tolist(),
                types=given,
                was=blank,
                suggested=blank,
                via="key",
                seconds=seconds * len(part),
            )
    viewer.close()
    pace = runpy.run_path(Path(__file__).parents[2] / "benchmarks" / "pace.py")
    given = pace["answers"](lines := viewer.journal.read_text().splitlines())
    assert pace["seconds_per_label"](given).loc["A", "seconds"].to_dict() == {"key": 3, "audit": 6, "all": 600 / 140}
    curve = pace["accuracy_per_minute"](lines, given, table, None, points=2)
    ff.tl.classify(read)
    assert curve[["minutes", "labels"]].to_numpy().tolist() == [[2, 40], [4, 80]]
    assert curve["accuracy"].iloc[-1] == (read.obs["ff_predicted"].astype(str) == truth)[audit].mean()


def test_a_read_only_viewer_changes_nothing(table, annotate, tmp_path):
    with pytest.raises(FileNotFoundError, match="no journal"):
        annotate(table, TYPES, read_only=True)
    writer = Client(viewer := annotate(table.copy(), TYPES, annotator="A"))
    writer.label([0], "B")
    before, client = viewer.journal.read_bytes(), Client(annotate(table, read_only=True))
    client("skip", row=5)
    client("set_display", channels={}, options={"smooth": True})
    refused = {
        "label": {"rows": [1], "types": ["B"], "was": [None], "suggested": [None], "via": "key"},
        "rename_type": {"old": "B", "new": "C"},
        "add_type": {"name": "C"},
        "exclude": {"place": 0, "polygon": None, "excluded": True},
        "sign_off": {"place": 0, "signed_off": True},
        "draw_audit": {"n": 10},
        "keep": {"row": 0},
    }
    for op, args in refused.items():
        with pytest.raises(RuntimeError, match="read-only"):
            client(op, **args)
    assert viewer.journal.read_bytes() == before
    assert labels_of(table) == {table.obs_names[0]: "B"}
    writer.label([1], "B")
    client("ping")
    assert client.state["labelled"] == 2


@pytest.mark.slow
def test_a_second_reader_reads_and_settles_in_the_browser_and_a_reviewer_looks(tissue, annotate, visit):
    table = tissue["table"]
    ff.pp.add_labels(table, dict.fromkeys(table.obs_names[:6], "B"), annotator="<b>Anna</b>")
    page = visit((viewer := annotate(tissue, TYPES, annotator="Ben")).url)
    cell(page)
    page.get_by_label("Which cells to offer").select_option(label="Second reading (6)")
    expect(page.locator(".ff-badge")).to_have_text("Second reading")
    expect(page.locator(".ff-verdict")).to_have_text("Others' labels and the model are hidden")
    page.wait_for_timeout(1200)
    differing = press(page, "2")
    for _ in range(5):
        press(page, "1")
    expect(page.locator(".ff-empty")).to_contain_text("You have read every cell")
    expect(page.locator("[data-figure=pace]")).to_have_text(re.compile(r"^[\d.]+ s a cell$"))
    assert 1.2 <= actions(viewer.journal, "label")[0]["seconds"] < 60

    reviewer = visit(annotate(tissue, read_only=True).url)
    for own in (reviewer, page):
        own.bring_to_front()
        own.get_by_label("Which cells to offer").select_option(label="Disagreements (1)")
        expect(own.locator(".ff-reading")).to_have_text(["<b>Anna</b>B", "BenTreg"])
        if own is reviewer:
            own.keyboard.press("1")
            expect(own.locator(".ff-toast")).to_have_text("This viewer is read-only")
            expect(own.locator(".ff-saved")).to_have_text("Read-only")
    assert differing not in labels_of(table)
    page.locator(".ff-reading").last.click()
    expect(page.locator(".ff-empty")).to_contain_text("No disagreement is left")
    saved(page)
    assert (labels_of(table)[differing], column(table, "ff_settled_by")) == ("Treg", {differing: "Ben"})
    page.keyboard.press("Backspace")
    expect(page.locator(".ff-readings")).to_contain_text("settled by Ben")


def test_no_count_gives_away_the_first_reading(table, annotate):
    ff.pp.add_labels(table, dict.fromkeys(table.obs_names[:3], "B"), annotator="Anna")
    client = Client(annotate(table, TYPES, annotator="Ben"))
    client("set_mode", mode="second")
    assert [entry["count"] for entry in client.state["types"]] == [0, 0, 0]
    client.label([0], "Treg")
    assert [entry["count"] for entry in client.state["types"]] == [0, 1, 0]
    assert (client.state["counted"], client.state["labelled"]) == (1, 2)


def test_asking_for_suggestions_first_is_each_readers_own_choice(table, annotate):
    Client(annotate(table, TYPES, annotator="Anna"))("set_display", channels={}, options={"suggest": True, "set": "B"})
    for name, suggest in (("Ben", False), ("anna", True)):
        assert Client(annotate(table, annotator=name))("hello")["options"] == {"suggest": suggest, "set": "B"}


@pytest.mark.slow
def test_the_time_in_another_view_is_not_the_cells(table, annotate, visit):
    page = visit((viewer := annotate(table, TYPES)).url)
    cell(page)
    page.keyboard.press("[")
    page.wait_for_timeout(1000)
    back = time.perf_counter()
    page.keyboard.press("]")
    press(page, "1")
    assert actions(viewer.journal, "label")[0]["seconds"] < time.perf_counter() - back


def test_another_readers_sign_off_reaches_the_table_at_once(table, annotate):
    anna = Client(annotate(table.copy(), TYPES, annotator="Anna"))
    ben = Client(annotate(table, TYPES, annotator="Ben"))
    for signed_off in (True, False):
        anna("sign_off", place=0, signed_off=signed_off)
        ben("ping")
        assert table.obs["ff_signed_off"].any() == signed_off
        assert ben.state["signed_off"] == anna.state["signed_off"]


@pytest.mark.parametrize("n", [4, 0])
def test_cells_that_another_reader_takes_out_of_the_audit_leave_it_here_too(table, annotate, n):
    anna = Client(annotate(own := table.copy(), TYPES, annotator="Anna"))
    ben = Client(annotate(table, TYPES, annotator="Ben"))
    anna("draw_audit", n=10)
    ben("ping")
    anna("shrink_audit", n=n)
    ben("ping")
    assert ben.state["audit"]["drawn"] == n
    assert table.obs.filter(like="ff_audit").equals(own.obs.filter(like="ff_audit"))
