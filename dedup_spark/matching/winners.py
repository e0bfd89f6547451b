"""Decides who stays in each component, and whom each other member lost to.

A component that fits in a block is decided by one task, with its texts at hand. A larger one takes rounds. In the
first, every block gets a copy of the best document, which takes its own group. In each later round, what is left is
cut into blocks in the order of another MinHash value, so that similar documents meet.
"""

from collections.abc import Iterator
from functools import reduce
from typing import Any

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame, Window
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import to_arrow_schema

from dedup_spark.config import Winner
from dedup_spark.corpus.chunks import Chunk, rows_of
from dedup_spark.corpus.rows import CHUNK_BYTES
from dedup_spark.corpus.work import Batches, Work, route, spark_schema
from dedup_spark.kernels.groups import group
from dedup_spark.kernels.jaccard import Sets, concatenate
from dedup_spark.matching.losses import LOSSES
from dedup_spark.matching.ranking import best_first, ranked
from dedup_spark.matching.similarity import Similarity

ANCHORS = 3
BLOCK_BYTES = 128 << 20
_BYTES_PER_MEMBER = 1024
"""What a member's bucket keys and their index take in a block, beside its text."""
_DECIDED = pa.schema([*LOSSES, ("component", pa.int64()), ("pinned", pa.bool_())])
"""A loss, or without `kept_as` a member for the next round. A `pinned` one already stands for others."""


def decide(
    work: Work, members: DataFrame, stage: str, similarity: Similarity, winner: Winner
) -> tuple[DataFrame, dict[str, Any]]:
    """The losses among members, which have a `key` and a `component`, and facts for the report."""
    pool, rounds = members.withColumn("pinned", F.lit(False)), []
    for number in range(ANCHORS + 1):
        seeded = number == 0
        blocks = _blocks(ranked(work, pool, winner, None if seeded else f"{stage}.anchor{number - 1}"), winner, seeded)
        undecided = F.col("kept_as").isNull()
        decided, counts = work.store(
            _decide_blocks(work, blocks, stage, similarity, winner.keep, seeded), undecided=F.count_if(undecided)
        )
        rounds.append(decided.where(~undecided).select(*LOSSES.names))
        if counts["undecided"] <= 1:
            break
        pool = decided.where(undecided).select("key", "component", "pinned")
    return reduce(lambda one, other: one.union(other), rounds), {"rounds": len(rounds)}


def _blocks(members: DataFrame, winner: Winner, seeded: bool) -> DataFrame:
    component, order = Window.partitionBy("component"), best_first(winner)
    cost = F.col("size") + _BYTES_PER_MEMBER
    before = F.sum(cost).over(component.orderBy(*([] if seeded else ["anchor"]), *order)) - cost
    placed = members.select(
        "key",
        "component",
        "source",
        (F.col("pinned") | F.col("always")).alias("pinned"),
        F.row_number().over(component.orderBy(*order)).alias("place"),
        F.floor(before / BLOCK_BYTES).alias("block"),
    ).withColumn("last_block", F.max("block").over(component))
    everywhere = F.lit(seeded) & (F.col("place") == 1)
    blocks = F.when(everywhere, F.sequence(F.lit(0), "last_block")).otherwise(F.array("block"))
    return placed.withColumn("block", F.explode(blocks))


def _decide_blocks(
    work: Work, blocks: DataFrame, stage: str, similarity: Similarity, keep: int, seeded: bool
) -> DataFrame:
    schema = pa.schema([*to_arrow_schema(blocks.schema), ("buckets", pa.binary()), ("text", pa.string())])

    def attach_texts(chunk: Chunk, asked: pa.Table) -> Iterator[pa.RecordBatch]:
        rows = rows_of(asked["key"])
        buckets = [keys.tobytes() for keys in chunk.note(f"{stage}.buckets")[rows]]
        yield pa.record_batch([*(c.combine_chunks() for c in asked.columns), buckets, chunk.texts(rows)], schema=schema)

    def decide_all(batches: Batches) -> Batches:
        for members, sets in _whole_blocks(batches, similarity):
            yield _decide(members, sets, similarity, keep, seeded)

    routed = route(work.visit(blocks, attach_texts, schema), F.hash("component") + F.col("block"), work.corpus.tasks)
    return routed.sortWithinPartitions("component", "block", "place").mapInArrow(decide_all, spark_schema(_DECIDED))


def _block_starts(members: pa.RecordBatch | pa.Table) -> np.ndarray:
    return np.asarray(np.r_[True, (np.diff(members["component"]) != 0) | (np.diff(members["block"]) != 0)])


def _whole_blocks(batches: Batches, similarity: Similarity) -> Iterator[tuple[pa.Table, Sets]]:
    """Members and their shingle sets, many small blocks at a time, and never part of one."""
    held: list[tuple[pa.RecordBatch, Sets]] = []

    def hold(batch: pa.RecordBatch) -> None:
        # `take` copies, so that the texts, which share one buffer with the other columns, can be freed.
        held.append((batch.drop_columns("text").take(np.arange(batch.num_rows)), similarity.sets(batch["text"])))

    def release() -> tuple[pa.Table, Sets]:
        members, sets = zip(*held, strict=True)
        held.clear()
        return pa.Table.from_batches(members), concatenate(sets)

    size = 0
    for batch in batches:
        size += batch.nbytes
        if size > CHUNK_BYTES and (cut := int(np.flatnonzero(_block_starts(batch))[-1])):
            hold(batch.slice(0, cut))
            yield release()
            batch, size = batch.slice(cut), 0
        elif held and size > CHUNK_BYTES and any(held[-1][0][n][-1] != batch[n][0] for n in ("component", "block")):
            yield release()
            size = 0
        hold(batch)
    if held:
        yield release()


def _decide(members: pa.Table, sets: Sets, similarity: Similarity, keep: int, seeded: bool) -> pa.RecordBatch:
    keys, pinned, place = (members[name].to_numpy() for name in ("key", "pinned", "place"))
    buckets = np.frombuffer(b"".join(members["buckets"].to_pylist()), np.uint64).reshape(len(keys), -1)
    buckets = buckets + np.cumsum(_block_starts(members), dtype=np.uint64)[:, None]  # no two blocks share a bucket
    winner, partner, score = group(sets, buckets, pinned, keep, similarity.threshold, similarity.floor)

    whole = members["last_block"].to_numpy() == 0
    lost = (winner != np.arange(len(keys))) & (whole | (not seeded) | (place[winner] == 1))
    seed = seeded & (place == 1)
    undecided = ~whole & ~lost & ~(seed & (members["block"].to_numpy() > 0))
    pinned = pinned | seed | np.isin(np.arange(len(keys)), winner[lost])
    reason = pa.array(np.where(partner == winner, "near_duplicate", "near_duplicate_by_chain"), pa.string())
    source, component = (members[name].combine_chunks() for name in ("source", "component"))
    columns = [keys, reason, keys[partner], score, pa.array(keys[winner], mask=~lost), source, component, pinned]
    return pa.record_batch(columns, schema=_DECIDED).filter(lost | undecided)
