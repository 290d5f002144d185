"""Every key that the package stores in a table."""

import re
from typing import Final

UNKNOWN: Final = "Unknown"
"""The answer for a cell whose type cannot be told."""
NOT_A_CELL: Final = "Not a cell"
"""The answer for debris, a fragment or two cells in one outline. It is learnt, and leaves every denominator."""
RESERVED_TYPES: Final = (UNKNOWN, NOT_A_CELL)
POSITIVE: Final = "positive"
NEGATIVE: Final = "negative"
"""The answers to a state."""
EXCLUDED: Final = "excluded"
"""The value of ``obs[QC]`` for cells that a person ruled out."""

UNNAMED: Final = "unnamed"
"""The annotator of labels that nobody signed, in a study that has named ones."""

# The other values of obs[QC]
NO_SIGNAL: Final = "no signal"
TOO_LARGE: Final = "too large"
BORDER: Final = "border"
TOO_SMALL: Final = "too small"

# obs
IMAGE: Final = "image"
CELL_ID: Final = "cell_id"
SAMPLE: Final = "sample"
AREA: Final = "area"
SPATIAL_UNIT: Final = "spatial_unit"
GIVEN_TYPE: Final = "cell_type"
SIGNED_OFF: Final = "ff_signed_off"
ADDED: Final = "ff_added"
QC: Final = "ff_qc"
CLUSTER: Final = "ff_cluster"
SAMPLED: Final = "ff_sampled"
ROUND: Final = "ff_round"
AUDIT: Final = "ff_audit"
LABEL: Final = "ff_label"
REGION: Final = "ff_region"
"""The element of a SpatialData that holds a cell's outline."""
SLIDE: Final = "ff_slide"
"""A cell's image, in a table of another tool that has its own use for ``image``."""
OBJECT: Final = "ff_object"
"""A cell's id in that element, for a table that came with ids of its own."""

# The values of obs[SPATIAL_UNIT]
PIXELS: Final = "px"
MICRONS: Final = "µm"

# obsm
SPATIAL: Final = "spatial"
PCA: Final = "X_ff_pca"
OUTLINE: Final = "ff_outline"
"""The polygons of cells read from GeoJSON: a frame of WKT, with the columns ``cell`` and ``nucleus``."""

# var
FEATURE: Final = "ff_feature"
KIND: Final = "ff_kind"
MEASURE: Final = "ff_measure"
SOURCE_COLUMN: Final = "ff_column"
COLUMNS: Final = "ff_columns"
"""A marker's column in the file that it was read from."""

# The values of var[KIND]
LINEAGE: Final = "lineage"
STATE: Final = "state"
SHAPE: Final = "shape"
CONTROL: Final = "control"

# The verdicts of the stain check
OK: Final = "ok"
WEAK: Final = "weak"
FAILED: Final = "failed"
UNCLEAR: Final = "unclear"

# layers
RAW: Final = "ff_raw"

# uns
TYPES: Final = "ff_types"
STATES: Final = "ff_states"
NORMALIZE: Final = "ff_normalize"
QUANTIFY: Final = "ff_quantify"
ANNOTATORS: Final = "ff_annotators"
TAKEN_BACK: Final = "ff_taken_back"
IMAGES: Final = "ff_images"
IMAGE_SHAPES: Final = "ff_image_shapes"
STAIN_DECISIONS: Final = "ff_stain_decisions"
"""Where a person overruled the stain check."""
LOG1P: Final = "log1p"
"""scanpy's note that it took the logarithm."""
LINK: Final = "spatialdata_attrs"

# The attrs of a SpatialData, beside IMAGES
SEGMENT: Final = "ff_segment"

# In the JSON of uns[QUANTIFY], and so in Model.measurement: the channels in the images' order, and each type's code
CHANNELS: Final = "channels"
TYPE_CODES: Final = "type_codes"

DEFAULT: Final = "ff"
"""The prefix of a model's outputs, and their key in ``uns``, unless ``key_added`` gives another."""

# The fields of uns[key]
VERSION: Final = "version"
PARAMS: Final = "params"
MODEL: Final = "model"
RULE: Final = "rule"
"""What a state has in place of a model."""
CV: Final = "cv"
EVALUATION: Final = "evaluation"
EXPECTED_ACCURACY: Final = "expected_accuracy"
NO_ESTIMATE: Final = "no_estimate"
PROVISIONAL: Final = "provisional"
DISAGREEMENTS: Final = "disagreements"
DRIFT: Final = "drift"
AUDIT_RESULT: Final = "audit"
COMPARISONS: Final = "comparisons"
LEARNING_CURVE: Final = "learning_curve"
LABELS_USED: Final = "labels_used"


def audit_design(audit: str = AUDIT) -> tuple[str, str]:
    """The ``obs`` columns that say how the cells flagged in the column `audit` were drawn."""
    return f"{audit}_chance", f"{audit}_size"


def cell_type(key: str = DEFAULT) -> str:
    """The ``obs`` column of answers: the label where there is one, else the prediction."""
    return key if key.startswith(state("")) else f"{key}_cell_type"


def state(marker: str) -> str:
    """The ``obs`` column of a state's answers. It is also the prefix of its other columns, and its key in ``uns``."""
    return f"ff_state_{escape(marker)}"


def predicted(key: str = DEFAULT) -> str:
    """The ``obs`` column of the model's own calls."""
    return f"{key}_predicted"


def confidence(key: str = DEFAULT) -> str:
    """The ``obs`` column of the probability of each call."""
    return f"{key}_confidence"


def probability(type_name: str, key: str = DEFAULT) -> str:
    """The ``obs`` column of one type's probabilities."""
    return f"{key}_prob_{escape(type_name)}"


def level(depth: int | str, key: str = DEFAULT) -> str:
    """The ``obs`` column of each answer's ancestor at a depth of the tree."""
    return f"{key}_level_{depth}"


def missing(key: str = DEFAULT) -> str:
    """The ``obs`` column of the markers that a cell was typed without."""
    return f"{key}_missing"


def changed_from(key: str = DEFAULT) -> str:
    """The ``obs`` column of the earlier answer, where the last run changed it."""
    return f"{key}_changed_from"


def stains(key: str = DEFAULT) -> str:
    """The ``uns`` key of the stain check that went with a model's calls."""
    return f"{key}_stains"


def cluster(key: str = DEFAULT) -> str:
    """The ``obs`` column of clusters."""
    return f"{key}_cluster"


def pca(key: str = DEFAULT) -> str:
    """The ``obsm`` key of the components that they were found on."""
    return f"X_{key}_pca"


def reading(annotator: str, label_key: str = LABEL) -> str:
    """The ``obs`` column of one person's own labels."""
    return f"{label_key.removesuffix('_label')}_reading_{escape(annotator)}"


def settled_by(label_key: str = LABEL) -> str:
    """The ``obs`` column of who decided a label between readers."""
    return f"{label_key.removesuffix('_label')}_settled_by"


def accepted(label_key: str = LABEL) -> str:
    """The ``obs`` column that marks the labels which the model proposed: ``"suggestion"`` or ``"gallery"``."""
    return f"{label_key.removesuffix('_label')}_accepted"


def colors(column: str) -> str:
    """The ``uns`` key under which scanpy looks for the colours of an ``obs`` column."""
    return f"{column}_colors"


def escape(name: str) -> str:
    """Spell a name with the characters that h5ad, zarr and SpatialData all accept in a key."""
    return re.sub(r"[^\w.-]", lambda match: f".{ord(match[0]):02x}", name.replace(" ", "_"))


def answer_columns() -> re.Pattern[str]:
    """Fits the whole name of each ``obs`` column of labels: the settled ones or one reader's, of types or a state."""
    return re.compile(rf"{DEFAULT}(_state_.+)?_(label|reading_.+)")
