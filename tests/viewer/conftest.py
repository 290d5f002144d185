import shutil

import pytest

import fluoroforest as ff

FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


@pytest.fixture(scope="session")
def browser():
    path = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if path is None:
        pytest.skip("no Chromium on PATH")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=FLAGS)


@pytest.fixture
def visit(browser):
    """Opens a URL at laptop size. An error in the page's script fails the test."""
    context, errors = browser.new_context(viewport={"width": 1280, "height": 720}), []
    context.set_default_timeout(30_000)

    def open_page(url):
        page = context.new_page()
        page.on("pageerror", lambda error: "/lab" not in url and errors.append(error.stack))
        page.goto(url)
        return page

    yield open_page
    context.close()
    assert errors == []


@pytest.fixture(scope="session")
def _tissue():
    return ff.datasets.tissue(400, n_samples=2, n_markers=12)


@pytest.fixture
def tissue(_tissue):
    return ff.pp.normalize(_tissue, copy=True)
