import numpy as np
from sklearn.cluster import KMeans

from fluoroforest._learning.selection import cluster_centres


def test_cluster_centres_are_where_scikit_learn_leaves_them():
    rng = np.random.default_rng(0)
    cells = rng.normal(size=(600, 6)) + 4 * rng.normal(size=(5, 6))[rng.integers(5, size=600)]
    centres = cluster_centres(cells, 8, rng, steps=300)
    np.testing.assert_allclose(KMeans(8, init=centres, n_init=1).fit(cells).cluster_centers_, centres, atol=1e-9)
