"""The page in Firefox, which Playwright drives only in a build of its own. WebDriver BiDi drives any."""

import itertools
import json
import shutil
import subprocess
import time

import pytest
import websocket
from viewer_support import labels_of, teach

ENTER, CONTROL = "\ue007", "\ue009"


class Firefox:
    def __init__(self, address):
        self.socket, self.ids = (
            websocket.create_connection(f"{address}/session", 120, suppress_origin=True),
            itertools.count(),
        )
        self.errors = []
        self("session.new", capabilities={})
        self("session.subscribe", events=["log.entryAdded"])
        self.context = self("browsingContext.create", type="tab")["context"]

    def __call__(self, method, **params):
        self.socket.send(json.dumps({"id": next(self.ids), "method": method, "params": params}))
        while (reply := json.loads(self.socket.recv()))["type"] == "event":
            if reply["params"]["level"] == "error":
                self.errors.append(reply["params"]["text"])
        assert reply["type"] == "success", reply
        return reply["result"]

    def wait_for(self, expression):
        """Its value, once that is not empty."""
        for _ in range(600):
            found = self("script.evaluate", expression=expression, target={"context": self.context}, awaitPromise=False)
            if value := found.get("result", {}).get("value"):
                return value
            time.sleep(0.1)
        pytest.fail(f"{expression} stayed empty; the page's errors: {self.errors}")

    def press(self, *keys):
        steps = [{"type": kind, "value": key} for kind in ("keyDown", "keyUp") for key in keys]
        self("input.performActions", context=self.context, actions=[{"type": "key", "id": "keys", "actions": steps}])

    def cell(self, other_than=None):
        return self.wait_for(
            f"document.querySelector('[data-saved=saved]:not([data-cell=\"{other_than}\"])').dataset.cell"
        )


@pytest.fixture
def firefox(tmp_path_factory):
    if not (path := shutil.which("firefox-esr") or shutil.which("firefox")):
        pytest.skip("no Firefox on PATH")
    command = [
        path,
        "--headless",
        "--no-remote",
        "--remote-debugging-port=0",
        "--profile",
        tmp_path_factory.mktemp("firefox"),
    ]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            yield Firefox(next(line.split()[-1] for line in process.stderr if "BiDi listening" in line))
        finally:
            process.terminate()


@pytest.mark.slow
def test_firefox_draws_the_cell_labels_undoes_and_confirms_a_gallery(tissue, annotate, firefox):
    table = tissue["table"]
    teach(table)
    before = labels_of(table)
    firefox("browsingContext.navigate", context=firefox.context, url=annotate(tissue, ["Tumour", "Fibroblast"]).url)
    first = firefox.cell()
    firefox.wait_for("""document.querySelector(".ff-tile canvas").getContext("2d").getImageData(0, 0, 20, 20).data
        .some((value, i) => i % 4 === 0 && value > 0)""")
    firefox.press("2")
    second = firefox.cell(other_than=first)
    firefox.press("1")
    third = firefox.cell(other_than=second)
    firefox.press(CONTROL, "z")
    assert firefox.cell(other_than=third) == second
    assert labels_of(table) == before | {first: "Fibroblast"}

    firefox.press("]")
    shown = firefox.wait_for(
        '[...document.querySelectorAll(".ff-card")].map((card) => card.dataset.name).join()'
    ).split(",")
    time.sleep(0.9)
    firefox.press(ENTER)
    firefox.wait_for('document.querySelector(".ff-toast").textContent.startsWith("Labelled")')
    assert labels_of(table) == before | {first: "Fibroblast"} | dict.fromkeys(shown, "Tumour")
    firefox.press("]")
    firefox.wait_for('document.querySelector(".ff-tally").textContent.endsWith("%")')
    assert firefox.errors == []
