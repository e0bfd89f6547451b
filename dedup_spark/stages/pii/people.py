"""Decides whose names are masked, and asks the model as seldom as it can: it reads a few KB a second."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

from dedup_spark.stages.pii.patterns import chinese_names, names
from dedup_spark.stages.pii.patterns.names import Candidate
from dedup_spark.stages.pii.patterns.words import lower_words
from dedup_spark.stages.pii.spans import Reach, Span
from dedup_spark.stages.pii.view import blanked

if TYPE_CHECKING:
    from dedup_spark.stages.pii.recognizers.base import Recognizer

_HAN = re.compile(r"[\u4e00-\u9fff]")
_CHINESE_REACH = 200
_PASSAGE = re.compile(r"(?s)\S.{0,600}(?:\Z|[.!?]\s|[。\n])|\S.{0,600}\s|\S{1,600}")
# A scrap of the real context misleads the model, and with a fixed frame it reads each name only once.
# The first frame suggests a person. What is lone or uncapitalised, and not introduced, must do without that help.
_LEADING_FRAME, _NEUTRAL_FRAME = "We spoke to ", "This is "


@dataclass
class People:
    """The people of one text."""

    text: str
    model: tuple[str, str | None]

    def everyone(self) -> Iterator[Span]:
        for passage in _PASSAGE.finditer(self.text):
            yield from self._ask(passage[0], passage.start())

    def private(self, introduced: Sequence[Candidate], details: Sequence[Span], screened: bool) -> Iterator[Span]:
        """Those who are introduced, or named beside a detail."""
        blank = blanked(self.text, details)
        candidates = {*introduced, *(name for detail in details for name in names.beside(blank, detail))}
        cued = {name.start for name in introduced}
        verdicts: dict[str, bool] = {}
        for candidate in sorted(candidates, key=lambda name: (not name.settled, name.start, name.end)):
            start, end, settled = candidate
            name = self.text[start:end]
            if verdicts.get(name):
                continue
            if settled and not (start in cued and self._office_holders.issuperset(name.split())):
                found = [Span(start, end, "PERSON", name, 0.7)]
            elif name in verdicts or self._stays(name, names.is_loose(blank, candidate)):
                continue
            else:
                found = self._confirm(start, end, start in cued)
            verdicts |= {name: False} | {word: True for span in found for word in (span.value, *span.value.split())}
            yield from found
        if not screened:
            places = Reach([*(name[:2] for name in introduced), *(names.surroundings(blank, span) for span in details)])
            yield from (span for span in self.everyone() if places.touches(span) and not self._is_public(span.value))
        if details and _HAN.search(self.text):
            for start, end in Reach((span[:2] for span in details), _CHINESE_REACH).ranges:
                yield from (span.shifted(start) for span in chinese_names.beside_details(blank[start:end]))

    def _confirm(self, start: int, end: int, introduced: bool) -> list[Span]:
        """As much of a candidate as the model takes for a name."""
        name = self.text[start:end]
        # The model knows a name by its capitals.
        written = name.title() if (name.islower() or name.isupper()) and len(name.title()) == len(name) else name
        frame = _LEADING_FRAME if introduced or (" " in name and not name.islower()) else _NEUTRAL_FRAME
        found = [span for span in self._ask(f"{frame}{written}.", start - len(frame)) if span.end > start]
        if found and name.count(" ") > 1:
            start = max(start, found[0].start)
        return [Span(start, end, "PERSON", self.text[start:end], 0.7)] if found else []

    def _ask(self, passage: str, offset: int) -> Iterator[Span]:
        return (span.shifted(offset) for span in self._recognizer.spans(passage))

    def _stays(self, name: str, loose: bool) -> bool:
        return self._is_public(name) or self._is_ordinary(name) or (loose and self._is_subject(name))

    def _is_subject(self, name: str) -> bool:
        """An article keeps calling its subject by surname, and may quote a letter or a relative."""
        return len(self.text) > 2000 and self._capitalised[name.split()[-1]] >= 5

    def _is_public(self, name: str) -> bool:
        return name.split()[-1] in self._office_holders

    def _is_ordinary(self, name: str) -> bool:
        """An acronym, or words that the text also writes in small letters."""
        if " " not in name and name.isupper():
            return True
        return not name.islower() and self._lower_words.issuperset(name.lower().split())

    @cached_property
    def _recognizer(self) -> "Recognizer":
        from dedup_spark.stages.pii.recognizers.people import Person

        return Person(*self.model)

    @cached_property
    def _office_holders(self) -> set[str]:
        return {word for match in names.PUBLIC.finditer(self.text) for word in match[1].split()}

    @cached_property
    def _capitalised(self) -> Counter[str]:
        return Counter(re.findall(r"[A-Z]\w+", self.text))

    @cached_property
    def _lower_words(self) -> set[str]:
        return lower_words(self.text)
