"""A cohort's inputs, each with the arguments that read it alone."""

from argparse import Namespace
from pathlib import Path

import fluoroforest as ff

from .._utils.files import identity
from . import reading


def list_members(args: Namespace) -> dict[str, Namespace]:
    """By name. Their paths are absolute, since a cluster's workers may start in another folder."""
    if args.table is not None:
        raise ValueError("--table joins one table to all the images, so they cannot be taken one at a time.")
    shared = {name: value.absolute() if isinstance(value, Path) else value for name, value in vars(args).items()}
    if isinstance(panel := reading.channels(args), Path):
        shared["channels"] = str(panel.absolute())
    outputs = [path.resolve() for path in args.output or ()]
    members = {}
    for name, row in ff.io.list_inputs(args.inputs, masks=args.masks, nuclei=args.nuclei).iterrows():
        if row["path"].resolve() not in outputs:
            own = {"inputs": [row["path"].absolute()], "masks": row.get("masks"), "nuclei": row.get("nuclei") or None}
            members[str(name)] = Namespace(**shared | own | {"scheduler": None})
    return members


def files_identity(member: Namespace) -> list[object]:
    """What changes whenever a file that is read for this input does."""
    named = [member.meta, reading.channels(member), *member.inputs, *(member.masks or ()), *(member.nuclei or ())]
    return [identity(path) for path in named if isinstance(path, Path)]
