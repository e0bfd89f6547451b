"""Losses: the documents that a matcher removed, each with the one it matched and the one that stands for it."""

import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

LOSSES = pa.schema(
    {
        "key": pa.int64(),
        "reason": pa.string(),
        "duplicate_of": pa.int64(),
        "score": pa.float64(),
        "kept_as": pa.int64(),
        "source": pa.string(),
    }
)


def followed_by(earlier: DataFrame | None, later: DataFrame) -> DataFrame:
    """The losses of two matchers. Where an earlier winner lost in its turn, its winner stands for its copies too."""
    if earlier is None:
        return later
    heirs = later.select(F.col("key").alias("kept_as"), F.col("kept_as").alias("heir"))
    inherited = earlier.join(heirs, "kept_as", "left").withColumn("kept_as", F.coalesce("heir", "kept_as"))
    return inherited.drop("heir").unionByName(later)
