"""The command line. Nothing heavy is imported until a command runs, so that ``--help`` is instant."""

import logging
import signal
import sys
import warnings
from argparse import Namespace
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from importlib import import_module
from typing import Any

from .._utils.messages import typed_as
from .arguments import make_parser
from .errors import explained
from .messages import one_line, spellings

_CHATTY = ("ome_zarr",)
_SECONDS_TO_CONNECT = 10


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command. Returns 0, 1 for an error, or 128 plus the signal that stopped it; bad arguments exit with 2."""
    args = make_parser().parse_args(argv)
    with _stoppable() as signals, warnings.catch_warnings():
        warnings.showwarning = _show_warning
        for library in _CHATTY:
            logging.getLogger(library).setLevel(logging.ERROR)
        typed_as.update(spellings(args))
        try:
            command = import_module(f".{args.command}", __package__)
            command.check(args)
            with _cluster(args), _caching(args):
                command.run(args)
        except (Exception, KeyboardInterrupt) as error:
            if args.traceback:
                raise
            # Libraries may turn the interrupt into an error of their own.
            if signals or isinstance(error, KeyboardInterrupt):
                print("\nfluoroforest: stopped. No file is half written.", file=sys.stderr)
                return 128 + (signals or [signal.SIGINT])[0]
            print(f"fluoroforest: error: {one_line(explained(error))}", file=sys.stderr)
            return 1
        finally:
            typed_as.clear()
    return 0


@contextmanager
def _stoppable() -> Iterator[list[int]]:
    """Treat a scheduler's SIGTERM like Ctrl-C, so that unfinished files are cleared away. Yields the signals seen."""
    seen: list[int] = []

    def stop(number: int, frame: object) -> None:
        seen.append(number)
        raise KeyboardInterrupt

    before = {number: signal.signal(number, stop) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield seen
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def _show_warning(message: Warning | str, category: type[Warning], *_: Any, **__: Any) -> None:
    if not issubclass(category, (FutureWarning, DeprecationWarning)):  # those are for programmers
        print(f"fluoroforest: warning: {one_line(str(message))}", file=sys.stderr)


@contextmanager
def _caching(args: Namespace) -> Iterator[None]:
    from .._utils.cache import setting

    setting.on = not args.no_cache
    try:
        yield
    finally:
        setting.on = False


def _cluster(args: Namespace) -> AbstractContextManager[Any]:
    if args.scheduler is None:
        return nullcontext()
    try:
        from distributed import Client
    except ImportError as error:
        raise ImportError("--scheduler needs dask.distributed: pip install distributed") from error
    try:
        return Client(args.scheduler, timeout=_SECONDS_TO_CONNECT)
    except (OSError, ValueError) as error:
        raise OSError(
            f"No dask scheduler answers at {args.scheduler}. Give one like tcp://HOST:8786: {error}"
        ) from error
