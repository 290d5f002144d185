"""The figures of docs/accuracy.md, by the script that made them. One split is noisier than their three."""

import importlib
from pathlib import Path

import pandas as pd
import pytest

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::UserWarning")]


@pytest.fixture
def measure(public_data, monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "benchmarks")
    monkeypatch.setattr("logging.Logger.setLevel", lambda *_: None)  # the script would silence later tests' logs
    accuracy = importlib.import_module("accuracy")

    def means(budgets, **options):
        rows = [accuracy.measure(path, budgets, [0], **options) for path in (public_data / "tables").glob("*.h5ad")]
        return pd.concat(rows).drop(columns="table").groupby("labels").mean()

    return means


def test_300_labels_give_the_headline_accuracy(measure):
    found = measure([300]).loc[300]
    assert found["macro-F1"] > 0.73
    assert found["calibration error"] < 0.05
    assert found["error of the estimate"] < 0.05


def test_a_marker_table_gives_a_head_start(measure, public_data):
    found = measure([0, 100], types=public_data / "types")["macro-F1"]
    assert found[0] > 0.52
    assert found[100] > 0.64
