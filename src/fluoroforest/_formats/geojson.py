"""Reading the objects in QuPath's GeoJSON."""

import json
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import shapely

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
    """Whether the name of a file says that it holds GeoJSON."""
    return _text.suffix(path) in (".geojson", ".json")


def read_objects(path: str | os.PathLike[str]) -> list[Object]:
    """Every object of a file, in order, children after their parent."""
    text = _text.read_text(path)
    try:
        return [_object(feature) for feature in _features(json.loads(text))]
    except RecursionError:
        raise ValueError(f"{path} is nested too deeply to be GeoJSON. Export it again from QuPath.") from None
    except (ValueError, KeyError, TypeError, AttributeError, IndexError, shapely.errors.ShapelyError) as error:
        raise ValueError(f"{path} is not valid GeoJSON ({error!s:.200}). Export it again from QuPath.") from error


def cells(objects: list[Object]) -> list[Object]:
    """The objects that are cells. Where there are cell objects, plain detections are spots inside them."""
    kind = "cell" if any(found.kind == "cell" for found in objects) else "detection"
    return [found for found in objects if found.kind == kind]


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
    return Object(
        id=None if given_id is None or given_id in _OLD_KINDS else str(given_id),
        kind={"tma_core": "tmaCore"}.get(kind, kind),
        name=properties.get("name"),
        classification=_class_name(properties.get("classification")),
        geometry=_geometry(feature["geometry"]),
        nucleus=_geometry(nucleus) if nucleus else None,
        measurements=dict(measurements),
        metadata=found if isinstance(found := properties.get("metadata"), dict) else {},
    )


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
