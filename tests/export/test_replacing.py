import json
import subprocess
import sys

import pandas as pd
import pytest

import fluoroforest as ff
from fluoroforest._labels.label_set import LabelSet
from fluoroforest._labels.readings import Readings, answer_frame
from fluoroforest._utils.files import replacing

FORMATS = ["t.h5ad", "t.zarr", "t.csv", "t.geojson"]


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def assert_refused(data, path, reason, **options):
    before = contents(path.parent)
    with pytest.raises(FileExistsError, match=f"{reason}.*left alone.*overwrite=True"):
        ff.io.write(data, path, **options)
    assert contents(path.parent) == before
    ff.io.write(data, path, overwrite=True, **options)
    assert contents(path.parent) != before


@pytest.mark.parametrize("name", FORMATS)
@pytest.mark.parametrize("loss", ["all", "half", "one label", "one cell"])
def test_the_only_copy_of_labels_is_not_replaced(tmp_path, cells, name, loss):
    labelled = ff.pp.add_labels(cells, cells.obs["truth"][:40], copy=True)
    ff.io.write(labelled, tmp_path / name)
    fewer = {
        "all": cells,
        "half": ff.pp.add_labels(cells, cells.obs["truth"][:20], copy=True),
        "one label": ff.pp.add_labels(cells, cells.obs["truth"][:39], copy=True),
        "one cell": labelled[1:],
    }
    assert_refused(fewer[loss], tmp_path / name, "holds 40 labels")


@pytest.mark.parametrize("name", FORMATS)
@pytest.mark.slow
def test_a_step_runs_again_over_its_own_output_after_labels_are_added_changed_or_taken_back(tmp_path, cells, name):
    ff.pp.add_labels(cells, cells.obs["truth"][:40])
    ff.io.write(cells, tmp_path / name)
    before = contents(tmp_path)
    ff.pp.add_labels(cells, cells.obs["truth"][40:60])
    Readings(LabelSet.of(cells)).store(answer_frame([0, 1], None, False, [None, "B"], None))
    ff.pp.normalize(cells)
    for _ in range(2):
        ff.io.write(cells, tmp_path / name)
    assert contents(tmp_path) != before


def test_labels_in_a_column_of_the_users_are_kept_too(tmp_path, cells):
    ff.io.write(ff.tl.classify(cells, label_key="truth", copy=True), tmp_path / "t.h5ad")
    del cells.obs["truth"]
    assert_refused(cells, tmp_path / "t.h5ad", "holds 200 labels")


@pytest.mark.parametrize("change", ["normalize", "in place", "fewer cells", "fewer markers"])
def test_values_that_were_read_from_a_csv_are_not_written_over(tmp_path, cells, change):
    ff.io.write(cells, tmp_path / "a.csv")
    read = ff.io.read_table(tmp_path / "a.csv")
    ff.io.write(read, tmp_path / "a.csv")
    if change == "normalize":
        ff.pp.normalize(read)
        ff.io.write(read, tmp_path / "a.csv", layer="ff_raw")
    if change == "in place":
        read.X += 1
    read = {"fewer cells": read[1:], "fewer markers": read[:, :1]}.get(change, read)
    assert_refused(read, tmp_path / "a.csv", "values that were read from it")


def test_other_programs_files_are_not_replaced(tmp_path, cells):
    cells.to_df().to_csv(tmp_path / "a.csv")
    assert_refused(cells, tmp_path / "a.csv", "another kind of table")
    for name in ("cells_a.geojson", "cells.geojson"):
        (tmp_path / name).write_text(json.dumps({"type": "FeatureCollection", "features": [{"type": "Feature"}]}))
    assert_refused(cells, tmp_path / "cells.geojson", "cells_a.geojson holds other objects")
    assert_refused(cells[:100], tmp_path / "cells.geojson", "cells.geojson holds other objects")


@pytest.mark.parametrize("name", FORMATS[:2])
@pytest.mark.parametrize("loss", ["other values", "fewer cells", "fewer markers"])
@pytest.mark.slow
def test_measurements_that_another_program_saved_are_not_replaced(tmp_path, cells, name, loss):
    save = cells.copy().write_h5ad if name.endswith("h5ad") else cells.copy().write_zarr
    save(tmp_path / name)
    ff.io.write(ff.pp.normalize(cells, copy=True), tmp_path / name)  # which keeps the raw values
    save(tmp_path / name)
    cells.X += loss == "other values"
    other = {"fewer cells": cells[1:], "fewer markers": cells[:, :1]}.get(loss, cells)
    assert_refused(other, tmp_path / name, "saved by another program")
    ff.io.write(cells[:10], tmp_path / name)


def test_a_report_replaces_a_report_and_no_other_page(tmp_path):
    counts = pd.DataFrame({"sample": ["a"], "cell_type": ["B"], "count": [5]})
    for title in ("First", "Second"):
        ff.pl.report(counts, tmp_path / "report.html", title=title)
    assert "Second" in (tmp_path / "report.html").read_text("utf-8")
    (tmp_path / "notes.html").write_text("<p>mine</p>")
    with pytest.raises(FileExistsError, match="left alone"):
        ff.pl.report(counts, tmp_path / "notes.html")
    assert (tmp_path / "notes.html").read_text() == "<p>mine</p>"


def test_an_export_under_a_name_of_its_own_is_not_taken_for_part_of_another(tmp_path, cells):
    ff.io.write(cells[100:], tmp_path / "cells_a.geojson")
    assert_refused(cells, tmp_path / "cells.geojson", "cells_a.geojson holds other objects")


@pytest.mark.slow
def test_the_images_of_another_store_are_not_replaced(tmp_path):
    ff.io.write(ff.datasets.tissue(60, n_samples=2, n_markers=8), tmp_path / "s.zarr")
    assert_refused(ff.datasets.tissue(60, n_samples=1, n_markers=8), tmp_path / "s.zarr", "holds core2")


def test_a_dry_run_writes_nothing(tmp_path, cells):
    for name in FORMATS:
        ff.io.write(cells, tmp_path / "new" / name, dry_run=True)
    assert not any(tmp_path.iterdir())


def test_what_a_killed_write_left_is_cleared_by_the_next_and_a_live_one_is_not(tmp_path):
    (tmp_path / "old.zarr").mkdir()
    (tmp_path / "old.zarr" / "chunk").write_text("old")
    # Killed at the worst moment: the older folder is aside, and the new one not yet in its place.
    script = """
import os, pathlib
from fluoroforest._utils.files import replacing
pathlib.Path.replace = lambda *_: os._exit(9)
with replacing("old.zarr") as new:
    new.mkdir()
"""
    assert subprocess.run([sys.executable, "-c", script], cwd=tmp_path).returncode == 9
    with replacing(tmp_path / "a") as live:
        live.write_text("a")
        with replacing(tmp_path / "b") as other:
            other.write_text("b")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a", "b", "old.zarr"]
    assert (tmp_path / "old.zarr" / "chunk").read_text() == "old"
