import numpy as np
from viewer_support import Client

import fluoroforest as ff


def test_the_journal_keeps_what_each_draw_covered(cells, annotate):
    last = (cells.obs["sample"] == "core3").to_numpy()
    fresh, viewer = cells.copy(), annotate(cells)
    client = Client(viewer)
    client("exclude", place=2, polygon=None, excluded=True)
    client("draw_audit", n=10)
    client("exclude", place=2, polygon=None, excluded=False)

    def restored():
        resumed = fresh.copy()
        annotate(resumed)
        chances = [
            one.obs["ff_audit_chance"].fillna(0)
            for one in (resumed, ff.pp.add_labels(fresh, viewer.journal, copy=True))
        ]
        assert all(np.allclose(chance, cells.obs["ff_audit_chance"]) for chance in chances)
        return chances[0].to_numpy()

    assert np.array_equal(restored() == 0, last)
    client("draw_audit", n=3)
    assert cells.obs["ff_audit"][last].sum() == 3 and (restored() > 0).all()
