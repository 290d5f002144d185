import numpy as np

from fluoroforest._learning.scaling import Scaler


def test_asinh_equals_numpys_over_the_whole_range_of_float32():
    sizes = np.geomspace(1e-30, 3e38, 2_000)
    values = np.r_[0, np.nan, sizes, -sizes].astype(np.float32)[:, None]
    features = Scaler.draft(["CD3"], np.ones((1, 1)), "asinh").apply(values)
    np.testing.assert_allclose(features, np.arcsinh(values.astype(float)), rtol=3e-7, atol=2e-7)
    assert features[0, 0] == 0
