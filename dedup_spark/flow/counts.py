"""Counts the verdicts for the report, in one small job."""

from collections import Counter

from pyspark.sql import functions as F

from dedup_spark.corpus.work import union
from dedup_spark.flow.verdicts import Verdicts


def count(verdicts: Verdicts) -> Counter[tuple[str, str, str]]:
    """By stage, kind and name: the `reasons` of removals, and in kept documents `edited`, `flags` and `edits`."""
    removals = verdicts.removals()
    frames = [removals and removals.select("stage", F.lit("reasons").alias("kind"), F.col("reason").alias("name"))]
    if verdicts.findings:
        findings = verdicts.findings.where("reason is null")
        if removals:
            findings = findings.join(removals.select("key"), "key", "anti")
        names = {
            "flags": F.col("flags"),
            "edits": F.col("edits.label"),
            "edited": F.expr("if(size(edits) > 0, array(''), null)"),
        }
        frames += [
            findings.select("stage", F.lit(k).alias("kind"), F.explode(n).alias("name")) for k, n in names.items()
        ]
    events = union(*frames)
    rows = events.groupBy("stage", "kind", "name").count().collect() if events else []
    return Counter({(stage, kind, name): number for stage, kind, name, number in rows})
