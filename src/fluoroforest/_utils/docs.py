"""The descriptions of arguments that mean the same everywhere, written once."""

import re
import textwrap
from collections.abc import Callable
from typing import Any

_SHARED = {
    "data": "An AnnData, or a SpatialData with a table of cells.",
    "label_key": "The ``obs`` column of labels. It is missing where a cell has none.",
    "markers": 'The markers to use; by default all that ``var["ff_feature"]`` does not rule out.',
    "layer": "The layer to use in place of ``X``.",
    "library_key": 'The ``obs`` column of samples; ``"sample"`` if there is one.',
    "batch_key": "The ``obs`` column of what was stained together; the samples by default.",
    "classifier": (
        '``"guided_forest"``: extra trees for each type, with two linear models that steer them and also vote. '
        '``"random_forest"``: scikit-learn\'s. ``"balanced_forest"``: imbalanced-learn\'s.'
    ),
    "balance": '``"smote"`` adds synthetic cells to the smaller types; ``"downsample"`` thins the larger ones.',
    "min_confidence": (
        "A cell whose call is less probable than this gets the deepest lineage that passes in ``ff_cell_type``, "
        "or else Unknown."
    ),
    "level": "The depth in the tree of types, 1 being the top; by default the leaves.",
    "clinical": "A file or frame with a row for each sample, whose columns may then be named as if in ``obs``.",
    "patient_key": "The column of what is independent; by default one called patient, subject or donor, else samples.",
    "state": "The marker of a state from :func:`~fluoroforest.pp.add_state`, to work on in place of the types.",
    "within": "Only the cells of these types, which may be at any level.",
    "n_folds": "The number of folds; by default 5, or as many as the labels allow.",
    "scores": (
        '``"cv"`` for those of :func:`~fluoroforest.tl.cross_validate`, '
        '``"evaluation"`` for those of :func:`~fluoroforest.tl.evaluate`.'
    ),
    "key_added": "The prefix of the results in ``obs``, and their key in ``uns``.",
    "key": "The `key_added` of the results to use.",
    "rng": "A seed or a generator; None for a different result each time.",
    "n_jobs": "The number of threads; by default every core that the process was granted.",
    "table_key": "Which table of a SpatialData.",
    "copy": "Return a changed copy, and leave `data` as it is.",
}


def shared_arguments[F: Callable[..., Any]](function: F) -> F:
    """Fill in the description of each shared argument that the docstring lists without one."""

    def describe(match: re.Match[str]) -> str:
        indent, name = match.groups()
        return f"{match[0]}\n{textwrap.indent(_SHARED[name], indent + '    ')}" if name in _SHARED else match[0]

    function.__doc__ = re.sub(r"^( *)(\w+)$(?!\n\1 )", describe, function.__doc__ or "", flags=re.MULTILINE)
    return function
