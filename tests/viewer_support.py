"""Driving the viewer as a person would."""

import json
import re
from pathlib import Path

from playwright.sync_api import expect

expect.set_options(timeout=25_000)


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
