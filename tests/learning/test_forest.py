import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from imblearn.ensemble import BalancedRandomForestClassifier
from sklearn.datasets import make_classification
from sklearn.ensemble import ExtraTreesClassifier, RandomForestClassifier
from sklearn.linear_model import LogisticRegression

from fluoroforest._learning import linear
from fluoroforest._learning.classifier import ClassifierSpec
from fluoroforest._learning.forest_predict import Forest


@given(
    n_labels=st.sampled_from([2, 30, 900]),
    n_cells=st.sampled_from([1, 255, 700]),
    decimals=st.sampled_from([0, 6]),
    kind=st.sampled_from([RandomForestClassifier, ExtraTreesClassifier, BalancedRandomForestClassifier]),
    seed=st.integers(0, 100),
)
def test_votes_equal_scikit_learns(n_labels, n_cells, decimals, kind, seed):
    rng = np.random.default_rng(seed)
    known, cells = (rng.normal(size=(n, 3)).round(decimals).astype(np.float32) for n in (n_labels, n_cells))
    fitted = kind(7, random_state=seed).fit(known, np.arange(n_labels) % 4)
    forest = Forest.from_sklearn(fitted, 5)
    forest.check(3, 5)
    votes = forest.predict_proba(cells)
    np.testing.assert_allclose(votes[:, fitted.classes_], fitted.predict_proba(cells), atol=1e-6)
    assert not votes[:, 4].any()


def test_neighbouring_floats_fall_on_the_same_side_as_in_scikit_learn():
    values = (np.float32(1000) + np.arange(40) * np.spacing(np.float32(1000))).astype(np.float32)[:, None]
    fitted = RandomForestClassifier(3, random_state=0).fit(values, np.arange(40) % 2)
    np.testing.assert_allclose(Forest.from_sklearn(fitted, 2).predict_proba(values), fitted.predict_proba(values))


def test_the_default_beats_extra_trees_when_few_markers_matter():
    values, codes = make_classification(2200, 30, n_informative=4, n_redundant=0, n_classes=4, random_state=0)
    values = values.astype(np.float32)
    ours = ClassifierSpec().fit(values[:200], codes[:200], 4, np.random.default_rng(0))
    theirs = ExtraTreesClassifier(random_state=0).fit(values[:200], codes[:200])
    assert (ours.predict_proba(values[200:]).argmax(axis=1) == codes[200:]).mean() > theirs.score(
        values[200:], codes[200:]
    )


def test_identical_cells_with_different_labels_share_their_votes():
    classifier = ClassifierSpec().fit(np.zeros((4, 2), np.float32), np.array([0, 1, 0, 1]), 2, np.random.default_rng(0))
    np.testing.assert_allclose(classifier.predict_proba(np.zeros((1, 2), np.float32)), 0.5, atol=0.01)


def test_logistic_regression_matches_scikit_learns():
    values, codes = make_classification(300, 6, n_informative=4, n_classes=3, random_state=0)
    design, penalty = np.c_[values, np.ones(300)], np.r_[np.ones((6, 3)), np.full((1, 3), 1e-6)]
    ours = linear.linear_votes(values, linear._ridge(design, np.eye(3, dtype=bool)[codes], np.ones(300), penalty))
    assert ours == pytest.approx(LogisticRegression().fit(values, codes).predict_proba(values), abs=0.02)
