import pandas as pd
import pytest

from fluoroforest._formats.marker_table import read_tree

PANEL = ["CD3", "CD4", "CD8 (Opal 520)", "HLA-DR", "CD20", "Na+"]


def rules(source):
    return {one.name: one.rules for one in read_tree(source, PANEL)}


@pytest.mark.parametrize(
    "text",
    [
        *(f"CD3+ CD4{minus}" for minus in ("-", "-.", "-*", "\u2010", "\u2011", "\u2013", "\u2014", "\u2212", " -")),
        "CD3⁺ CD4⁻",
        "CD3⁺CD4⁻",
        "CD3(+) CD4(-)",
        "CD4(-)CD3(+)",
        "CD3+ (CD4-)",
        "['CD3', 'CD4-']",
        "CD3++/CD4--",
        "CD3+ CD20+/- CD4-",
        "CD20± CD3+ CD4-",
        ["CD3", "CD4⁻", "CD20-/+"],
    ],
)
def test_a_sign_means_the_same_however_it_is_typed(text):
    assert rules({"T": text}) == {"T": {"CD3": "pos", "CD4": "neg"}}


@pytest.mark.parametrize(
    "text", ["+CD3 -CD4", "CD3, -CD4", "CD3 -CD4", "CD3, !CD4", "CD3+|CD4+", "CD3+ CD4?", ["-CD4"]]
)
def test_an_unclear_sign_is_refused_and_not_taken_for_a_plus(text):
    with pytest.raises(ValueError, match="markers of 'T' are not clear"):
        rules({"T": text})


def test_a_marker_is_found_without_its_dye_and_with_a_sign_in_its_name():
    found = rules({"A": "CD8+ hla.dr-", "B": "CD3, CD8 (Opal 520)-", "C": ["Na+"], "D": ["Na+-"]})
    assert found == {
        "A": {"CD8 (Opal 520)": "pos", "HLA-DR": "neg"},
        "B": {"CD3": "pos", "CD8 (Opal 520)": "neg"},
        "C": {"Na+": "pos"},
        "D": {"Na+": "neg"},
    }


@pytest.mark.parametrize(
    "text",
    [
        "type,markers,notes\nT,CD3+ CD20-,round\nB,CD20+,\n",
        "Markers,Cell type\nCD3+ CD20-,T\nCD20+,B\n",
        "type,marker,notes\nT,CD3+,round\nT,CD20-,\nB,CD20+,\n",
        "type,Positive markers,Negative markers\nT,CD3,CD20\nB,CD20,\n",
        "type,parent,positive,negative\nT,,CD3,CD20\nB,,CD20,-\n",
        "type,parent,antibodies\nT,,CD3; CD20-\nB,,CD20\n",
    ],
)
def test_columns_of_markers_are_found_in_any_layout(tmp_path, text):
    (tmp_path / "types.csv").write_text(text)
    assert rules(tmp_path / "types.csv") == {"T": {"CD3": "pos", "CD20": "neg"}, "B": {"CD20": "pos"}}


def test_a_column_of_signs_is_not_passed_over_as_a_note():
    with pytest.raises(ValueError, match="has signs in level"):
        rules(pd.DataFrame({"type": "T", "parent": "", "marker": ["CD3", "CD20"], "level": ["high", "low"]}))


def test_a_parent_that_is_nearly_another_type_is_pointed_out():
    with pytest.warns(UserWarning, match="the type 'T cell' and the parent 'T-cells'"):
        rules(pd.DataFrame({"type": ["T cell", "CD4 T"], "parent": ["", "T-cells"]}))


def test_all_absent_markers_are_named_at_once():
    with pytest.raises(ValueError, match="defines 'Tumour', 'Treg' by markers that the cells lack: PanCK, FOXP3"):
        rules({"Tumour": "PanCK+", "B": "CD20+", "Treg": "CD4+ FOXP3+"})
