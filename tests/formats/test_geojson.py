import json
import zipfile

import numpy as np
import pytest
from shapely import box
from shapely.geometry import mapping

import fluoroforest as ff


def square(kind, x, side=6, **geometry):
    properties = {"objectType": kind, "measurements": {"Cell: CD3 mean": x + 0.5}}
    return {"type": "Feature", "geometry": mapping(box(x, 0, x + side, side)) | geometry, "properties": properties}


def saved(tmp_path, features):
    (tmp_path / "s.geojson").write_text(json.dumps(features))
    return tmp_path / "s.geojson"


def test_detections_beside_cells_are_cells_and_those_inside_are_not(tmp_path):
    path = saved(tmp_path, [square("cell", 0), square("detection", 2, 2), square("detection", 10)])
    np.testing.assert_array_equal(ff.io.read_table(path).X, [[0.5], [10.5]])


def test_a_zip_is_told_by_what_it_holds(tmp_path):
    with zipfile.ZipFile(tmp_path / "slide.zip", "w") as archive:
        archive.writestr("slide.geojson", json.dumps([square("cell", 0), square("cell", 10)]))
    for path in (tmp_path, tmp_path / "slide.zip"):
        assert list(ff.io.read_table(path).obs_names) == ["slide_1", "slide_2"]


def test_cells_of_several_planes_are_not_laid_over_each_other(tmp_path):
    upper = square("cell", 0, plane={"c": -1, "z": 1, "t": 0})
    assert ff.io.read_table(saved(tmp_path, [upper])).n_obs == 1
    with pytest.raises(ValueError, match="2 Z planes"):
        ff.io.read_table(saved(tmp_path, [square("cell", 0), upper]))


@pytest.mark.parametrize("form", ["geojson", "x\ty\tname\tcolor\t", "x\ty\tclass\tname\tcolor"])
def test_points_without_a_class_are_labelled_by_their_name(tmp_path, form):
    table = ff.io.read_table(saved(tmp_path, [square("cell", x) for x in (0, 20, 40)]))
    points = {"Treg": 3.5, "B": 43.5}
    if form == "geojson":
        geometries = {name: {"type": "MultiPoint", "coordinates": [[x, 3.5]]} for name, x in points.items()}
        features = [
            {"type": "Feature", "geometry": geometry, "properties": {"objectType": "annotation", "name": name}}
            for name, geometry in geometries.items()
        ]
        path = saved(tmp_path, features)
    else:
        blank = "\t" * ("class" in form)
        path = tmp_path / "points.tsv"
        path.write_text("\n".join([form, *(f"{x}\t3.5\t{blank}{name}\t-65536" for name, x in points.items())]))
    ff.pp.add_labels(table, path)
    assert table.obs["ff_label"].dropna().to_dict() == {"s_1": "Treg", "s_3": "B"}
