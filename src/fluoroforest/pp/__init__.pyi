from ._add_labels import add_labels as add_labels
from ._add_state import add_state as add_state
from ._add_types import add_types as add_types
from ._normalize import normalize as normalize
from ._qc import qc as qc
from ._quantify import quantify as quantify
from ._segment import segment as segment
from ._set_stain import set_stain as set_stain
