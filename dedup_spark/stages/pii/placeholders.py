"""What is written in a value's place."""

import re
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterable, Iterator

from dedup_spark.stages.editor import Edit

PLACEHOLDER = re.compile(r"<(?:EMAIL|PHONE|CARD|IBAN|IP|CN_ID|SSN|SECRET)_[0-9]{1,9}>|\[REDACTED\]")

_STRING = r'"(?:[^"\\\n]++|\\.)*+"'
_NUMBER = r"-?[0-9]++(?:\.[0-9]++)?(?:[eE][-+]?[0-9]++)?"
_JSON = re.compile(rf"[\[{{](?:[\s\[\]{{}},:]++|{_STRING}|{_NUMBER}|true|false|null|NaN)*+")
_TOKEN = re.compile(rf"{_STRING}|[\[,:]\s*+({_NUMBER})(?=\s*+[,\]}}])")


class Placeholders:
    """The placeholders of one document. Numbers that its texts already use are passed over."""

    def __init__(self, strategy: str, texts: Iterable[str]) -> None:
        self._strategy = strategy
        self._taken = {placeholder for text in texts for placeholder in PLACEHOLDER.findall(text)}
        self._given: dict[tuple[str, str], str] = {}
        self._counts: Counter[str] = Counter()

    def of(self, label: str, value: str) -> str:
        if self._strategy == "redact":
            return "[REDACTED]"
        while (label, value) not in self._given:
            self._counts[label] += 1
            if (placeholder := f"<{label}_{self._counts[label]}>") not in self._taken:
                self._given[label, value] = placeholder
        return self._given[label, value]


def quote_json_numbers(text: str, edits: list[Edit]) -> Iterator[Edit]:
    """The edits, with those inside a bare JSON number widened to it and quoted, so that the JSON still parses."""
    numbers: list[tuple[int, int]] = []
    if any(text[edit.start : edit.end].replace(".", "").isdigit() for edit in edits):
        tokens = (token for json in _JSON.finditer(text) for token in _TOKEN.finditer(text, *json.span()))
        numbers = [token.span(1) for token in tokens if token[1]]
    covered = 0
    for edit in edits:
        index = bisect_right(numbers, edit.start, key=lambda number: number[0]) - 1
        if index >= 0 and edit.end <= numbers[index][1]:
            edit = edit._replace(start=numbers[index][0], end=numbers[index][1], replacement=f'"{edit.replacement}"')
        if edit.start >= covered:
            covered = edit.end
            yield edit
