"""The page behind a tunnel that stalls and drops."""

import socket
import threading
from contextlib import suppress
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect
from viewer_support import actions, cell, labels_of, press, saved, showing

import fluoroforest as ff


class Tunnel:
    """Forwards a loopback port to the viewer's, and loses what travels in the directions in `losing`."""

    def __init__(self, viewer):
        self.target, self.listener = urlsplit(viewer.url).port, socket.create_server(("127.0.0.1", 0))
        self.url = viewer.url.replace(f":{self.target}/", f":{self.listener.getsockname()[1]}/")
        self.losing, self.is_up, self.ends = set(), True, []
        threading.Thread(target=self.accept, daemon=True).start()

    def accept(self):
        with suppress(OSError):
            while near := self.listener.accept()[0]:
                if not self.is_up:
                    near.close()
                    continue
                far = socket.create_connection(("127.0.0.1", self.target))
                self.ends += [near, far]
                for route in ((near, far, "requests"), (far, near, "replies")):
                    threading.Thread(target=self.forward, args=route, daemon=True).start()

    def forward(self, source, sink, direction):
        with suppress(OSError), source:
            while data := source.recv(65536):
                if direction not in self.losing:
                    sink.sendall(data)

    def drop(self):
        self.is_up = False
        for end in self.ends:
            with suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)

    def restore(self):
        self.losing, self.is_up = set(), True


@pytest.fixture
def tunnel():
    opened = []
    yield lambda viewer: opened.append(Tunnel(viewer)) or opened[-1]
    for one in opened:
        one.drop()
        one.listener.shutdown(socket.SHUT_RDWR)
        one.listener.close()


@pytest.mark.parametrize("lost", ["requests", "replies"])
@pytest.mark.slow
def test_a_correction_and_a_label_are_each_saved_once_when_the_link_is_back(annotate, visit, tunnel, lost):
    table = ff.datasets.cells(100)
    viewer = annotate(table, ["A", "B"])
    link = tunnel(viewer)
    page = visit(link.url)
    first, second = press(page, "1"), cell(page)
    page.keyboard.press("Backspace")
    showing(page, first)
    link.losing = {lost}
    # From inside the page, since it stops taking keys once Python has been silent for a moment.
    page.evaluate("""async () => {
        for (const key of "21") {
            document.querySelector(".ff-app").dispatchEvent(new KeyboardEvent("keydown", { key }));
            await new Promise((resolve) => setTimeout(resolve));
        }
    }""")
    expect(page.get_by_role("alert")).to_contain_text("not answering")
    link.drop()
    expect(page.get_by_role("alert")).to_contain_text("2 actions will be saved")
    expect(page.locator(".ff-saved")).to_have_text("Not saved")

    link.restore()
    saved(page)
    expect(page.get_by_role("alert")).to_be_empty()
    assert labels_of(table) == {first: "B", second: "A"}
    assert len(actions(viewer.journal, "label")) == 3
    page.keyboard.press("Control+z")
    showing(page, second)
    assert labels_of(table) == {first: "B"}


@pytest.mark.slow
def test_a_change_of_contrast_outlasts_a_dropped_link(tissue, annotate, visit, tunnel):
    viewer = annotate(tissue, ["A"])
    link = tunnel(viewer)
    page = visit(link.url)
    page.locator(".ff-label .ff-chip", has_text="DAPI").click()
    page.get_by_label("White value of DAPI").fill("4000")
    link.losing = {"requests"}
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("not answering")
    link.drop()
    expect(page.locator(".ff-saved")).to_have_text("Not saved")
    link.restore()
    saved(page)
    assert [line["channels"]["DAPI"]["high"] for line in actions(viewer.journal, "display")] == [4000]
