"""What the stages have said of the documents so far, and the rows of a chunk as those verdicts leave them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from dedup_spark.corpus import images
from dedup_spark.corpus.chunks import Chunk, rows_of
from dedup_spark.corpus.parts import Parts
from dedup_spark.corpus.work import union
from dedup_spark.stages.editor import IMAGE
from dedup_spark.stages.stage import Stage

AGAIN = ":again"
"""Follows the `stage` of the findings of a cutter's second turn, whose spans refer to a later text."""


def first_name(frame: DataFrame) -> DataFrame:
    return frame.withColumn("stage", F.substring_index("stage", AGAIN, 1))


@dataclass
class Verdicts:
    """Both frames have a `key` and a `stage`. The filters' verdicts are not here: they are stored with the rows."""

    losses: DataFrame | None = None
    findings: DataFrame | None = None
    editors: list[Stage] = field(default_factory=list)
    """The cutters and editors whose findings these are, in the order in which they apply."""

    def removals(self) -> DataFrame | None:
        rejected = self.findings and self.findings.where("reason is not null")
        return union(self.losses, rejected and first_name(rejected.drop("edits", "flags", "tallies", "holders")))

    def groups(self) -> DataFrame | None:
        """The `key` of each document that stands for others, how many `copies` they are, and the `sources` of all."""
        sources = F.array_union(F.collect_set("source"), F.collect_set("kept_source")).alias("sources")
        standing_in = self.losses and self.losses.where("kept_as is not null")
        return standing_in and standing_in.groupBy(F.col("kept_as").alias("key")).agg(
            F.count("*").alias("copies"), sources
        )

    def instructions(self) -> DataFrame | None:
        """Requests for `surviving_rows` and `edited`."""
        removals = self.removals()
        edits = self.findings and self.findings.where("reason is null").select("key", "stage", "edits", "flags")
        return union(leaving(removals), edits)


def leaving(documents: DataFrame | None) -> DataFrame | None:
    """The requests by which `surviving_rows` leaves these documents out."""
    return documents and documents.select("key", F.lit(True).alias("gone"))


def having(requests: pa.Table, column: str) -> pa.Table:
    """The requests that set a column, which none may have."""
    if column not in requests.column_names:
        return requests.slice(0, 0).append_column(column, pa.nulls(0))
    return requests.filter(pc.is_valid(requests[column]))


def surviving_rows(chunk: Chunk, instructions: pa.Table) -> np.ndarray:
    alive = chunk.note("open").copy()
    alive[rows_of(having(instructions, "gone")["key"])] = False
    return np.flatnonzero(alive)


def addressed(requests: pa.Table, rows: np.ndarray, *columns: str) -> Iterator[tuple]:
    """For each request that sets the first column and concerns one of the rows: its index there, and its values."""
    requests = having(requests, columns[0])
    requests = requests.filter(np.isin(rows_of(requests["key"]), rows))
    if requests.num_rows:
        indexes = np.searchsorted(rows, rows_of(requests["key"])).tolist()
        yield from zip(indexes, *(requests[name].to_pylist() for name in columns), strict=True)


def with_edits(instructions: pa.Table, rows: np.ndarray) -> np.ndarray:
    """Those of the rows that an edit changes."""
    return np.unique(rows[[index for index, edits in addressed(instructions, rows, "edits") if edits]])


def edited(chunk: Chunk, rows: np.ndarray, instructions: pa.Table, editors: Sequence[Stage]) -> pa.RecordBatch:
    """The rows after every editor's edits. Each editor's spans refer to the text that the one before it left."""
    table, found = chunk.table(rows), list(addressed(instructions, rows, "edits", "stage"))
    for turn, editor in enumerate(editors):
        name = editor.name + AGAIN * (editor in editors[:turn])
        if edits := [(index, spans) for index, spans, stage in found if stage == name and spans]:
            of_texts = [(index, [span for span in spans if span["part"] != IMAGE]) for index, spans in edits]
            table = Parts(table, partial(editor.reads, chunk.layout)).edited(of_texts)
            if files := {index: spans[-1]["replacement"] for index, spans in edits if spans[-1]["part"] == IMAGE}:
                at = table.schema.get_field_index(chunk.layout.image)
                contents = {index: chunk.work_file(file) for index, file in files.items()}
                table = table.set_column(at, table.field(at), images.with_contents(table.column(at), contents))
    return table
