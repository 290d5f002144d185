"""The figures that show what the model learned, for whichever steps have run."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from anndata import AnnData
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ... import pl
from ..._cells import obs, results
from ..._cells.table import Data, get_table
from ..._imaging.slide import Slide
from ..._labels.label_set import LabelSet
from ..._tissue.locate import locate_cells, open_slides
from ..._utils import keys
from .._common import canvas, columns, composite
from .._common.canvas import Region
from . import methods_text
from .parts import Plate

_CLOSE_UP = 400


def model_plates(table: AnnData, key: str, library_key: str | None, level: int | None) -> Iterator[Plate]:
    """From the table alone."""
    stored = results.record(table, key)

    def plate(title: str, caption: str, plot: Callable[..., Axes | Figure], **options: object) -> Plate:
        return Plate(title, caption, partial(plot, table, key=key, level=level, **options))

    caption = "Red is above the tissue's mean and blue below it. Each type should be red in the markers that define it."
    yield plate("Markers of each type", caption, pl.marker_panel, **methods_text.model_inputs(table, key))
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
        caption = (
            "The advice rests on how much the tissue's calls still change. The curve is of the labelled cells only."
        )
        yield Plate("Would more labels help?", caption, partial(pl.learning_curve, table, key=key))
    if keys.CLUSTER in table.obs and 0 < table.obs[keys.CLUSTER].nunique() <= columns.MOST_GROUPS:
        yield plate("From clusters to types", "A cluster that splits holds types that clustering merged.", pl.sankey)
    if keys.QC in table.obs:
        caption = "Flagged cells were not offered for labelling, but are typed like any other unless excluded."
        yield Plate("Quality of the cells", caption, partial(pl.qc, table, library_key=library_key))


def image_plates(data: Data, key: str, table_key: str | None, level: int | None) -> list[Plate]:
    """Example cells and one field, if there are images."""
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
        Plate(
            "Example cells",
            "Drawn at random, not picked for looks. The outlined cell should show the markers named beside its row.",
            partial(pl.gallery, data, key=key, table_key=table_key, level=level),
        ),
        Plate(
            "The calls on the image",
            "One field twice: markers of the commonest types, and each cell in the colour of its call.",
            partial(
                _stain_beside_calls,
                data,
                slides[cell["image"]],
                region=region,
                key=key,
                table_key=table_key,
                level=level,
            ),
        ),
    ]


def _stain_beside_calls(data: Data, slide: Slide, **options: Any) -> Figure:
    """Apart, since in one picture a type's colour is taken for a marker's."""
    stain, calls = canvas.panels(None, 2, 2, (13.5, 5.6))
    pl.channels(data, image=slide.name, outlines=False, ax=stain, **options)
    nuclei = dict.fromkeys(composite.with_nuclei([], slide.channels), "#999999")
    pl.channels(data, nuclei, image=slide.name, fill=0.6, ax=calls, **options)
    return canvas.figure_of(calls)
