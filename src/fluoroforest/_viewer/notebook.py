"""The notebook around a viewer."""

import sys
from collections.abc import Callable


def in_notebook() -> bool:
    """Whether this is a Jupyter kernel."""
    ipython = sys.modules.get("IPython")
    return ipython is not None and hasattr(ipython.get_ipython(), "kernel")


def watch_variables(data: object, on_replaced: Callable[[str], None]) -> Callable[[], None]:
    """Report the last variable that held `data`, once a cell has put other data in it. Returns how to stop watching."""
    shell = sys.modules["IPython"].get_ipython()
    holders: list[str] = []

    def check(_: object = None) -> None:
        variables = shell.user_ns
        if now := [name for name, value in variables.items() if value is data and not name.startswith("_")]:
            holders[:] = now
        elif replaced := [name for name in holders if isinstance(variables.get(name), type(data))]:
            on_replaced(replaced[0])

    shell.events.register("post_run_cell", check)
    return lambda: shell.events.unregister("post_run_cell", check)
