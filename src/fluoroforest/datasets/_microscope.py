"""Drawing a simulated core: its masks, and an image of each marker."""

import numpy as np
from scipy import ndimage

from .._utils.parallel import kernel, thread_map
from ._architecture import Core
from ._biology import TYPES, Panel, express, stain

_BLUR = 1.0
_PHOTONS = 40
"""In a pixel of the brightest type."""


def photograph(core: Core, panel: Panel, rng: np.random.Generator) -> tuple[np.ndarray, ...]:
    """The image (channel, y, x), the masks of cells and of nuclei, and which markers are on in cell ``id - 1``."""
    shape = (core.side, core.side)
    elongation = np.array([kind.elongation for kind in TYPES.values()])[core.types]
    ellipses = np.column_stack([core.x, core.y, core.radius, np.sqrt(elongation), core.angle])
    warp = np.stack([0.7 * _texture(shape, 2.5, rng) for _ in "xy"])  # no real cell is an ellipse
    mask, depth = _paint(ellipses, warp)
    # Stain follows the true cells, which the mask only approximates: that, and blur, is where spillover comes from.
    ellipses[:, :2] += rng.normal(0, 0.6, (len(ellipses), 2))
    bodies, body_depth = _paint(ellipses, warp)

    nuclear_depth = np.append(0, 0.2 + 2.8 / core.radius).astype(np.float32)
    nuclei = mask * ((depth < nuclear_depth[mask]) & ~_edges(mask))
    membrane = _edges(bodies)
    nucleus = (body_depth < nuclear_depth[bodies]) & ~membrane
    grain = np.exp(0.22 * _texture(shape, 1, rng))
    profiles = [2.4 * nucleus * grain, np.where(nucleus, 0.3, 1.4) * grain, np.where(membrane, 2.9, 0.4) * grain]
    profiles = [profile.astype(np.float32) for profile in profiles]
    section = ndimage.uniform_filter((bodies > 0).astype(np.float32), 15) > 0.05
    glow = section * np.exp(0.3 * _texture(shape, 4, rng))  # autofluorescence, which all channels share

    amounts, is_on = express(panel, core.types, rng)
    amounts = np.vstack([np.zeros((1, len(panel.names)), dtype=np.float32), amounts])
    brightness, background = stain(panel, rng)
    noise = rng.standard_normal(2 * mask.size, dtype=np.float32)  # drawn once; each channel takes its own stretch
    starts = rng.choice(mask.size, len(panel.names), replace=False)
    slopes = rng.normal(0, 0.2, (len(panel.names), 2, 1)) * np.linspace(-1, 1, core.side)
    uneven = np.exp(slopes).astype(np.float32)
    image = np.empty((len(panel.names), *shape), dtype=np.uint16)

    def expose(marker: int) -> None:
        signal = amounts[:, marker].take(bodies) * profiles[panel.compartment[marker]] + background[marker] * glow
        signal = ndimage.gaussian_filter(signal, _BLUR, truncate=2) * np.outer(*uneven[marker])
        photons = _PHOTONS * signal
        photons += np.sqrt(photons + 0.1) * noise[starts[marker] :][: mask.size].reshape(shape)
        image[marker] = np.clip(np.rint(photons) * (brightness[marker] / _PHOTONS), 0, 65535)

    list(thread_map(expose, range(len(panel.names))))
    return image, mask, nuclei, is_on


def _texture(shape: tuple[int, int], scale: float, rng: np.random.Generator) -> np.ndarray:
    field = ndimage.gaussian_filter(rng.standard_normal(shape, dtype=np.float32), scale, truncate=2.5)
    return field / field.std()


def _edges(mask: np.ndarray) -> np.ndarray:
    around = np.pad(mask, 1)
    return (
        (mask != around[2:, 1:-1])
        | (mask != around[:-2, 1:-1])
        | (mask != around[1:-1, 2:])
        | (mask != around[1:-1, :-2])
    )


@kernel
def _paint(ellipses: np.ndarray, warp: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Give each pixel to the ellipse that it lies deepest in. Also say how far out it lies, where 1 is the edge."""
    side = warp.shape[1]
    mask, depth = np.zeros((side, side), np.uint32), np.ones((side, side), np.float32)
    for i in range(len(ellipses)):
        centre_x, centre_y, radius, stretch, angle = ellipses[i]
        reach, cos, sin = radius * stretch + 3, np.cos(angle), np.sin(angle)
        for y in range(max(int(centre_y - reach), 0), min(int(centre_y + reach) + 1, side)):
            for x in range(max(int(centre_x - reach), 0), min(int(centre_x + reach) + 1, side)):
                dx, dy = x - centre_x + warp[0, y, x], y - centre_y + warp[1, y, x]
                distance = (
                    np.sqrt(((dx * cos + dy * sin) / stretch) ** 2 + ((dy * cos - dx * sin) * stretch) ** 2) / radius
                )
                if distance < depth[y, x]:
                    mask[y, x], depth[y, x] = i + 1, distance
    return mask, depth
