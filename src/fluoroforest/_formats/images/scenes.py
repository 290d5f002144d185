"""Which of a file's images are samples, and not photographs of the slide or smaller copies of another."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..._utils.messages import listed, log, warn
from .image_file import ImageFile

NOT_TISSUE = re.compile(r"(thumbnail|macro|label|overview)( image)?", re.IGNORECASE)
_COMPARED_SIDE = 64


def tissue_scenes(scenes: Sequence[ImageFile], titles: Sequence[str]) -> list[ImageFile]:
    """The scenes that have the channels of the largest. Photographs, which may be larger, count only if alone."""
    found = [scene for scene, title in zip(scenes, titles, strict=True) if not NOT_TISSUE.fullmatch(title)] or scenes
    stained = [scene for scene in found if not scene.is_rgb] or found
    main = max(stained, key=lambda scene: np.prod(scene.levels[0].shape) * scene.levels[0].dtype.itemsize)
    kept = [s for s in stained if (s.n_channels, s.channels) == (main.n_channels, main.channels)]
    others = {title: scene in stained for scene, title in zip(scenes, titles, strict=True) if scene not in kept}
    if others:
        say = warn if any(others.values()) else log.info
        say(f"Left out of {main.path}, for having other channels than its largest image: {listed(others)}.")
    return kept


def join_levels(scenes: Sequence[ImageFile]) -> list[ImageFile]:
    """Bio-Formats may save each level of a pyramid as an image of its own."""
    found: list[ImageFile] = []
    for scene in scenes:
        if found and len(scene.levels) == 1 and _is_next_level(found[-1], scene):
            found[-1] = replace(found[-1], levels=[*found[-1].levels, *scene.levels])
        else:
            found.append(scene)
    return found


def _is_next_level(image: ImageFile, scene: ImageFile) -> bool:
    large, small = image.levels[-1], scene.levels[0]
    factor = round(large.shape[2] / small.shape[2])
    if factor < 2 or np.abs(np.divide(large.shape[1:], factor) - small.shape[1:]).max() > 1:
        return False
    if image.pixel_size and not scene.pixel_size:
        return True
    # Another region may happen to be half the size, so the pixels must agree too: as means, or as every so many.
    side = min(_COMPARED_SIDE, *small.shape[1:], *(size // factor for size in large.shape[1:]))
    for share in (0.5, 0.25, 0.75):
        corner = [
            int((min(size, full // factor) - side) * share)
            for size, full in zip(small.shape[1:], large.shape[1:], strict=True)
        ]
        seen = small[0, *(slice(at, at + side) for at in corner)].astype(float)
        blocks = large[0, *(slice(at * factor, (at + side) * factor) for at in corner)].reshape(
            side, factor, side, factor
        )
        copies = [blocks.mean(axis=(1, 3)), blocks[:, 0, :, 0], blocks[:, factor // 2, :, factor // 2]]
        if seen.std() and any(copy.std() and np.corrcoef(copy.ravel(), seen.ravel())[0, 1] > 0.8 for copy in copies):
            return True
    return False
