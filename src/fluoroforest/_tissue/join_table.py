"""Joining another program's table to images: each row to its image, and to its object in the mask."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy.spatial import KDTree

from .._cells import obs
from .._cells.controls import mark_features
from .._cells.matrix import dense
from .._formats.tables.vendors import counts_upward
from .._imaging.objects import find_objects
from .._imaging.slide import Slide
from .._utils import keys
from .._utils.messages import listed, log, named, warn
from .._utils.names import pair_by_name
from .locate import mask_ids

_ID_COLUMNS = (keys.CELL_ID, keys.OBJECT, "object_id", "instance_id", "label")
_PROBED_CELLS, _PROBED_MARKERS = 100, 6
_CLEARLY_BETTER = 0.3


def join_table(table: AnnData, slides: Mapping[str, Slide], labelled: np.ndarray) -> AnnData:
    """`table`, which is changed, with each cell's image, its object in the mask, and positions in pixels."""
    obs.check_unique_cells(table)
    table, images = _rows_with_images(table, list(slides), labelled)
    given, is_upward = obs.positions_or_nan(table).copy(), _counts_upward(table)
    microns = obs.in_microns(table)
    columns = dict.fromkeys([table.uns.get(keys.LINK, {}).get("instance_key"), *_ID_COLUMNS])
    ids = table.obs[[name for name in columns if name in table.obs]].assign(obs_names=table.obs_names)
    xy, scale, found = given.copy(), np.ones(table.n_obs), np.zeros(table.n_obs, np.int64)
    for name, rows in pd.Series(images).groupby(images, observed=True).indices.items():
        slide = slides[name]
        if is_upward:
            xy[rows] = given[rows] = _upright(slide, table, rows, given[rows])
        if slide.mask is None:
            in_microns = microns[rows].any() or _fits_as_microns(slide, table, rows, given[rows])
            scale[rows] = _scale_without_mask(slide, given[rows], in_microns)
            xy[rows] *= scale[rows, None]
        else:
            found[rows], xy[rows], scale[rows] = _join(slide, ids.iloc[rows], given[rows], microns[rows].any())
    has_mask = np.array([slides[name].mask is not None for name in images.categories])[images.codes]
    if (lost := has_mask & (found == 0)).any():
        warn(f"{lost.sum():,} cells have no object in the mask, and so no outline: {listed(table.obs_names[lost], 5)}.")

    table.obs[keys.OBJECT] = _object_ids(found, images, slides)
    table.obs[keys.IMAGE] = images
    table.obs = table.obs.drop(columns=[keys.SLIDE, keys.REGION], errors="ignore")
    for name, values in ((keys.SAMPLE, images), (keys.CELL_ID, table.obs[keys.OBJECT])):
        if name not in table.obs:
            table.obs[name] = values
    table.obsm[keys.SPATIAL] = xy
    table.uns.pop(keys.IMAGE_SHAPES, None)
    table.obs[keys.SPATIAL_UNIT] = pd.Categorical.from_codes(np.zeros(table.n_obs, np.int8), [keys.PIXELS])
    if keys.AREA in table.obs and table.obs[keys.AREA].dtype.kind in "iuf" and microns.any():
        table.obs[keys.AREA] = table.obs[keys.AREA] * np.where(microns, scale**2, 1)
    if keys.FEATURE not in table.var:
        mark_features(table)
    return table


def _rows_with_images(table: AnnData, names: list[str], labelled: np.ndarray) -> tuple[AnnData, pd.Categorical]:
    column = obs.image_column(table)
    given = obs.groups(table, column, "table") if column else obs.samples(table)
    pairs = pair_by_name(names, list(given.categories))
    # The samples of one image may be the cores of a microarray.
    if len(names) == 1 and (len(given.categories) == 1 or (column == keys.SAMPLE and not pairs)):
        return table, pd.Categorical.from_codes(np.zeros(table.n_obs, np.int8), names)
    spare = [name for name in given.categories if name not in pairs.values()]
    if not pairs or (spare and len(pairs) < len(names)):
        raise ValueError(
            f"It is not clear which cells belong to which image. Images without cells: "
            f"{listed([name for name in names if name not in pairs])}. The table's other images: "
            f"{listed(spare if column else [])}. Give images={{name in the table's obs['image']: path}}."
        )
    images = given.set_categories(list(pairs.values())).rename_categories(list(pairs))
    if not spare:
        return table, images
    kept = images.codes >= 0
    if labelled[~kept].any():
        raise ValueError(
            f"The table has labelled cells in images that were not given: {listed(spare)}. "
            "Give those images too, or a table of only the cells that you mean."
        )
    warn(f"{(~kept).sum():,} cells are left out, since their images were not given: {listed(spare)}.")
    return table[kept].copy(), images[kept]


def _counts_upward(table: AnnData) -> bool:
    """Whether y was read from a column that counts from the bottom, and has not been laid on an image since."""
    account = table.uns.get(keys.COLUMNS)
    if not isinstance(account, pd.DataFrame) or keys.OBJECT in table.obs:
        return False
    return counts_upward(list(account["column"][account["used_as"] == "y"]))


def _upright(slide: Slide, table: AnnData, rows: np.ndarray, xy: np.ndarray) -> np.ndarray:
    """Positions in pixels with y counted from the top, unless the values show that it already is."""
    turned = np.column_stack([xy[:, 0], slide.shape[0] - 1 - xy[:, 1]])
    if _agreement(slide, table, rows, xy) > max(_agreement(slide, table, rows, turned), 0) + _CLEARLY_BETTER:
        return xy
    log.info("%s: the table's y counts from the bottom of the image, and was turned to count from the top.", slide.name)
    return turned


def _fits_as_microns(slide: Slide, table: AnnData, rows: np.ndarray, xy: np.ndarray) -> bool:
    """Plain tables often do not state their unit. It is µm if their values follow the image far better that way."""
    if slide.pixel_size in (None, 1):
        return False
    as_microns, as_pixels = (_agreement(slide, table, rows, xy * scale) for scale in (_per_micron(slide), 1))
    if fits := as_microns > max(as_pixels, 0) + _CLEARLY_BETTER:
        log.info("%s: the table's positions fit the image as µm, and were converted to pixels.", slide.name)
    return fits


def _agreement(slide: Slide, table: AnnData, rows: np.ndarray, xy: np.ndarray) -> float:
    """The rank correlation of some cells' values with the pixels at their positions; 0 if that cannot be told."""
    placed = np.flatnonzero(np.isfinite(xy).all(axis=1))
    if table.X is None or len(placed) < _PROBED_CELLS / 4:
        return 0.0
    probed = np.random.default_rng(0).choice(placed, min(len(placed), _PROBED_CELLS), replace=False)
    values = pd.DataFrame(dense(table.X[rows[probed]]), columns=table.var_names)
    usable = table.var_names.isin(slide.channels) & ~table.var_names.duplicated() & (values.nunique() > 10).to_numpy()
    if not usable.any():
        return 0.0
    values = values.loc[:, usable].iloc[:, :_PROBED_MARKERS]
    windows = [(slice(y - 2, y + 3), slice(x - 2, x + 3)) for x, y in xy[probed].astype(int).tolist()]
    seen = {name: [slide.read(*w, [slide.channels.index(name)]).mean() for w in windows] for name in values}
    with np.errstate(all="ignore"):
        return float(values.rank().corrwith(pd.DataFrame(seen).rank()).fillna(0).mean())


def _scale_without_mask(slide: Slide, xy: np.ndarray, microns: bool) -> float:
    if np.isnan(xy).all():
        raise ValueError(
            f"The table has no positions, so its cells cannot be found in the image. Give {named('masks')} too."
        )
    scale = _per_micron(slide) if microns else 1.0
    outside = ((xy * scale < -1) | (xy * scale > np.add(slide.shape[::-1], 1))).any(axis=1)
    if outside.mean() > 0.01:
        raise ValueError(
            f"{outside.sum():,} of the table's {len(xy):,} cells lie outside the image {slide.name!r}, of "
            f"{slide.shape[1]:,} × {slide.shape[0]:,} pixels. "
            f"Check that it is their image, and its {named('pixel_size')}."
        )
    return scale


def _per_micron(slide: Slide) -> float:
    if not slide.pixel_size:
        raise ValueError(
            f"The table's positions are in µm, but the image {slide.name!r} does not say how large its pixels are. "
            f"Give {named('pixel_size')}, in µm."
        )
    return 1 / slide.pixel_size


def _join(slide: Slide, given_ids: pd.DataFrame, xy: np.ndarray, microns: bool) -> tuple[np.ndarray, np.ndarray, float]:
    """The mask id and the position in pixels of each row, and the pixels in the table's unit of length."""
    objects = find_objects(slide.mask)
    placed = not np.isnan(xy).all()
    for _, given in given_ids.items():
        ids = mask_ids(slide, given)
        ids[~np.isin(ids, objects.index)] = 0
        hits = ids[ids > 0]
        if len(hits) < 0.5 * min(len(ids), len(objects)) or not len(hits) or len(np.unique(hits)) < len(hits):
            continue
        centres = objects.reindex(ids)[["x", "y"]].to_numpy()
        # Row numbers look just like ids, so positions must bear them out. Without any, every id must be there.
        fit = _fit(xy, centres, objects, ids) if placed else (xy, 1.0) if ids.all() else None
        if fit is not None:
            log.info("%s: %s cells joined to the mask by id.", slide.name, f"{len(hits):,}")
            return ids, np.where(np.isnan(centres), fit[0], centres), fit[1]
    if not placed:
        raise ValueError(
            f"The table has no positions, and its ids are not all in the mask of {slide.name!r}. "
            "Put each cell's id in the mask in obs['cell_id'], or its x and y in obsm['spatial']."
        )
    # Plain tables often do not state their unit.
    scales = [_per_micron(slide)] if microns else [1.0, *([1 / slide.pixel_size] if slide.pixel_size else [])]
    (ids, n_close), scale = max(((_nearest(xy * s, objects), s) for s in scales), key=lambda tried: tried[0][1])
    if n_close < max(1, 0.5 * min(len(xy), len(objects))):
        raise ValueError(
            f"The table's cells do not fit the mask of {slide.name!r}: their ids differ, and only {n_close:,} of "
            f"{len(xy):,} lie at the centre of one of its {len(objects):,} objects. Check that both come from one "
            f"segmentation, and the {named('pixel_size')}. "
            f"Without {named('masks')}, the cells are placed by position alone."
        )
    log.info("%s: %s cells joined to the mask by position.", slide.name, f"{np.count_nonzero(ids):,}")
    return ids, xy * scale, scale


def _fit(
    xy: np.ndarray, centres: np.ndarray, objects: pd.DataFrame, ids: np.ndarray
) -> tuple[np.ndarray, float] | None:
    """The positions, scaled and shifted onto the objects with their ids, and that scale; None if they do not fit."""
    both = np.isfinite(xy + centres).all(axis=1)
    if not both.any():
        return None
    centres, radius = centres[both], _radii(objects)[objects.index.get_indexer(ids[both])]
    spread = xy[both].var(axis=0).sum()
    scale = np.sqrt(centres.var(axis=0).sum() / spread) if spread else 1.0
    for moved in (xy * scale, xy[:, ::-1] * scale):  # some tables call the row x
        moved += np.median(centres - moved[both], axis=0)
        if np.mean(np.hypot(*(moved[both] - centres).T) <= radius) >= 0.9:
            return moved, scale
    return None


def _nearest(xy: np.ndarray, objects: pd.DataFrame) -> tuple[np.ndarray, int]:
    """The object at each position, given to the nearest row only, and how many rows are close to their centre."""
    ids, rows = np.zeros(len(xy), np.int64), np.flatnonzero(np.isfinite(xy).all(axis=1))
    if objects.empty:
        return ids, 0
    distance, nearest = KDTree(objects[["x", "y"]].to_numpy()).query(xy[rows])
    offset = distance / _radii(objects)[nearest]
    order = np.argsort(offset, kind="stable")
    best = order[np.unique(nearest[order], return_index=True)[1]]
    best = best[offset[best] <= 1]
    ids[rows[best]] = objects.index[nearest[best]]
    return ids, int((offset[best] <= 0.5).sum())


def _radii(objects: pd.DataFrame) -> np.ndarray:
    return np.maximum(np.sqrt(objects["area"].to_numpy() / np.pi), 2)


def _object_ids(found: np.ndarray, images: pd.Categorical, slides: Mapping[str, Slide]) -> np.ndarray:
    """Each row's id in its element. SpatialData wants them distinct, so rows with none get negative numbers."""
    ids = np.where(found > 0, found, -np.cumsum(found == 0))
    own = {name: pd.Index(slides[name].object_ids) for name in images.categories if slides[name].object_ids is not None}
    if any(index.dtype.kind not in "iu" for index in own.values()):
        ids = ids.astype(str).astype(object)
    for name, index in own.items():
        rows = (images == name) & (found > 0)
        ids[rows] = (index.astype(str) if ids.dtype == object else index)[found[rows] - 1]
    return ids
