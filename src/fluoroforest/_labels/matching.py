"""Finding the cell that a label is for: by its id, or by its position."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd
from anndata import AnnData

from .._cells import obs
from .._cells.table import Data
from .._formats.tables.column_names import image_name
from .._imaging.slide import Slide
from .._tissue.locate import locate_cells, open_slides
from .._utils import keys
from .._utils.messages import listed, named
from .._utils.names import pair_by_name


@dataclass
class CellMatcher:
    """A table, and the ways to look its cells up. A cell that is not found is row -1."""

    data: Data
    table: AnnData
    table_key: str | None = None
    pixel_size: float | None = None
    max_distance: float | None = None

    def by_id(self, entries: pd.DataFrame) -> np.ndarray:
        """Rows by ``obs_names``, then by image and id, then by a bare id that only one cell has."""
        ids = pd.Index(entries["id"], dtype=object)
        hits = np.flatnonzero(self.table.obs_names.isin(ids.dropna()))  # spares a hash table of millions of names
        rows = np.append(hits, -1)[self.table.obs_names[hits].astype(object).get_indexer(ids)]
        counts = np.asarray(ids.astype(str).str.fullmatch(r"\d+"))  # mere numbers repeat from image to image
        for at, within in self._groups(entries):
            if within is not None:
                rows[at[counts[at] & ~np.isin(rows[at], within)]] = -1
                at = at[(rows[at] < 0) | counts[at]]
                rows[at] = np.where((own := self._with_id(ids[at], within)) >= 0, own, rows[at])
                at = at[~counts[at]]
            elif entries[["image", "sample"]].iloc[at[0]].notna().any() and not self._is_one_piece(entries):
                rows[at[counts[at]]] = -1
                at = at[~counts[at]]
            if len(at := at[rows[at] < 0]):
                rows[at] = self._with_id(ids[at], np.arange(self.table.n_obs))
        return rows

    def shared_ids(self, ids: pd.Series) -> list[str]:
        """Those of `ids` that several cells have."""
        return [] if self._ids is None else list(ids[ids.isin(self._ids[self._ids.duplicated()])].dropna().unique())

    def misplaced(self, entries: pd.DataFrame, rows: np.ndarray) -> np.ndarray:
        """Which entries lie away from the cell with their id, as they do after a new segmentation."""
        wrong = np.zeros(len(entries), dtype=bool)
        if keys.SPATIAL not in self.table.obsm:
            return wrong
        reused = ~entries["id"].astype(str).str.contains(r"[0-9a-f]{8}-[0-9a-f]{4}-").to_numpy(bool)
        checked = np.flatnonzero((rows >= 0) & reused & entries["x"].notna().to_numpy())
        for code in np.unique(codes := self._frames.codes[rows[checked]]):
            at, within = checked[codes == code], np.flatnonzero(self._frames.codes == code)
            given, here = entries[["x", "y"]].to_numpy(float)[at], self._xy[rows[at]]
            tolerance = 0.3 * self._spacing(within)
            off = np.linalg.norm(given - here, axis=1) > tolerance
            if off.any() and not _same_up_to_scale(given, here, tolerance):
                wrong[at] = off
        return wrong

    def by_position(self, entries: pd.DataFrame, source: str, doubt: bool) -> np.ndarray:
        """The cell under each point, or else clearly nearest. With `doubt`, points must fit better than chance."""
        rows = np.full(len(entries), -1)
        ranks = []
        groups = self._groups(entries)
        places = entries["image"].where(entries["image"].notna(), entries["sample"])
        if self._places and places.notna().all() and len(places) and all(within is None for _, within in groups):
            raise ValueError(
                f"The positions in {source} are in {listed(places.unique())}, but the table has "
                f"{listed(self._places)}. Say which of these is meant with {named('sample')}."
            )
        for at, within in groups:
            if within is None:
                within = self._only_place(entries.iloc[at], source)
            within = within[np.isfinite(self._xy[within]).all(axis=1)]
            at = at[np.isfinite(entries[["x", "y"]].to_numpy(float)[at]).all(axis=1)]
            if len(within) and len(at):
                points = self._in_table_unit(entries.iloc[at], within, source)
                rows[at], rank = self._place(points, within)
                ranks.append(rank)
        rank = np.concatenate(ranks) if ranks else np.empty(0)
        lucky = doubt and len(rank) >= 3 and rank.mean() > np.clip(0.5 - 0.72 / np.sqrt(len(rank)), 0.2, 0.4)
        if len(rank) and (lucky or (rows >= 0).sum() < 0.3 * len(rank)):
            raise ValueError(
                f"The positions in {source} fit the cells no better than chance. They may be in µm where the table is "
                "in pixels, or the reverse, or from another sample. "
                f"Say which with {named('unit')}, {named('pixel_size')} and {named('sample')}."
            )
        return rows

    def _place(self, points: np.ndarray, within: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The row for each point, and the share of random points around it that are nearer to a cell's centre."""
        from scipy.spatial import KDTree

        tree, spacing = KDTree(self._xy[within], balanced_tree=False), self._spacing(within)
        distance, nearest = tree.query(points, k=2)
        some = slice(None, None, len(points) // 500 + 1)
        around = points[some, None] + np.random.default_rng(0).normal(0, 2 * spacing, (len(points[some]), 32, 2))
        chance = tree.query(around)[0]  # those that fall off the tissue would make any point look good
        rank = ((chance < distance[some, :1]).sum(axis=1) + 0.5) / ((chance <= spacing).sum(axis=1) + 1)
        rank[distance[some, 0] > spacing] = 0.5
        clear = (distance[:, 0] <= (self.max_distance or 0.6 * spacing)) & (distance[:, 1] > 1.15 * distance[:, 0])
        rows = np.where(clear, within[nearest[:, 0]], -1)
        slide = self._slide(within)
        if slide is not None and slide.mask is not None and self._located is not None:
            from .._imaging.objects import ids_at

            mask_ids = self._located["mask_id"].to_numpy()[within]
            scale = self._pixel_size(within) if obs.in_microns(self.table)[within[0]] else 1
            if scale and mask_ids.any():
                under = ids_at(slide.mask, *(points / scale).T)
                owner = pd.Series(within, index=mask_ids)[~pd.Index(mask_ids).duplicated()]
                rows = np.where(under > 0, owner.reindex(under, fill_value=-1), rows)
        return rows, np.resize(rank, len(points))

    def _in_table_unit(self, entries: pd.DataFrame, within: np.ndarray, source: str) -> np.ndarray:
        points, microns = entries[["x", "y"]].to_numpy(float, copy=True), obs.in_microns(self.table)[within[0]]
        other = entries["unit"].isin([keys.PIXELS if microns else keys.MICRONS]).to_numpy()
        if other.any():
            if size := self._pixel_size(within):
                points[other] *= size if microns else 1 / size
            elif keys.SPATIAL_UNIT in self.table.obs:
                theirs, ours = ("pixels", "µm") if microns else ("µm", "pixels")
                raise ValueError(
                    f"The positions in {source} are in {theirs}, and the table's are in {ours}. "
                    f"Give {named('pixel_size')}, in µm per pixel."
                )
        return points

    def _groups(self, entries: pd.DataFrame) -> list[tuple[np.ndarray, np.ndarray | None]]:
        """The entries of each image or sample, with the rows of its cells; None if the table has no such."""
        places = entries[["image", "sample"]].fillna("").astype(str)
        if len(places) and (places == "").all(axis=None):  # spares grouping every cell
            return [(np.arange(len(places)), None)]
        images = pair_by_name([image_name(name) for name in places["image"].unique() if name], list(self._places))
        found = []
        for (image, sample), at in places.groupby(["image", "sample"]).indices.items():
            names = (f"{image_name(image)}_{sample}", image, images.get(image_name(image)), sample, image_name(sample))
            found.append((at, next((self._places[name] for name in names if name in self._places), None)))
        return found

    def _is_one_piece(self, entries: pd.DataFrame) -> bool:
        return not self._places and len(entries[["image", "sample"]].drop_duplicates()) == 1

    def _only_place(self, entries: pd.DataFrame, source: str) -> np.ndarray:
        """The cells meant by points that name no sample, or one that the table lacks."""
        if entries[["image", "sample"]].notna().any(axis=None) and self._places:
            return np.empty(0, dtype=int)
        if len(self._frames.categories) == 1:
            return np.arange(self.table.n_obs)
        pairs = pair_by_name(list(self._frames.categories), [Path(source).stem])
        if not pairs:
            choices = listed(self._frames.categories)
            raise ValueError(
                f"{source} does not say which sample its positions are in. Give {named('sample')}: {choices}."
            )
        return np.flatnonzero(self._frames == next(iter(pairs)))

    def _with_id(self, ids: pd.Index, within: np.ndarray) -> np.ndarray:
        if self._ids is None or not len(ids):
            return np.full(len(ids), -1)
        unique = ~(known := self._ids[within]).duplicated(keep=False) & known.notna()
        return np.append(within[unique], -1)[known[unique].get_indexer(ids)]

    def _spacing(self, within: np.ndarray) -> float:
        """The usual distance from a cell to its nearest neighbour."""
        from scipy.spatial import KDTree

        xy = self._xy[within][np.isfinite(self._xy[within]).all(axis=1)]
        if len(xy) < 2:
            return 10.0
        distances = KDTree(xy, balanced_tree=False).query(xy[:: len(xy) // 2000 + 1], k=2)[0][:, 1]
        return float(np.median(distances)) or 1.0

    def _slide(self, within: np.ndarray) -> Slide | None:
        return None if self._located is None else self._slides.get(self._located["image"].iloc[within[0]])

    def _pixel_size(self, within: np.ndarray) -> float | None:
        return self.pixel_size or getattr(self._slide(within), "pixel_size", None)

    @cached_property
    def _ids(self) -> pd.Index | None:
        if keys.CELL_ID not in self.table.obs:
            return None
        ids = self.table.obs[keys.CELL_ID]
        whole = ids.dtype.kind == "f" and (ids.dropna() % 1 == 0).all()
        return pd.Index((ids.astype("Int64") if whole else ids).astype(str).where(ids.notna()), dtype=object)

    @cached_property
    def _places(self) -> dict[str, np.ndarray]:
        found: dict[str, np.ndarray] = {}
        for key in (keys.SAMPLE, keys.IMAGE):
            if key in self.table.obs:
                names = pd.Series(obs.as_names(self.table.obs[key]))
                found |= names.groupby(names, observed=True).indices
        return found

    @cached_property
    def _frames(self) -> pd.Categorical:
        return obs.frames(self.table)

    @cached_property
    def _slides(self) -> dict[str, Slide]:
        try:
            return open_slides(self.data, self.table_key)
        except FileNotFoundError:  # the cells' centres will do
            return {}

    @cached_property
    def _located(self) -> pd.DataFrame | None:
        return locate_cells(self.data, self.table_key, self._slides) if self._slides else None

    @cached_property
    def _xy(self) -> np.ndarray:
        if keys.SPATIAL_UNIT not in self.table.obs and self._located is not None:
            return self._located[["x", "y"]].to_numpy()
        return obs.positions(self.table)


def _same_up_to_scale(given: np.ndarray, here: np.ndarray, tolerance: float) -> bool:
    """Whether two sets of positions differ only by their unit or, given enough of them, by any affine map."""
    if len(given) < 2 or not np.isfinite(here).all() or not given.any():
        return False
    if len(given) < 8:
        fitted = given * (given * here).sum() / (given * given).sum()
    else:
        design = np.column_stack([given, np.ones(len(given))])
        fitted = design @ np.linalg.lstsq(design, here)[0]
    return bool(np.linalg.norm(fitted - here, axis=1).max() <= tolerance / 2)
