"""What the name of a column says about it, however its case, spaces and punctuation were rewritten."""

import re
import uuid
import zlib
from collections.abc import Iterable, Sequence
from enum import Enum
from functools import lru_cache

from ..._utils import keys
from ..._utils.names import spelling_key

CLASS_CODE = "ff_class_code"
"""A measurement in our GeoJSON by which a class that we called is told from one that a person set afterwards."""
OWN_INDEX = "obs_name"
"""The first column of our CSV."""
FIELD = r"(?:fov|acquisition)(?: ?(?:id|name))?"
"""A field of view, which may be numbered anew in each sample."""

_UNIT = r"(?:(?: in)? (?:um|microns?|px|pixels?))?"
_CENTRE = r"(?:centroid|center|centre|cent|position|pos|coord|coordinate|location|loc|spatial|global)"

# For each role, the names that fill it as `words` spells them, the best first.
ROLES: dict[str, Sequence[str]] = {
    "id": (
        r"(?:object|cell) ?id",
        r"object(?: ?number)?|cell ?label(?: ?in ?image)?|cell ?(?:number|index|name)|(?:instance|mask|label) ?id",
        r"label|id|uuid|cell|obs names?|barcode|event ?id",
        r"index level 0",
    ),
    "image": (
        r"image|image ?name|sample name|image (?:file name|location|tag)|image ?(?:id|number|nb)",
        rf"annotation id|{FIELD}|file ?name|sample xtile ytile",
    ),
    "core": (r"tma core(?: id| name)?", r"core(?: ?id| name)?|spot id"),
    "sample": (r"sample(?: ?id)?|library ?id",),
    "region": (r"roi(?: ?(?:id|name|number))?|(?:unique )?region(?: ?(?:id|name|num))?|point(?: ?num)?",),
    "slide": (r"slide(?: ?(?:id|name))?", r"(?:patient|donor)(?: ?id)?"),
    "part": (r"analysis region|tile (?:num|nr)",),
    **{
        axis: (
            rf"(?:cell )?(?:{_CENTRE} ?{axis}(?: global)?|{axis} ?{_CENTRE}){_UNIT}|location center {axis}",
            rf"centroid (?:{index}|{line})|(?:{line}) centroid|area ?shape center {axis}|cells? location center {axis}",
            rf"(?:cell )?{axis}{_UNIT}",
            rf"(?:nucleus|nuclei|nuc|cells?) (?:location )?(?:{_CENTRE} )?{axis}{_UNIT}",
            rf"\w+ location center {axis}",
        )
        for axis, index, line in (("x", 1, "col|column"), ("y", 0, "row"))  # scikit-image gives the row first
    },
    **{f"{axis}{end}": (rf"{axis} ?{end}{_UNIT}",) for axis in "xy" for end in ("min", "max")},
    "area": (
        r"(?:entire )?cell area(?: (?:um ?[2²]?|px ?[2²]?|pixels|square microns))?",
        r"area(?:(?: in)? (?:um|px) ?[2²]?)?|(?:cell ?)?size|(?:cells? )?area ?shape area",
    ),
    "kind": (r"(?:object|mask) type",),
}

# Words that no antibody has in its name.
_NEVER_MARKER = re.compile(
    r"\b(?:area|size|volume|perimeter|perim|length|width|height|diameter|diam|radius|caliper|feret|axis|eccentricity"
    r"|solidity|extent|orientation|circularity|roundness|compactness|elongation|convex\w*|concavities|euler|shape"
    r"|bbox|box|moments?|inertia|ratio|angle|centroid|center|centre|position|coord\w*|location|dist|distance|density"
    r"|neighbou?r\w*|niche|\w*cluster(?!in)\w*|leiden|louvain|phenograph|flowsom|kmeans|umap|tsne|sne|pca|pseudotime"
    r"|f?itsne|latent|harmony|embedding|silhouette|membership|uncertainty|doublet|logit|p ?value|knn|nnd"
    r"|form ?factor|sphericity|aspect|circ|frac|vol|ecc|equiv\w*|m(?:aj|in)oraxis\w*|\w*intden|ncount|nfeature|genes"
    r"|phenotypes?|lineage|classification|classifier|labels?|annotations?|predicted|prediction|probabilit\w+|probs?"
    r"|confidence|score|entropy|quality|qc|homogeneity|positive|negative|positivity|gated?|threshold|completeness"
    r"|percent|percentage|fraction|unnamed|index|idx|number|num|patient\w*|donors?|subject|sample\w*|batch|slide|image"
    r"|fov|roi|tile|tma|region|cohort|condition|replicate|treatment|diagnosis|outcome|response|survival|recurrence"
    r"|censored|status|stage|grade|sex|gender|date|year|years|months|days|timepoint|pixels?|px|um|microns?|ff)\b"
)
# Words that may be part of one, as in "HLA class 1" or "Collagen X", but are none by themselves.
_NOT_ALONE = re.compile(
    r"(?:(?:cells?|objects?|nucleus|nuclei|nuclear|cytoplasm|membrane|mask|tissue|class|types?|groups?|category|name"
    r"|ids?|x|y|z|row|col|column|pos|loc|min|max|mean|total|sum|counts?|n|nr|no|age|time|day|case|core|spots?|point"
    r"|plate|well|site|run|cycle|event|frame|field|section|scene|level|layer|zone|parent|global|local|within|in|is|of"
    r"|atlas|spatial|dim|weight|depth|keep|fold|intensity|signal|tumou?r|immune|stroma|\d+|nuc|cyto|major|minor|maj|len|ax"
    r"|round|surface|theta|pseudo|bmi|[xy]m|b[xy])(?: |$))*"
)
_SURELY_MARKER = re.compile(
    r"(?:cd|ck|krt|col|sox|pax|foxp|gata|lag|tim|tcf|bcl|cxcr|ccr|ki|pd|pd ?l|channel|ch|opal) ?\d+[a-z]{0,2}"
    r"|(?:dna|dapi|hoechst|blank|empty) ?\d*"
    r"|hla ?[a-z]{1,3}|a? ?sma|pan ?(?:ck|(?:cyto)?keratin)|vimentin|e ?cad(?:herin)?|epcam"
)
# Names of stains as well as of classes, clusters or components.
_EITHER = re.compile(
    r"tumou?r|stroma|immune|membrane|cytoplasm|nucle(?:ar|i|us)|lineage(?: cocktail)?|sample af|som|pc ?\d+"
)
_NUMBERED = re.compile(r"(.*\D)(\d{1,4})")
# A µ that was lost with a file's encoding, or that R's janitor has spelled m.
_LOST_MICRO = re.compile(r"(?<=centroid [xy] )mm?$|(?<=area )m(?= ?[2²]$)")
_IMAGE_SUFFIX = re.compile(
    r"(?:[.,](?:ome|tiff?|qptiff|btf|zarr|im3|svs|czi|vsi|ndpi|nd2|lif|scn|mrxs|png|jpe?g))+"
    r"(?: - resolution #1$|(?= - )|$)",
    re.IGNORECASE,
)


class Standing(Enum):
    """What a column's name and place in the header suggest."""

    MARKER = "is named as a marker"
    UNFAMILIAR = "has a name that says nothing"
    EITHER = "could be named after a stain, a class or a component"
    METADATA = "is named as a shape, position, class, embedding or clinical variable"
    UNSPELLED = "names no statistic or compartment, as the markers do"
    STRAY = "is not named as this program names intensities"
    OUTSIDE = "is not where or as this program writes intensities"


@lru_cache(maxsize=1 << 14)
def words(name: str) -> str:
    """A name in lower case, with one space for any punctuation. CODEX's ``x:x`` is ``x``."""
    found = re.findall(r"[^\W_]+", re.sub("â?μ", "u", name.casefold()))
    half = len(found) // 2
    return _LOST_MICRO.sub("um", " ".join(found[:half] if found[:half] == found[half:] else found))


def find(names: Sequence[str], patterns: Sequence[str]) -> list[int]:
    """The positions of the names that fit one of `patterns`, the best first."""
    spelled = [words(name) for name in names]
    return list(dict.fromkeys(i for p in patterns for i, name in enumerate(spelled) if re.fullmatch(p, name)))


def unit(name: str) -> str | None:
    """The unit of length that a name gives."""
    if re.search(r"\b(?:um[2²]?|microns?)\b", words(name)):
        return keys.MICRONS
    return keys.PIXELS if re.search(r"\b(?:px|pixels?)\b", words(name)) else None


@lru_cache(maxsize=1 << 14)
def standing(name: str) -> Standing:
    """What a name alone suggests."""
    spelled = words(name)
    if _SURELY_MARKER.fullmatch(spelled) and not name.endswith(("+", "-")):
        return Standing.MARKER
    if _EITHER.fullmatch(spelled) or name == "MAX":  # a protein, where programs write their statistic as Max
        return Standing.EITHER
    humps = words(re.sub(r"(?<=[a-z]{2})(?=[A-Z])|(?<=[A-Za-z]{3})(?=\d)", " ", name))
    if _NEVER_MARKER.search(spelled) or _NEVER_MARKER.search(humps):
        return Standing.METADATA
    if _NOT_ALONE.fullmatch(spelled) or _NOT_ALONE.fullmatch(humps):
        return Standing.EITHER if spelled.isdigit() else Standing.METADATA
    return Standing.UNFAMILIAR


def series_of(names: Sequence[str]) -> list[str]:
    """For each name in a series that is numbered from its start, as PC1, PC2, its stem. For the others, nothing."""
    parts = [_NUMBERED.fullmatch(words(name)) for name in names]
    known = {(part[1].strip(), int(part[2])) for part in parts if part}
    stems = {stem for stem, n in known if n < 2 and (stem, n + 1) in known}
    return [part[1].strip() if part and part[1].strip() in stems else "" for part in parts]


def obs_key(name: str, taken: Iterable[str]) -> str:
    """A column's name in a spelling that every store accepts, and that cannot pass for one of our keys."""
    if ":" in name and len(set(name.split(":"))) == 1:
        name = name.partition(":")[0]
    key = re.sub(r"[\W_]+", "_", re.sub("Â?[µμ]", "u", name).replace("+", " pos").replace("²", "2")).strip("_")
    ours = (keys.IMAGE, keys.CELL_ID, keys.SAMPLE, keys.AREA, keys.SPATIAL_UNIT)
    key = f"given_{key}" if key.casefold() in ours or key.casefold().startswith("ff_") else key or "unnamed"
    used = set(map(str.casefold, taken))
    while key.casefold() in used:
        key += "_"
    return key


def image_name(name: str) -> str:
    """An image's name without its folder and its file's suffix."""
    if not _IMAGE_SUFFIX.search(name):
        return name
    return _IMAGE_SUFFIX.sub("", re.split(r"[\\/]", name)[-1]) or name


def exported_id(name: str) -> str:
    """The id in our GeoJSON of a cell that had no UUID, which is the only kind that QuPath keeps."""
    return str(uuid.uuid5(uuid.NAMESPACE_OID, name))


def class_code(name: str) -> int:
    """A number for a class, short enough to survive QuPath's rounding."""
    return zlib.crc32(spelling_key(name).encode()) % 9999 + 1
