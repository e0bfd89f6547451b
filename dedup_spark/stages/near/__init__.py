"""`near`: documents whose texts, and images if they have any, are almost the same."""

from dedup_spark.stages.near.stage import Near

__all__ = ["Near"]
