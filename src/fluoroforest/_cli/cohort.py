"""Typing a cohort one input at a time, into a folder."""

import json
import zipfile
from argparse import Namespace
from collections.abc import Collection, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

import fluoroforest as ff

from .._cells.table import get_table
from .._utils import cache, keys
from .._utils.files import OUTPUTS, identity, replacing
from .._utils.messages import listed, silenced, typed_as, warn
from .._utils.parallel import active_client, thread_count
from . import outputs, reading, stains, states
from .draw import Decisions
from .errors import explained
from .members import files_identity
from .messages import one_line, say, spellings
from .paths import COUNTS, input_kind

Record = dict[str, Any]
"""What came of one input: its ``error``, or else its ``counts`` and its ``warnings``."""

_RECORDS = ".finished"
_CHANGE_NO_RESULT = {"n_jobs", "traceback", "no_cache", "overwrite", "report", "output", "format", "model"}


@dataclass(frozen=True)
class _Job:
    """One input, and where its results go."""

    name: str
    args: Namespace
    folder: Path
    model: Path
    decisions: Decisions | None
    key: str
    """Changes with anything that its results depend on."""

    def finished(self) -> Record | None:
        """Its record, if the results of this very job are there and untouched."""
        with suppress(OSError, ValueError):
            record = json.loads(self._record_path.read_bytes())
            if record["key"] == self.key and record["written"] == self._written():
                return record
        return None

    def __call__(self) -> Record:
        cache.setting.on = not self.args.no_cache  # a cluster's workers have not been through main
        typed_as.update(spellings(self.args))
        try:
            with silenced() as said:
                counts = self._type_cells()
            record = {"counts": counts.to_json(orient="split", index=False), "warnings": said}
            with replacing(self._record_path) as new:
                new.write_text(json.dumps(record | {"key": self.key, "written": self._written()}))
        except Exception as error:
            if self.args.traceback:
                raise
            return {"error": explained(error)}
        return record

    def _type_cells(self) -> pd.DataFrame:
        model = ff.Model.load(self.model)
        data = reading.read_cells(self.args, reading.repeatable(model.measurement))
        if self.decisions is not None:
            self.decisions.apply(get_table(data, self.args.table_key), self.args.label_key)
        for path in self._paths:
            outputs.write(data, path, self.args, dry_run=True)
        options = reading.given(self.args, reading.PREDICT_OPTIONS)
        if getattr(self.args, "label_key", None) in get_table(data, self.args.table_key).obs:
            options["label_key"] = self.args.label_key
        stains.overrule(data, self.args, self.name)
        ff.tl.predict(data, model, **options)
        for path in self._paths:
            outputs.write(data, path, self.args)
        counts = ff.get.counts(data, **reading.given(self.args, ["library_key", "table_key"]))
        is_unnamed = self.args.library_key is None and keys.SAMPLE not in get_table(data, self.args.table_key).obs
        return counts.assign(sample=self.name) if is_unnamed else counts

    @property
    def _paths(self) -> list[Path]:
        return [self.folder / f"{self.name}.{suffix}" for suffix in self.args.format or ["h5ad"]]

    @property
    def _record_path(self) -> Path:
        return self.folder / _RECORDS / f"{self.name}.json"

    def _written(self) -> list[object]:
        def parts(path: Path) -> list[Path]:  # a GeoJSON of several images is several files
            return sorted(p for p in self.folder.glob(f"*{path.suffix}") if p.name.startswith(f"{self.name}_"))

        return [identity(part) for path in self._paths for part in ([path] if path.exists() else parts(path))]


def type_each(
    args: Namespace, members: Mapping[str, Namespace], model: Path, decisions: Mapping[str, Decisions] | None = None
) -> list[str]:
    """Write a result for each input that has none yet, and the counts of all. Returns the inputs that failed."""
    folder, model_key = args.output[0].absolute(), cache.digest(_arrays_of(model))
    if "csv" in (args.format or ()) and any(f"{name}.csv".casefold() == COUNTS for name in members):
        raise ValueError(f"An input's result would be named {COUNTS}, like the table of counts. Rename that input.")
    ff.io.write(
        pd.DataFrame(columns=["sample", "cell_type", "count"]), folder / COUNTS, overwrite=args.overwrite, dry_run=True
    )
    jobs = []
    for name, member in members.items():
        own = (decisions or {}).get(name)
        key = [
            model_key,
            member.inputs,
            files_identity(member),
            reading.given(member, set(vars(member)) - _CHANGE_NO_RESULT),
            own and own.key,
        ]
        jobs.append(_Job(name, member, folder, model.absolute(), own, cache.digest(key)))
    records = {job.name: record for job in jobs if (record := job.finished())}
    if records:
        say(f"{len(records):,} of {len(jobs):,} inputs were typed by an earlier run")
    for name, record in records.items():
        _report_warnings(name, record)
    if len(records) < len(jobs):  # or a run that is killed, or types nothing, would leave counts of other results
        (folder / COUNTS).unlink(missing_ok=True)
    for job, record in _run([job for job in jobs if job.name not in records], args):
        records[job.name] = record
        outcome = f"failed: {record['error']}" if "error" in record else "typed"
        say(one_line(f"[{len(records)}/{len(jobs)}] {job.name} {outcome}"))
        _report_warnings(job.name, record)
    if typed := {name: records[name]["counts"] for name in members if "counts" in records[name]}:
        counts = _joined_counts(typed)
        ff.io.write(counts, folder / COUNTS, overwrite=args.overwrite)
        _print_totals(counts, len(typed), folder)
        if len(typed) == len(members) and args.command == "predict":
            stains.check_samples(args, list(dict.fromkeys([*counts["sample"], *members])))
    _report_leftovers(folder, typed)
    return [name for name in members if name not in typed]


def refuse_failures(failed: list[str], n_inputs: int) -> None:
    """End the command with an error if any input was not typed."""
    if failed:
        raise ValueError(
            f"{len(failed):,} of {n_inputs:,} inputs could not be typed, and are not in {COUNTS}: {listed(failed)}. "
            "The reasons are above. Mend them and run the same command, which types only what is left."
        )


def _arrays_of(model: Path) -> list[object]:
    """Unlike the file's bytes, these are the same when the same model is saved again."""
    with zipfile.ZipFile(model) as archive:
        return [(member.filename, member.file_size, member.CRC) for member in archive.infolist()]


def _run(jobs: list[_Job], args: Namespace) -> Iterator[tuple[_Job, Record]]:
    """Each job with its record, as it ends."""
    if (client := active_client()) is not None:
        pool = client.get_executor(pure=False)
    elif input_kind(args) == "saved tables" and thread_count(args.n_jobs) > 1:
        # Reading and writing hold one core, so a second table keeps the others busy. More would only add memory.
        pool = ThreadPoolExecutor(2)
    else:
        yield from ((job, job()) for job in jobs)
        return
    running = {pool.submit(job): job for job in jobs}
    try:
        for future in as_completed(running):
            error = None if args.traceback else future.exception()  # as when an input kills its workers
            yield running[future], {"error": explained(error)} if error else future.result()
    finally:
        for future in running:
            future.cancel()
        pool.shutdown()


def _report_warnings(name: str, record: Record) -> None:
    for text in record.get("warnings", ()):
        warn(f"{name}: {text}")


def _report_leftovers(folder: Path, typed: Collection[str]) -> None:
    """The result of an input that now fails, or is gone, may hold labels. So it stays, but must not pass for new."""
    earlier = sorted({record.stem for record in (folder / _RECORDS).glob("*.json")} - set(typed))
    paths = (folder / f"{name}{suffix}" for name in earlier for suffix in OUTPUTS)
    if left := [path.name for path in paths if path.exists()]:
        warn(f"These results in {folder} are left from an earlier run, and are not in {COUNTS}: {listed(left)}.")


def _joined_counts(by_input: Mapping[str, str]) -> pd.DataFrame:
    """One table, with zeros for the types that a sample lacks, in which no two inputs share a sample's name."""
    splits = {name: json.loads(text) for name, text in by_input.items()}
    frames = [pd.DataFrame(**split, dtype=object).assign(file=name) for name, split in splits.items()]
    counts = pd.concat(frames, ignore_index=True)
    if counts.drop_duplicates(["file", "sample"])["sample"].duplicated().any():
        counts["sample"] = counts["file"] + "_" + counts["sample"]
    types = counts[counts["count"].notna()].filter(["cell_type", "lineage"]).drop_duplicates("cell_type")
    numbers = ["count", *counts.filter(regex=r" (positive|negative) cells( \(provisional\))?$")]
    samples = counts.drop(columns=[*types, *numbers, "reason"]).drop_duplicates("sample")
    zeros = samples.merge(types, how="cross").assign(count=0, reason="")
    counts = pd.concat([counts, zeros]).drop_duplicates(["sample", "cell_type"]).astype(dict.fromkeys(numbers, "Int64"))
    order = pd.Index(samples["sample"]).get_indexer(counts["sample"])
    return counts.iloc[order.argsort(kind="stable")].reset_index(drop=True)


def _print_totals(counts: pd.DataFrame, n_inputs: int, folder: Path) -> None:
    cells = counts.groupby("cell_type")["count"].sum().sort_values(ascending=False)
    rows = pd.DataFrame({"cells": cells, "share": (cells / max(cells.sum(), 1)).map("{:.1%}".format)})
    if len(lost := counts.loc[counts["count"].isna(), "cell_type"].value_counts()):
        rows["share"] = rows["share"].mask(rows.index.isin(lost.index), "-")
        rows["samples not called"] = lost.reindex(rows.index, fill_value=0)
    print(rows.rename_axis(None).to_string(), end="\n\n")
    print(f"{cells.sum():,} cells in {counts['sample'].nunique():,} samples of {n_inputs:,} inputs.")
    states.print_summary(counts)
    print(f"The typed cells and {COUNTS} are in {folder}.")
