import subprocess
import sys

import pytest

PREPARE = """
import sys, numpy, anndata, fluoroforest as ff, fluoroforest._cli.annotate
cells = anndata.AnnData(numpy.random.default_rng(0).lognormal(size=(600, 6)).astype("f4"))
cells.obs["sample"] = ["a", "b"] * 300
ff.pp.qc(cells), ff.pp.normalize(cells), ff.tl.sample(cells, 20), ff.tl.annotate
print(sorted({"sklearn", "scipy.stats"} & set(sys.modules)))
"""


@pytest.mark.slow
def test_the_first_cells_are_chosen_without_the_slowest_imports():
    assert subprocess.check_output([sys.executable, "-c", PREPARE], text=True).splitlines()[-1] == "[]"
