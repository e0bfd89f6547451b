"""The `toxicity` stage. torch, transformers and the language model load on first use, not on import."""

from dedup_spark.stages.toxicity.stage import Toxicity

__all__ = ["Toxicity"]
