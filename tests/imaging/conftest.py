import pytest

import fluoroforest as ff
from fluoroforest._tissue.locate import open_slides


@pytest.fixture(scope="session")
def core():
    """One simulated core as a Slide, with true cells and nuclei."""
    return open_slides(ff.datasets.tissue(400, n_samples=1, n_markers=5))["core1"]
