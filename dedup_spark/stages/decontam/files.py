"""Parses one file of an evaluation set into its rows.

The readers in `io` need a text column, and put a bad row in the ledger. A set may have no header and rows of any shape,
and a row that is passed over is an item that leaks.
"""

import csv
import io
import json
import re
import zipfile
from collections import Counter
from collections.abc import Callable
from itertools import dropwhile
from pathlib import Path, PurePath
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from dedup_spark.errors import UsageError
from dedup_spark.stages.decontam.fields import has_usual_name

File = Path | zipfile.Path
FORMATS = "JSON Lines, JSON, Parquet, CSV and TSV, plain or as .gz, .bz2, .zst or .zip"
_CODECS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd"}
_BETWEEN_VALUES = re.compile(r"[\s\ufeff]*")
_DIALECTS: list[tuple[str, Any]] = [*((sign, csv.QUOTE_MINIMAL) for sign in ",;\t|"), ("\t", csv.QUOTE_NONE)]
_FILLED, _IDENTIFIER = re.compile(r"[^\s`]"), re.compile(r"\s*([A-Za-z_][\w.-]{0,24})?\s*", re.ASCII)
_LEAST_FIT = 0.9


def suffix(file: File) -> str:
    """The suffix that names the format."""
    name = PurePath(file.name.lower())
    return (name.with_suffix("") if name.suffix in _CODECS else name).suffix


def read_rows(file: File) -> list[Any]:
    """JSON values, or the rows of a table: as dictionaries under a header, and as lists without one."""
    try:
        content = file.read_bytes()
        if codec := _CODECS.get(file.suffix.lower()):
            content = pa.input_stream(pa.py_buffer(content), codec).read()
        if content.startswith(b"version https://git-lfs"):
            raise ValueError("it is a Git LFS pointer; fetch the data with `git lfs pull`")
        return PARSERS[suffix(file)](content)
    except UnicodeError:
        raise UsageError(f"decontam.benchmarks: {file} is not UTF-8 text; save it as that") from None
    except (OSError, zipfile.BadZipFile, pa.ArrowException) as error:
        cause = getattr(error, "strerror", None) or f"{error}; fetch the file again"
        raise UsageError(f"decontam.benchmarks: cannot read {file}: {cause}") from None
    except ValueError as error:
        raise UsageError(f"decontam.benchmarks: cannot read {file}: {error}") from None


def _text(content: bytes) -> str:
    if b"\0" in content[:1000]:
        raise UnicodeError
    return content.decode("utf-8-sig")


def _json(content: bytes) -> list[Any]:
    """One value, or many in a row: either is published under either suffix."""
    text, decoder, values, at = _text(content), json.JSONDecoder(strict=False), [], 0
    while (gap := _BETWEEN_VALUES.match(text, at)) and gap.end() < len(text):
        try:
            value, at = decoder.raw_decode(text, gap.end())
        except json.JSONDecodeError as error:
            raise ValueError(f"line {error.lineno} is not JSON ({error.msg}); mend it or take it out") from None
        values.append(value)
    # A row may be a list too, but then there are several.
    return values[0] if len(values) == 1 and isinstance(values[0], list) else values


def _parquet(content: bytes) -> list[Any]:
    return list(pq.ParquetFile(pa.BufferReader(content)).read().to_pylist())


def _csv(content: bytes) -> list[Any]:
    """The delimiter is the one that gives most rows the same number of cells."""
    text, readings, fault = re.sub(r"\Asep=.\s+", "", _text(content)), [], None
    csv.field_size_limit(max(csv.field_size_limit(), len(text)))
    for delimiter, quoting in _DIALECTS:
        reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, quoting=quoting, strict=True)
        try:
            lines = [(reader.line_num, row) for row in reader if any(map(_FILLED.search, row))]
        except csv.Error as error:
            fault = fault or f"line {reader.line_num} has an unmatched quote ({error}); mend it"
            continue
        if not lines:
            return []
        counts = Counter(len(row) for _, row in lines)
        width = max(counts, key=lambda width: (counts[width], width))
        if header := next((row for _, row in lines[:1] if len(row) == 1 and has_usual_name(row)), None):
            width = len(header)
        readings.append(((width > 1 or bool(header)) * counts[width] / len(lines), width, lines))
    fit, width, lines = max(readings, key=lambda reading: reading[:2])
    if fault and fit < _LEAST_FIT:
        raise ValueError(fault)
    return _under_header(lines, width)


def _under_header(lines: list[tuple[int, list[str]]], width: int) -> list[Any]:
    for number, row in lines:
        if any(map(_FILLED.search, row[width:])):
            raise ValueError(f"line {number} has {len(row)} cells and most have {width}; quote the cells with commas")
    # A title or a comment above a table fills one cell.
    rows = [row for _, row in lines]
    rows = list(dropwhile(lambda row: sum(bool(cell.strip()) for cell in row) < min(2, width), rows)) or rows
    top = next((at for at, row in enumerate(rows[:2]) if has_usual_name(row)), None)
    if top is None and not (width > 1 and all(map(_IDENTIFIER.fullmatch, rows[0]))):
        return rows
    header = rows[top or 0]
    names = [name if header.index(name) == at else f"{name} {at}" for at, name in enumerate(header)]
    return [dict(zip(names, row, strict=False)) for row in rows[(top or 0) + 1 :] if row != header]


PARSERS: dict[str, Callable[[bytes], list[Any]]] = {
    **dict.fromkeys((".jsonl", ".ndjson", ".json"), _json),
    **dict.fromkeys((".parquet", ".pq"), _parquet),
    **dict.fromkeys((".csv", ".tsv"), _csv),
}
