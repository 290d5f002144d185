from ._add_labels import add_labels as add_labels
from ._normalize import normalize as normalize
from ._qc import qc as qc
from ._quantify import quantify as quantify
from ._segment import segment as segment
