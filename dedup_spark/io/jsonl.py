"""Parses JSON Lines, line by line: Spark's and Arrow's readers change or drop some values in silence."""

import codecs
import io
import re
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Any

import jiter
import pyarrow as pa

from dedup_spark.config import Input
from dedup_spark.corpus.documents import MAX_TEXT_BYTES
from dedup_spark.corpus.rows import CHUNK_BYTES, CHUNK_ROWS, Rows
from dedup_spark.errors import UsageError

MAX_LINE_BYTES = 7 * MAX_TEXT_BYTES
"""A byte of text takes at most six in JSON, so a longer line is oversized whatever it holds."""
_CODECS = {".gz": "gzip", ".gzip": "gzip"}
_LINES_PEEKED = 1000
_BUFFER = 1 << 20
_UTF_8 = ("utf-8", "utf-8-sig")


def without_codec(path: Path) -> str:
    return path.stem if path.suffix.lower() in _CODECS else path.name


def splittable(path: Path, settings: Input) -> bool:
    return path.suffix.lower() not in _CODECS and settings.encoding in _UTF_8


def read(path: Path, start: int, end: int | None, settings: Input) -> Iterator[Rows]:
    """The lines that begin at a byte from `start` up to `end`, in batches of a chunk's size."""
    with _open(path, settings) as stream:
        lines = enumerate(_lines(stream, start, end))
        while True:
            records: list[dict[str, Any]] = []
            positions, faults, skipped, size, position = [], {}, [], 0, -1
            for position, line in lines:
                if line is None:
                    skipped.append(len(records))
                    line = b"{}"
                elif line.isspace():
                    continue
                if isinstance(record := _parse(line), str):
                    faults[len(records)], record = record, {}
                records.append(record)
                positions.append(position)
                size += len(line)
                if size >= CHUNK_BYTES or len(records) == CHUNK_ROWS:
                    break
            if position < 0:
                return
            rows = Rows.from_records(records, positions, faults, settings.text_column)
            rows.skipped, rows.positions_read = skipped, position + 1
            del records
            yield rows


def peek(path: Path, settings: Input) -> tuple[list[str], str | None]:
    """The fields of the first rows, up to one that has the text, and the first malformed line with its fault."""
    names: dict[str, None] = {}
    fault = None
    with _open(path, settings) as stream:
        for number, line in enumerate(islice(_lines(stream, 0, None), _LINES_PEEKED), 1):
            record = _parse(line) if line and not line.isspace() else {}
            if isinstance(record, str):
                fault = fault or f"{number} is malformed: {record}"
            else:
                names |= dict.fromkeys(record)
            if settings.text_column in names:
                break
    return list(names), fault


@contextmanager
def _open(path: Path, settings: Input) -> Iterator[io.BufferedReader]:
    try:
        with path.open("rb", buffering=0) as file:
            stream: Any = file
            if codec := _CODECS.get(path.suffix.lower()):
                stream = pa.CompressedInputStream(stream, codec)
            if settings.encoding not in _UTF_8:
                stream = pa.transcoding_input_stream(pa.input_stream(stream), settings.encoding, "utf-8")
            yield io.BufferedReader(stream, _BUFFER)
    except UnicodeError:
        raise UsageError(f"{path} is not in {settings.encoding}; name its encoding in input.encoding") from None
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror or error}") from None


def _lines(stream: io.BufferedReader, start: int, end: int | None) -> Iterator[bytes | None]:
    """None stands for a line that is too long to hold."""

    def skip_rest() -> int:
        skipped = 0
        while piece := stream.readline(_BUFFER):
            skipped += len(piece)
            if piece.endswith(b"\n"):
                break
        return skipped

    at = stream.seek(start - 1) + skip_rest() if start else 0
    while (end is None or at < end) and (line := stream.readline(MAX_LINE_BYTES)):
        at += len(line)
        if len(line) == MAX_LINE_BYTES and not line.endswith(b"\n"):
            at += skip_rest()
            yield None
        else:
            # Files that were joined end to end have a byte order mark on later lines too.
            yield line.removeprefix(codecs.BOM_UTF8) or b"\n"


def _parse(line: bytes) -> dict[str, Any] | str:
    """The row, or what is wrong with it."""
    try:
        record = jiter.from_json(line, cache_mode="keys", catch_duplicate_keys=True)
    except ValueError as error:
        if b"\0" in line[:4] or line.decode(errors="ignore").encode() != line:
            return "not UTF-8; name the file's encoding in input.encoding"
        if b"}\r{" in line:
            return "lines end in a carriage return alone; save the file with LF or CRLF"
        if "duplicate key" in str(error):
            return "a field occurs twice"
        return "not one JSON object on one line (" + re.sub(r" at line \d+", " at", str(error)) + ")"
    return record if isinstance(record, dict) else "not one JSON object on one line"
