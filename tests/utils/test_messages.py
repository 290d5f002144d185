import io
import sys

import pytest

from fluoroforest._utils.messages import progress


@pytest.mark.parametrize("is_terminal", [True, False])
def test_bars_appear_on_a_terminal_and_stay_out_of_logs(monkeypatch, is_terminal):
    stream = io.StringIO()
    monkeypatch.setattr(stream, "isatty", lambda: is_terminal)
    monkeypatch.setattr(sys, "stderr", stream)
    monkeypatch.delitem(sys.modules, "ipykernel", raising=False)
    progress(range(3), "Working").refresh()
    assert ("Working" in stream.getvalue()) == is_terminal
