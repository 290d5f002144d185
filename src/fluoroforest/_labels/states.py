"""The study's states: yes-or-no questions about one marker each, and the ways in which people answer them."""

import json
from collections.abc import Collection, Sequence

import pandas as pd
from anndata import AnnData

from .._cells import obs
from .._cells.table import detach
from .._utils import keys, placeholders
from .._utils.messages import listed, named
from .._utils.names import marker_key

_WORDS = {
    **dict.fromkeys("positive pos + ++ +++ yes y true t 1 1.0 high hi on".split(), keys.POSITIVE),
    **dict.fromkeys("negative neg - − – no n false f 0 0.0 low lo off".split(), keys.NEGATIVE),
    keys.UNKNOWN.casefold(): keys.UNKNOWN,
}


def declared(table: AnnData) -> dict[str, tuple[str, ...]]:
    """Each state's marker, with the types that it is asked of; none means all."""
    return {marker: tuple(within) for marker, within in json.loads(table.uns.get(keys.STATES, "{}")).items()}


def called(table: AnnData) -> list[str]:
    """The markers of the states that have calls."""
    return [marker for marker in declared(table) if keys.state(marker) in table.obs]


def declare(table: AnnData, marker: str, within: Sequence[str]) -> None:
    """Add a state, or change the types that it is asked of."""
    text = json.dumps(declared(table) | {marker: list(within)})
    detach(table)
    table.uns[keys.STATES] = text


def rename_within(table: AnnData, old: str, new: str) -> None:
    """Let the states follow a type that was renamed."""
    for marker, within in declared(table).items():
        if old in within:
            declare(table, marker, list(dict.fromkeys(new if name == old else name for name in within)))


def spelt_in(markers: Collection[str], name: str) -> str | None:
    """The one of `markers` that `name` means, whatever its case and punctuation."""
    matches = [name] if name in markers else [marker for marker in markers if marker_key(marker) == marker_key(name)]
    return matches[0] if len(matches) == 1 else None


def find(table: AnnData, state: str) -> str:
    """The marker of the state that the user named, whatever its case and punctuation."""
    known = declared(table)
    if (marker := spelt_in(known, state)) is None:
        raise ValueError(
            f"{named('state', state)} is not a state of this table, which has {listed(known)}. "
            f"Declare it with {named('ff.pp.add_state')}."
        )
    return marker


def of_key(table: AnnData, key: str) -> str | None:
    """The state whose results are stored under `key`, if it is one's."""
    return next((marker for marker in declared(table) if keys.state(marker) == key), None)


def results_key(table: AnnData, key: str, state: str | None) -> str:
    """The key of a state's results, or `key` if the call is about the types."""
    if state is not None and key != keys.DEFAULT:
        raise ValueError(f"A state's results have a key of their own. Leave out either state={state!r} or {key!r}.")
    return key if state is None else keys.state(find(table, state))


def meanings(answers: Collection[str], marker: str) -> dict[str, str | None]:
    """Each answer as positive, negative or Unknown. It may begin with the marker, as in "PD1+" or "PD-1 low"."""
    found: dict[str, str | None] = {answer: _meaning(answer.casefold().strip(), marker) for answer in answers}
    # Beside 1 alone, -1 may as well mean "no" as "not looked at".
    others = [answer for answer in answers if not found[answer] and (answer != "-1" or "0" in answers)]
    found |= placeholders.meanings(others)
    if strange := [repr(answer) for answer, meant in found.items() if meant == ""]:
        raise ValueError(
            f"These are not answers to whether a cell is positive for {marker}: {listed(strange)}. "
            "Write positive and negative, yes and no, + and -, True and False, or 1 and 0."
        )
    return found


def as_answers(values: pd.Series, marker: str) -> pd.Categorical:
    """Any column as answers to a state."""
    given = obs.as_names(values)
    meant = meanings(list(given.categories), marker)
    return obs.as_names(pd.Series(given).map(lambda answer: meant[answer] or "", na_action="ignore"))


def _meaning(answer: str, marker: str) -> str:
    after_marker = (
        meant
        for word, meant in _WORDS.items()
        if answer.endswith(word)
        and not word[0].isdigit()
        and marker_key(answer.removesuffix(word)) == marker_key(marker)
    )
    return _WORDS.get(answer) or next(after_marker, "")
