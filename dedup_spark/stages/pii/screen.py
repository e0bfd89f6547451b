"""Hands each recogniser only the passages that could hold its type."""

import re
from collections.abc import Iterator

from dedup_spark.stages.pii.cues import REACH
from dedup_spark.stages.pii.spans import Span, disjoint
from dedup_spark.stages.pii.view import MASKED

NUMBER = re.compile(r"[0-9](?:[ \u00a0.()/-]{0,3}+[0-9]){6,}+")
"""Seven digits or more, in whatever groups."""

# Each pattern starts with one class of characters, which `re` finds fastest.
_SCREENS = (
    (re.compile(r"[0-9](?<=[A-Za-z]{2}[0-9])[0-9](?:[ \u00a0-]?[A-Za-z0-9]){11}"), ("IBAN",)),
    (NUMBER, ("CN_ID", "CARD", "SSN", "PHONE")),
    (re.compile(r"[0-9](?:\.[0-9]{1,3}\.[0-9]{1,3}\.[0-9]|[0-9a-fA-F]{3}:[0-9a-fA-F]{0,4}:)"), ("IP",)),
)
_MARGIN = REACH + 32
_FIGURE_BESIDE = re.compile(r"[0-9][ -]+\0|\0[ -][0-9]")
_READINGS = 3


def _passages(screen: re.Pattern[str], text: str) -> Iterator[tuple[int, int]]:
    start = end = 0
    for hit in screen.finditer(text):
        if hit.start() - _MARGIN > end:
            if end:
                yield start, end
            start = hit.start() - _MARGIN
        end = hit.end() + _MARGIN
    if end:
        yield start, end


def _analyze(label: str, passage: str, offset: int) -> Iterator[Span]:
    from dedup_spark.stages.pii.recognizers import RECOGNIZERS

    for result in RECOGNIZERS[label].analyze(passage, [label]):
        yield Span(
            result.start + offset, result.end + offset, label, result.recognition_metadata["value"], result.score
        )


def _read(text: str, field: str) -> Iterator[Span]:
    if "@" in text or "=" in text:
        yield from _analyze("SECRET", text, 0)
    if "@" in text:
        yield from _analyze("EMAIL", text, 0)
    for screen, labels in _SCREENS:
        for start, end in _passages(screen, text):
            lead = "" if start else f"{field}: "
            passage = lead + text[start:end]
            for label in labels:
                yield from (span for span in _analyze(label, passage, start - len(lead)) if span.start >= 0)


def recognise(text: str, field: str) -> list[Span]:
    """Every value in a view's text. The field's name is read as if it introduced the text."""
    found: list[Span] = []
    # Values side by side pass for a row of figures, until one of them is out of the way.
    for _ in range(_READINGS):
        spans = list(_read(text, field))
        found += spans
        pieces, done = [], 0
        for span in disjoint(spans):
            pieces += [text[done : span.start], MASKED * (span.end - span.start)]
            done = span.end
        text = "".join([*pieces, text[done:]])
        if not (spans and _FIGURE_BESIDE.search(text)):
            break
    return found
