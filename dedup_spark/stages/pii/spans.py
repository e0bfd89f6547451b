"""A found value, and how overlapping ones are settled."""

from collections.abc import Iterable
from typing import NamedTuple


class Span(NamedTuple):
    """`value` is the same for every spelling of one value. The higher `score` names the type of a disputed span."""

    start: int
    end: int
    label: str
    value: str
    score: float = 1.0


def disjoint(spans: Iterable[Span]) -> list[Span]:
    """Spans in order that cover the same text: one inside another goes, and one that sticks out keeps its tail."""
    kept: list[Span] = []
    covered = 0
    for span in sorted(spans, key=lambda span: (span.start, -span.end, -span.score)):
        if span.end > covered:
            kept.append(span if span.start >= covered else span._replace(start=covered))
            covered = span.end
    return kept
