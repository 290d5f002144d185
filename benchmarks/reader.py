"""A simulated reader, who hesitates over a third of the cells: those that look like another type."""

import numpy as np
import pandas as pd
from sklearn.ensemble import ExtraTreesClassifier

HESITANT = 1 / 3
OUTCOMES = {"wrong": 0.3, "unsure": 0.45, "right": 0.25}


def likeness(cells):
    """Cells × types: how much each cell looks like each published type, to trees that have not seen it."""
    values, truth = np.asarray(cells.X), cells.obs["cell_type"].astype(str)
    order = np.random.default_rng(0).permutation(cells.n_obs)
    votes = pd.DataFrame(1e-6, cells.obs_names, sorted(set(truth)))
    for seen, unseen in ((order[::2], order[1::2]), (order[1::2], order[::2])):
        trees = ExtraTreesClassifier(100, max_features=0.5, random_state=0)
        trees.fit(values[seen[:10_000]], truth.iloc[seen[:10_000]])
        votes.iloc[unseen, votes.columns.get_indexer(trees.classes_)] += trees.predict_proba(values[unseen])
    return votes


def read(truth, votes, parents, rng):
    """An answer for every cell. An unsure one is the lineage that both types share, or else Unknown."""
    logs, luck = np.log(votes.to_numpy()), rng.gumbel(size=votes.shape)
    guesses = (votes.columns.to_numpy()[(power * logs + luck).argmax(axis=1)] for power in np.geomspace(0.1, 10, 60))
    other = min(guesses, key=lambda guess: abs((guess != truth).mean() - HESITANT))
    outcome = rng.choice(list(OUTCOMES), len(truth), p=list(OUTCOMES.values()))
    answers = np.where(outcome == "wrong", other, truth)
    for cell in np.flatnonzero((outcome == "unsure") & (other != truth)):
        shared = [name for name in lineage(truth[cell], parents) if name in lineage(other[cell], parents)]
        answers[cell] = shared[0] if shared else "Unknown"
    return answers


def lineage(name, parents):
    return [name, *lineage(parents[name], parents)] if name in parents else [name]
