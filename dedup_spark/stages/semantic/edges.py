"""Keeps the candidate pairs whose exact cosine reaches the threshold, and that their judge finds plausible."""

from collections.abc import Iterator
from functools import lru_cache

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame

from dedup_spark.corpus.chunks import Chunk, rows_of
from dedup_spark.corpus.rows import CHUNK_BYTES
from dedup_spark.corpus.work import Work
from dedup_spark.kernels.buffers import slices
from dedup_spark.matching.components import EDGES
from dedup_spark.stages.semantic.medium import Medium
from dedup_spark.stages.semantic.vectors import unpacked, vectors_of

_VISITORS = pa.schema({"key": pa.int64(), "first": pa.int64(), "glimpse": pa.binary(), "vector": pa.binary()})
_VECTOR_BYTES = 2048


def edges(work: Work, pairs: DataFrame, medium: Medium) -> DataFrame:
    """Without this sifting, all the documents of one template would make one component, too large to decide at once."""

    def send(chunk: Chunk, asked: pa.Table) -> Iterator[pa.RecordBatch]:
        firsts, seconds = asked["key"].to_numpy(), asked["second"].to_numpy()
        sizes = chunk.note("size")[rows_of(firsts)] + medium.glimpse_bytes + _VECTOR_BYTES
        for some in slices(np.r_[0, np.cumsum(sizes)], CHUNK_BYTES):
            rows = rows_of(firsts[some])
            vectors = list(map(bytes, vectors_of(chunk, medium, rows)))
            columns = [seconds[some], firsts[some], medium.glimpses(chunk, rows), vectors]
            yield pa.record_batch(columns, schema=_VISITORS)

    def receive(chunk: Chunk, visitors: pa.Table) -> Iterator[pa.RecordBatch]:
        rows, reading = rows_of(visitors["key"]), lru_cache(4 * medium.readings_held)(medium.reading)
        residents, places = np.unique(rows, return_inverse=True)
        glimpses, vectors = medium.glimpses(chunk, residents), vectors_of(chunk, medium, rows)
        sides = zip(places, vectors, visitors["glimpse"], unpacked(visitors["vector"]), strict=True)
        matched = [
            medium.similar(ours, theirs) and medium.plausible(reading(glimpses[at].as_py()), reading(glimpse.as_py()))
            for at, ours, glimpse, theirs in sides
        ]
        yield from visitors.select(["key", "first"]).filter(matched).rename_columns(EDGES.names).to_batches()

    sent = work.visit(pairs.toDF("key", "second"), send, _VISITORS, piecemeal=True)
    return work.visit(sent, receive, EDGES, piecemeal=True)
