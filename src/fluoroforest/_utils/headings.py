"""What a comparison is called, in print, in its plot and in the report."""

from collections.abc import Mapping
from typing import Any

from .messages import listed


def heading(question: Mapping[str, Any]) -> str:
    """What was compared, in a few words."""
    level = f", at level {question['level']}" if question["level"] else ""
    share = f"{question['state']} positive share" if "state" in question else "Share"
    whole = listed(question["of"]) if question["of"] else "all cells"
    return f"{share} of {whole}{level}, by {listed(question['groupby'])}"
