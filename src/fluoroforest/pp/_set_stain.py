from collections.abc import Sequence
from typing import Literal

from .._cells import obs
from .._cells.stains import VERDICTS, decide, stored_stains
from .._cells.table import Data, copy_if, get_table
from .._utils.docs import shared_arguments
from .._utils.messages import check_choice
from .._utils.names import marker_key


@shared_arguments
def set_stain(
    data: Data,
    sample: str | Sequence[str],
    marker: str,
    verdict: Literal["ok", "weak", "failed", "unclear"] | None,
    *,
    library_key: str | None = None,
    table_key: str | None = None,
    copy: bool = False,
) -> Data | None:
    """Overrule the stain check, after a look at :func:`fluoroforest.pl.stains`.

    The next :func:`~fluoroforest.tl.classify` or :func:`~fluoroforest.tl.predict` follows it, also as a command.

    Parameters
    ----------
    data
    sample
        One sample, or several.
    marker
        Its name in ``var_names``.
    verdict
        With ``"failed"`` the sample is typed without the marker, and with any other verdict the marker is used.
        None leaves it to the check again.
    library_key
    table_key
    copy

    Returns
    -------
    Sets ``uns["ff_stain_decisions"]``.

    Examples
    --------
    >>> import fluoroforest as ff
    >>> adata = ff.datasets.cells()
    >>> ff.pp.set_stain(adata, "core2", "FoxP3", "failed")
    """
    check_choice("verdict", verdict, [*VERDICTS, None])
    data = copy_if(copy, data)
    table = get_table(data, table_key)
    record = stored_stains(table)
    known = obs.samples(table, library_key) if library_key or record is None else record.sample_of_cells(table)
    samples = list(map(str, [sample] if isinstance(sample, str | int) else sample))
    for name in samples:
        check_choice("sample", name, known.categories)
    alike = [name for name in table.var_names if marker_key(name) == marker_key(marker)]
    check_choice("marker", marker := alike[0] if len(alike) == 1 else marker, table.var_names)
    decide(table, {(name, marker): verdict for name in samples})
    return data if copy else None
