"""Turns a raw corpus into a Delta table that is fit to train on, with the reason for every removal."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from dedup_spark.commands.approving import approve
    from dedup_spark.commands.curating import curate
    from dedup_spark.commands.estimating import dry_run
    from dedup_spark.commands.running import run
    from dedup_spark.commands.tuning import audit, calibrate
    from dedup_spark.commands.upkeep import forget, recheck, reindex
    from dedup_spark.config import Config
    from dedup_spark.errors import DedupSparkError, HeldBack, UsageError
    from dedup_spark.io.export import export
    from dedup_spark.pipeline import Result
    from dedup_spark.report.explain import explain
    from dedup_spark.stages.pii import mask

__all__ = [
    "Config",
    "DedupSparkError",
    "HeldBack",
    "Result",
    "UsageError",
    "approve",
    "audit",
    "calibrate",
    "curate",
    "dry_run",
    "explain",
    "export",
    "forget",
    "mask",
    "recheck",
    "reindex",
    "run",
]

_MODULES = {
    "Config": "config",
    "DedupSparkError": "errors",
    "HeldBack": "errors",
    "UsageError": "errors",
    "approve": "commands.approving",
    "curate": "commands.curating",
    "dry_run": "commands.estimating",
    "explain": "report.explain",
    "export": "io.export",
    "mask": "stages.pii",
    "run": "commands.running",
    **dict.fromkeys(("audit", "calibrate"), "commands.tuning"),
    **dict.fromkeys(("forget", "recheck", "reindex"), "commands.upkeep"),
}


def __getattr__(name: str) -> Any:
    """Names load on first use, so that `--help` and the kernels don't wait for Spark."""
    if name not in __all__:
        raise AttributeError(f"module 'dedup_spark' has no attribute '{name}'")
    return getattr(import_module(f"dedup_spark.{_MODULES.get(name, 'pipeline')}"), name)
