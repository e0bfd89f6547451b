"""A batch of documents as filters and matchers see it. What several stages need is computed once."""

import hashlib
import json
from functools import cache, cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dedup_spark.config import Config, Matching
from dedup_spark.corpus import chats
from dedup_spark.corpus.decoded import Decoded
from dedup_spark.corpus.rows import Rows
from dedup_spark.kernels.code import normalise_code
from dedup_spark.kernels.text import Normalised, digests, normalise

MAX_TEXT_BYTES = 32 << 20
_CAPTION_BYTES = 1000


def compared_form(texts: pa.Array | pa.ChunkedArray, matching: Matching) -> Normalised:
    return (normalise_code if matching.code else normalise)(texts, matching.fold_digits)


def whole_texts(rows: Rows) -> tuple[pa.Array, list[list[tuple[str, str]]]]:
    """All the text of each row and, unless that is one column, its roles and parts."""
    if rows.layout.column:
        return rows.cells.array(rows.layout.column, pa.string()), []
    parts = rows.parts()
    return pa.array(["\n\n".join(text for _, text in turns) for turns in parts], pa.string()), parts


class Documents:
    """`texts` is all of each document's text. `compared` is what the matchers compare, which differs for chats."""

    def __init__(self, rows: Rows, config: Config) -> None:
        self.rows, self.config, self.count = rows, config, rows.cells.count
        layout, (texts, parts) = rows.layout, whole_texts(rows)
        self.sizes: np.ndarray = pc.binary_length(texts).fill_null(0).to_numpy()
        oversized = self.sizes > MAX_TEXT_BYTES
        self.texts = self.compared = pc.if_else(oversized, None, texts) if oversized.any() else texts
        self.images = Decoded(rows, config)
        self._turns: list[chats.Turns] | None = None
        if layout.parted:
            fitting = ([] if too_large else turns for turns, too_large in zip(parts, oversized, strict=True))
            self._turns = [chats.compared_parts(turns, config.matching.prompt_only) for turns in fitting]
            self.compared = pa.array(map(chats.compared_text, self._turns), pa.string())

    @cached_property
    def normalised(self) -> Normalised:
        return compared_form(self.compared, self.config.matching)

    @cached_property
    def plain(self) -> Normalised:
        """All the text, normalised as prose, whatever the settings for duplicates say."""
        matching = self.config.matching
        return normalise(self.texts) if matching.code or matching.fold_digits or self._turns else self.normalised

    @cached_property
    def blank(self) -> np.ndarray:
        """Which have no text."""
        return np.asarray(np.diff(self.normalised.offsets) == 0)

    @cached_property
    def scopes(self) -> list[bytes] | None:
        """A digest of each document's values in the scope columns, and of a chat's structure. It may be empty.

        An address stands for the image of a caption. Beside a longer text, it is taken for an illustration.
        """
        columns: list[list[str | None]] = [self.rows.cells.texts(name) for name in self.config.matching.scope]
        if self._turns:
            raw = pa.array([text for turns in self._turns for _, text in turns], pa.string())
            texts = iter(compared_form(raw, self.config.matching).strings().to_pylist())
            columns.append([repr(chats.structure([(role, next(texts)) for role, _ in turns])) for turns in self._turns])
        digest = cache(lambda values: hashlib.sha256(json.dumps(values).encode()).digest())
        scopes = [digest(values) for values in zip(*columns, strict=True)] if columns else None
        for row, address in self.images.addresses.items():
            if self.sizes[row] < _CAPTION_BYTES:
                scopes = scopes or [b""] * self.count
                scopes[row] = digest((scopes[row].hex(), address))
        return scopes

    @cached_property
    def salts(self) -> np.ndarray:
        """Mixed into bucket keys, so that documents of different scopes never meet."""
        if not self.scopes:
            return np.zeros(self.count, np.uint64)
        return np.frombuffer(b"".join([scope or bytes(32) for scope in self.scopes]), np.uint64)[::4].copy()

    @cached_property
    def caption_salts(self) -> np.ndarray:
        """Equal where the scopes and the normalised texts are, whatever the images."""
        return digests(self.normalised, self.scopes).view(np.uint64)[:, 0].copy()

    @cached_property
    def digests(self) -> np.ndarray:
        """Equal for two documents exactly when their scopes, image files and normalised texts are."""
        return digests(self.normalised, self.with_images(self.scopes))

    def with_images(self, prefixes: list[bytes] | None) -> list[bytes] | None:
        if not (files := self.images.digests):
            return prefixes
        return [prefix + files.get(row, b"") for row, prefix in enumerate(prefixes or [b""] * self.count)]

    @cached_property
    def comparable(self) -> np.ndarray:
        """Which documents may be duplicates by their text: all but the stock phrases, and those with an image."""
        matching = self.config.matching
        if not matching.stock_phrases:
            return ~self.images.present
        phrases = set(map(bytes, compared_form(pa.array(matching.stock_phrases), matching).views()))
        longest = max(map(len, phrases))
        own = [len(text) > longest or bytes(text) not in phrases for text in self.normalised.views()]
        return np.array(own, bool) & ~self.images.present
