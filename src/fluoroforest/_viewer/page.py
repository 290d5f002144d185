"""One tab, or one view of a widget."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from .._labels.editor import Step

Send = Callable[..., None]
"""Takes a message and, optionally, a list of buffers. It may be called from any thread."""

# A widget cannot tell that its tab was closed, and a tab in the background may call only once a minute.
_SECONDS_UNTIL_AWAY = 90


@dataclass(eq=False)
class Page:
    """What belongs to one page alone. It outlives a dropped connection."""

    name: str
    deliver: Send
    mode: str
    heard: float = float("-inf")
    similar: list[int] = field(default_factory=list)
    """Cells asked for with "more like this", which come first."""
    skipped: set[int] = field(default_factory=set)
    steps: list[Step] = field(default_factory=list)
    """What it can undo."""
    replies: dict[object, dict[str, Any]] = field(default_factory=dict)
    """The replies to its actions, by id, for when one is sent again."""

    @property
    def present(self) -> bool:
        """Whether it has been heard from lately. If not, other pages may take its cells."""
        return time.monotonic() - self.heard < _SECONDS_UNTIL_AWAY

    def leave(self) -> None:
        """Count as away until heard from again."""
        self.heard = float("-inf")

    def send(self, message: dict[str, Any], buffers: list[bytes] | None = None) -> None:
        """Send a message that the other views of a widget will pass over."""
        self.deliver({"page": self.name, **message}, buffers or [])
