"""From INPUT to measured cells."""

from __future__ import annotations

from argparse import Namespace
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd
from anndata import AnnData

import fluoroforest as ff

from .._cells.table import Data, get_table
from .._utils import keys
from .._utils.files import by_name, is_zarr
from .._utils.messages import silenced
from . import arguments
from .messages import say
from .paths import input_kind, is_cohort

if TYPE_CHECKING:
    from spatialdata import SpatialData

PREDICT_OPTIONS = ("min_confidence", "rename", "layer", "library_key", "batch_key", "n_jobs", "table_key")

_PANEL_SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx", ".xls", ".parquet")


def given(args: Namespace, names: Iterable[str]) -> dict[str, Any]:
    """Those of these options that the user gave."""
    return {name: getattr(args, name) for name in names if getattr(args, name, None) is not None}


def read_cells(args: Namespace, measurement: Mapping[str, Any], segment_unasked: bool = False) -> Data:
    """Read the inputs. Images are measured with the options `measurement`, unless they come with a table."""
    kind = input_kind(args)
    say(f"Reading {args.inputs[0]}{f' and {len(args.inputs) - 1} more' if len(args.inputs) > 1 else ''}")
    inputs = args.inputs
    if kind in ("saved tables", "SpatialData stores") and any(path.is_dir() and not is_zarr(path) for path in inputs):
        inputs = list(ff.io.list_inputs(inputs)["path"])
    if kind == "saved tables":
        return ff.io.read_table(inputs, lazy=args.scheduler is not None)
    if kind == "cell tables":
        return ff.io.read_table(args.inputs, **given(args, arguments.TABLE_OPTIONS))
    if kind == "archives":
        options = {name: value for name, value in measurement.items() if name != "band_width"}
        sdata = ff.io.read_npz(args.inputs, meta=args.meta, n_jobs=args.n_jobs, **options)
        if "band_width" in measurement and {"rim", "ring"} & set(measurement.get("extras", ())):
            ff.pp.quantify(sdata, n_jobs=args.n_jobs, **measurement)
        return sdata
    if kind == "SpatialData stores" and len(inputs) > 1:
        stores = {name: _measured(args, path, measurement, segment_unasked) for name, path in by_name(inputs).items()}
        return ff.io.read_table({name: get_table(sdata, args.table_key) for name, sdata in stores.items()})
    return _measured(args, inputs[0] if len(inputs) == 1 else inputs, measurement, segment_unasked)


def channels(args: Namespace) -> Path | list[str] | None:
    """The panel file, or else the names, that --channels gives."""
    if (text := args.channels) is None:
        return None
    is_file = text.lower().endswith(_PANEL_SUFFIXES) or ("," not in text and Path(text).exists())
    return Path(text).expanduser() if is_file else arguments.names(text)


def repeatable(measurement: Mapping[str, Any]) -> dict[str, Any]:
    """The options with which to measure new cells as earlier ones were."""
    return {name: value for name, value in measurement.items() if name in ("extras", "band_width", "normalize_image")}


def check_types(args: Namespace, markers: Iterable[str]) -> None:
    """Refuse a file of --cell-types that does not fit these markers, before the slow work on the cells."""
    if isinstance(types := getattr(args, "cell_types", None), Path):
        with silenced():  # it is read again for the real cells
            ff.pp.add_types(AnnData(var=pd.DataFrame(index=list(dict.fromkeys(map(str, markers))))), types)


def flag_cells(data: Data, args: Namespace) -> None:
    """Check the cells' quality, unless that has been done."""
    if keys.QC not in get_table(data, args.table_key).obs:
        ff.pp.qc(data, **given(args, ["layer", "library_key", "table_key"]))


def normalize(data: Data, args: Namespace, again: bool = False) -> None:
    """Normalise, unless that has been done or the user named the values to use."""
    if args.layer is not None and args.batch_key is not None:
        raise ValueError("--layer is used as it is, so --batch-key would do nothing. Leave one of them out.")
    is_due = again or keys.NORMALIZE not in get_table(data, args.table_key).uns or args.batch_key is not None
    if args.layer is None and is_due:
        say("Normalising")
        ff.pp.normalize(data, **given(args, ["library_key", "batch_key", "n_jobs", "table_key"]))


def _measured(args: Namespace, images: Any, measurement: Mapping[str, Any], segment_unasked: bool) -> SpatialData:
    from spatialdata.models import get_channel_names

    options = given(args, arguments.IMAGE_OPTIONS)
    if args.masks == []:
        raise ValueError("No mask is named like this image.")
    if args.channels is not None:
        options["channels"] = channels(args)
    if args.segment and (args.masks or args.table):
        raise ValueError("--segment finds new cells, so it cannot go with --masks or --table. Leave one out.")
    if args.table and (table_options := given(args, arguments.TABLE_OPTIONS)):
        options["table"] = ff.io.read_table(args.table, **table_options)
    sdata = ff.io.read_images(images, **options)

    has_cells = any(table.n_obs for table in sdata.tables.values())
    if not (args.segment or has_cells or sdata.labels or sdata.shapes):
        if not segment_unasked:
            # Ids from a segmentation that nobody asked for would put labels on the wrong cells.
            raise ValueError("These images have no masks. Give --masks, or find the cells with --segment watershed.")
        args.segment = "watershed"
    settings = given(args, arguments.SEGMENT_OPTIONS)
    # Extras add markers, and one input of a cohort may lack some.
    if (
        (args.segment or not has_cells)
        and input_kind(args) == "images"
        and not (measurement.get("extras") or is_cohort(args))
    ):
        check_types(args, (name for image in sdata.images.values() for name in get_channel_names(image)))
    if method := settings.pop("segment", None):
        say(f"Finding cells ({method})")
        ff.pp.segment(sdata, method, n_jobs=args.n_jobs, **settings)
    elif settings:
        raise ValueError(f"{', '.join(map(arguments.flag, settings))} only apply with --segment.")
    if method or not has_cells or given(args, arguments.MEASURE_OPTIONS):
        say("Measuring cells")
        ff.pp.quantify(sdata, n_jobs=args.n_jobs, table_key=args.table_key, **measurement)
    return sdata
