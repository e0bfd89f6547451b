"""Finds the blocks of code in a text, which are never cut."""

from collections.abc import Iterator
from heapq import merge

import regex

from dedup_spark.stages.toxicity.passages import Span

_FENCE = regex.compile(r"^[ \t]*+(`{3,}+(?![^\n]*`)|~{3,}+)([^\n]*)", regex.MULTILINE)
_UNDERLINED = regex.compile(r"(?<=[^\s:][ \t]*\r?\n)~+[ \t\r]*$", regex.MULTILINE)
_LINE = regex.compile(r"^([ \t]*+)(\S(?:[^\n]*\S)?)", regex.MULTILINE)
_ANNOUNCES = regex.compile(r"\.\. (?:code|code-block|sourcecode|parsed-literal)::|(?!\.\. ).*(?<!:)::$")
_CODE = regex.compile(
    r"[{}]$|[\w)\]];$(?<=[=(_*].{0,200})|\w\([^()]*+\):?$|^[\w.\[\]]++ [-+|]?= \S|^(?:\$|>>>|#include|#define|/\*|//) "
    r"|^(?:def|class|if|for|while|try|else|with)\b.*:$|^[a-z][\w-]*+ --?\w"
)
_INDENT = 4


def code_blocks(text: str) -> Iterator[Span]:
    """In the order of their starts. They may overlap."""
    return merge(_fenced(text), _indented(text))


def _fenced(text: str) -> Iterator[Span]:
    """Markdown's fenced blocks, fences included. A fence that is never closed opens nothing."""
    opening = None
    for fence in _FENCE.finditer(text):
        if opening is None:
            # Tildes straight under a line of text underline a reStructuredText heading.
            opening = None if _UNDERLINED.match(text, fence.start(1)) else fence
        elif fence[1].startswith(opening[1]) and not fence[2].strip():
            yield opening.start(), fence.end()
            opening = None


def _indented(text: str) -> Iterator[Span]:
    """reStructuredText's literal blocks, and other indented runs in which a third of the lines look like code."""
    run: list[regex.Match[str]] = []
    literal_below = None
    for line in _LINE.finditer(text):
        indent = len(line[1].expandtabs(8))
        if run and indent < (_INDENT if literal_below is None else literal_below + 1):
            yield from _block(run, literal_below is not None)
            run, literal_below = [], None
        if literal_below is not None and indent > literal_below:
            run.append(line)
        elif _ANNOUNCES.match(line[2]):
            yield from _block(run, False)
            run, literal_below = [], indent
        else:
            run, literal_below = (run if indent >= _INDENT else []), None
            run += [line] if indent >= _INDENT else []
    yield from _block(run, literal_below is not None)


def _block(lines: list[regex.Match[str]], announced: bool) -> Iterator[Span]:
    # Quotations and the first lines of paragraphs are indented too.
    if lines and (announced or 3 * sum(bool(_CODE.search(line[2][:200])) for line in lines) >= len(lines)):
        yield lines[0].start(), lines[-1].end()
