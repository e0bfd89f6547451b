"""The `pii` stage: find values, find their other mentions, and write placeholders."""

import re
from collections.abc import Sequence

from dedup_spark.stages.editor import Edit, Editor, Finding, Part
from dedup_spark.stages.pii.addresses import emails, secrets
from dedup_spark.stages.pii.mentions import Mentions
from dedup_spark.stages.pii.placeholders import Placeholders, quote_json_numbers
from dedup_spark.stages.pii.screen import recognise
from dedup_spark.stages.pii.spans import Span, disjoint
from dedup_spark.stages.pii.view import View

# An address or a secret needs an @ or an =, in the open or in one of the disguises that a view undoes.
_WORTH_SCRUBBING = re.compile(r"[@=%\\＠＝﹫&\[(]")


class Pii(Editor):
    name = "pii"

    def reads(self, path: tuple[str, ...]) -> bool:
        dotted = ".".join(path) + "."
        return not any(dotted.startswith(skipped + ".") for skipped in self.config.pii.skip_columns)

    def examine(self, documents: Sequence[Sequence[Part]]) -> list[Finding]:
        return [Finding(edits, ["pii_masked"] if edits else []) for edits in map(self._edits, documents)]

    def scrub(self, label: str) -> str:
        if not _WORTH_SCRUBBING.search(label):
            return label
        pieces, done = [], 0
        for edit in self._edits([Part(("id",), label)]):
            pieces += [label[done : edit.start], edit.replacement]
            done = edit.end
        return "".join(pieces) + label[done:]

    def _find(self, path: tuple[str, ...], text: str) -> list[Span]:
        column = path[0] if len(path) == 1 and path[0] != self.config.input.text_column else ""
        # The numbers in ids and links are what rows are joined by, and are rarely anyone's own.
        if column.lower() in ("id", "url") or column == self.config.input.id_column:
            return [*secrets(text), *emails(text)]
        return recognise(text, " ".join(path))

    def _edits(self, parts: Sequence[Part]) -> list[Edit]:
        views = [View(part.text) for part in parts]
        found = [self._find(part.path, view.text) for part, view in zip(parts, views, strict=True)]
        if not any(found):
            return []
        mentions = Mentions(
            (view.text[span.start : span.end], span) for view, spans in zip(views, found, strict=True) for span in spans
        )
        placeholders = Placeholders(self.config.pii.strategy, (part.text for part in parts))
        edits: list[Edit] = []
        for index, (part, view, spans) in enumerate(zip(parts, views, found, strict=True)):
            masks = [
                Edit(index, *view.locate(span.start, span.end), placeholders.of(span.label, span.value), span.label)
                for span in disjoint([*spans, *mentions.find(view.text)])
            ]
            edits += quote_json_numbers(part.text, masks)
        return edits
