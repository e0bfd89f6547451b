"""`run`: a new output, one more batch for an output, or a replacement."""

from collections.abc import Sequence

from dedup_spark.commands import upkeep, writing
from dedup_spark.commands.planning import Batch, StrPaths, check_index, planned
from dedup_spark.commands.writing import StrPath
from dedup_spark.config import Config
from dedup_spark.corpus import widening
from dedup_spark.corpus.chunks import Standing
from dedup_spark.flow import indexing, published
from dedup_spark.flow.recall import Archive, Shelf
from dedup_spark.io.history import History
from dedup_spark.io.store import Store
from dedup_spark.io.tables import INDEX, KEPT, Tables
from dedup_spark.pipeline import Job, Result
from dedup_spark.stages.forget import Forget


def run(
    inputs: StrPaths,
    output: StrPath,
    config: Config | None = None,
    *,
    append: bool = False,
    overwrite: bool = False,
    against: StrPaths = (),
    master: str | None = None,
) -> Result:
    """Curate files, folders, globs or tables into the Delta tables of an output.

    `append` adds what the output has not read yet, without copies of what it has. `against` names other outputs, whose
    documents are left out too. The active Spark session is used as it is. Where there is none, one is started on
    `master`, or on this machine. Raises `HeldBack` where `gate.policy` is not met.
    """
    with planned(inputs, output, config, append, overwrite, against, master) as plan:
        store, job, earlier = plan.store, plan.job, plan.earlier
        repeated = [run.state.command for run in store.history.runs] == [plan.command]
        if store.unfinished and repeated and not (append or overwrite):
            _leave(store)
            return Result(store.history.runs[-1].report, store.tables.read)
        with job.log.step("start"):
            plan.prepare(may_exist=append or overwrite)
            if job.stopped:
                job.log.notes.append("No data was read.")
                _leave(store)
                writing.hold_back(store, job)
            batch = plan.batch()
        if not batch.sources:
            _leave(store)
            return writing.result(job, store.tables)
        if earlier.runs and not earlier.index:
            upkeep.rebuild(store, job.config, [stage.name for stage in job.indexed])
        _add(store, job, batch, plan.command, bool(earlier.runs))
    return writing.result(job, store.tables)


def _leave(store: Store) -> None:
    """With nothing to add, there may still be an earlier command's work to finish."""
    store.clear()
    writing.settle(store)


def _add(store: Store, job: Job, batch: Batch, command: str, appending: bool) -> None:
    tables, log, elsewhere = store.tables, job.log, batch.elsewhere
    sources = [source.origin.fingerprint for source in batch.sources]
    state = sources, [history.ids for _, history in elsewhere], batch.versioned or log.run_id
    with writing.attempt(store, job, "append" if appending else "run", command, state) as attempt:
        work = attempt.work
        outputs = [(tables, store.history, Standing.STORED)] * appending
        outputs += [(*other, Standing.ELSEWHERE) for other in elsewhere]
        if appending and Forget.name in store.history.stages:
            forgotten = writing.index_of(tables, store.history).where("kind = 'forgotten'")
            erased = forgotten.select("digest", "near", "exact").collect()
            bands, pictures = ([key for row in erased for key in row[name] or ()] for name in ("near", "exact"))
            job.filters.append(Forget(job.config, [bytes(row["digest"]) for row in erased], bands, pictures))
            log.include(Forget.name)

        filtered = job.read(work, batch.sources, batch.frames)
        job.prepare_images(work)
        for other, history, standing in outputs if work.corpus.has_images else ():  # their model is known only now
            check_index(job, other, history, own=standing == Standing.STORED)
        shelves = [_shelf(job, *each) for each in outputs]
        widened = widening.fit(work.corpus, shelves[0].published.kept) if appending else None
        archive = Archive(shelves, job.chunker(work, ()), "paragraph" in job.config.running)
        work.recall = archive.recall if shelves else None
        verdicts = job.decide(work, filtered)
        if shelves:
            _note_coverage(job, work.corpus.documents - log.documents, [other.label for other, _ in elsewhere])

        rows = job.tables(work, verdicts) | {
            INDEX: indexing.entries(work, verdicts, job.indexed, log.run_id, job.scrub_source)
        }
        if widened:
            log.notes.append("The batch needs a wider type for a stored column, so all of `kept` was written again.")
            rows[KEPT] = widened.unionByName(rows[KEPT], allowMissingColumns=True)
        attempt.state.seen = [file for label, file in batch.seen if not _blames(log.inputs["bad_files"], label)]
        attempt.state.origins = published.describe(work.corpus, job.scrub_source)
        index = indexing.describe(job.config, job.indexed, job.facts)
        if appending and (earlier := store.history.index):  # a batch with no image does not load their model
            index["model revisions"] = earlier["model revisions"] | index["model revisions"]
        attempt.commit(index, rows, replace=bool(widened) or not appending)


def _shelf(job: Job, tables: Tables, history: History, standing: Standing) -> Shelf:
    kept = writing.published(tables, history, standing)
    kept.label = job.scrub(kept.label)
    return Shelf(kept, writing.index_of(tables, history))


def _blames(refusals: Sequence[str], label: str) -> bool:
    return any(each.removeprefix("cannot read ").startswith((f"{label}:", f"{label} is not in ")) for each in refusals)


def _note_coverage(job: Job, recalled: int, against: list[str]) -> None:
    job.log.inputs["against"] = against
    job.log.facts["earlier_documents_compared"] = recalled
    alone = [stage.name for stage in (*job.matchers, *job.cutters) if stage not in job.looking_up]
    for name in alone:
        job.log.stages[name]["covers"] = "batch"
    if alone:
        job.log.notes.append(f"Within this batch only, having no index: {', '.join(alone)}.")
