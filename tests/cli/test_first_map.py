import anndata as ad

TYPES = "type,parent,markers\nTumour,,PanCK+\nImmune,,CD45+\nCD8 T,Immune,CD8+\nB,Immune,CD20+\nOther,,PanCK-; CD45-\n"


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
