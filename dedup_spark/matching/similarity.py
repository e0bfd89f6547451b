"""How a matcher measures two texts, and how similar they must be."""

from dataclasses import dataclass
from typing import Literal

import pyarrow as pa

from dedup_spark.kernels.jaccard import Limit, Sets, as_sets
from dedup_spark.kernels.shingles import shingle
from dedup_spark.kernels.text import normalise


@dataclass(frozen=True)
class Similarity:
    threshold: Limit
    floor: Limit
    unit: Literal["auto", "word", "char"]
    size: int
    fold_digits: bool

    def sets(self, texts: pa.Array | pa.ChunkedArray) -> Sets:
        return as_sets(shingle(normalise(texts, self.fold_digits), self.unit, self.size))
