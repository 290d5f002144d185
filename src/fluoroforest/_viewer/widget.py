"""The page inside a notebook, over the kernel's own connection."""

import sys
from collections import deque
from collections.abc import Sequence
from typing import Any

import anywidget

from . import assets
from .protocol import Protocol


class Widget(anywidget.AnyWidget):
    """It has no synchronised state, so nothing of the data is saved in the notebook."""

    _esm = assets.script()
    _css = assets.style()

    def __init__(self, protocol: Protocol) -> None:
        super().__init__()
        self._protocol = protocol
        # Colab loses what other threads send (colabtools issue 3373), so there it waits for the page's next request.
        self._held: deque[tuple[dict[str, Any], list[bytes]]] | None = (
            deque() if "google.colab" in sys.modules else None
        )
        self.on_msg(lambda _, message, buffers: self._receive(message))

    def _receive(self, message: dict[str, Any]) -> None:
        self._protocol.receive(message, self._deliver, in_thread=self._held is None)
        while self._held:
            self.send(*self._held.popleft())

    def _deliver(self, message: dict[str, Any], buffers: Sequence[bytes] = ()) -> None:
        if self._held is None:
            self.send(message, list(buffers))
        else:
            self._held.append((message, list(buffers)))
