"""The output folder: who may write it, and the order in which its Delta tables are committed.

Delta has no transaction across tables. So `removed` and `runs` are written first, tagged with the run, and the commit
to `kept` is the one commit point. Only after it are the rows and files of earlier runs deleted.
"""

import fcntl
import hashlib
import json
import os
import re
import shutil
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dedup_spark.errors import UsageError

if TYPE_CHECKING:
    from pyspark.sql import DataFrame, SparkSession

KEPT, REMOVED, RUNS = "kept", "removed", "runs"
REPORT = "dedup_report.json"
FORMAT_VERSION = 1
_PROPERTIES = {
    # Statistics would keep the start of each string in the log, where nothing can erase it.
    "delta.dataSkippingNumIndexedCols": "0",
}
_NEEDS_MAPPING = re.compile(r"[ ,;{}()\n\t=]")


def is_committed(table: Path) -> bool:
    return any((table / "_delta_log").glob("[0-9]*.json"))


class Store:
    """An output that this process alone may write, and the private work folder beside it."""

    def __init__(self, output: Path, private: Path, command: str) -> None:
        self.output, self.command = output, command
        self.work = private / "chunks"
        self._unfinished = private / "unfinished"
        """Holds the command's digest from the first write to the output until the last."""

    def check(self, overwrite: bool) -> None:
        output, unfinished = self.output, self._unfinished.exists()
        if output.exists() and not output.is_dir():
            raise UsageError(f"the output {output} is a file; name a new folder")
        if not output.exists() or not any(output.iterdir()):
            return
        if unfinished and (not is_committed(output / KEPT) or self._unfinished.read_text() == self.command):
            return
        if not overwrite:
            raise UsageError(f"the output {output} exists; name a new folder, or replace it with --overwrite")
        ours = unfinished or (is_committed(output / RUNS) and (output / REMOVED / "_delta_log").is_dir())
        if not ours and (taken := [name for name in (KEPT, REMOVED, RUNS, REPORT) if (output / name).exists()]):
            raise UsageError(f"{output / taken[0]} was not written by dedup-spark, so it is not overwritten")

    @contextmanager
    def commit(self, spark: "SparkSession", run_id: str) -> Iterator["Commit"]:
        self._unfinished.write_text(self.command)
        self.output.mkdir(exist_ok=True)
        if not is_committed(self.output / KEPT):
            for name in (KEPT, REMOVED, RUNS):
                with suppress(FileNotFoundError):
                    shutil.rmtree(self.output / name)
        yield Commit(spark, self.output, run_id)
        self._unfinished.unlink()


class Commit:
    """Call `record` for `removed` and `runs`, then `publish`, then `finish`."""

    def __init__(self, spark: "SparkSession", output: Path, run_id: str) -> None:
        self._spark, self._output, self._run_id = spark, output, run_id
        self._replacing = is_committed(output / KEPT)
        files = (file for name in (KEPT, REMOVED, RUNS) for file in (output / name).rglob("*.parquet*"))
        self._earlier_files = [file for file in files if "_delta_log" not in file.relative_to(output).parts]

    def record(self, name: str, rows: "DataFrame") -> None:
        self._writer(rows).mode("append").save(f"file:{self._output / name}")

    def publish(self, kept: "DataFrame") -> None:
        writer = self._writer(kept).mode("overwrite" if self._replacing else "append").option("overwriteSchema", True)
        if any(map(_NEEDS_MAPPING.search, _field_names(kept.schema.jsonValue()))):
            writer = writer.option("delta.columnMapping.mode", "name")
            if self._replacing:  # an option only counts for a new table; this changes no row of the old one
                table = f"file:{self._output / KEPT}".replace("`", "``")
                self._spark.sql(f"ALTER TABLE delta.`{table}` SET TBLPROPERTIES ('delta.columnMapping.mode' = 'name')")
        writer.save(f"file:{self._output / KEPT}")

    def finish(self, report: dict[str, Any]) -> None:
        from delta import DeltaTable

        for name in (REMOVED, RUNS) if self._replacing else ():
            DeltaTable.forPath(self._spark, f"file:{self._output / name}").delete(f"run_id != '{self._run_id}'")
        for file in self._earlier_files:
            file.unlink(missing_ok=True)
        draft = self._output / f".{REPORT}"
        draft.write_text(json.dumps(report, indent=2, ensure_ascii=False) + "\n", encoding="utf-8")
        draft.replace(self._output / REPORT)

    def _writer(self, rows: "DataFrame") -> Any:
        return rows.write.format("delta").options(**_PROPERTIES, userMetadata=self._run_id)


def _field_names(kind: Any) -> Iterator[str]:
    for field in kind.get("fields", ()) if isinstance(kind, dict) else ():
        yield field["name"]
        yield from _field_names(field["type"])
    for key in ("elementType", "keyType", "valueType") if isinstance(kind, dict) else ():
        yield from _field_names(kind.get(key))


def run_row(spark: "SparkSession", report: dict[str, Any]) -> "DataFrame":
    """A run's row in `runs`. Its report is as it stood just before the commit."""
    from pyspark.sql import functions as F

    documents = {name: report[name] for name in ("settings", "versions", "inputs")} | {"report": report}
    return spark.range(1, numPartitions=1).select(
        F.lit(report["run_id"]).alias("run_id"),
        F.lit(report["started"]).cast("timestamp").alias("started"),
        F.lit(FORMAT_VERSION).alias("format_version"),
        *(F.lit(json.dumps(value, ensure_ascii=False)).alias(name) for name, value in documents.items()),
    )


def read_table(spark: "SparkSession", table: Path) -> "DataFrame":
    return spark.read.format("delta").load(f"file:{table}")


@contextmanager
def claim(
    output: Path, inputs: Sequence[Path], work_dir: Path | None, overwrite: bool, command: str
) -> Iterator[Store]:
    """Check and lock the output. The work files, which hold unmasked text, go when the block ends."""
    output = output.resolve()
    for root in inputs:
        if output.is_relative_to(root):
            raise UsageError(f"the output {output} lies inside the input {root}; name a folder outside it")
        if root.is_relative_to(output):
            raise UsageError(f"the input {root} lies inside the output {output}; name another output")
    private = output.parent / f".{output.name}.work"
    if work_dir:
        private = work_dir.resolve() / f".{output.name}-{hashlib.sha256(bytes(output)).hexdigest()[:8]}.work"
        if private.is_relative_to(output):
            raise UsageError("work_dir lies inside the output, which must never hold unmasked text")
    store = Store(output, private, command)
    store.check(overwrite)
    with ExitStack() as cleanup:
        for folder in (*reversed(output.parents), *reversed(private.parents)):
            if not folder.exists():
                folder.mkdir()
                cleanup.callback(_remove_if_empty, folder)
        private.mkdir(mode=0o700, exist_ok=True)
        lock = os.open(private, os.O_RDONLY)
        cleanup.callback(os.close, lock)
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise UsageError(f"another run is writing {output}; wait for it, or name another output") from None
        cleanup.callback(_remove_if_empty, private)
        store.check(overwrite)  # another run may have finished before the lock was ours
        shutil.rmtree(store.work, ignore_errors=True)
        store.work.mkdir()
        cleanup.callback(shutil.rmtree, store.work, ignore_errors=True)
        yield store


def _remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()
