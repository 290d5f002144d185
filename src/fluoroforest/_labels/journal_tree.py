"""The tree of types in a journal, which keeps it so that coarse labels mean the same wherever they are read."""

from anndata import AnnData

from .journal_contents import Action, Contents
from .type_tree import TypeTree


def tree_action(tree: TypeTree, given: TypeTree | None = None) -> Action:
    """The journal's line for a tree. `given` is the table's own, when a viewer opens."""
    return {"action": "tree", "tree": _plain(tree)} | ({} if given is None else {"given": _plain(given)})


def journalled_tree(contents: Contents) -> TypeTree:
    """As the viewer last left it."""
    return TypeTree(**contents.tree)


def reconciled_tree(table: AnnData, contents: Contents) -> TypeTree:
    """The journal's tree, with what has changed in the table's since a viewer last opened on it."""
    own, before, kept = TypeTree.of(table), TypeTree(**contents.given_tree), journalled_tree(contents)
    if not own.parents or not kept.parents:
        return own if own.parents else kept
    dropped = {name for name in before.parents if name not in own.parents and not contents.cells_labelled(name)}
    changed = {name: parent for name, parent in own.parents.items() if before.parents.get(name, name) != parent}
    parents = {name: parent for name, parent in (kept.parents | changed).items() if name not in dropped}
    rules = kept.rules | {
        name: own.rules.get(name, []) for name in own.parents if own.rules.get(name) != before.rules.get(name)
    }
    # A new subtype may name a parent that was renamed in the viewer.
    above = {
        name: parent if parent in parents else contents.renamed.get(parent or "") for name, parent in parents.items()
    }
    try:
        return TypeTree(
            {name: parent if parent in parents else None for name, parent in above.items()},
            {name: ways for name, ways in rules.items() if ways and name in parents},
        )
    except ValueError:  # together they form a cycle, and the table's is the newer
        return own


def _plain(tree: TypeTree) -> dict[str, object]:
    return {"parents": tree.parents, "rules": tree.rules}
