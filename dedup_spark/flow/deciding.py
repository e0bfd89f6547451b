"""Carries the stored documents through the matchers and then the editors."""

from collections import defaultdict
from collections.abc import Sequence

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from dedup_spark.corpus.work import Work, union
from dedup_spark.flow.editing import examine
from dedup_spark.flow.verdicts import Verdicts
from dedup_spark.matching.losses import followed_by
from dedup_spark.report.log import RunLog
from dedup_spark.stages.editor import Editor
from dedup_spark.stages.matcher import Matcher


def decide(work: Work, matchers: Sequence[Matcher], editors: Sequence[Editor], log: RunLog) -> Verdicts:
    """Editors that can remove a document come before those that only change it."""
    judges = [editor for editor in editors if editor.removes]
    verdicts = Verdicts(_match(work, matchers, None, log))
    verdicts.findings = _review(work, judges, verdicts, None, log)
    if verdicts.losses and verdicts.findings and not verdicts.findings.where("reason is not null").isEmpty():
        verdicts = _replace_rejected_winners(work, matchers, judges, verdicts.losses, verdicts.findings, log)
    verdicts.editors = judges
    verdicts.findings = _review(work, [editor for editor in editors if not editor.removes], verdicts, None, log)
    verdicts.editors = list(editors)
    return verdicts


def _match(work: Work, matchers: Sequence[Matcher], barred: DataFrame | None, log: RunLog) -> DataFrame | None:
    losses = None
    for matcher in matchers:
        with log.step(matcher.name):
            lost, facts = matcher.match(work, union(barred, losses))
        log.stages[matcher.name] |= facts
        losses = followed_by(losses, lost.withColumn("stage", F.lit(matcher.name))) if lost else losses
    return losses


def _review(
    work: Work, editors: Sequence[Editor], before: Verdicts, only: DataFrame | None, log: RunLog
) -> DataFrame | None:
    """The earlier findings, and those of each editor in turn."""
    verdicts = Verdicts(before.losses, before.findings, list(before.editors))
    for editor in editors:
        with log.step(editor.name):
            findings, tallies = examine(work, editor, verdicts, only)
        log.tallies[editor.name].update(tallies)
        log.stages[editor.name] |= editor.conclude(defaultdict(float, log.tallies[editor.name]))
        verdicts.findings = union(findings, verdicts.findings)
        verdicts.editors.append(editor)
    return verdicts.findings


def _replace_rejected_winners(
    work: Work,
    matchers: Sequence[Matcher],
    judges: Sequence[Editor],
    losses: DataFrame,
    findings: DataFrame,
    log: RunLog,
) -> Verdicts:
    """A rejected winner stands for nobody. Its exact copies leave with it, and the rest is matched again without them.

    All that it stood for is examined first, or a thousand toxic near copies would take a thousand rounds.
    """
    unread, copies = losses.select("key"), losses.limit(0)

    def read(keys: DataFrame) -> None:
        nonlocal findings, unread
        keys, counts = work.store(unread.join(keys, "key", "semi"))
        if counts["rows"]:
            findings = findings.unionByName(_review(work, judges, Verdicts(), keys, log) or findings.limit(0))
            unread = unread.join(keys, "key", "anti")

    def rejected(name: str) -> DataFrame:
        return findings.where("reason is not null").select(F.col("key").alias(name))

    is_copy = F.col("stage") == "exact"
    while True:
        orphans, counts = work.store(losses.join(rejected("kept_as"), "kept_as", "semi"), others=F.count_if(~is_copy))
        if counts["others"]:
            read(orphans.where(~is_copy))
        leaving = orphans.where(is_copy).join(rejected("duplicate_of"), "duplicate_of", "semi")
        copies = copies.unionByName(leaving.withColumn("kept_as", F.lit(None).cast("long")))
        if not counts["others"]:
            losses = losses.join(orphans, "key", "anti").unionByName(copies)
            break
        losses = _match(work, matchers, union(rejected("key"), copies.select("key")), log) or losses.limit(0)
        read(unread.join(losses.unionByName(copies), "key", "anti"))
    # What was found in a document that then lost to another is of no account.
    return Verdicts(work.store(losses)[0], work.store(findings.join(losses, "key", "anti"))[0])
