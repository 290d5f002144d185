"""``--stain``: a person's verdicts on stains."""

from argparse import Namespace
from collections.abc import Collection

import fluoroforest as ff

from .._cells import obs
from .._cells.stains import decisions
from .._cells.table import Data, get_table
from .._utils.messages import listed
from . import reading

_LEAVE_TO_CHECK = "auto"


def overrule(data: Data, args: Namespace, member: str | None = None) -> None:
    """Store the verdicts. A `member` of a cohort takes only those on its own samples, or on its name if it is one."""
    own = list(obs.samples(get_table(data, args.table_key), args.library_key).categories)
    for sample, marker, verdict in getattr(args, "stain", None) or ():
        if member is None or sample in own or (sample == member and len(own) == 1):
            place = sample if member is None or sample in own else own[0], marker
            options = reading.given(args, ["library_key", "table_key"])
            ff.pp.set_stain(data, *place, None if verdict == _LEAVE_TO_CHECK else verdict, **options)


def stored(data: Data, args: Namespace) -> list[list[str]]:
    """The verdicts that a table holds, as they would be typed."""
    return [[*place, verdict] for place, verdict in decisions(get_table(data, args.table_key)).items()]


def check_samples(args: Namespace, samples: Collection[str]) -> None:
    """Refuse verdicts that no member of a cohort took."""
    if strange := [sample for sample, *_ in getattr(args, "stain", None) or () if sample not in samples]:
        raise ValueError(f"--stain names {listed(strange)}, but the samples are {listed(samples, 30)}.")
