"""Reads the lists, and looks texts up in them at a speed that doesn't depend on their length.

A rule's number is its line in the file. No message quotes a line.
"""

from functools import lru_cache
from typing import TYPE_CHECKING

import pyarrow as pa
from ahocorasick_rs import BytesAhoCorasick

from dedup_spark.errors import UsageError
from dedup_spark.kernels.characters import KIND_MASK, MARK, WORD, characters
from dedup_spark.kernels.text import normalise
from dedup_spark.stages.lists import listed_digest
from dedup_spark.stages.lists import read_list as read_list

if TYPE_CHECKING:
    from dedup_spark.images.pdq import Listed


@lru_cache(maxsize=2)
def hashes(content: str, setting: str = "hashes") -> dict[bytes, int]:
    """The rule of each digest. A line starts with one, as `sha256sum` writes it, or is blank or a `#` comment."""
    rules: dict[bytes, int] = {}
    for number, line in enumerate(content.split("\n"), 1):
        if digest := listed_digest(line):
            rules.setdefault(digest, number)
        elif line.strip() and not line.lstrip().startswith("#"):
            kind = "PDQ hash" if setting == "pdq" else "SHA-256"
            raise UsageError(f"blocklist.{setting}: line {number} does not start with the 64 hex digits of a {kind}")
    return rules


@lru_cache(maxsize=2)
def perceptual(content: str) -> "Listed":
    from dedup_spark.images.pdq import Listed

    return Listed(hashes(content))


def _kind(character: str) -> int:
    return int(characters().entries[ord(character)] & KIND_MASK) if character.strip("_") else 0


class Keywords:
    def __init__(self, content: str) -> None:
        spaced: dict[bytes, int] = {}
        unspaced: dict[bytes, int] = {}
        for number, view in enumerate(normalise(pa.array(content.split("\n"))).views(), 1):
            if keyword := bytes(view):
                if keyword.isascii() or WORD in map(_kind, keyword.decode()):
                    spaced.setdefault(keyword, number)
                else:
                    unspaced.setdefault(keyword.replace(b" ", b""), number)
        self.count = len(spaced) + len(unspaced)
        self._spaced, self._spaced_rules = BytesAhoCorasick(list(spaced)), list(spaced.values())
        self._unspaced, self._unspaced_rules = BytesAhoCorasick(list(unspaced)), list(unspaced.values())

    def rule(self, text: bytes) -> int:
        """The number of a rule that a normalised text meets, or 0."""
        for index, start, end in self._spaced.find_matches_as_indexes(text, overlapping=True):
            if not _inside_a_word(text, start) and not _inside_a_word(text, end):
                return self._spaced_rules[index]
        # Chinese has no word boundaries, and a line may break anywhere in a word.
        if self._unspaced_rules and (found := self._unspaced.find_matches_as_indexes(text.replace(b" ", b""))):
            return self._unspaced_rules[found[0][0]]
        return 0


def _inside_a_word(text: bytes, at: int) -> bool:
    before, after = (
        text[max(0, at - 4) : at].decode(errors="ignore")[-1:],
        text[at : at + 4].decode(errors="ignore")[:1],
    )
    return _kind(before) in (WORD, MARK) and _kind(after) in (WORD, MARK)


keywords = lru_cache(maxsize=2)(Keywords)
