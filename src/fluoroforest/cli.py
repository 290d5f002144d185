"""The entry point of the command line."""

from ._cli.main import main

__all__ = ["main"]
