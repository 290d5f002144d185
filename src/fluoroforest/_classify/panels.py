"""Fitting a model to another panel: other spellings of its markers, and markers that are not there."""

import difflib
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from anndata import AnnData

from .._learning.model import Model
from .._utils.messages import listed, log, named
from .._utils.names import marker_key

# Of what the calls rest on, averaged over the types.
_LEAST_LEFT = 0.5


def adapted(model: Model, table: AnnData, rename: Mapping[str, str] | None = None) -> Model:
    """The model with the table's names for its markers, if enough of them are there."""
    present = list(map(str, table.var_names))
    markers = list(dict.fromkeys([*model.markers, *(rule.marker for rule in model.states)]))
    names = dict(zip(markers, matched_names(markers, present, rename), strict=True))
    final = [names[name] for name in model.markers]
    is_absent = ~np.isin(final, present)
    left = 1 - model.importance[:, is_absent].sum(axis=1).mean()
    if left < _LEAST_LEFT or is_absent.all():
        absent = [model.markers[m] for m in np.argsort(-model.importance.sum(axis=0)) if is_absent[m]]
        raise ValueError(
            f"The model needs markers that this table lacks: {listed(absent)}. Only {max(left, 0):.0%} of what its "
            f"calls rest on is left. The table also has {listed([name for name in present if name not in final], 60)}. "
            f"Match other names with {named('rename')}, or train on this panel."
        )
    if changed := {old: new for old, new in names.items() if old != new}:
        states = tuple(
            replace(rule, marker=names.get(rule.marker, rule.marker), recipe=rule.recipe.renamed(changed))
            for rule in model.states
        )
        return replace(
            model, recipe=model.recipe.renamed(changed), params=model.params | {"markers": final}, states=states
        )
    return model


def matched_names(markers: list[str], present: list[str], rename: Mapping[str, str] | None) -> list[str]:
    """What each of the `markers` is called among those `present`; its own name if it is not there."""
    names = _renamed(markers, present, rename or {})
    wanted = [name for name in markers if name not in names and name not in present]
    spare = [name for name in present if name not in markers and name not in names.values()]
    counts, spelled = Counter(map(marker_key, wanted + spare)), {marker_key(name): name for name in spare}
    names |= {name: spelled[key] for name in wanted if (key := marker_key(name)) in spelled and counts[key] == 2}
    final = [names.get(name, name) for name in markers]
    if repeated := [name for name, count in Counter(final).items() if count > 1]:
        raise ValueError(f"With {named('rename')}, {listed(repeated)} would stand for two markers. Rename both.")
    if changed := [f"{new} for {old}" for old, new in names.items() if old != new]:
        log.info(f"Markers matched: {listed(changed, 60)}.")
    return final


def suggestion(model: Model, table: AnnData) -> list[str]:
    """A sentence on the table's spare markers whose names are close to absent ones, if it has any."""
    spare = {marker_key(name): name for name in table.var_names if name not in model.markers}
    pairs = [
        f"{spare[close]} is {name}"
        for name in model.markers
        if name not in table.var_names
        for close in difflib.get_close_matches(marker_key(name), spare, 1, 0.7)
    ]
    return [f"If {' or '.join(pairs)}, say so with {named('rename')}."] if pairs else []


def _renamed(markers: list[str], present: list[str], rename: Mapping[str, str]) -> dict[str, str]:
    """The table's name for each marker that `rename` speaks of, whichever way round it pairs them."""
    names = {}
    for first, second in rename.items():
        if first in present and second in markers:
            names[second] = first
        elif second in present and first in markers:
            names[first] = second
        else:
            raise ValueError(
                f"{named('rename')} pairs {first!r} with {second!r}, but one must be a marker of the table and the "
                f"other of the model. The table has {listed(present, 60)}. The model has {listed(markers, 60)}."
            )
    return names
