import logging

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from anndata import AnnData
from cell_images import as_sdata, squares
from scipy import sparse

import fluoroforest as ff
from fluoroforest._cells.controls import mark_features

FLAGS = {"a_1": "border", "a_8": "too small", "a_10": "no signal", "a_22": "too large", "a_36": "border"}


@pytest.fixture
def sdata():
    image, mask = squares()
    mask[0:2, 4], mask[55, 58:] = 1, 36
    mask[mask == 8] = 0
    mask[14, 14:16] = 8
    mask[30:50, 30:50] = 22
    image[:2, mask == 10] = 0
    sdata = as_sdata(image, mask, channels=["DAPI", "CD3", "Au"])
    ff.pp.quantify(sdata, extras="shape")
    return sdata


def flags(table):
    return table.obs["ff_qc"].dropna().to_dict()


def test_each_fault_is_named_and_no_cell_is_dropped_or_offered(sdata):
    ff.pp.normalize(sdata)
    ff.pp.qc(sdata)
    assert flags(sdata["table"]) == FLAGS
    assert sdata["table"].n_obs == 33
    ff.tl.sample(sdata, 28, strategy="random")
    assert set(sdata["table"].obs.query("~ff_sampled").index) == set(FLAGS)


def test_running_again_replaces_its_own_flags_only(sdata):
    sdata["table"].obs["ff_qc"] = pd.Series({"a_1": "excluded", "a_2": "fold", "a_3": "too small"})
    ff.pp.qc(sdata, min_area=0, max_area=np.inf, border=False)
    assert flags(sdata["table"]) == {"a_1": "excluded", "a_2": "fold", "a_10": "no signal"}


def test_sizes_are_judged_within_each_sample():
    table = ff.datasets.cells(300)
    table.obs.loc[table.obs["sample"] == "core1", "area"] *= 30
    ff.pp.qc(table)
    assert not flags(table)


@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_matrix, da.from_array])
def test_a_bare_table_is_checked_for_signal(storage):
    table = AnnData(storage(np.array([[0, 0], [np.nan, 0], [-1, 0], [2, 3]])))
    view = table[:3]
    ff.pp.qc(view)
    assert flags(view) == {"0": "no signal", "1": "no signal"}
    assert "ff_qc" not in table.obs
    with pytest.raises(ValueError, match="no areas"):
        ff.pp.qc(table, min_area=3)


def test_controls_and_empty_channels_are_no_features(caplog):
    controls = ["Au", "C", "P", "Ca40", "Na", "Ta", "197Au", "Xe131Di", "80ArAr", "Blank_3", "cyc2-empty", "Au (rim)"]
    controls += ["190BCKG_190BCKG", "120Sn", "BlankCy5", "Sample AF", "totalIon", "chan_39"]
    markers = ["P53", "p63", "C3", "CA9", "S100", "pS6", "Na-K-ATPase", "DAPI", "CD20-Ga", "late", "SNAIL", "AF488"]
    values = np.ones((1000, len(controls) + len(markers) + 1))
    values[:-1, -2] = values[:, -1] = 0
    table = AnnData(values, var=pd.DataFrame(index=[*controls, *markers, "GATA3"]))
    with caplog.at_level(logging.INFO, "fluoroforest"):
        mark_features(table)
    assert list(table.var_names[table.var["ff_feature"]]) == markers
    (line,) = caplog.messages
    assert "Ca40" in line
    assert "empty channels (GATA3)" in line
