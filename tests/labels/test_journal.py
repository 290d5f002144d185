import json
import subprocess
import sys
import uuid
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fluoroforest as ff
from fluoroforest._labels.cell_identity import describe
from fluoroforest._labels.journal import Journal, read_cells


@pytest.fixture
def table():
    return ff.datasets.cells(200)


def write(path, table, labels):
    journal = Journal(path)
    for cell, label in zip(describe(table, np.array(list(labels))), labels.values(), strict=True):
        journal.append({"action": "label", "cells": [cell | {"label": label}]})
    return path


def found(path, table):
    cells = read_cells(path, table).query("row >= 0")
    return dict(zip(table.obs_names[cells["row"]], cells["label"], strict=True))


def test_labels_follow_their_cells_through_normalising_subsetting_and_other_markers(table, tmp_path):
    path = write(tmp_path / "j", table, {3: "A", 50: "B", 199: "C"})
    other = table[np.arange(150)[::-1], 2:7].copy()
    ff.pp.normalize(other)
    other.obsm["spatial"] = other.obsm["spatial"].astype(np.float32)
    assert found(path, other) == {table.obs_names[3]: "A", table.obs_names[50]: "B"}
    assert not read_cells(path, other)["moved"].any()


@pytest.mark.parametrize("positions", [True, False])
def test_other_cells_of_the_same_names_get_no_labels(table, tmp_path, positions):
    other = ff.datasets.cells(200, rng=1)
    other.obs_names = table.obs_names
    if not positions:
        del table.obsm["spatial"], other.obsm["spatial"]
    path = write(tmp_path / "j", table, dict.fromkeys(range(20), "A"))
    assert found(path, other) == {}
    assert read_cells(path, other)["moved"].all()


@pytest.mark.parametrize(("version", "name", "kept"), [(4, "a_{}", True), (5, "a_{}", False), (4, "{}_1", False)])
def test_only_a_random_id_of_its_own_identifies_a_cell_in_any_unit(table, tmp_path, version, name, kept):
    table.obs_names = [name.format(uuid.UUID(int=i, version=version)) for i in range(table.n_obs)]
    path = write(tmp_path / "j", table, {3: "A"})
    table.obsm["spatial"] = table.obsm["spatial"] * 2 - 0.5
    assert found(path, table) == ({table.obs_names[3]: "A"} if kept else {})


def test_cells_without_positions_are_known_after_a_transform(table, tmp_path):
    del table.obsm["spatial"]
    path = write(tmp_path / "j", table, dict.fromkeys(range(5), "A"))
    table.X = np.arcsinh(table.X / 5)
    assert found(path, table) == dict.fromkeys(table.obs_names[:5], "A")


@given(st.integers(0, 700))
def test_a_journal_torn_anywhere_keeps_its_whole_lines_and_goes_on(tmp_path_factory, size):
    table = ff.datasets.cells(20)
    path = write(tmp_path_factory.mktemp("torn") / "j", table, {0: "A", 1: "Ü", 2: "C"})
    whole = path.read_bytes()
    path.write_bytes(whole[:size])
    n_kept = max(0, whole[: size + 1].count(b"\n") - 1)
    write(path, table, {9: "new"})
    assert list(found(path, table).values()) == [*["A", "Ü", "C"][:n_kept], "new"]
    assert all(json.loads(line) for line in path.read_text().splitlines())


@pytest.mark.slow
def test_two_processes_on_one_journal_lose_nothing(tmp_path):
    code = (
        "import sys; from fluoroforest._labels.journal import Journal\n"
        "j = Journal(sys.argv[1]); print(flush=True); input()\n"
        "for i in range(60): j.append({'action': 'add_type', 'name': sys.argv[2] * 3000 + str(i)})"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    writers = [subprocess.Popen([sys.executable, "-c", code, tmp_path / "j", who], **pipes) for who in "ab"]
    for writer in writers:
        writer.stdout.readline()
    for writer in writers:
        writer.stdin.write(b"\n")
        writer.stdin.flush()
    for writer in writers:
        writer.communicate()
    assert sorted(new for _, new in Journal(tmp_path / "j").contents.type_changes) == sorted(
        w * 3000 + str(i) for w in "ab" for i in range(60)
    )


def test_a_journal_deleted_while_in_use_is_written_again(table, tmp_path):
    journal = Journal(write(tmp_path / "j", table, {0: "A"}))
    journal.path.unlink()
    journal.append({"action": "add_type", "name": "B"})
    assert found(journal.path, table) == {table.obs_names[0]: "A"}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"format": "fluoroforest-journal", "version": 3}\n', "version 3, from a newer fluoroforest"),
        ("cell,label\na,B", "not a fluoroforest journal"),
        (
            '{"format": "fluoroforest-journal", "version": 1}\n{"action": "lab\n{"action": "skip"}\n',
            "Line 2 .* damaged",
        ),
    ],
)
def test_a_file_that_cannot_be_trusted_is_refused_and_left_alone(table, tmp_path, annotate, text, message):
    (tmp_path / "j").write_text(text)
    with pytest.raises(ValueError, match=message):
        annotate(table, ["A"], journal=tmp_path / "j")
    assert (tmp_path / "j").read_text() == text
    assert "ff_label" not in table.obs


def test_a_journal_saved_by_a_windows_editor_reads_the_same(table, tmp_path):
    path = write(tmp_path / "j", table, {0: "A", 1: "B"})
    expected = found(path, table)
    path.write_text(path.read_text().strip(), encoding="utf-8-sig", newline="\r\n")
    write(path, table, {2: "C"})
    assert found(path, table) == expected | {table.obs_names[2]: "C"}


def renamed(table, names):
    """The table as it is read once the files of its images have other names."""
    other = table.copy()
    other.obs["image"] = other.obs["sample"] = [names.get(image, image) for image in table.obs["image"]]
    other.obs_names = [f"{image}_{i}" for image, i in zip(other.obs["image"], other.obs["cell_id"], strict=True)]
    return other


@pytest.mark.parametrize("positions", [True, False])
@pytest.mark.parametrize("names", [{"a": "final_a"}, {"a": "x", "b": "y"}, {"a": "b", "b": "a"}])
def test_labels_follow_an_image_that_was_renamed(cells, tmp_path, names, positions):
    if not positions:
        del cells.obsm["spatial"]
    given = {row: f"T{row}" for row in range(0, 200, 9)}
    path, other = write(tmp_path / "j", cells, given), renamed(cells, names)
    assert found(path, other) == {other.obs_names[row]: label for row, label in given.items()}
    assert not read_cells(path, other)["moved"].any()


def test_labels_stay_off_another_image_with_the_same_mask(cells, tmp_path):
    cells.obsm["spatial"][100:] = cells.obsm["spatial"][:100]
    path = write(tmp_path / "j", cells, dict.fromkeys(range(10), "A"))
    assert found(path, cells[100:].copy()) == {}
    assert set(found(path, renamed(cells, {"a": "c"}))) == {f"c_{i}" for i in range(1, 11)}


def test_the_later_label_wins_whichever_name_its_image_had(cells, tmp_path):
    write(tmp_path / "j", cells, {0: "A", 1: "A"})
    path = write(tmp_path / "j", renamed(cells, {"a": "c"}), {1: "B"})
    assert found(path, cells) == {"a_1": "A", "a_2": "B"}


def test_appending_to_a_first_version_changes_only_its_number(tmp_path):
    old = (Path(__file__).parents[1] / "package/stored/1/labels.jsonl").read_bytes()
    (path := tmp_path / "j").write_bytes(old)
    before, other = Journal(path), Journal(path)
    assert path.read_bytes() == old
    Journal(path, "A").append({"action": "skip"})
    assert path.read_bytes().startswith(old.replace(b'"version": 1', b'"version": 2'))
    assert other.append({"action": "skip"})
    assert other.contents.entries == before.contents.entries


def test_questions_and_readers_share_a_journal_without_mixing(table, tmp_path):
    first, second = describe(table, np.arange(2))
    for who, state, label in [("A", None, "T"), ("B", None, "B"), ("A", "PD1", "positive")]:
        action = {"action": "label", "seconds": 2.5, "cells": [first | {"label": label}]}
        Journal(tmp_path / "j", who, state).append(action)
    Journal(tmp_path / "j", "A", "PD1").append(
        {"action": "audit", "cells": [first]}, {"action": "exclude", "excluded": True, "cells": [second]}
    )
    types, state = (read_cells(tmp_path / "j", table, state) for state in (None, "PD1"))
    assert types.query("row == 0")[["annotator", "label"]].to_numpy().tolist() == [["A", "T"], ["B", "B"]]
    assert state.query("row == 0")[["annotator", "label", "audit"]].to_numpy().tolist() == [["A", "positive", True]]
    assert not types["audit"].any()
    assert types.query("row == 1")["excluded"].item() is state.query("row == 1")["excluded"].item() is True
    contents = Journal(tmp_path / "j").contents
    assert (contents.states, contents.seconds) == ({"PD1": ()}, {"A": [2.5], "B": [2.5]})


def test_a_label_that_the_journal_took_back_may_leave_an_earlier_output(table, tmp_path):
    journal = write(tmp_path / "labels.jsonl", table, {0: "B", 1: "B", 2: "NK"})
    ff.io.write(ff.pp.add_labels(table, journal, copy=True), tmp_path / "typed.h5ad")
    write(journal, table, {1: None})
    ff.io.write(ff.pp.add_labels(table, journal, copy=True), tmp_path / "typed.h5ad")
    assert ff.io.read_table(tmp_path / "typed.h5ad").obs["ff_label"].count() == 2
