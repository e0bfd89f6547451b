"""The editor: gathers passages across documents, has them judged, and applies `toxicity.action`."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any

from dedup_spark.config import Config
from dedup_spark.errors import UsageError
from dedup_spark.stages.editor import Edit, Editor, Finding, Part
from dedup_spark.stages.toxicity import model, source, spans
from dedup_spark.stages.toxicity.judge import Verdict, judge
from dedup_spark.stages.toxicity.language import Coverage
from dedup_spark.stages.toxicity.passages import Passage, passages, readings
from dedup_spark.stages.toxicity.spans import Hit

CHUNK = 4096
"""Passages that are sorted into batches together."""
REMEMBERED = 100_000
"""Verdicts that are kept for passages that come again."""


@dataclass
class _Evidence:
    """What is known of one part of a document."""

    text: str
    hits: list[Hit] = field(default_factory=list)
    unscored: bool = False


class Toxicity(Editor):
    name = "toxicity"
    removes = True

    def __init__(self, config: Config) -> None:
        super().__init__(config)
        self._model = config.toxicity.model
        self._revision: str | None = None

    def prepare(self) -> dict[str, Any]:
        """Also pins the path or the revision, so that every worker loads what was checked here."""
        name = self.config.toxicity.model
        if source.is_checkpoint(name):
            if name not in source.CHECKPOINT_NAMES:
                if not Path(name).is_file():
                    raise UsageError(f"toxicity.model: there is no checkpoint file {name}")
                self._model = str(Path(name).resolve())
            # A checkpoint is a pickle, which only torch can look into.
            labels = model.load(self._model).labels
        else:
            folder, self._revision = source.locate(name)
            self._model = name if self._revision else str(folder)
            labels = source.labels(folder)
        return {"model": name, "revision": self._revision, "labels": model.match_limits(name, labels)}

    def examine(self, documents: Sequence[Sequence[Part]]) -> list[Finding]:
        evidence = [[_Evidence(part.text) for part in parts] for parts in documents]
        if all_parts := [part for parts in evidence for part in parts]:
            self._gather(all_parts)
        return [self._decide(parts) for parts in evidence]

    def _gather(self, parts: list[_Evidence]) -> None:
        scorer = model.shared(self._model, self._revision)
        labels = model.match_limits(self._model, scorer.labels)
        coverage = Coverage(scorer.languages)
        known: dict[str, Verdict | None] = {}
        pieces = _pieces(parts, coverage)
        while chunk := list(islice(pieces, CHUNK)):
            if len(known) > REMEMBERED:
                known.clear()
            new = dict.fromkeys(piece for piece, _, _ in chunk if piece not in known)
            known |= new | judge(scorer, labels, self.config.toxicity.limits, new)
            for piece, passage, part in chunk:
                if verdict := known[piece]:
                    if coverage.is_false_alarm(piece, part.text, passage.start, passage.end):
                        part.unscored = True
                    else:
                        part.hits.append(Hit(passage.start, passage.end, *verdict))

    def _decide(self, parts: list[_Evidence]) -> Finding:
        settings = self.config.toxicity
        finding = Finding(flags=["toxicity_unscored"] if any(part.unscored for part in parts) else [])
        cuts: list[tuple[int, Hit]] = []
        spared = False
        for index, part in enumerate(parts):
            if part.hits:
                hits = spans.narrowest(part.hits)
                prose = [] if settings.action == "flag" else list(spans.outside(hits, spans.code_blocks(part.text)))
                spared |= len(prose) < len(hits)
                cuts += [(index, hit) for hit in spans.merged(part.text, prose)]
        if spared:
            finding.flags.append("toxicity_flagged")
        if not cuts:
            return finding

        toxic = sum(_size(parts[index].text[hit.start : hit.end]) for index, hit in cuts)
        if settings.action == "remove" or toxic / sum(_size(part.text) for part in parts) >= settings.remove_share:
            worst = max((hit for _, hit in cuts), key=lambda hit: hit.score)
            finding.reason, finding.score = worst.label, round(worst.score, 4)
        else:
            finding.flags.append("toxicity_cut")
            finding.edits = [
                Edit(index, *spans.tidy(parts[index].text, hit.start, hit.end), "", hit.label) for index, hit in cuts
            ]
        return finding


def _pieces(parts: list[_Evidence], coverage: Coverage) -> Iterator[tuple[str, Passage, _Evidence]]:
    """What the model is to read, and where it is from. Marks the parts that hold anything it cannot read."""
    for part in parts:
        for passage in passages(part.text):
            for reading in readings(passage.text):
                covered, foreign = coverage.split(reading)
                part.unscored |= foreign
                yield from ((piece, passage, part) for piece in covered)
        part.unscored = part.unscored or coverage.has_foreign_stretch(part.text)


def _size(text: str) -> int:
    """Characters without the white space, which layout inflates."""
    return len(text) - sum(map(text.count, " \t\r\n"))
