from collections.abc import Sequence

from .._cells.matrix import choose_markers
from .._cells.table import Data, copy_if, get_table
from .._labels import states
from .._labels.label_set import LabelSet
from .._utils.docs import shared_arguments
from .._utils.names import marker_key


@shared_arguments
def add_state(
    data: Data,
    marker: str,
    *,
    within: str | Sequence[str] | None = None,
    table_key: str | None = None,
    copy: bool = False,
) -> Data | None:
    """Declare a yes-or-no question about one marker, such as "which CD8 T cells are PD-1 positive?".

    Then give ``state=marker`` to :func:`~fluoroforest.tl.annotate` to answer it for some cells, and to
    :func:`~fluoroforest.tl.classify` to call it for the others. Declaring it again changes `within`, and keeps the
    answers.

    Parameters
    ----------
    data
    marker
        The marker, which is also the state's name.
    within
    table_key
    copy

    Returns
    -------
    Sets ``uns["ff_states"]``.

    Examples
    --------
    >>> import fluoroforest as ff
    >>> adata = ff.datasets.cells(500)
    >>> ff.tl.classify(adata, label_key="cell_type")
    >>> ff.pp.add_state(adata, "PD-1", within="CD8 T")
    >>> ff.tl.classify(adata, state="PD-1")
    """
    if not isinstance(marker, str):
        raise TypeError(f"A state rests on one marker, named as text, but got {marker!r}. Add each state by itself.")
    data = copy_if(copy, data)
    table = get_table(data, table_key)
    alike = [name for name in table.var_names if marker_key(name) == marker_key(marker)]
    (marker,) = choose_markers(table, alike if len(alike) == 1 else [marker])

    states.declare(table, marker, LabelSet.of(table).known_types(within))
    return data if copy else None
