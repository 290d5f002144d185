"""From INPUT to measured cells."""

from __future__ import annotations

from argparse import Namespace
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import fluoroforest as ff

from .._utils import keys
from . import arguments
from .messages import say
from .paths import input_kind

if TYPE_CHECKING:
    from anndata import AnnData
    from spatialdata import SpatialData

    from .._cells.table import Data

_PANEL_SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx", ".xls", ".parquet")


def given(args: Namespace, names: Iterable[str]) -> dict[str, Any]:
    """Those of these options that the user gave."""
    return {name: getattr(args, name) for name in names if getattr(args, name, None) is not None}


def read_cells(args: Namespace, measurement: Mapping[str, Any], segment_unasked: bool = False) -> Data:
    """Read the inputs. Images are measured with the options `measurement`, unless they come with a table."""
    kind = input_kind(args)
    say(f"Reading {args.inputs[0]}{f' and {len(args.inputs) - 1} more' if len(args.inputs) > 1 else ''}")
    if kind == "saved tables":
        return _joined({path: ff.io.read_table(path, lazy=args.scheduler is not None) for path in args.inputs})
    if kind == "cell tables":
        return ff.io.read_table(args.inputs, **given(args, arguments.TABLE_OPTIONS))
    if kind == "archives":
        options = {name: value for name, value in measurement.items() if name != "band_width"}
        sdata = ff.io.read_npz(args.inputs, meta=args.meta, n_jobs=args.n_jobs, **options)
        if "band_width" in measurement and {"rim", "ring"} & set(measurement.get("extras", ())):
            ff.pp.quantify(sdata, n_jobs=args.n_jobs, **measurement)
        return sdata
    if kind == "SpatialData stores" and len(args.inputs) > 1:
        stores = {path: _measured(args, path, measurement, segment_unasked) for path in args.inputs}
        return _joined({path: table_of(sdata, args) for path, sdata in stores.items()})
    return _measured(args, args.inputs[0] if len(args.inputs) == 1 else args.inputs, measurement, segment_unasked)


def table_of(data: Any, args: Namespace) -> AnnData:
    """The table of cells. Until it has been through the library, its name may be wrong."""
    if not hasattr(data, "tables"):
        return data
    name = args.table_key or ("table" if "table" in data.tables or len(data.tables) != 1 else next(iter(data.tables)))
    if name not in data.tables:
        raise ValueError(f"There is no table {name!r}. Choose one with --table-key: {', '.join(data.tables)}.")
    return data.tables[name]


def flag_cells(data: Data, args: Namespace) -> None:
    """Check the cells' quality, unless that has been done."""
    if keys.QC not in table_of(data, args).obs:
        ff.pp.qc(data, **given(args, ["layer", "library_key", "table_key"]))


def normalize(data: Data, args: Namespace) -> None:
    """Normalise, unless that has been done or the user named the values to use."""
    if args.layer is not None and args.batch_key is not None:
        raise ValueError("--layer is used as it is, so --batch-key would do nothing. Leave one of them out.")
    if args.layer is None and (keys.NORMALIZE not in table_of(data, args).uns or args.batch_key is not None):
        say("Normalising")
        ff.pp.normalize(data, **given(args, ["library_key", "batch_key", "n_jobs", "table_key"]))


def _measured(args: Namespace, images: Any, measurement: Mapping[str, Any], segment_unasked: bool) -> SpatialData:
    options = given(args, arguments.IMAGE_OPTIONS)
    if args.channels is not None:
        is_file = args.channels.lower().endswith(_PANEL_SUFFIXES) or (
            "," not in args.channels and Path(args.channels).exists()
        )
        options["channels"] = Path(args.channels).expanduser() if is_file else arguments.names(args.channels)
    if args.segment and (args.masks or args.table):
        raise ValueError("--segment finds new cells, so it cannot go with --masks or --table. Leave one out.")
    sdata = ff.io.read_images(images, **options)

    if not (args.segment or sdata.tables or sdata.labels or sdata.shapes):
        if not segment_unasked:
            # Ids from a segmentation that nobody asked for would put labels on the wrong cells.
            raise ValueError("These images have no masks. Give --masks, or find the cells with --segment watershed.")
        args.segment = "watershed"
    settings = given(args, arguments.SEGMENT_OPTIONS)
    if method := settings.pop("segment", None):
        say(f"Finding cells ({method})")
        ff.pp.segment(sdata, method, n_jobs=args.n_jobs, **settings)
    elif settings:
        raise ValueError(f"{', '.join(map(arguments.flag, settings))} only apply with --segment.")
    if method or not sdata.tables or given(args, arguments.MEASURE_OPTIONS):
        say("Measuring cells")
        ff.pp.quantify(sdata, n_jobs=args.n_jobs, table_key=args.table_key, **measurement)
    return sdata


def _joined(tables: Mapping[Path, AnnData]) -> AnnData:
    """Several tables as one, in which no two files share the name of a cell or of a sample."""
    import anndata
    import pandas as pd

    first_path, first = next(iter(tables.items()))
    if len(tables) == 1:
        return first
    for path, table in tables.items():
        if differing := sorted(set(table.var_names) ^ set(first.var_names)):
            raise ValueError(f"{path} and {first_path} differ in the markers {', '.join(differing)}. Run them apart.")
    stems = [path.stem for path in tables]
    prefixes = stems if len(set(stems)) == len(stems) else [f"{path.parent.name}_{path.stem}" for path in tables]
    if len(set(prefixes)) < len(prefixes):
        raise ValueError(f"Several inputs have the same name and folder name: {', '.join(prefixes)}. Rename them.")
    parts = dict(zip(prefixes, tables.values(), strict=True))
    all_have_raw = all(keys.RAW in table.layers for table in parts.values())
    for prefix, table in parts.items():
        if keys.SAMPLE not in table.obs:
            table.obs[keys.SAMPLE] = prefix
        if keys.RAW in table.layers and not all_have_raw:
            table.X = None
            table.X = table.layers.pop(keys.RAW)
    if pd.concat([table.obs[keys.SAMPLE].drop_duplicates().astype(str) for table in parts.values()]).duplicated().any():
        for prefix, table in parts.items():
            table.obs[keys.SAMPLE] = f"{prefix}_" + table.obs[keys.SAMPLE].astype(str)
    if first.obs_names.append([table.obs_names for table in list(parts.values())[1:]]).has_duplicates:
        for prefix, table in parts.items():
            table.obs_names = f"{prefix}_" + table.obs_names
    return anndata.concat([table[:, first.var_names] for table in parts.values()], join="outer", merge="first")
