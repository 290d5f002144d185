import json
import subprocess
import sys
import uuid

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
    assert sorted(Journal(tmp_path / "j").contents.added_types) == sorted(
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
        ('{"format": "fluoroforest-journal", "version": 2}\n', "version 2, from a newer fluoroforest"),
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
