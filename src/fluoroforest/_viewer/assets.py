"""The front end, joined from its files. A widget's module cannot import others, so they share one scope."""

from pathlib import Path

_STATIC = Path(__file__).with_name("static")


def script() -> str:
    """One ES module, whose default export is the widget and whose ``startPage`` runs the page."""
    return "\n".join(path.read_text("utf-8") for path in sorted(_STATIC.glob("*.js")))


def style() -> str:
    """The style sheet."""
    return "\n".join(path.read_text("utf-8") for path in sorted(_STATIC.glob("*.css")))


def page(nonce: str) -> str:
    """The whole page. It holds none of the user's data, and loads nothing."""
    return (
        '<!doctype html><html lang="en"><meta charset="utf-8"><title>fluoroforest</title>'
        '<meta name="viewport" content="width=device-width, initial-scale=1"><link rel="icon" href="data:,">'
        f'<style nonce="{nonce}">{style()}</style><body class="ff-page">'
        f'<script type="module" nonce="{nonce}">{script()}\nstartPage();</script></body></html>'
    )
