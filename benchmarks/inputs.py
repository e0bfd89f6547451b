"""Makes the benchmarks' inputs, of any shape, size and format, from an English and a Chinese corpus."""

import csv
import gzip
import json
import random
import shutil
import string
import subprocess
import sysconfig
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cache
from itertools import count, islice
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from deltalake import write_deltalake

SIZES = {"1MB": 1e6, "200MB": 2.14e8, "1GB": 1.07e9, "2GB": 2.14e9, "10GB": 1.07e10}
"""Bytes of JSON Lines. The second is that of the English corpus."""
_FILE_BYTES, _LINE_CHARS, _BOOK_CHARS = 20e6, 80, 2_000_000
_HAN = np.arange(0x4E00, 0x9FA6)
Rows = list[dict[str, str]]


@cache
def _texts(folder: Path) -> list[str]:
    files = sorted(folder.rglob("*.jsonl.gz"))
    return [json.loads(line)["text"] for file in files for line in gzip.decompress(file.read_bytes()).splitlines()]


def _repeated(texts: list[str]) -> Iterator[str]:
    """The texts, and then again and again with their characters swapped, so that duplicates stay within a round."""
    yield from texts
    for seed in count():
        random, table = np.random.default_rng(seed), np.arange(0x110000, dtype=np.uint32)
        letters, digits = (np.array(list(map(ord, each))) for each in (string.ascii_lowercase, string.digits))
        for codes in (letters, digits, _HAN):
            table[codes] = random.permutation(codes)
        table[letters - 32] = table[letters] - 32
        for text in texts:
            yield table[np.frombuffer(text.encode("utf-32-le"), np.uint32)].tobytes().decode("utf-32-le")


def english(data: Path) -> Iterator[str]:
    return _repeated(_texts(data / "corpus-en"))


def chinese(data: Path) -> Iterator[str]:
    return _repeated(_texts(data / "corpus-zh"))


def lines(data: Path) -> Iterator[str]:
    """About ten million rows to the gigabyte."""
    for text in (" ".join(text.split()) for text in english(data)):
        yield from (text[at : at + _LINE_CHARS] for at in range(0, len(text), _LINE_CHARS))


def books(data: Path) -> Iterator[str]:
    texts = english(data)
    while True:
        chapters, size = [], 0
        while size < _BOOK_CHARS:
            chapters.append(next(texts))
            size += len(chapters[-1])
        yield "\n\n".join(chapters)


def code(_data: Path) -> Iterator[str]:
    """The Python files of the installed packages."""
    files = sorted(Path(sysconfig.get_path("purelib")).rglob("*.py"))
    return _repeated([file.read_text(errors="replace") for file in files])


def duplicates(data: Path) -> Iterator[str]:
    """Nine rows in ten are copies: half of them exact, and half with one word changed."""
    texts, rng = english(data), random.Random(0)
    for batch in count():
        rows = list(islice(texts, min(20 << batch, 2000))) * 10
        for at in range(len(rows) * 11 // 20, len(rows)):
            words = rows[at].split(" ")
            words[rng.randrange(len(words))] = f"w{at}"
            rows[at] = " ".join(words)
        yield from rng.sample(rows, len(rows))


SHAPES = {shape.__name__: shape for shape in (english, chinese, lines, books, code, duplicates)}


def _json_lines(rows: Iterable[dict[str, str]]) -> Iterator[bytes]:
    return (json.dumps(row, ensure_ascii=False).encode() + b"\n" for row in rows)


def _compressed(*command: str) -> Callable[[Rows, Path], object]:
    return lambda rows, path: path.write_bytes(subprocess.check_output(command, input=b"".join(_json_lines(rows))))


def _delimited(separator: str) -> Callable[[Rows, Path], object]:
    def write(rows: Rows, path: Path) -> None:
        with path.open("w", newline="") as file:
            csv.writer(file, delimiter=separator).writerows([("id", "text"), *(row.values() for row in rows)])

    return write


def _wet(rows: Rows, path: Path) -> None:
    with path.open("wb") as file:
        for name, body in ((row["id"], row["text"].encode()) for row in rows):
            head = f"WARC/1.0\r\nWARC-Type: conversion\r\nWARC-Record-ID: <{name}>\r\nContent-Type: text/plain\r\n"
            file.write(f"{head}Content-Length: {len(body)}\r\n\r\n".encode() + body + b"\r\n\r\n")


def _arrow(rows: Rows, path: Path) -> None:
    with pa.ipc.new_stream(path, (table := pa.Table.from_pylist(rows)).schema) as writer:
        writer.write_table(table)


def _files(ending: str, form: str) -> Callable[[Rows, Path], object]:
    def write(rows: Rows, path: Path) -> None:
        path.mkdir()
        for row in rows:
            text = row["text"].replace("<", "&lt;").replace("\n\n", "</p><p>") if ending == "html" else row["text"]
            (path / f"{row['id']}.{ending}").write_text(form.format(text))

    return write


FORMATS: dict[str, Callable[[Rows, Path], object]] = {
    "jsonl": lambda rows, path: path.write_bytes(b"".join(_json_lines(rows))),
    "jsonl.gz": _compressed("gzip", "-1"),
    "jsonl.zst": _compressed("zstd", "-q"),
    "jsonl.bz2": _compressed("bzip2"),
    "jsonl.xz": _compressed("xz", "-0"),
    "json": lambda rows, path: path.write_text(json.dumps(rows, ensure_ascii=False, indent=1)),
    "csv": _delimited(","),
    "tsv": _delimited("\t"),
    "wet": _wet,
    "parquet": lambda rows, path: pq.write_table(pa.Table.from_pylist(rows), path),
    "arrow": _arrow,
    "delta": lambda rows, path: write_deltalake(path.parent, pa.Table.from_pylist(rows), mode="append"),
    "txt": _files("txt", "{}"),
    "html": _files("html", "<html><body><article><p>{}</p></article></body></html>"),
}


@dataclass
class Inputs:
    data: Path
    cache: Path

    def folder(self, shape: str, size: str, kind: str = "jsonl") -> Path:
        """It is made once, and read through, so that no command waits for the disk alone."""
        if not (folder := self.cache / f"{shape}-{size}-{kind}").exists():
            shutil.rmtree(draft := self.cache / "draft", ignore_errors=True)
            draft.mkdir(parents=True)
            for number, rows in enumerate(self._files(shape, SIZES[size])):
                FORMATS[kind](rows, draft / f"{number:04}.{kind}")
            draft.rename(folder)
        for file in filter(Path.is_file, folder.rglob("*")):
            file.read_bytes()
        return folder

    def _files(self, shape: str, size: float) -> Iterator[Rows]:
        rows, held = [], 0
        for number, text in enumerate(SHAPES[shape](self.data)):
            rows.append({"id": str(number), "text": text})
            held += len(text.encode()) + text.count("\n") + 30
            if held >= min(size, _FILE_BYTES):
                yield rows
                if (size := size - held) <= 0:
                    return
                rows, held = [], 0
