"""Tells the text that a model can read from the text that it cannot. Doubt goes to the model."""

from functools import cache
from typing import Any

import regex

SURE, LIKELY = 5.0, 3.0
"""Leads of the best foreign language, in log-likelihood per root of a character. English insults stay under 4."""
CONTEXT = 500
"""Characters that are identified together, where single lines are too short to tell."""

_WORD = regex.compile(r"(?<!\S)\p{P}{0,2}+(\p{L}[\p{L}\p{M}'’-]++)\p{P}{0,3}(?!\S)")
_PHRASE = regex.compile(r"(?<!\p{L})\p{L}++[,!]? \p{L}")
_LETTER = regex.compile(r"\p{L}")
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
    """The languages of one model, as ISO 639-1 codes."""

    def __init__(self, languages: frozenset[str]) -> None:
        self._languages = languages
        scripts = r"\p{Latin}\p{Common}" + (r"\p{Cyrillic}" if "ru" in languages else "")
        # One or two Greek letters are a symbol or a unit.
        self._other_script = regex.compile(rf"\p{{Greek}}{{3,}}|[^\P{{L}}{scripts}\p{{Greek}}]+")

    def split(self, text: str) -> tuple[list[str], bool]:
        """The pieces of a passage that the model should read, and whether anything else is in it."""
        pieces = self._other_script.split(text)
        mixed = len(pieces) > 1
        if mixed and 3 * sum(map(str.isalpha, "".join(pieces))) <= 2 * sum(map(str.isalpha, text)):
            # Amid another script, a single word is a name or a command, such as `kill`.
            pieces = [piece.strip() for piece in pieces if _PHRASE.search(piece)]
        else:
            pieces = ["".join(pieces).strip()] if _LETTER.search(text) else []
        covered = [piece for piece in pieces if _mostly_names(piece) or not self.is_foreign(piece)]
        return covered, mixed or len(covered) < len(pieces)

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

    def has_foreign_stretch(self, text: str) -> bool:
        """Finds what single passages cannot show: short lines, capitals, German nouns."""
        stretches = (text[at : at + CONTEXT] for at in range(0, len(text), CONTEXT))
        short = len(text) <= CONTEXT
        return any(self.is_foreign(one, SURE if short or not _mostly_names(one) else 2 * SURE) for one in stretches)

    def is_false_alarm(self, piece: str, text: str, start: int, end: int) -> bool:
        """Whether a piece of `text[start:end]`, too short to be sure of, is foreign like the text around it."""
        around = text[max(start - CONTEXT // 2, 0) : end + CONTEXT // 2]
        return self.is_foreign(piece, LIKELY) and self.is_foreign(around)
