import fluoroforest as ff


def test_counts_keep_their_tree_whatever_the_case_of_the_header(tmp_path):
    (tmp_path / "counts.csv").write_text("Sample,Cell type,COUNT,Lineage\ns1,Treg,5,Immune > T cell\n")
    assert list(ff.io.read_counts(tmp_path / "counts.csv")["lineage"]) == ["Immune > T cell"]
