"""Labelling with a table's published types standing in for the person."""

import logging

import anndata as ad

import fluoroforest as ff

logging.getLogger("fluoroforest").setLevel(logging.WARNING)


def load(path):
    cells = ad.read_h5ad(path)
    ff.pp.normalize(cells)
    return cells


def label(cells, n, **options):
    """One round of `n` cells."""
    ff.tl.sample(cells, n, **options)
    cells.obs["ff_label"] = cells.obs["cell_type"].where(cells.obs["ff_sampled"])


def label_up_to(cells, total, rng=0):
    """Default rounds, until there are `total` labels outside the audit: 100 cells, then 25 or an eighth more."""
    while (done := n_labels(cells)) < total:
        label(cells, min(max(25, done // 8) if done else 100, total - done), rng=rng)


def n_labels(cells):
    counts = cells.obs.filter(["ff_sampled", "ff_audit"]).sum()
    return int(counts.get("ff_sampled", 0) - counts.get("ff_audit", 0))
