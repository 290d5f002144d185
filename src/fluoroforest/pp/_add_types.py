from collections.abc import Sequence

from .._cells.table import Data, copy_if, get_table
from .._formats import marker_table
from .._labels.level_columns import grow_tree
from .._labels.type_tree import TypeTree
from .._utils.docs import shared_arguments


@shared_arguments
def add_types(
    data: Data,
    source: marker_table.MarkerTable | Sequence[str],
    *,
    replace: bool = False,
    table_key: str | None = None,
    copy: bool = False,
) -> Data | None:
    """Add to the study's tree of cell types, and to what is known of their markers.

    A label may then name any type of the tree: "T cell" means one of its subtypes. Giving subtypes to a type that
    has labels makes those labels coarse ones. With markers, :func:`~fluoroforest.tl.classify` gives a first map
    before any cell is labelled.

    Parameters
    ----------
    data
    source
        A nested mapping such as ``{"T cell": {"CD4 T": {}, "Treg": {}}}``, or a marker table as a file, a frame or a
        mapping: with the columns ``type``, ``parent`` and ``markers``, or as CELESTA, scimap and Astir take it.
        A subtype inherits its parent's markers.
    replace
        Forget the tree that the table has. No label changes.
    table_key
    copy

    Returns
    -------
    Sets ``uns["ff_types"]`` and, if there are calls, ``obs["ff_level_1"]``, ``obs["ff_level_2"]`` and so on.

    Examples
    --------
    >>> import fluoroforest as ff
    >>> adata = ff.datasets.cells()
    >>> ff.pp.add_types(adata, {"Tumour": "PanCK+", "T cell": {"markers": "CD3+", "CD8 T": "CD8+", "Treg": "FOXP3+"}})
    """
    data = copy_if(copy, data)
    table = get_table(data, table_key)
    grow_tree(table, source, TypeTree() if replace else TypeTree.of(table))
    return data if copy else None
