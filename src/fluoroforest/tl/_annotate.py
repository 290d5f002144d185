import os
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from socket import gethostname
from typing import TypeIs
from urllib.parse import urlsplit

import numpy as np
import pandas as pd

from .._cells import obs
from .._cells.matrix import choose_markers
from .._cells.table import CellTable, Data, detach, get_table
from .._classify.prior import Prior
from .._classify.states import StateFit
from .._formats.marker_table import MarkerTable
from .._labels.cell_types import clean_names
from .._labels.editor import LabelEditor
from .._labels.journal import Journal
from .._labels.label_set import LabelSet
from .._labels.level_columns import grow_tree
from .._labels.readings import clean_annotator
from .._labels.restoring import declare_from, default_journal
from .._labels.type_tree import TypeTree
from .._labels.unread_journal import used_in_notebook
from .._tissue import locate
from .._utils import keys
from .._utils.docs import shared_arguments
from .._utils.messages import named, warn
from .._viewer.background import Learner
from .._viewer.notebook import in_notebook
from .._viewer.samples import Tissue
from .._viewer.server import listen
from .._viewer.session import Session
from .._viewer.state_learner import StateLearner
from .._viewer.viewer import Viewer, close_viewer_of


@shared_arguments
def annotate(
    data: Data,
    cell_types: Sequence[str] | MarkerTable | None = None,
    *,
    journal: str | os.PathLike[str] | None = None,
    annotator: str | None = None,
    read_only: bool = False,
    prior: Prior | None = None,
    within: str | Sequence[str] | None = None,
    state: str | None = None,
    label_key: str = keys.LABEL,
    markers: Sequence[str] | None = None,
    layer: str | None = None,
    library_key: str | None = None,
    port: int | None = None,
    open_browser: bool = True,
    block: bool | None = None,
    rng: int | np.random.Generator | None = 0,
    table_key: str | None = None,
) -> Viewer:
    """Label cells by eye, while a model learns from the labels and chooses the next cells.

    In a notebook this shows a widget and returns at once. Elsewhere it prints the address of a page on this machine,
    and waits until you press Finish there, or Ctrl+C. Cells flagged by :func:`sample` come first. Every label is
    saved in the journal as it is made, and opening the same journal again resumes. A `state` is answered with yes or
    no, in rows of cells sorted by its marker, and can share the journal of the types.

    Parameters
    ----------
    data
    cell_types
        A list of types, or a tree as for :func:`~fluoroforest.pp.add_types`; the first nine get the keys 1 to 9. By
        default those of the journal, else of `prior`. Those of the table's tree and labels are offered too,
        and more can be added in the viewer.
    journal
        The file that keeps the labels. By default ``fluoroforest-labels.jsonl`` in the working folder.
        Give each `label_key` a journal of its own.
    annotator
        Your name, where several people label. Each person's labels are kept, and the viewer gains the queues
        Second reading, Reread my own and Disagreements.
    read_only
        Only look, as a reviewer: nothing is written to the journal.
    prior
        What is known of the types, as for :func:`sample`. It gives suggestions until there is a model.
    within
    state
    label_key
    markers
    layer
    library_key
    port
        The port of the page; by default a free one. Giving one in a notebook serves a page instead of a widget.
    open_browser
        Whether to open the page in this machine's browser.
    block
        Whether to wait until the labelling is finished. By default yes, except in a notebook.
    rng
    table_key

    Returns
    -------
    The viewer, with ``journal``, ``url``, ``wait()`` and ``close()``. As you work it sets ``obs["ff_label"]``,
    ``obs["ff_sampled"]`` and ``obs["ff_round"]``; ``obs["ff_qc"]`` for cells that you exclude;
    ``obs["ff_signed_off"]``; and ``obs["ff_audit"]`` for an audit that you draw.
    With `annotator` it also sets ``obs["ff_reading_<annotator>"]``.
    A state has such columns of its own, as ``obs["ff_state_<marker>_label"]``.
    The live model is not stored: run :func:`classify` afterwards.

    Examples
    --------
    >>> import fluoroforest as ff
    >>> sdata = ff.datasets.tissue()
    >>> viewer = ff.tl.annotate(sdata, ["Tumour", "CD4 T", "Treg"], journal="labels.jsonl")  # doctest: +SKIP
    """
    given = None if cell_types is None or _is_tree(cell_types) else clean_names(cell_types)
    annotator = None if annotator is None else clean_annotator(annotator)
    table = get_table(data, table_key)
    obs.check_unique_cells(table)
    if obs.excluded(table).all():
        raise ValueError("There are no cells to label: the table is empty, or every cell is excluded.")
    if state is not None and (cell_types is not None or prior is not None):
        raise ValueError(
            f"The answers to a state are yes and no. Leave out {named('cell_types')} and {named('prior')}."
        )
    if cell_types is not None and given is None:
        grow_tree(table, cell_types, TypeTree.of(table))
    path = default_journal(table, label_key) if journal is None else journal
    if state is not None:
        given = [keys.POSITIVE, keys.NEGATIVE]
        declare_from(Journal(path), table, state)
    labels = LabelSet.of(table, label_key, state=state, may_be_new=True).within(within).snapshot()
    question = labels.question
    if question.state is not None:
        markers = [*choose_markers(table, markers), question.state]
    try:
        slides = locate.open_slides(data, table_key)
    except FileNotFoundError as error:
        warn(f"{error} The viewer shows marker profiles and positions only.")
        slides = {}
    generator = np.random.default_rng(rng)
    if annotator is not None:  # so that two people who start at once are not offered the same cells
        generator = np.random.default_rng([generator.integers(1 << 32), *annotator.encode()])
    cells = CellTable(table, markers, layer, library_key, n_jobs=1)  # more threads would slow the page's answers
    tissue = Tissue(cells, slides, locate.locate_cells(data, table_key, slides))
    if state is None:
        learner = Learner(tissue, prior, generator.spawn(1)[0])
    else:
        learner = StateLearner(tissue, StateFit.unaided(cells, labels), generator.spawn(1)[0])

    record = Journal(path, annotator, question.state, read_only)
    close_viewer_of(record)
    if in_notebook():
        used_in_notebook.add(record.path)
    as_widget = in_notebook() and port is None and not block
    with ExitStack() as unless_opened:
        sock = None if as_widget else unless_opened.enter_context(listen(port))
        detach(table)
        book = LabelEditor(
            partial(get_table, data, table_key),
            record,
            given if given is not None else record.contents.given_types or clean_names(learner.prior_types),
            question,
        )
        # Before the retraining starts, whose libraries switch warnings off for all threads now and then.
        for notice in book.notices:
            warn(notice)
        viewer = Viewer(Session(book, tissue, learner, generator), sock, data)
        unless_opened.pop_all()

    print(f"{'Showing, read-only, the labels' if read_only else 'Labels are saved'} in {viewer.journal}", flush=True)
    if as_widget:
        viewer._ipython_display_()
        return viewer
    print(f"Label cells on this page:\n\n{viewer.url}\n", flush=True)
    if "SSH_CONNECTION" in os.environ:
        number = urlsplit(str(viewer.url)).port
        print(f"On your own computer, first run: ssh -N -L {number}:127.0.0.1:{number} {gethostname()}\n", flush=True)
    if open_browser:
        viewer._open_browser()
    if block or (block is None and not in_notebook()):
        print("When you are done, press Finish on the page, or Ctrl+C here.", flush=True)
        viewer.wait()
    return viewer


def _is_tree(cell_types: object) -> TypeIs[MarkerTable]:
    is_file = isinstance(cell_types, str) and "," not in cell_types and bool(Path(cell_types).suffix)
    return is_file or isinstance(cell_types, Mapping | pd.DataFrame | os.PathLike)
