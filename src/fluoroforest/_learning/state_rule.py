"""What it takes to call a state in other tables."""

from dataclasses import dataclass

from .scaling import Scaler

FORMAT_VERSION = 1


@dataclass(frozen=True)
class StateRule:
    """One marker's scaling, and the boundary in a sample that has no answers."""

    marker: str
    within: list[str]
    recipe: Scaler
    source: str | None
    """The layer that the recipe starts from, in a table that has it; otherwise ``X``."""
    middle: float
    width: float
    n_answers: int
    is_borrowed: bool = False
    """Whether the answers were given in another table."""
