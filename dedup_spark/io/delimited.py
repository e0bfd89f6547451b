"""Parses CSV and TSV as spreadsheets and scripts save them. Every cell stays the text that it was."""

import csv
import io
import re
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import accumulate, chain, islice
from typing import Any, NamedTuple

import pyarrow as pa

from dedup_spark.config import Reading
from dedup_spark.corpus import column_names, layout
from dedup_spark.corpus.rows import Record
from dedup_spark.errors import UsageError
from dedup_spark.io.source import BUFFER, Source, opened

MAX_LINE_CHARS = 70_000_000
"""Over twice the longest text, as quotes are doubled. The parser takes four bytes for each."""
_TITLE_LINES = 30
_ONE_COLUMN = "\x1f"
_QUOTINGS: Sequence[dict[str, Any]] = ({}, {"escapechar": "\\"}, {"quoting": csv.QUOTE_NONE})
"""Quotes doubled, as the standard has it; escaped, as Spark writes them; or part of the text, as in most TSV."""


class _Header(NamedTuple):
    lines: int
    """Those before the first row."""
    cells: list[str]
    dialect: dict[str, Any]


def records(source: Source, _start: int = 0, _end: int | None = None) -> Iterator[Record]:
    csv.field_size_limit(MAX_LINE_CHARS)
    with opened(source) as stream:
        text = io.TextIOWrapper(stream, source.settings.encoding.replace("utf-8", "utf-8-sig"), newline="")
        lines, head, size = _lines(text), list[str](), 0
        while (size < BUFFER or len(head) < 2) and (line := next(lines, "")):
            head.append(line)
            size += len(line)
        if not (header := _header(head, source.format, source.settings)):
            return
        sample, width = head[header.lines :], len(header.cells)
        whole = sample if size < BUFFER else _whole_rows(sample)
        dialects = [header.dialect | quoting for quoting in _QUOTINGS]
        doubled, escaped, plain = (sum(not _fits(row, width) for row, _ in _rows(iter(whole), d)) for d in dialects)
        # One stray quote must not change how all the others are read.
        dialect = dialects[1 if doubled and not escaped else 2 if plain + 1 < doubled else 0]
        yield from _named(_rows(chain(sample, lines), dialect), header)


def _lines(text: io.TextIOWrapper) -> Iterator[str]:
    while line := text.readline(MAX_LINE_CHARS):
        if len(line) == MAX_LINE_CHARS:
            raise UsageError(f"a line has {MAX_LINE_CHARS:,} characters or more")
        yield line


def _whole_rows(lines: list[str]) -> list[str]:
    """The lines up to the last that leaves no quote open. A cell that is cut off would count against quoting."""
    quotes = accumulate(line.count('"') for line in lines)
    return lines[: max((end for end, count in enumerate(quotes, 1) if count % 2 == 0), default=0)]


def _named(rows: Iterator[tuple[list[str] | None, list[str]]], header: _Header) -> Iterator[Record]:
    names, position = [cell.strip() or f"column_{place}" for place, cell in enumerate(header.cells, 1)], header.lines
    if twice := [place for place, name in enumerate(names, 1) if names.count(name) > 1]:
        name = f"'{names[twice[0] - 1]}'" if column_names.look_like_header(names) else f"column {twice[0]}"
        raise UsageError(f"its header names {name} twice; rename one, or if it has no header, set input.header")
    named, separator = {cell.strip() for cell in header.cells}, header.dialect["delimiter"]
    for cells, lines in rows:
        if cells is None and separator in ("\t", _ONE_COLUMN):
            cells = lines[0].rstrip("\r\n").split(separator)
        record: dict[str, Any] | str | None
        if cells is None:
            record = "a quote is not closed, or text follows it"
        elif not any(map(str.strip, cells)) or cells == header.cells:
            record = None
        elif not _fits(cells, len(names)):
            record = f"it has {len(cells)} cells, and the header {len(names)}"
        else:
            record = {name: cell or None for name, cell in zip(names, cells, strict=False) if cell or name in named}
        yield position, record, sum(map(len, lines))
        position += len(lines)


def _fits(cells: list[str] | None, width: int) -> bool:
    return cells is not None and (len(cells) >= width or not any(cells)) and not any(cells[width:])


def _rows(lines: Iterator[str], dialect: dict[str, Any]) -> Iterator[tuple[list[str] | None, list[str]]]:
    """Cells with their lines. A line with a stray quote has None, and takes none of the lines after it along."""
    held: list[str] = []
    again: deque[str] = deque()

    def feed() -> Iterator[str]:
        while line := again.popleft() if again else next(lines, ""):
            held.append(line)
            yield line

    while True:
        with suppress(csv.Error):
            for cells in csv.reader(feed(), strict=True, **dialect):
                yield cells, held
                held = []
            return
        again.extendleft(reversed(held[1:]))
        yield None, held[:1]
        held = []


def _header(head: list[str], kind: str, settings: Reading) -> _Header | None:
    """The first line that names a text column, below any title. Failing that, the first line."""
    declared = re.fullmatch(r"sep=(.)\s*", head[0], re.IGNORECASE) if head else None
    given, first = settings.separator or (declared and declared[1]), int(bool(declared))
    separators = given or ("\t,;|" if kind == "tsv" else ",;\t|")
    if settings.header:
        width, sample = len(settings.header), head[first : first + 100]
        choices = [{"delimiter": each} for each in (separators if given or width > 1 else _ONE_COLUMN)]
        dialect = max(choices, key=lambda each: sum(len(row or ()) == width for row, _ in _rows(iter(sample), each)))
        return _Header(first, settings.header, dialect)
    filled = [
        (number, line) for number, line in enumerate(head[first:_TITLE_LINES], first + 1) if line.strip(" \t\r\n,;|")
    ]
    splits = [[_split(number, line, separator, bool(given)) for separator in separators] for number, line in filled]
    widest = [max(options, key=lambda header: (_has_text(header, settings), len(header.cells))) for options in splits]
    for place, header in enumerate(widest):
        titles = (_split(*line, header.dialect["delimiter"], True).cells for line in filled[:place])
        below_titles = all(sum(map(bool, cells)) < max(2, len(header.cells)) for cells in titles)
        is_title = len(header.cells) == 1 and any(
            len(h.cells) > 1 and _has_text(h, settings) for h in widest[place + 1 :][:1]
        )
        if _has_text(header, settings) and below_titles and not is_title:
            return header
    return widest[0] if widest else None


def _split(number: int, line: str, separator: str, given: bool) -> _Header:
    dialect: dict[str, Any] = {"delimiter": separator}
    dialect["skipinitialspace"] = line.count(separator) == line.count(f"{separator} ") > 0
    cells = next(islice(csv.reader([line], **dialect), 1))
    one_column = len(cells) == 1 and not given
    while len(cells) > 1 and not cells[-1].strip():
        cells.pop()
    return _Header(number, cells, {"delimiter": _ONE_COLUMN} if one_column else dialect)


def _has_text(header: _Header, settings: Reading) -> bool:
    columns = dict.fromkeys(map(str.strip, header.cells), pa.string())
    if any(map(column_names.is_file_name, columns)) or layout.image_column(columns, settings):
        return True
    with suppress(UsageError):
        return bool(layout.choose(columns, settings))
    return bool(layout.readings(columns))
