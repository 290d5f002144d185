import anndata as ad
import pytest

TYPES = "type,parent,markers\nTumour,,PanCK+\nImmune,,CD45+\nCD8 T,Immune,CD8+\nB,Immune,CD20+\nOther,,PanCK-; CD45-\n"


@pytest.mark.slow
def test_a_table_of_markers_gives_a_provisional_map_without_labels(here, run):
    (here / "types.csv").write_text(TYPES)
    printed = run("classify cells.h5ad --cell-types types.csv -o first.h5ad --report first.html")
    cells = ad.read_h5ad("first.h5ad").obs
    assert (cells.loc[cells["cell_type"] == "Tumour", "ff_cell_type"] == "Tumour").mean() > 0.7
    assert set(cells["ff_level_1"]) == {"Tumour", "Immune", "Other"}
    assert "provisional" in printed.out.lower()
    assert "provisional" in (here / "first.html").read_text("utf-8").lower()


def test_the_table_of_types_is_never_written_over(here, run):
    (here / "types.csv").write_text(TYPES)
    assert "would write over the input" in run("classify cells.h5ad --cell-types types.csv -o types.csv", 1).err


@pytest.mark.parametrize(
    ("options", "work"),
    [
        ("--masks masks -o out.h5ad", "Measuring"),
        ("--segment watershed -o out.h5ad", "Finding cells"),
        ("--masks masks -o cohort", "[2/2]"),
    ],
)
def test_an_absent_marker_is_reported_before_the_cells_are_measured(here, run, options, work):
    (here / "types.csv").write_text("type,markers\nTumour,Keratin+\nT,CD3+\n")
    printed = run(f"classify images --channels panel.csv {options} --cell-types types.csv", code=1).err
    assert "markers that the cells lack: Keratin" in printed
    assert work not in printed
