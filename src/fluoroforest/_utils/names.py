"""Matching names: spellings of one type, and the mask or part of a table that belongs to an image."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence

_SUFFIX = re.compile(
    r"(\.(ome|tiff?|qptiff|btf|tf8|zarr|png|npy|npz|mcd|czi|nd2|lif|companion|geojson|json|gz|zip))+$", re.IGNORECASE
)
# Words that say what kind of file this is, and not of which sample.
_ROLES = frozenset(
    "image images img full stack component data mask masks label labels labeled labelled seg segmentation segmented "
    "cell cells whole wholecell cp cellpose deepcell mesmer stardist binary maps detections objects boundaries "
    "shapes polygons outlines segmentationmask nuclear nuclei nucleus "
    "unmicst cellring nucleiring cellmask nucleimask".split()
)
_DYE = r"(?:opal|alexa(?:\W*fluor)?|af|atto|cy|cf)\W*\d+(?:\.5)?|opal\W*polaris\W*\d+|dapi|fitc|tritc|texas\W*red"
_WITH_DYE = re.compile(rf"(.+?)(?:\s*\(|\.\.)(?:{_DYE})[).]?", re.IGNORECASE)


def without_dye(name: str) -> str:
    """``CD8`` for ``CD8 (Opal 520)``."""
    return match[1] if (match := _WITH_DYE.fullmatch(name)) else name


def marker_key(name: object) -> str:
    """What two spellings of one marker share, such as ``FoxP3`` and ``FOXP3 (Opal 570)``, or ``PD-1`` and ``PD1``."""
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", without_dye(str(name))).casefold())


def spelling_key(name: str) -> str:
    """What two spellings of one type share: they differ only in case, spaces and a final full stop."""
    return "".join(unicodedata.normalize("NFKC", name).split()).casefold().rstrip(".")


def stem(name: str) -> str:
    """A file's name without the suffixes of its format."""
    return _SUFFIX.sub("", name) or name


def words(name: str) -> tuple[str, ...]:
    """The words of a name, in lower case."""
    return tuple(re.findall(r"[^\W_]+", stem(name).casefold()))


def is_nuclear(name: str) -> bool:
    """Whether a mask's name says that it holds nuclei."""
    return bool({"nuclear", "nuclei", "nucleus", "nucleiring", "nucleimask"} & set(words(name)))


def is_mask(name: str) -> bool:
    """Whether a file's name says that it holds a segmentation."""
    return any(re.fullmatch(r"(cell)?(masks?|labels|seg|segmentation\w*)", word) for word in words(name))


def names_a_sample(name: str) -> bool:
    """Whether a name says more than what kind of thing this is, unlike ``img`` or ``masks_deepcell``."""
    return bool(_sample_words(name))


def pair_by_name(images: Sequence[str], others: Sequence[str]) -> dict[str, str]:
    """The partner of each image that clearly has one. Whole words are compared, so ``core1`` is not ``core10``."""
    pairs: dict[str, str] = {}
    for key in (str, stem, words, _sample_words):
        left, right = _unpaired(images, others, pairs)
        once_left, once_right = Counter(map(key, left)), Counter(map(key, right))
        partners = {key(name): name for name in right if once_right[key(name)] == 1 and key(name)}
        pairs |= {name: partners[key(name)] for name in left if once_left[key(name)] == 1 and key(name) in partners}
    left, right = _unpaired(images, others, pairs)
    # Last, a name inside a longer one, which must fit no other image, paired or not.
    spelled = {name: f" {' '.join(_sample_words(name))} " for name in (*images, *right)}
    fits = {other: [i for i in images if _nested(spelled[i], spelled[other])] for other in right}
    claims = Counter(image for found in fits.values() for image in found)
    return pairs | {f[0]: other for other, f in fits.items() if len(f) == 1 and claims[f[0]] == 1 and f[0] in left}


def _unpaired(images: Sequence[str], others: Sequence[str], pairs: dict[str, str]) -> tuple[list[str], list[str]]:
    taken = set(pairs.values())
    return [name for name in images if name not in pairs], [name for name in others if name not in taken]


def _sample_words(name: str) -> tuple[str, ...]:
    return tuple(word for word in words(name) if word not in _ROLES)


def _nested(a: str, b: str) -> bool:
    short, long = sorted((a, b), key=len)
    # A number after the shared part tells samples apart, as in "core 1" and "core 1 2". A bare one must lead.
    find = re.search if any(map(str.isalpha, short)) else re.match
    return bool(short.strip()) and find(re.escape(short) + r"(?!\d+ )", long) is not None
