import base64
import hashlib
import os
from collections.abc import Sequence
from datetime import date
from functools import partial
from importlib.resources import files
from pathlib import Path
from typing import Any

import jinja2
import pandas as pd

from ... import get
from ..._cells import obs
from ..._cells.table import Data, get_table
from ..._classify import comparison
from ..._classify.counts import naming_at
from ..._classify.sample_counts import SampleCounts
from ..._classify.state_counts import counted_states
from ..._formats.counts import Counts, parents, read_counts
from ..._labels.states import called
from ..._labels.type_tree import TypeTree
from ..._utils import keys
from ..._utils.docs import shared_arguments
from ..._utils.files import replacing
from ..._utils.messages import named, warn
from .._common import columns
from . import findings, methods_text, plates, sections, states
from .parts import Section, percent

_SOURCES = ("html", "css", "js")
_SIGNATURE = b"This page was written with fluoroforest"


@shared_arguments
def report(
    data: Data | Counts,
    path: str | os.PathLike[str],
    *,
    title: str = "Cell types",
    comparisons: Sequence[pd.DataFrame] | None = None,
    level: int | None = None,
    library_key: str | None = None,
    key: str = keys.DEFAULT,
    table_key: str | None = None,
) -> None:
    """Write one HTML page to hand to a collaborator, which needs no other file and no network.

    It says in plain words how far to trust the calls. Then come the counts of each sample, which can be searched,
    sorted and saved as CSV, each sample's map, the results of whichever steps have run, and a methods paragraph.

    Parameters
    ----------
    data
        An AnnData or a SpatialData with typed cells. Or a cohort's table of counts, as for
        :func:`~fluoroforest.tl.compare`, for a page of its numbers alone.
    path
        The ``.html`` file to write. It replaces an older report, and no other page. A failed write leaves that whole.
    title
        The heading of the page.
    comparisons
        The frames of the comparisons to show; by default all that the table holds.
    level
    library_key
    key
    table_key

    Examples
    --------
    >>> import fluoroforest as ff
    >>> sdata = ff.datasets.tissue()
    >>> ff.tl.classify(sdata, label_key="cell_type")
    >>> ff.pl.report(sdata, "report.html")
    """
    if Path(path).suffix.lower() not in (".html", ".htm") or Path(path).expanduser().is_dir():
        raise ValueError(f"A report is an HTML file, so {path} was left alone. Give a name that ends in .html.")
    if isinstance(comparisons, pd.DataFrame) or any("patients" not in frame.attrs for frame in comparisons or ()):
        raise ValueError(f"{named('comparisons')} takes a list of the frames that comparisons gave.")
    if isinstance(data, str | os.PathLike | pd.DataFrame):
        contents = _of_counts(read_counts(data), comparisons or (), level)
    else:
        contents = _of_cells(data, comparisons, level, library_key, key, table_key)
    if (old := Path(path).expanduser()).is_file() and old.stat().st_size and _SIGNATURE not in old.read_bytes():
        raise FileExistsError(f"{path} is not one of these reports, so it was left alone. Choose another path.")

    templates = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    templates.filters |= {"count": "{:,.0f}".format, "percent": percent, "kind": lambda part: type(part).__name__}
    template, style, script = (files(__package__).joinpath(f"report.{to}").read_text("utf-8") for to in _SOURCES)
    page = templates.from_string(template).render(
        **contents | {"sections": list(filter(None, contents["sections"]))},
        title=title,
        level=level,
        today=date.today().isoformat(),
        versions=methods_text.versions(),
        style=style,
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
    with replacing(path) as staged:
        staged.write_text(page, encoding="utf-8")


def _of_counts(frame: pd.DataFrame, comparisons: Sequence[pd.DataFrame], level: int | None) -> dict[str, Any]:
    counts = SampleCounts.of_frame(frame).renamed(partial(TypeTree(parents(frame)).at_level, level=level))
    return {
        "n_cells": counts.totals.sum(),
        "n_samples": (counts.totals > 0).sum(),
        "found": None,
        "methods": " ".join(methods_text.comparing(comparisons)),
        "params": {},
        "sections": [
            sections.cohort(counts),
            sections.samples(counts),
            sections.comparisons(comparisons),
            *(states.of_counts(state, comparisons) for state in counted_states(frame).values()),
        ],
    }


def _of_cells(
    data: Data,
    comparisons: Sequence[pd.DataFrame] | None,
    level: int | None,
    library_key: str | None,
    key: str,
    table_key: str | None,
) -> dict[str, Any]:
    table = get_table(data, table_key)
    library_key, markers = columns.sample_column(table, library_key), called(table)
    if obs.excluded(table).all():
        raise ValueError("Every cell of this table is excluded, so there is nothing to report.")
    if comparisons is None:
        comparisons = [frame for own in (key, *map(keys.state, markers)) for frame in comparison.stored(table, own)]
    of_states = [states.of_cells(table, marker, library_key, comparisons) for marker in markers]
    said = [
        *(text for marker in markers for text in states.methods(table, marker)),
        *methods_text.comparing(comparisons),
    ]
    if markers and key == keys.DEFAULT and keys.cell_type() not in table.obs:
        samples = obs.samples(table, library_key)[~obs.excluded(table)]
        about: dict[str, Any] = {
            "n_cells": len(samples),
            "n_samples": len(samples.unique()),
            "found": None,
            "params": {},
        }
        return about | {"methods": " ".join(said), "sections": of_states}
    model, counts = get.model(table, key=key), SampleCounts.of_table(table, key, library_key)
    counts = counts if level is None else counts.renamed(naming_at(table, level))
    found = findings.gather(table, model, key, library_key, level)
    figures = [*plates.model_plates(table, key, library_key, level)]
    try:
        figures += plates.image_plates(data, key, table_key, level)
    except FileNotFoundError as error:
        warn(f"The report has no example cells. {error}")
        found.cautions.append("The images could not be found, so no example cells are shown.")
    return {
        "n_cells": counts.totals.sum(),
        "n_samples": (counts.totals > 0).sum(),
        "found": found,
        "methods": " ".join([methods_text.paragraph(table, model, key, found.audit), *said]),
        "params": methods_text.parameters(table, key),
        "sections": [
            sections.types(table, found, key, level),
            sections.samples(counts, table, key, library_key, level),
            sections.maps(table, key, library_key, level),
            sections.comparisons(comparisons),
            *of_states,
            sections.stains(table, key),
            sections.labels(table, key),
            Section("figures", "What the model learned", figures),
            sections.markers(table, model),
        ],
    }
