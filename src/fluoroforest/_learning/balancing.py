"""Evening out the types of a training set."""

import numpy as np

_SMOTE_NEIGHBOURS = 5
# SMOTE would otherwise grow every type to the size of the largest, without limit.
_MOST_SYNTHETIC_PER_TYPE = 5_000

Resampled = tuple[np.ndarray, np.ndarray]


def repeat_rare(features: np.ndarray, codes: np.ndarray, least: int) -> Resampled:
    """Repeat the cells of small types until each has `least`."""
    counts = np.bincount(codes)
    repeats = [np.resize(np.flatnonzero(codes == t), least - n) for t, n in enumerate(counts) if 0 < n < least]
    rows = np.concatenate([np.arange(len(codes)), *repeats])
    return features[rows], codes[rows]


def median_type_size(codes: np.ndarray) -> int:
    """The number of cells of the type in the middle."""
    return int(np.ceil(np.median(np.unique(codes, return_counts=True)[1])))


def smote(features: np.ndarray, codes: np.ndarray, rng: np.random.Generator) -> Resampled:
    """Grow the smaller types with synthetic cells between neighbours."""
    from imblearn.over_sampling import SMOTE

    features, codes = repeat_rare(features, codes, _SMOTE_NEIGHBOURS + 1)
    counts = np.bincount(codes)
    sizes = {t: max(n, min(counts.max(), _MOST_SYNTHETIC_PER_TYPE)) for t, n in enumerate(counts) if n}
    sampler = SMOTE(sampling_strategy=sizes, k_neighbors=_SMOTE_NEIGHBOURS, random_state=int(rng.integers(2**31)))
    return sampler.fit_resample(features, codes)


def downsample(features: np.ndarray, codes: np.ndarray, rng: np.random.Generator) -> Resampled:
    """Thin the larger types to the size of the median one. The smallest would leave too little of the others."""
    most = median_type_size(codes)
    rows = np.concatenate([rng.permutation(np.flatnonzero(codes == t))[:most] for t in np.unique(codes)])
    return features[rows], codes[rows]


BALANCERS = {"smote": smote, "downsample": downsample}
