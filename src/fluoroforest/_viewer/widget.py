"""The page inside a notebook, over the kernel's own connection."""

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
        protocol.session.listeners.append(self.deliver)
        self.on_msg(lambda _, message, buffers: protocol.receive(message, self.deliver))

    def deliver(self, message: dict[str, Any], buffers: Sequence[bytes] = ()) -> None:
        """Send a message to every view."""
        self.send(message, list(buffers))
