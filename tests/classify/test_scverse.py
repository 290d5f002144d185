import anndata as ad
import numpy as np
import pandas as pd
import pytest

import fluoroforest as ff


@pytest.fixture(params=["h5ad", "zarr"])
def saved(request, typed, tmp_path):
    """Written and read by anndata itself."""
    path = tmp_path / f"typed.{request.param}"
    getattr(typed, f"write_{request.param}")(path)
    return getattr(ad, f"read_{request.param}")(path)


@pytest.mark.slow
def test_saved_results_go_into_scanpy_and_squidpy_plots_as_they_are(saved, typed):
    import scanpy as sc
    import squidpy as sq
    from matplotlib.colors import to_hex

    pd.testing.assert_frame_equal(ff.get.probabilities(saved), ff.get.probabilities(typed), check_index_type=False)
    dots = sc.pl.dotplot(saved, ["PanCK", "CD20"], groupby="ff_cell_type", return_fig=True)
    assert dots.dot_color_df.idxmax().to_dict() == {"PanCK": "Tumour", "CD20": "B"}

    ax = sq.pl.spatial_scatter(saved, color="ff_cell_type", shape=None, library_id="all", return_ax=True)
    colours = np.asarray(typed.uns["ff_cell_type_colors"])[typed.obs["ff_cell_type"].cat.codes]
    assert sorted(map(to_hex, ax.collections[0].get_facecolors())) == sorted(map(to_hex, colours))


@pytest.mark.slow  # squidpy compiles its count for each number of types
def test_saved_results_go_into_neighbourhood_enrichment_as_they_are(saved):
    import squidpy as sq

    sq.gr.spatial_neighbors(saved, coord_type="generic", library_key="sample")
    sq.gr.nhood_enrichment(saved, cluster_key="ff_cell_type", n_perms=20, seed=0, show_progress_bar=False)
    tumour = saved.obs["ff_cell_type"].cat.categories.get_loc("Tumour")
    assert saved.uns["ff_cell_type_nhood_enrichment"]["zscore"][tumour, tumour] > 3
