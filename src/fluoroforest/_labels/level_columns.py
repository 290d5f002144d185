"""Changing a table's tree of types, and the columns that give each cell's answer at every level of it."""

import re
from collections.abc import Sequence

from anndata import AnnData

from .._cells import obs, results
from .._cells.colors import store_categories, type_colors
from .._formats.marker_table import MarkerTable, read_tree
from .._utils import keys
from .._utils.messages import log
from .label_set import LabelSet
from .readings import Readings
from .type_tree import TypeTree


def grow_tree(table: AnnData, source: MarkerTable | Sequence[str], before: TypeTree) -> None:
    """Give a table the tree `before`, with the types of `source`."""
    tree = before.with_definitions(read_tree(source, list(table.var_names)), LabelSet.of(table).labels.categories)
    store_tree(table, tree)
    log.info(f"The tree has {len(tree.nodes)} types in {tree.depth} levels; {len(tree.rules)} of them have markers.")


def store_tree(table: AnnData, tree: TypeTree) -> None:
    """Give a table another tree, and bring its readers' common labels and the levels of its calls in line."""
    disputed = Readings(LabelSet.of(table)).disputed()
    tree.store(table)
    Readings(LabelSet.of(table)).settle(disputed)
    for key in results.model_keys(table):
        store_levels(table, tree, key)


def store_levels(table: AnnData, tree: TypeTree, key: str) -> None:
    """Set each answer's ancestor at every depth, in a study that has a tree."""
    for name in [name for name in table.obs if re.fullmatch(rf"{re.escape(keys.level('', key))}\d+", str(name))]:
        del table.obs[name]
        table.uns.pop(keys.colors(name), None)
    if tree.parents and keys.cell_type(key) in table.obs and not key.startswith(keys.state("")):
        answers = obs.as_names(table.obs[keys.cell_type(key)])
        colors = type_colors(table, [*answers.categories, *tree.inner], key)
        for level in range(1, tree.depth + 1):
            store_categories(table, keys.level(level, key), tree.recoded(answers, level), colors)
