import numpy as np
from viewer_support import Client

import fluoroforest as ff


def test_the_journal_keeps_what_each_draw_covered(cells, annotate):
    last = (cells.obs["sample"] == "b").to_numpy()
    fresh, viewer = cells.copy(), annotate(cells)
    client = Client(viewer)
    client("exclude", place=1, polygon=None, excluded=True)
    client("draw_audit", n=10)
    client("exclude", place=1, polygon=None, excluded=False)

    def restored():
        return ff.pp.add_labels(fresh, viewer.journal, copy=True).obs["ff_audit_chance"].fillna(0).to_numpy()

    assert np.array_equal(restored() == 0, last)
    client("draw_audit", n=3)
    assert cells.obs["ff_audit"][last].sum() == 3 and (cells.obs["ff_audit_chance"] > 0).all()
    assert np.allclose(restored(), cells.obs["ff_audit_chance"])
    annotate(fresh)
    assert np.allclose(fresh.obs["ff_audit_chance"], cells.obs["ff_audit_chance"])
