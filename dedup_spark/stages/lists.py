"""What the stages that take the user's lists share: reading them, and what of a row is looked up in them."""

import hashlib
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dedup_spark.corpus.documents import Documents
from dedup_spark.corpus.parts import Parts
from dedup_spark.errors import UsageError
from dedup_spark.kernels.text import normalise

_HASH_LINE = re.compile(r"\s*\"?(?:sha-?256:|pdq[ :,\t]|hash=)?([0-9a-f]{64})(?!\w)", re.IGNORECASE)
_JSON_START, _JSON_STRING = r"^\s*[\[{]", re.compile(r'"(?:[^"\\]++|\\.)*+"')


def read_list(setting: str, path: str) -> str:
    try:
        content = Path(path).expanduser().read_text(encoding="utf-8-sig")
    except OSError as error:
        raise UsageError(f"{setting}: cannot read {path}: {error.strerror}") from None
    except UnicodeError:
        content = "\0"
    if "\0" in content:
        raise UsageError(f"{setting}: {path} is not UTF-8 text; save it as that")
    return content


def listed_digest(line: str) -> bytes | None:
    """The SHA-256 that a line starts with, as `sha256sum` writes it."""
    return bytes.fromhex(match[1]) if (match := _HASH_LINE.match(line)) else None


def _strings_in(text: str) -> Iterator[str]:
    """Those of a cell that is JSON text, in which an escape would hide a word."""
    for literal in _JSON_STRING.findall(text):
        with suppress(ValueError):
            yield json.loads(literal).encode(errors="replace").decode()


class Strings:
    """Every string of some rows. A title or an address is published too, and a chat's turns are texts of their own."""

    def __init__(self, documents: Documents) -> None:
        rows = documents.rows
        table = pa.record_batch({name: rows.cells.array(name, shape) for name, shape in rows.shapes.items()})
        parts = Parts(table, lambda path: path != (rows.layout.column,))
        self._images = documents.images.digests
        texts, owners = parts.texts(), np.arange(table.num_rows).repeat(np.diff(parts.offsets)).tolist()
        inner = [
            (owners[at], text)
            for at in np.flatnonzero(pc.match_substring_regex(texts, _JSON_START)).tolist()
            for text in _strings_in(texts[at].as_py())
        ]
        self._raw = documents.texts, pa.concat_arrays([texts, pa.array([text for _, text in inner], pa.string())])
        self.owners = [*range(documents.count), *owners, *(row for row, _ in inner)]
        self.normalised = [*documents.plain.views(), *normalise(self._raw[1]).views()]

    def digests(self) -> Iterator[tuple[int, bytes]]:
        """The SHA-256 of each string, raw and normalised, and of each image's file, with its row."""
        yield from self._images.items()
        raw = pa.concat_arrays(self._raw).cast(pa.binary()).to_pylist()
        for row, *forms in zip(self.owners, raw, self.normalised, strict=True):
            yield from ((row, hashlib.sha256(form).digest()) for form in forms if form)
