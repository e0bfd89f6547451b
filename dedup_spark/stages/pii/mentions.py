"""Finds a document's values again where nothing marks them, in one pass however many there are."""

import re
from collections.abc import Iterable, Iterator

from ahocorasick_rs import AhoCorasick, Implementation, MatchKind

from dedup_spark.stages.pii.screen import NUMBER
from dedup_spark.stages.pii.spans import Span

_NUMBERS = ("PHONE", "CARD", "CN_ID", "SSN")
# A manual's `user:password@host` must not cost it every use of the word.
_STAND_INS = re.compile(r".{0,3}|pass(?:word|wd)?|secret|token|value|true|false|none|null|test|example", re.IGNORECASE)


class _Index:
    def __init__(self, spellings: dict[str, Span]) -> None:
        self._spans = list(spellings.values())
        # The default, a DFA, takes quadratic time to build for a long and repetitive value.
        self._automaton = AhoCorasick(
            list(spellings), MatchKind.LeftmostLongest, implementation=Implementation.NoncontiguousNFA
        )

    def __bool__(self) -> bool:
        return bool(self._spans)

    def find(self, text: str) -> Iterator[tuple[int, int, Span]]:
        for index, start, end in self._automaton.find_matches_as_indexes(text) if self else ():
            yield start, end, self._spans[index]


class Mentions:
    """Numbers are known by their digits, however these are grouped; other values as they were written."""

    def __init__(self, found: Iterable[tuple[str, Span]]) -> None:
        numbers: dict[str, Span] = {}
        literals: dict[str, Span] = {}
        for written, span in found:
            if span.label in _NUMBERS and len(span.value) >= 7:
                numbers.setdefault(span.value.removesuffix("X"), span)
            elif not _STAND_INS.fullmatch(span.value):
                literals.setdefault(span.value, span)
                literals.setdefault(written, span)
        self._numbers, self._literals = _Index(numbers), _Index(literals)

    def find(self, text: str) -> Iterator[Span]:
        for start, end, span in self._literals.find(text):
            # An IP address can be the start of another, and a short password a piece of a word.
            edge = "[0-9]" if span.label == "IP" else "[0-9A-Za-z]" if end - start < 8 else None
            if not (edge and re.search(edge, text[max(0, start - 1) : start] + text[end : end + 1])):
                yield Span(start, end, span.label, span.value, 0)
        for run in NUMBER.finditer(text) if self._numbers else ():
            places: list[int] = []
            for first, last, span in self._numbers.find(re.sub("[^0-9]", "", run[0])):
                places = places or [place for place in range(*run.span()) if text[place].isdigit()]
                if mention := _number_mention(text, places[first], places[last - 1] + 1, span):
                    yield mention


def _number_mention(text: str, start: int, end: int, span: Span) -> Span | None:
    if span.label == "PHONE" and text[max(0, start - 1) : start] == "0":
        start -= 1
    # Fewer than ten digits turn up by chance inside longer numbers.
    if len(span.value) < 10 and re.search("[0-9]", text[max(0, start - 1) : start] + text[end : end + 1]):
        return None
    if text[max(0, start - 1) : start] == "(" and ")" in text[start:end]:
        start -= 1
    if span.value.endswith("X") and text[end : end + 1] in ("X", "x"):
        end += 1
    return Span(start, end, span.label, span.value, 0)
