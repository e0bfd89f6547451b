"""Keeps the candidate pairs whose exact cosine reaches the threshold, and that their judge finds plausible."""

from functools import lru_cache

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame

from dedup_spark.corpus.chunks import Chunk
from dedup_spark.corpus.work import Work
from dedup_spark.matching.sifting import sifted
from dedup_spark.stages.semantic.medium import Medium
from dedup_spark.stages.semantic.vectors import unpacked, vectors_of

_VECTOR_BYTES = 2048


def edges(work: Work, pairs: DataFrame, medium: Medium) -> DataFrame:
    def vectors(chunk: Chunk, rows: np.ndarray) -> list[bytes]:
        return list(map(bytes, vectors_of(chunk, medium, rows)))

    def sizes(chunk: Chunk, rows: np.ndarray) -> np.ndarray:
        return np.asarray(chunk.note("size")[rows] + medium.glimpse_bytes + _VECTOR_BYTES)

    def passes(chunk: Chunk, rows: np.ndarray, visitors: pa.Table) -> list[bool]:
        reading = lru_cache(4 * medium.readings_held)(medium.reading)
        residents, places = np.unique(rows, return_inverse=True)
        glimpses, own = medium.glimpses(chunk, residents), vectors_of(chunk, medium, rows)
        sides = zip(places, own, visitors["glimpse"], unpacked(visitors["vector"]), strict=True)
        return [
            medium.similar(ours, theirs) and medium.plausible(reading(glimpses[at].as_py()), reading(glimpse.as_py()))
            for at, ours, glimpse, theirs in sides
        ]

    return sifted(work, pairs, {"glimpse": medium.glimpses, "vector": vectors}, sizes, passes)
