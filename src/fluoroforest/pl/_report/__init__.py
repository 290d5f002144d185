import base64
import io
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import date
from functools import partial
from importlib.resources import files
from pathlib import Path
from typing import Any

import jinja2
import matplotlib.pyplot as plt
from anndata import AnnData
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ... import get, pl
from ..._cells import obs, results
from ..._cells.table import Data, get_table
from ..._imaging.slide import Slide
from ..._labels.label_set import LabelSet
from ..._tissue.locate import locate_cells, open_slides
from ..._utils import keys
from ..._utils.docs import shared_arguments
from ..._utils.files import replacing
from ..._utils.messages import progress, warn
from .._common import canvas, columns, composite
from .._common.canvas import Region
from . import findings as _findings
from . import methods_text

_DPI = 130
_MOST_MAPS = 48
_CLOSE_UP = 400


@dataclass(frozen=True)
class _Plate:
    """A figure of the report, yet to be drawn."""

    title: str
    caption: str
    draw: Callable[[], Axes | Figure]


@shared_arguments
def report(
    data: Data,
    path: str | os.PathLike[str],
    *,
    title: str = "Cell types",
    library_key: str | None = None,
    key: str = keys.DEFAULT,
    table_key: str | None = None,
) -> None:
    """Write one HTML page to hand to a pathologist, which needs no other file and no network.

    It says in plain words how far to trust the calls. Then come the figures for whichever steps have run, example
    cells if there are images, the markers that were used and left out, and a methods paragraph. Nothing is recomputed.

    Parameters
    ----------
    data
    path
        The ``.html`` file to write. A write that fails leaves an older file whole.
    title
        The heading of the page.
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
    table = get_table(data, table_key)
    model = get.model(table, key=key)
    library_key = columns.sample_column(table, library_key)
    findings = _findings.gather(table, model, key, library_key)
    plates = [*_table_plates(table, key, library_key)]
    try:
        plates += _image_plates(data, key, table_key)
    except FileNotFoundError as error:
        warn(f"The report has no example cells. {error}")
        findings.cautions.append("The images could not be found, so no example cells are shown.")
    templates = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    templates.filters |= {"count": "{:,.0f}".format, "percent": _findings.percent}
    page = templates.from_string(files(__package__).joinpath("report.html").read_text("utf-8")).render(
        title=title,
        today=date.today().isoformat(),
        found=findings,
        figures=[(plate, *_picture(plate)) for plate in progress(plates, "Drawing the report")],
        features=model.markers,
        left_out=methods_text.left_out(table, model),
        methods=methods_text.paragraph(table, model, key),
        params=methods_text.parameters(table, key),
        versions=methods_text.versions(),
    )
    with replacing(path) as staged:
        staged.write_text(page, encoding="utf-8")


def _table_plates(table: AnnData, key: str, library_key: str | None) -> Iterator[_Plate]:
    stored = results.record(table, key)
    samples = columns.in_order(obs.samples(table, library_key).categories)

    def plate(title: str, caption: str, plot: Callable[..., Axes | Figure], **options: object) -> _Plate:
        return _Plate(title, caption, partial(plot, table, key=key, **options))

    if shown := columns.placed_samples(table, library_key)[:_MOST_MAPS]:
        caption = "Each dot is a cell. Check that the types lie where the anatomy says they should."
        caption += f" {len(shown)} of the {len(samples):,} samples are shown." * (len(shown) < len(samples))
        yield plate("Where the types lie", caption, pl.spatial, samples=shown, library_key=library_key)
    if obs.excluded(table).all():
        return
    caption = "Red is above the tissue's mean and blue below it. Each type should be red in the markers that define it."
    yield plate("Markers of each type", caption, pl.marker_panel, **methods_text.model_inputs(table, key))
    yield plate("Abundance", "The share of each type among the cells that are not excluded.", pl.abundances)
    if 1 < len(samples) <= columns.MOST_GROUPS:
        yield plate("Abundance by sample", "As called, with no correction.", pl.abundances, groupby=library_key)
    if table.obs[keys.confidence(key)][columns.unlabelled(table, key)].notna().any():
        caption = "The model's own probability that a call is right. Types that sit far to the left need more labels."
        yield plate("Confidence", caption, pl.confidence)
    for scores, name in ((keys.CV, "Cross-validation"), (keys.EVALUATION, "Held-out evaluation")):
        if scores in stored:
            caption = "Low precision: other cells are taken for this type. Low recall: its cells are missed. "
            caption += "F1 combines them. They describe the labelled cells only."
            yield plate(f"{name}: scores", caption, pl.cv_metrics, scores=scores)
            caption = "Labelled cells, as called by a model that had not seen them. Those off the diagonal disagree."
            yield plate(f"{name}: what is taken for what", caption, pl.confusion, scores=scores)
    yield plate("What the model relies on", "A marker may matter by its presence or by its absence.", pl.importance)
    if keys.LEARNING_CURVE in stored:
        yield plate("Would more labels help?", "A curve that still rises says that they would.", pl.learning_curve)
    if keys.CLUSTER in table.obs and 0 < table.obs[keys.CLUSTER].nunique() <= columns.MOST_GROUPS:
        yield plate("From clusters to types", "A cluster that splits holds types that clustering merged.", pl.sankey)
    if keys.QC in table.obs:
        caption = "Flagged cells were not offered for labelling, but are typed like any other unless excluded."
        yield _Plate("Quality of the cells", caption, partial(pl.qc, table, library_key=library_key))


def _image_plates(data: Data, key: str, table_key: str | None) -> list[_Plate]:
    table, slides = get_table(data, table_key), open_slides(data, table_key)
    if not slides:
        return []
    cells = locate_cells(data, table_key, slides)
    cells = cells[cells["image"].notna() & cells["x"].notna() & ~obs.excluded(table) & ~LabelSet.of(table).audit]
    if cells.empty:
        return []
    cell = cells.iloc[len(cells) // 2]
    height, width = slides[cell["image"]].shape
    left, top = (
        max(0, min(centre - _CLOSE_UP // 2, side - _CLOSE_UP)) for centre, side in ((cell.x, width), (cell.y, height))
    )
    region: Region = (left, top, left + _CLOSE_UP, top + _CLOSE_UP)
    return [
        _Plate(
            "Example cells",
            "Drawn at random, not picked for looks. The outlined cell should show the markers named beside its row.",
            partial(pl.gallery, data, key=key, table_key=table_key),
        ),
        _Plate(
            "The calls on the image",
            "One field twice: markers of the commonest types, and each cell in the colour of its call.",
            partial(_stain_beside_calls, data, slides[cell["image"]], region=region, key=key, table_key=table_key),
        ),
    ]


def _stain_beside_calls(data: Data, slide: Slide, **options: Any) -> Figure:
    """Apart, since in one picture a type's colour is taken for a marker's."""
    stain, calls = canvas.panels(None, 2, 2, (13.5, 5.6))
    pl.channels(data, image=slide.name, outlines=False, ax=stain, **options)
    nuclei = dict.fromkeys(composite.with_nuclei([], slide.channels), "#999999")
    pl.channels(data, nuclei, image=slide.name, fill=0.6, ax=calls, **options)
    return canvas.figure_of(calls)


def _picture(plate: _Plate) -> tuple[str, int]:
    """The figure as a PNG in base64, and the width in pixels at which to show it."""
    with plt.ioff():
        drawn = plate.draw()
    figure, png = drawn if isinstance(drawn, Figure) else canvas.figure_of(drawn), io.BytesIO()
    try:
        figure.savefig(png, format="png", dpi=_DPI, facecolor="white", pil_kwargs={"compress_level": 3})
    finally:
        plt.close(figure)
    return base64.b64encode(png.getvalue()).decode(), round(figure.get_figwidth() * 96)
