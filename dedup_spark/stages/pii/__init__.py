"""Masks identifiers, contact details and secrets."""

from dedup_spark.stages.pii.stage import Pii

__all__ = ["Pii"]
