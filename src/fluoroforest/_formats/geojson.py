"""Reading the objects in QuPath's GeoJSON."""

import json
import os
import zipfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import shapely

from .._utils.messages import log
from . import text as _text

# Before version 0.4, the id of a feature named its kind.
_OLD_KINDS = {
    "PathCellObject": "cell",
    "PathDetectionObject": "detection",
    "PathAnnotationObject": "annotation",
    "PathTileObject": "tile",
    "TMACoreObject": "tmaCore",
    "PathRootObject": "root",
}


@dataclass(frozen=True, slots=True)
class Object:
    """One QuPath object. Its geometries are shapely's, in pixels from the top left corner of the image."""

    id: str | None
    kind: str
    """cell, detection, annotation, tile or tmaCore."""
    name: str | None
    classification: str | None
    geometry: Any
    nucleus: Any | None
    measurements: dict[str, Any]
    """Numbers, or ``"NaN"``."""
    metadata: dict[str, Any]


def is_geojson(path: Path) -> bool:
    """Whether the name of a file, or of the one in a zip, says that it holds GeoJSON."""
    names = [path]
    if path.suffix.lower() == ".zip" and zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            names = list(map(Path, _text.members(archive)))
    return len(names) == 1 and _text.suffix(names[0]) in (".geojson", ".json")


def read_objects(path: str | os.PathLike[str]) -> list[Object]:
    """Every object of a file, in order, children after their parent."""
    text = _text.read_text(path)
    try:
        features = _features(json.loads(text))
        objects = list(map(_object, features))
        planes = {_plane(f) for f, found in zip(features, objects, strict=True) if found.kind in ("cell", "detection")}
    except RecursionError:
        raise ValueError(f"{path} is nested too deeply to be GeoJSON. Export it again from QuPath.") from None
    except (ValueError, KeyError, TypeError, AttributeError, IndexError, shapely.errors.ShapelyError) as error:
        raise ValueError(f"{path} is not valid GeoJSON ({error!s:.200}). Export it again from QuPath.") from error
    if len(planes) > 1:
        raise ValueError(
            f"{path} has cells in {len(planes)} Z planes or time points, which would be laid over each other. "
            "Export each plane to a file of its own."
        )
    return objects


def cells(objects: list[Object]) -> list[Object]:
    """The cell objects, and the plain detections that are not spots or nuclei inside one."""
    whole, plain = ([found for found in objects if found.kind == kind] for kind in ("cell", "detection"))
    if not (whole and plain):
        return whole or plain
    outlines = shapely.STRtree([found.geometry for found in whole])
    inside = outlines.query(shapely.points(centroids(plain)), "intersects")[0]
    parts = {id(plain[i]) for i in inside} | {id(p) for p in plain if str(p.classification).startswith("Subcellular")}
    if parts:
        log.info("Left out %s detections that lie inside cells.", f"{len(parts):,}")
    return [found for found in objects if found.kind in ("cell", "detection") and id(found) not in parts]


def cell_ids(objects: list[Object]) -> list[str]:
    """The id of each object; their numbers from 1 if the file gives none."""
    return [found.id or str(number) for number, found in enumerate(objects, 1)]


def centroids(objects: list[Object]) -> np.ndarray:
    """The x and y of each object."""
    centres = shapely.centroid(np.array([found.geometry for found in objects], dtype=object))
    return shapely.bounds(centres).reshape(-1, 4)[:, :2]


def _features(node: Any) -> list[dict[str, Any]]:
    if isinstance(node, list):
        return [feature for item in node for feature in _features(item)]
    if node["type"] == "FeatureCollection":
        return _features(node["features"])
    if node["type"] != "Feature":
        return [{"geometry": node}]
    children = (node.get("properties") or {}).get("childObjects")
    return ([node] if node.get("geometry") else []) + (_features(children) if children else [])


def _object(feature: dict[str, Any]) -> Object:
    properties = feature.get("properties") or {}
    given_id = feature.get("id")
    kind = properties.get("objectType") or properties.get("object_type") or _OLD_KINDS.get(str(given_id), "detection")
    measurements = properties.get("measurements") or {}
    if isinstance(measurements, list):
        measurements = {entry["name"]: entry["value"] for entry in measurements}
    nucleus = feature.get("nucleusGeometry")
    # The points tool names each group of points, and gives it no class unless asked.
    is_points = kind == "annotation" and feature["geometry"]["type"] in ("Point", "MultiPoint")
    return Object(
        id=None if given_id is None or given_id in _OLD_KINDS else str(given_id),
        kind={"tma_core": "tmaCore"}.get(kind, kind),
        name=properties.get("name"),
        classification=_class_name(properties.get("classification") or (is_points and properties.get("name"))),
        geometry=_geometry(feature["geometry"]),
        nucleus=_geometry(nucleus) if nucleus else None,
        measurements=dict(measurements),
        metadata=found if isinstance(found := properties.get("metadata"), dict) else {},
    )


def _plane(feature: dict[str, Any]) -> tuple[int, int]:
    plane = feature["geometry"].get("plane") or (feature.get("properties") or {}).get("plane") or {}
    return plane.get("z", 0), plane.get("t", 0)


def _class_name(classification: Any) -> str | None:
    if isinstance(classification, dict):
        classification = classification.get("name") or classification.get("names")
    if isinstance(classification, list):
        classification = ": ".join(classification)
    return str(classification) if classification else None


def _geometry(geometry: dict[str, Any]) -> Any:
    if geometry["type"] == "Polygon" and len(geometry["coordinates"]) == 1:  # most cells; several times quicker
        return shapely.polygons(np.array(geometry["coordinates"][0], dtype=float))
    return shapely.geometry.shape(geometry)
