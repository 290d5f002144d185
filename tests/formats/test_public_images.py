import pandas as pd
import pytest
from image_files import only_slide

import fluoroforest as ff


def test_inform_s_own_table_joins_its_mask(public_data):
    folder = public_data / "images" / "inform_vectra"
    (export,) = folder.glob("*.txt")
    joined = ff.io.read_images(folder, masks=folder, table=export)["table"]
    assert list(joined.obs["ff_object"]) == list(pd.read_csv(export, sep="\t")["Cell ID"])


def test_headers_of_other_programs(public_data):
    exports = public_data / "exports"
    (path,) = exports.glob("tiff_headers/imctools*")
    slide = only_slide(ff.io.read_images(path, channels=exports / "cellprofiler" / "panel.csv"))
    assert slide.channels == ["Ag107", "Cytokeratin 5", "Laminin", "YBX1", "H3K27Ac"]
    with pytest.raises(ValueError, match="claims 19 channels"):
        ff.io.read_images(exports / "tiff_headers" / "rename_test.ome.tiff")
