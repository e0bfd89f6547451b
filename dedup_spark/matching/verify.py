"""Turns candidate pairs into edges by their exact Jaccard similarity.

The second document of a pair stays where it is. The first travels once to each chunk that has partners for it, so a
pivot with a million partners costs a few copies.
"""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame

from dedup_spark.corpus import parcels
from dedup_spark.corpus.chunks import ROW_MASK, Chunk, rows_of
from dedup_spark.corpus.rows import CHUNK_BYTES
from dedup_spark.corpus.work import Work
from dedup_spark.kernels.buckets import distinct_pairs
from dedup_spark.kernels.buffers import slices
from dedup_spark.kernels.jaccard import concatenate, spanning_matches
from dedup_spark.matching.buckets import PAIR
from dedup_spark.matching.similarity import Similarity

EDGES = pa.schema({"src": pa.int64(), "dst": pa.int64()})
_VISITORS = pa.schema({"key": pa.int64(), "first": pa.int64(), "text": pa.string(), "seconds": pa.list_(pa.int64())})


def verified_edges(work: Work, pairs: DataFrame, similarity: Similarity) -> DataFrame:
    def send_texts(chunk: Chunk, asked: pa.Table) -> Iterator[pa.RecordBatch]:
        keys = parcels.unpack(asked.to_batches(), PAIR).view(np.int64)
        pairs = distinct_pairs(keys, np.arange(len(keys)).reshape(-1, 2))
        firsts, homes = pairs[:, 0], pairs[:, 1] & ~ROW_MASK
        starts = np.flatnonzero(np.r_[True, (np.diff(firsts) != 0) | (np.diff(homes) != 0)])
        seconds = pa.ListArray.from_arrays(pa.array(np.r_[starts, len(pairs)], pa.int32()), pairs[:, 1])
        firsts, homes = firsts[starts], homes[starts]
        for some in slices(np.r_[0, np.cumsum(chunk.note("size")[rows_of(firsts)])], CHUNK_BYTES):
            columns = [homes[some], firsts[some], chunk.texts(rows_of(firsts[some])), seconds[some]]
            yield pa.record_batch(columns, schema=_VISITORS)

    def compare(chunk: Chunk, visitors: pa.Table) -> Iterator[pa.RecordBatch]:
        seconds = visitors["seconds"].combine_chunks()
        residents, right = np.unique(seconds.flatten().to_numpy(), return_inverse=True)
        left = np.arange(len(seconds)).repeat(seconds.value_lengths().to_numpy())
        sets = concatenate([similarity.sets(visitors["text"]), similarity.sets(chunk.texts(rows_of(residents)))])
        matched = spanning_matches(sets, left, right + len(seconds), similarity.threshold)
        yield pa.record_batch([residents[right[matched]], visitors["first"].to_numpy()[left[matched]]], schema=EDGES)

    return work.visit(work.visit(pairs, send_texts, _VISITORS), compare, EDGES, piecemeal=True)
