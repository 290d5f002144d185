"""Driving the viewer as a person would."""

import itertools
import json
import re
import secrets
import struct
from pathlib import Path

import numpy as np
import websocket
from playwright.sync_api import expect

expect.set_options(timeout=25_000)


class Client:
    """A page without a browser."""

    def __init__(self, viewer):
        self.page, self.ids = secrets.token_hex(), itertools.count(1)
        self.socket = websocket.create_connection(viewer.url.replace("http", "ws").replace("/?", "/socket?"), 90)
        self.state = self("hello")["state"]

    def receive(self):
        data = self.socket.recv()
        end = 4 + struct.unpack("<I", data[:4])[0]
        message = json.loads(data[4:end])
        self.buffers = np.split(np.frombuffer(data[end:], "u1"), np.cumsum(message["sizes"])[:-1].astype(int))
        self.state = message.get("state", getattr(self, "state", None))
        return message

    def __call__(self, op, **args):
        self.socket.send(json.dumps({"page": self.page, "id": next(self.ids), "op": op, "args": args}))
        while "id" not in (message := self.receive()):
            pass
        if "error" in message:
            raise RuntimeError(message["error"])
        return message["result"]

    def label(self, rows, name, was=None):
        n = len(rows)
        self("label", rows=rows, types=[name] * n, was=[was] * n, suggested=[None] * n, via="key")

    def until(self, condition):
        while not condition(self.state):
            assert self.state["model"]["problem"] is None
            self.receive()
        return self.state

    @property
    def types(self):
        return [entry["name"] for entry in self.state["types"]]


def actions(journal, kind=None):
    """The lines of a journal, read without the package."""
    lines = [json.loads(line) for line in Path(journal).read_text().splitlines()[1:]]
    return [line for line in lines if kind in (None, line["action"])]


def labels_of(table):
    return table.obs["ff_label"].dropna().to_dict() if "ff_label" in table.obs else {}


def cell(page):
    """The name of the cell on screen, once there is one."""
    return page.wait_for_selector("[data-cell]").get_attribute("data-cell")


def saved(page):
    expect(page.locator(".ff-app")).to_have_attribute("data-saved", "saved")


def press(page, key):
    """Press a key that leaves the cell on screen, and return that cell's name once the action is saved."""
    name = cell(page)
    page.keyboard.press(key)
    expect(page.locator(".ff-app")).not_to_have_attribute("data-cell", name)
    saved(page)
    return name


def showing(page, name):
    expect(page.locator(".ff-app")).to_have_attribute("data-cell", name)


def count_of(page, n):
    expect(page.locator("[data-figure=labelled]")).to_have_text(re.compile(f"^{n} labelled"))


def teach(table):
    table.obs["ff_label"] = table.obs["cell_type"].where(np.arange(table.n_obs) % 4 == 0)


def confirm(page):
    """Look at a page of the gallery, then press Enter."""
    page.wait_for_timeout(900)
    page.keyboard.press("Enter")


def cards(page):
    """The names of the cells in the gallery, once there are any."""
    page.wait_for_selector(".ff-card")
    return page.locator(".ff-card").evaluate_all("cards => cards.map((card) => card.dataset.name)")


def suggestion(page):
    """Ask for suggestions before the answer, and return the one on screen."""
    page.get_by_label("Suggest before I answer").check()
    return page.locator(".ff-suggestion b").inner_text()
