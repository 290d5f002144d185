"""Small images, masks and QuPath exports for tests."""

import json
import uuid

import numpy as np
import shapely
import tifffile

from fluoroforest._tissue.locate import open_slides

NAMES = ["DAPI", "CD3", "CD8", "PanCK", "CD68"]
SHAPE = (70, 90)


def pixels(seed=0, dtype=np.uint16, shape=SHAPE):
    return np.random.default_rng(seed).integers(1, 250, (len(NAMES), *shape)).astype(dtype)


def cell_mask(dtype=np.uint16):
    """Twelve rectangles of different sizes, on an uneven grid."""
    mask = np.zeros(SHAPE, dtype)
    for i in range(12):
        top, left = 4 + i // 4 * 22 + i % 3, 3 + i % 4 * 22 + i % 2
        mask[top : top + 9 + i % 4, left : left + 10 + i % 3] = i + 1
    return mask


def means(image, mask):
    return np.array([image[:, mask == i].mean(axis=1) for i in np.unique(mask[mask > 0])])


def centres(mask):
    return np.array([np.argwhere(mask == i).mean(axis=0)[::-1] for i in np.unique(mask[mask > 0])])


def boxes(mask):
    found = [np.argwhere(mask == i) for i in np.unique(mask[mask > 0])]
    return [shapely.box(*at.min(axis=0)[::-1], *(at.max(axis=0)[::-1] + 1)) for at in found]


def only_slide(data):
    (slide,) = open_slides(data).values()
    return slide


def write(path, array, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    tifffile.imwrite(path, array, **{"photometric": "minisblack", **options})
    return path


def write_ome(path, image, names=NAMES, **options):
    metadata = {"axes": "CYX", "Channel": {"Name": list(names)}, "PhysicalSizeX": 0.5}
    return write(path, image, ome=True, metadata=metadata, **options)


def write_qptiff(path, image):
    """Channels, a thumbnail, then the next level, with 0.5 µm pixels."""

    def page(file, plane, kind, more="", **options):
        root = "PerkinElmer-QPI-ImageDescription"
        text = f'<?xml version="1.0" encoding="utf-16"?>\r\n<{root}><ImageType>{kind}</ImageType>{more}</{root}>'
        options |= {"software": "PerkinElmer-QPI", "resolution": (20_000, 20_000), "resolutionunit": "CENTIMETER"}
        file.write(plane, description=text, metadata=None, **options)

    with tifffile.TiffWriter(path) as file:
        for plane, name in zip(image, NAMES, strict=True):
            names = f"<Name>Cy5</Name><Biomarker>{name}</Biomarker>"
            page(file, plane, "FullResolution", names, tile=(32, 32), compression="lzw")
        page(file, np.zeros((8, 9, 3), np.uint8), "Thumbnail")
        for plane in image:
            page(file, plane[::2, ::2], "ReducedResolution", tile=(32, 32))
    return path


def write_geojson(path, mask):
    """The cells of a mask, with nuclei, after an annotation. Returns their ids."""

    def feature(number, shape, kind):
        geometry = shapely.geometry.mapping(shape)
        name = str(uuid.UUID(int=number * 7919))
        return {"type": "Feature", "id": name, "geometry": geometry, "properties": {"objectType": kind}}

    cells = [
        feature(i, box, "cell") | {"nucleusGeometry": shapely.geometry.mapping(box.buffer(-2))}
        for i, box in enumerate(boxes(mask), 1)
    ]
    region = feature(999, shapely.box(0, 0, 90, 70), "annotation")
    path.write_text(json.dumps({"type": "FeatureCollection", "features": [region, *cells]}))
    return [cell["id"] for cell in cells]
