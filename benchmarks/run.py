"""Time the package beside its peers, and print the tables of docs/benchmarks.md.

    python benchmarks/run.py --keren keren2018_mibi.h5ad     # everything
    python benchmarks/run.py forest rounds --cells 100000     # some parts, smaller
    python benchmarks/run.py --print                         # the rows saved so far

Each part runs in a new process, and saves each row as it finishes. A row that is measured again replaces the old one.
Needs Linux, for peak memory, and scanpy.
"""

import argparse
import sys
import tempfile
import time
import traceback
from pathlib import Path

from speed import outputs, peers, tours
from speed.inputs import Inputs, prepare
from speed.timing import Results, in_new_process

PARTS = {part.__name__: part for part in (prepare, *peers.PARTS, *outputs.PARTS, *tours.PARTS)}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"of {', '.join(PARTS)}; all by default")
    parser.add_argument("--cells", type=int, default=1_000_000, help="in a table; growth goes to ten times as many")
    parser.add_argument("--side", type=int, default=20_000, help="of the slide, in pixels")
    parser.add_argument("--seed", type=int, default=1, help="of the simulated inputs")
    parser.add_argument("--keren", type=Path, help="the table for the part 'workflow'; simulated cells otherwise")
    parser.add_argument(
        "--folder",
        type=Path,
        default=Path(tempfile.gettempdir(), "fluoroforest-benchmarks"),
        help="for inputs and rows",
    )
    parser.add_argument("--print", action="store_true", help="measure nothing")
    args = parser.parse_args()
    if unknown := set(args.parts) - set(PARTS):
        parser.error(f"there is no part {', '.join(unknown)}")

    args.folder.mkdir(parents=True, exist_ok=True)
    inputs = Inputs(args.folder.resolve(), args.cells, args.side, args.seed, args.keren)
    results, failed = Results(args.folder / f"seed{args.seed}-rows.jsonl"), []
    for name in [] if args.print else args.parts or PARTS:
        start = time.perf_counter()
        try:
            in_new_process(PARTS[name], inputs, results)
        except Exception:  # the other parts are still worth their time
            traceback.print_exc()
            failed.append(name)
        print(f"{name} took {time.perf_counter() - start:.0f} s", file=sys.stderr)
    print(results.markdown())
    sys.exit(f"These parts failed: {', '.join(failed)}" if failed else 0)


if __name__ == "__main__":
    main()
