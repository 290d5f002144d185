import itertools

import anndata
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import accuracy_score, cohen_kappa_score, f1_score

import fluoroforest as ff
from fluoroforest._labels.cell_identity import describe
from fluoroforest._labels.journal import Journal

TREE = {"T": {"CD4 T": {}, "Treg": {}}, "B": {}}
FIRST = {"a_1": "B", "a_2": "Treg", "a_3": "B", "a_4": "Unknown", "a_5": "Unknown", "a_6": "B"}
SECOND = {"a_1": "B", "a_2": "CD4 T", "a_3": "Treg", "a_4": "Treg", "a_5": "Unknown", "a_7": "Treg"}
SETTLED = {"a_1": "B", "a_2": "T", "a_4": "Treg", "a_5": "Unknown", "a_6": "B", "a_7": "Treg"}


def column(table, name="ff_label"):
    return table.obs[name].dropna().astype(str).to_dict() if name in table.obs else {}


def everything(table):
    return {name: found for name in table.obs if name.startswith("ff_") and (found := column(table, name))}


def note(path, table, who, name, label, time, via="key", **fields):
    cell = describe(table, table.obs_names.get_indexer([name]))[0] | {"label": label, **fields}
    Journal(path, who).append({"action": "label", "via": via, "time": f"{time:06}", "cells": [cell]})


@pytest.fixture
def read(cells):
    ff.pp.add_types(cells, TREE)
    ff.pp.add_labels(cells, FIRST, annotator="A")
    ff.pp.add_labels(cells, SECOND, annotator="Dr B/C")
    return cells


def test_each_reading_is_kept_and_the_label_is_what_they_share(read):
    assert (column(read, "ff_reading_A"), column(read, "ff_reading_Dr_B.2fC")) == (FIRST, SECOND)
    assert column(read) == SETTLED
    assert list(ff.get.agreement(read).index) == [("A", "Dr B/C")]


def test_a_tree_that_comes_later_settles_what_it_can(cells):
    ff.pp.add_labels(cells, [FIRST, SECOND], annotator=["A", "B"])
    assert "a_2" not in column(cells)
    ff.pp.add_types(cells, TREE)
    assert column(cells) == SETTLED


def test_a_reader_changes_only_their_own_labels_and_only_with_overwrite(read):
    with pytest.raises(ValueError, match="a_3 from B to Treg"):
        ff.pp.add_labels(read, {"a_3": "Treg"}, annotator="a")
    ff.pp.add_labels(read, {"a_3": "treg"}, annotator="a ", overwrite=True)
    assert column(read, "ff_reading_A") == FIRST | {"a_3": "Treg"}
    assert column(read) == SETTLED | {"a_3": "Treg"}


def test_labels_from_before_anyone_was_named_are_a_reading_too(cells):
    ff.pp.add_labels(cells, FIRST)
    assert not cells.obs.columns.str.contains("reading|settled|accepted").any()
    ff.pp.add_labels(cells, SECOND, annotator="B")
    assert column(cells, "ff_reading_unnamed") == FIRST
    assert ff.get.agreement(cells).loc[("B", "unnamed"), "n"] == 3


def test_a_label_without_an_annotator_decides_and_outlasts_later_readings(read):
    with pytest.raises(ValueError, match="a_1 from B to Treg"):
        ff.pp.add_labels(read, {"a_1": "Treg"})
    ff.pp.add_labels(read, {"a_3": "B", "a_6": "B"})
    read.obs.loc["a_2", "ff_label"] = "Treg"
    ff.pp.add_labels(read, {"a_2": "B", "a_3": "Treg", "a_6": "Treg"}, annotator="C")
    assert [column(read).get(name) for name in ("a_2", "a_3", "a_6")] == ["Treg", "B", None]
    assert column(read, "ff_settled_by") == {"a_2": "unnamed", "a_3": "unnamed"}
    assert column(read, "ff_reading_A") == FIRST


@pytest.mark.parametrize("header", ["cell,label,annotator", "which,what,Reader"])
def test_a_file_may_name_its_annotators(cells, tmp_path, header):
    lines = [f"{cell},{name},{who}" for who, own in (("A", FIRST), ("B", SECOND)) for cell, name in own.items()]
    (tmp_path / "both.csv").write_text("\n".join([header, *lines]))
    with pytest.raises(ValueError, match="those of A, B, and not of C"):
        ff.pp.add_labels(cells, tmp_path / "both.csv", annotator="C")
    ff.pp.add_labels(cells, tmp_path / "both.csv")
    assert (column(cells, "ff_reading_A"), column(cells, "ff_reading_B")) == (FIRST, SECOND)


@pytest.mark.parametrize("name", ["saved.h5ad", "saved.csv"])
def test_readings_and_decisions_come_back_from_a_saved_table(cells, tmp_path, name):
    ff.pp.add_types(cells, TREE)
    fresh = cells.copy()
    ff.pp.add_labels(cells, [FIRST, SECOND], annotator=["A", "Dr B"])
    note(tmp_path / "j", cells, "A", "a_3", "B", 1, settles=True)
    note(tmp_path / "j", cells, "A", "a_9", "B", 2, "gallery", accepted=True)
    ff.pp.add_labels(cells, tmp_path / "j")
    assert (column(cells, "ff_settled_by"), column(cells, "ff_accepted")) == ({"a_3": "A"}, {"a_9": "gallery"})
    ff.io.write(cells, tmp_path / name)
    assert everything(ff.pp.add_labels(fresh, tmp_path / name, copy=True)) == everything(cells)
    assert ff.get.agreement(anndata.concat([cells[:4], cells[4:]]))["n"].item() == 3


ANSWERS = st.tuples(
    st.integers(0, 2),
    st.sampled_from(["A", "B"]),
    st.sampled_from(["a_1", "a_2", "b_1"]),
    st.sampled_from(["CD4 T", "Treg", "B", "Unknown", None]),
    st.sampled_from([False, False, True]),
)


@pytest.mark.slow
@given(st.lists(ANSWERS, min_size=3, max_size=14))
def test_journals_merge_in_any_order_as_if_they_were_one(tmp_path_factory, answers):
    folder = tmp_path_factory.mktemp("journals")
    table = anndata.AnnData(np.eye(3), pd.DataFrame(index=["a_1", "a_2", "b_1"]), obsm={"spatial": np.eye(3)})
    ff.pp.add_types(table, TREE)
    for time, (computer, who, name, label, settles) in enumerate(answers):
        for path in (folder / str(computer), folder / "shared"):
            note(path, table, who, name, label, time, settles=settles)
    expected = everything(ff.pp.add_labels(table, folder / "shared", copy=True))
    paths = sorted(folder.glob("[0-9]"))
    for order in (paths, paths[::-1]):
        assert everything(ff.pp.add_labels(table, order, copy=True)) == expected
    last = {(who, name): label for _, who, name, label, settles in answers if not settles}
    for reader in "AB":
        own = {name: label for (who, name), label in last.items() if who == reader and label}
        assert expected.get(f"ff_reading_{reader}", {}) == own


def test_journals_added_one_by_one_give_the_same_in_any_order(cells, tmp_path):
    for who, own in ((None, FIRST), ("B", SECOND)):
        for name, label in own.items():
            note(tmp_path / str(who), cells, who, name, label, 1)
    note(tmp_path / "C", cells, "C", "a_3", "Treg", 2, settles=True)
    results = []
    for order in itertools.permutations(["None", "B", "C"]):
        table = cells.copy()
        for name in order:
            ff.pp.add_labels(table, tmp_path / name)
        results.append(everything(table))
    assert all(result == results[0] for result in results)
    assert (results[0]["ff_reading_unnamed"], results[0]["ff_label"]["a_3"]) == (FIRST, "Treg")


def test_a_disputed_cell_is_not_chosen_again(cells):
    ff.pp.add_labels(cells, [dict.fromkeys(cells.obs_names[:190], name) for name in "BT"], annotator=["A", "B"])
    ff.tl.sample(cells, 10)
    assert list(np.flatnonzero(cells.obs["ff_sampled"])) == list(range(190, 200))


def assert_as_in_scikit_learn(table, first, second, level=None):
    both = pd.concat([first, second], axis=1).replace("Unknown", None).dropna().to_numpy().T
    found = ff.get.agreement(table, level=level).iloc[0]
    assert list(found) == pytest.approx([both.shape[1], accuracy_score(*both), cohen_kappa_score(*both)])
    by_type = ff.get.agreement(table, by_type=True, level=level).droplevel([0, 1])
    assert set(by_type.index) == set(both.ravel())
    for name, row in by_type.iterrows():
        has = both == name
        assert list(row) == pytest.approx([has.any(axis=0).sum(), f1_score(*has), cohen_kappa_score(*has)])


def test_agreement_matches_scikit_learn_overall_by_type_and_by_level(cells):
    rng, names = np.random.default_rng(0), ["CD4 T", "Treg", "B", "T", "Unknown"]
    first = pd.Series(rng.choice(names, 200), cells.obs_names, object)
    second = first.where(rng.random(200) < 0.6, rng.choice(names, 200))[30:]
    ff.pp.add_types(cells, TREE)
    ff.pp.add_labels(cells, [first, second], annotator=["A", "B"])
    cells.obs["ff_qc"] = np.where(np.arange(200) >= 180, "excluded", None)
    assert_as_in_scikit_learn(cells, first[:180], second)
    assert_as_in_scikit_learn(cells, *(own.replace(["CD4 T", "Treg"], "T") for own in (first[:180], second)), level=1)


@pytest.mark.parametrize("study", ["basel", "lin_cycif"])
def test_agreement_of_two_real_readers_matches_scikit_learn(public_data, study):
    files = sorted((public_data / "labels" / "two_annotators").glob(f"{study}_*.tsv"))
    own = [pd.read_csv(file, sep="\t", index_col=0)["cell_type"].replace("Unclear", "Unknown") for file in files]
    table = anndata.AnnData(obs=pd.DataFrame(index=own[0].index.union(own[1].index).astype(object)))
    ff.pp.add_labels(table, files)
    assert_as_in_scikit_learn(table, *own)
    kinds = sorted({name for one in own for name in one if name.startswith("Epithelial")})
    ff.pp.add_types(table, {"Epithelium": {name: {} for name in kinds}})
    assert_as_in_scikit_learn(table, *(one.replace(kinds, "Epithelium") for one in own), level=1)


def test_the_model_is_compared_on_the_audit_cells_that_two_readers_called(typed, caplog):
    ff.tl.sample(typed, 60, strategy="audit")
    truth = typed.obs["cell_type"].astype(str)[typed.obs["ff_audit"]]
    other = truth[:40].replace("CD4 T", "Treg")
    ff.pp.add_labels(typed, [truth, other], annotator=["A", "B"], overwrite=True)
    found, called = ff.get.agreement(typed, audit=True), typed.obs["ff_predicted"][other.index].astype(str)
    assert found.loc[("A", "B"), "agreement"] == pytest.approx(accuracy_score(truth[:40], other))
    assert list(found.loc[("B", "(model)")]) == pytest.approx(
        [40, accuracy_score(other, called), cohen_kappa_score(other, called)]
    )
    ff.tl.audit(typed)
    between, model = accuracy_score(truth[:40], other), accuracy_score([*truth[:40], *other], [*called, *called])
    assert f"with each other on {between:.0%}, and the model agrees with them on {model:.0%}" in caplog.text


def test_the_plot_draws_the_tables_numbers(read):
    ax = ff.pl.agreement(read)
    rows = [label.get_text() for label in ax.get_yticklabels()]
    points = next(drawn for drawn in ax.collections if len(drawn.get_offsets()) == len(rows)).get_offsets()
    assert dict(zip(rows, points[:, 0], strict=True)) == pytest.approx(
        {"All types": 1 / 3, "B": 2 / 3, "CD4 T": 0, "Treg": 0}
    )


def test_agreement_needs_two_readers(labelled):
    with pytest.raises(ValueError, match=r"two readers.*annotator="):
        ff.get.agreement(labelled)
