"""Finding in a table the samples that a journal signed off."""

from collections.abc import Iterator

import numpy as np
from anndata import AnnData

from .._cells import obs
from .._utils import keys
from .journal_contents import Contents


def signed_rows(contents: Contents, table: AnnData) -> Iterator[tuple[np.ndarray, bool]]:
    """The rows of each sample that was signed off or reopened, and which of the two."""
    if not contents.signed_off or (contents.library_key or keys.SAMPLE) not in {keys.SAMPLE, *table.obs}:
        return
    samples = obs.samples(table, contents.library_key)
    for name, signed_off in contents.signed_off.items():
        own = np.asarray(samples == name)
        # The viewer shows a sample of several images one image at a time.
        sample, _, image = name.rpartition(" · ")
        if not own.any() and keys.IMAGE in table.obs:
            own = np.asarray(samples == sample) & np.asarray(obs.as_names(table.obs[keys.IMAGE]) == image)
        if own.any():
            yield np.flatnonzero(own), signed_off
