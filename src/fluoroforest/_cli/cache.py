"""``fluoroforest cache``."""

from argparse import Namespace

from .._utils import cache
from .._utils.files import clear_leftovers


def check(args: Namespace) -> None:
    """There is nothing to refuse."""


def run(args: Namespace) -> None:
    """Say where masks and measurements are kept and how large they are, and remove them if asked."""
    entries = cache.entries()
    size = f"{sum(stat.st_size for stat in entries.values()) / 1e6:,.1f} MB of masks and measurements"
    if args.clear:
        for path in entries:
            path.unlink(missing_ok=True)
        clear_leftovers(cache.folder())
        print(f"Removed {size} from {cache.folder()}.")
    else:
        print(f"{cache.folder()} holds {size}, in {len(entries):,} files.")
        print(f"Beyond {cache.MOST_BYTES / 1e9:.0f} GB, those unused for longest are removed. --clear removes all.")
