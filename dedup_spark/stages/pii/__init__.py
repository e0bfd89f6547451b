"""Masks identifiers, contact details, secrets and the names of private people."""

from dedup_spark.stages.pii.spans import RISK_LEVELS
from dedup_spark.stages.pii.stage import Pii, mask, masked_excerpts

__all__ = ["RISK_LEVELS", "Pii", "mask", "masked_excerpts"]
