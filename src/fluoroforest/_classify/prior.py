"""What a user knows before any cell is labelled, as a score for each cell and type."""

from pathlib import Path

import numpy as np
import pandas as pd
from anndata import AnnData

from .._cells import obs
from .._cells.matrix import marker_values
from .._formats import marker_table
from .._formats.marker_table import HAS, HAS_ANY, LACKS, LACKS_ANY, Definition
from .._learning.gating import positivity
from .._utils import keys
from .._utils.messages import listed, named

Prior = marker_table.MarkerTable
"""A marker table as a frame, a mapping or a file, or the name of an ``obs`` column."""

MAX_TYPES = 2_000
_DOUBT = 0.02  # no single gate rules a type out
# Most cells lack most markers, so that is little evidence. Else the type with the most zeros would always win.
_REWARD_FOR_LACKING = 1.02


def prior_scores(table: AnnData, prior: Prior, rows: np.ndarray, *, layer: str | None = None) -> pd.DataFrame:
    """The cells at the positions `rows` × types. Each row sums to 1, and does not depend on the other `rows`."""
    rows = np.asarray(rows, dtype=np.intp)
    if isinstance(prior, str) and prior in table.obs:
        types, scores = _column_scores(table, prior, rows)
    elif isinstance(prior, str) and not Path(prior).suffix and not Path(prior).exists():
        raise ValueError(f"{named('prior', prior)} is neither a file nor a column of obs: {listed(table.obs.columns)}.")
    else:
        types, scores = _marker_scores(table, marker_table.read(prior, list(table.var_names)), rows, layer)
    return pd.DataFrame(scores / scores.sum(axis=1, keepdims=True), table.obs_names[rows], pd.Index(types))


def _column_scores(table: AnnData, name: str, rows: np.ndarray) -> tuple[list[str], np.ndarray]:
    given = obs.as_labels(table.obs[name])
    given = given.set_categories([c for c in given.categories if c != keys.UNKNOWN])
    if not 0 < len(given.categories) <= MAX_TYPES:
        raise ValueError(
            f"{named('prior', name)} has {len(given.categories):,} different values. "
            f"Name a column of types or clusters, with at most {MAX_TYPES:,}."
        )
    codes = given.codes[rows, None]
    return list(given.categories), ((codes == np.arange(len(given.categories))) | (codes < 0)).astype(np.float32)


def _marker_scores(
    table: AnnData, definitions: list[Definition], rows: np.ndarray, layer: str | None
) -> tuple[list[str], np.ndarray]:
    markers = list(dict.fromkeys(marker for definition in definitions for marker in definition.rules))
    reference = marker_values(table, markers, layer, obs.survey(table))
    values = marker_values(table, markers, layer, rows)
    has = {
        marker: _DOUBT + (1 - 2 * _DOUBT) * positivity(reference[:, i], values[:, i])
        for i, marker in enumerate(markers)
    }
    first = {definition.name: definition for definition in reversed(definitions)}
    evidence: dict[str, np.ndarray] = {}
    for definition in definitions:
        own = _evidence(_ancestry(definition, first), has, len(rows))
        evidence[definition.name] = np.maximum(own, evidence.get(definition.name, -np.inf))
    logs = np.column_stack(list(evidence.values()))
    return list(evidence), np.exp(logs - logs.max(axis=1, keepdims=True))


def _ancestry(definition: Definition, by_name: dict[str, Definition]) -> list[Definition]:
    line = {definition.name: definition}
    while definition.parent in by_name and definition.parent not in line:
        definition = by_name[definition.parent]
        line[definition.name] = definition
    return list(line.values())


def _evidence(ancestry: list[Definition], has: dict[str, np.ndarray], n_cells: int) -> np.ndarray:
    """The log odds against a type that asks nothing. A subtype's rule for a marker replaces its parent's."""
    total, settled = np.zeros(n_cells), set[str]()
    for definition in ancestry:
        asked: dict[str, list[np.ndarray]] = {HAS: [], LACKS: [], HAS_ANY: [], LACKS_ANY: []}
        for marker, rule in definition.rules.items():
            if marker not in settled:
                asked[rule].append(has[marker])
        settled |= set(definition.rules)
        for present in asked[HAS] + ([np.max(asked[HAS_ANY], axis=0)] if asked[HAS_ANY] else []):
            total += np.log(2 * present)
        for present in asked[LACKS] + ([np.min(asked[LACKS_ANY], axis=0)] if asked[LACKS_ANY] else []):
            total += np.log(np.minimum(2 * (1 - present), _REWARD_FOR_LACKING))
    return total
