"""Tells the text that a model can read from the text that it cannot. Doubt goes to the model."""

import re
from collections.abc import Collection, Iterable, Sequence
from functools import cache
from typing import Any

import numpy as np
import regex

from dedup_spark.stages.toxicity.passages import passages, readings

SURE, LIKELY = 5.0, 3.0
"""Leads of the best foreign language, in log-likelihood per root of a character. English insults stay under 4."""
CONTEXT = 500
"""Characters that are identified together, where single lines are too short to tell."""

_WORD = regex.compile(r"(?<!\S)\p{P}{0,2}+(\p{L}[\p{L}\p{M}'’-]++)\p{P}{0,3}(?!\S)")
_PHRASE = regex.compile(r"(?<!\p{L})\p{L}++[,!]? \p{L}")
_LETTER = regex.compile(r"\p{L}")
_BEYOND_LATIN = re.compile(r"[^\0-\u024f\u2010-\u2027]+")
_JAPANESE = r"\p{Hiragana}\p{Katakana}\p{Han}"
# The identifier's classes for gibberish and for Nigerian Pidgin, which both attract English slang.
_NOT_FOREIGN = frozenset({"zxx", "pcm"})


@cache
def _identifier() -> Any:
    from py3langid.langid import MODEL_FILE, LanguageIdentifier

    return LanguageIdentifier.from_model_file(MODEL_FILE)


def _mostly_names(text: str) -> bool:
    """A byline, a firm or a row of a table, which looks foreign in any language."""
    words = _WORD.findall(text)
    return 2 * sum(map(str.islower, words)) < len(words)


class Coverage:
    """The languages of one model, as ISO 639-1 codes, and the scripts that classifiers read beside it."""

    def __init__(self, languages: frozenset[str], classified: Collection[str] = ()) -> None:
        self._languages, self._classified = languages, classified
        scripts = r"\p{Latin}\p{Common}" + (r"\p{Cyrillic}" if "ru" in languages else "")
        # One or two Greek letters are a symbol or a unit.
        self._other_script = regex.compile(rf"\p{{Greek}}{{3,}}|[^\P{{L}}{scripts}\p{{Greek}}]+")
        scripts += "".join(_JAPANESE if name == "Hiragana" else rf"\p{{Script={name}}}" for name in classified)
        self._unread = regex.compile(rf"[^\P{{L}}{scripts}]")

    def pieces(self, text: str) -> list[str]:
        """The pieces of a passage that are in the model's scripts."""
        pieces = [text] if text.isascii() else self._other_script.split(text)
        if len(pieces) > 1 and 3 * sum(map(str.isalpha, "".join(pieces))) <= 2 * sum(map(str.isalpha, text)):
            # Amid another script, a single word is a name or a command, such as `kill`.
            return [piece.strip() for piece in pieces if _PHRASE.search(piece)]
        return ["".join(pieces).strip()] if _LETTER.search(text) else []

    def is_unscored(self, text: str, other_language: bool) -> bool:
        """Whether a text holds anything that neither the model nor a classifier reads."""
        if other_language and "Latin" not in self._classified:
            return True
        rare = "" if text.isascii() else " ".join(set(_BEYOND_LATIN.findall(text)))
        if not self._unread.search(rare):
            return False
        return any(map(self._unread.search, self._other_script.findall(readings(rare)[0])))

    def has_other_language(self, text: str, doubtful: Sequence[np.ndarray] | None = None) -> bool:
        """Looks at every passage and stretch, or only at the spans of each kind that a screen doubts."""
        singles: Iterable[str] = (passage.text for passage in passages(text))
        # Longer stretches find what single passages cannot show: short lines, capitals, German nouns.
        stretches: Iterable[str] = (text[at : at + CONTEXT] for at in range(0, len(text), CONTEXT))
        if doubtful:
            singles, stretches = ((text[start:end] for start, end in spans.tolist()) for spans in doubtful)
        short = len(text) <= CONTEXT
        return any(
            self.is_foreign_prose(piece) for single in singles for piece in self.pieces(readings(single)[0])
        ) or any(self.is_foreign(one, SURE if short or not _mostly_names(one) else 2 * SURE) for one in stretches)

    def is_foreign_prose(self, text: str) -> bool:
        return not _mostly_names(text) and self.is_foreign(text)

    def is_foreign(self, text: str, lead: float = SURE) -> bool:
        """Whether prose is in another language. Figures, code and repeated words are no evidence."""
        distinct = dict.fromkeys(_WORD.findall(self._other_script.sub(" ", text).lower()))
        if len(distinct) < 3:
            return False
        prose = " ".join(distinct)
        ranked = _identifier().rank(prose)
        ours = next(score for language, score in ranked if language in self._languages)
        theirs = next(score for language, score in ranked if language not in _NOT_FOREIGN)
        return bool(theirs - ours > lead * len(prose) ** 0.5)

    def is_false_alarm(self, piece: str, text: str, start: int, end: int) -> bool:
        """Whether a piece of `text[start:end]`, too short to be sure of, is foreign like the text around it."""
        around = text[max(start - CONTEXT // 2, 0) : end + CONTEXT // 2]
        return self.is_foreign(piece, LIKELY) and self.is_foreign(around)
