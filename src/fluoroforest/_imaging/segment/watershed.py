"""Finding nuclei without a trained model, and growing them into cells.

Every step looks only a few diameters around a pixel, so that tiles agree with the whole image.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import fft, ndimage
from skimage.segmentation import watershed

from .filters import flood, gaussian, nearest, running

_SIGMAS = np.geomspace(0.8, 24, 60)
_DIAMETER_PER_SIGMA = 2.9
_FALLBACK_DIAMETER = 16.0
_CREST = 0.85
"""The share of a peak's height above which its surroundings belong to its seed."""
_FAINTEST = 0.12
"""The contrast of a nucleus, relative to the clear ones."""


@dataclass(frozen=True)
class Watershed:
    """Blobs of one size seed a watershed on the stain. Images run from 0 at the background to about 1."""

    diameter: float
    min_contrast: float

    @classmethod
    def fit(cls, patches: Sequence[np.ndarray], diameter: float | None = None) -> Watershed:
        """Settings for a whole image, from patches of its nuclear stain."""
        if diameter is None:
            size = _blob_size([_evened(patch) for patch in patches])
            diameter = _FALLBACK_DIAMETER if size is None else min(size, _widest(cls.fit(patches, size), patches))
        patches = [_evened(patch) for patch in patches]
        blobs = [_blobs(patch, diameter) for patch in patches]
        clear = np.percentile(np.concatenate([blob.ravel() for blob in blobs]), 99.5)
        impulse = np.zeros((4 * int(diameter) + 1,) * 2, np.float32)
        impulse[2 * int(diameter), 2 * int(diameter)] = 1
        noise = np.median([_noise(patch) for patch in patches]) * np.linalg.norm(_blobs(impulse, diameter))
        return cls(float(diameter), float(max(_FAINTEST * clear, 4 * noise, 1e-4)))

    def __call__(self, image: np.ndarray) -> np.ndarray:
        """The nuclei of an image (channel, y, x) whose first channel is the nuclear stain."""
        stain, diameter = _evened(image[0]), self.diameter
        blobs = _blobs(stain, diameter)
        strongest = running(np.maximum, blobs, _odd(0.6 * diameter))
        peaks = (blobs > self.min_contrast) & (blobs == strongest)
        if not peaks.any():
            return np.zeros(peaks.shape, np.int32)
        # Close peaks with hardly a dip between them are one large or long nucleus.
        high = (blobs > self.min_contrast) & (blobs >= _CREST * strongest)
        crests, _ = ndimage.label(high & running(np.maximum, peaks, _odd(0.6 * diameter)), np.ones((3, 3)))
        seeds = _only(crests, np.bincount(crests[peaks], minlength=crests.max() + 1) > 0)
        smooth = gaussian(np.clip(image[0], 0, 2), diameter / 10)
        brightest, darkest = (
            running(np.maximum, smooth, _odd(diameter)),
            running(np.minimum, smooth, _odd(4 * diameter)),
        )
        # Above half the height of the nucleus nearby, or plainly part of a blob where a brighter one outshines it.
        inside = (smooth > (brightest + darkest) / 2) & (smooth - darkest > 3 * self.min_contrast)
        inside |= blobs > np.maximum(self.min_contrast / 2, strongest / 4)
        inside &= running(np.maximum, peaks, _odd(2.4 * diameter))
        nuclei = flood(-blobs, seeds, inside)
        return _only(nuclei, np.bincount(nuclei.ravel()) >= diameter**2 / 7)


def grow(nuclei: np.ndarray, distance: float, membrane: np.ndarray | None = None) -> np.ndarray:
    """Cells that reach up to `distance` beyond their nuclei. They meet halfway, or on the ridge of `membrane`."""
    if not nuclei.any():
        return nuclei
    owners, squares = nearest(nuclei, int(distance))
    within = squares <= int(distance**2 + 1e-9)
    if membrane is None:
        return owners * within
    gap = np.sqrt(squares)
    # The slope keeps an unstained cell from losing its ground to a neighbour.
    relief = gaussian(membrane, 1) + 0.5 * gap / distance
    return watershed(relief * (gap > 0), nuclei, mask=within)


def _only(ids: np.ndarray, kept: np.ndarray) -> np.ndarray:
    return (np.arange(len(kept), dtype=np.int32) * kept).take(ids)


def _evened(stain: np.ndarray) -> np.ndarray:
    """Dim and bright nuclei brought closer together."""
    return np.sqrt(np.clip(stain, 0, 2) + np.float32(0.1))


def _blobs(stain: np.ndarray, diameter: float) -> np.ndarray:
    sigma = diameter / 4.5
    return gaussian(stain, sigma, truncate=3) - gaussian(stain, 1.6 * sigma, truncate=3)


def _widest(first_try: Watershed, patches: Sequence[np.ndarray]) -> float:
    """A limit for the diameter: a clump passes for one larger blob, but is no thicker than the nuclei in it."""
    widths: list[float] = []
    for nuclei in (first_try(patch[None]) for patch in patches):
        depth = np.zeros(nuclei.max() + 1)
        np.maximum.at(depth, nuclei, ndimage.distance_transform_edt(nuclei > 0))
        widths.extend(2 * depth[depth > 0])
    return 1.3 * float(np.median(widths)) if widths else np.inf


def _blob_size(patches: Sequence[np.ndarray]) -> float | None:
    """A diameter, from the finest scale at which a blob detector's energy peaks; None if there is only noise."""
    edges = np.geomspace(1e-4, 20, 400)
    power, noise_power = np.zeros((2, len(edges) - 1))
    for patch in patches:
        ky, kx = (np.pi * np.arange(n) / n for n in patch.shape)
        k2, spectrum = ky[:, None] ** 2 + kx**2, np.square(fft.dctn(patch, norm="ortho"), dtype=float)
        power += np.histogram(k2, edges, weights=spectrum)[0]
        noise_power += np.histogram(k2, edges)[0] * spectrum[k2 >= 0.5 * k2.max()].mean()
    scaled = _SIGMAS[:, None] ** 2 * edges[1:]
    energy, noise = np.stack([power - noise_power, noise_power]) @ (scaled**2 * np.exp(-scaled)).T
    stands_out = energy > noise
    if not stands_out.any():
        return None
    peaks = np.flatnonzero((energy[1:-1] >= energy[2:]) & (energy[1:-1] > energy[:-2]) & stands_out[1:-1]) + 1
    if len(peaks):
        return _DIAMETER_PER_SIGMA * _SIGMAS[peaks[np.argmax(energy[peaks] >= 0.5 * energy[peaks].max())]]
    # Packed nuclei may leave only a shoulder on the slope that larger structures make.
    slope = np.abs(np.gradient(np.log(np.maximum(energy, 1e-12))))
    return _DIAMETER_PER_SIGMA * _SIGMAS[np.argmin(np.where(stands_out, slope, np.inf)[:45])]


def _noise(patch: np.ndarray) -> float:
    """The standard deviation of pixel noise, from second differences, which smooth structure barely reaches."""
    if min(patch.shape) < 3:
        return 0.0
    # Not a median, which is zero for the sparse counts of mass imaging.
    return float(np.diff(np.diff(patch, 2, axis=0), 2, axis=1).std()) / 6


def _odd(size: float) -> int:
    return max(3, 2 * int(size / 2) + 1)
