import os
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from .._formats.inputs import inputs_in, masks_of
from .._utils.files import by_name, existing
from .._utils.input_kinds import kind_of
from .._utils.messages import listed

type Paths = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]


def list_inputs(path: Paths, *, masks: Paths | None = None, nuclei: Paths | None = None) -> pd.DataFrame:
    """List a cohort's tables or images, to work on them one at a time.

    Parameters
    ----------
    path
        A folder of saved tables, cell tables, archives or images, or a list of such files and folders.
    masks, nuclei
        For images: files or folders of masks, which are paired with them by name.

    Returns
    -------
    A row for each input, by name, with its ``path``. With `masks` or `nuclei`, a column of that name lists its own.

    Examples
    --------
    >>> import fluoroforest as ff
    >>> ff.io.write(ff.datasets.cells(500), "cohort/slide1.h5ad")
    >>> list(ff.io.list_inputs("cohort").index)
    ['slide1']
    """
    given = {name: _paths(value) for name, value in (("masks", masks), ("nuclei", nuclei)) if value is not None}
    not_images = [one.resolve() for paths in given.values() for one in paths]
    found = [file for one in _paths(path) for file in inputs_in(one, kind_of(one, bool(given)), not_images)]
    if not found:
        raise ValueError(f"There are no tables or images in {listed(_paths(path))}.")
    frame = pd.Series(by_name(found), dtype=object).to_frame("path")
    for argument, paths in given.items():
        frame[argument] = pd.Series(masks_of(list(frame.index), paths, argument), dtype=object)
    return frame


def _paths(given: Paths) -> list[Path]:
    return [existing(one, folder_too=True) for one in ([given] if isinstance(given, str | os.PathLike) else given)]
