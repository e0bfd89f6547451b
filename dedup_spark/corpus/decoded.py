"""The images of a batch, each decoded once for all the filters and matchers."""

import hashlib
from collections.abc import Iterable
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from dedup_spark.config import Config
from dedup_spark.corpus import images
from dedup_spark.corpus.rows import Rows
from dedup_spark.images import require

if TYPE_CHECKING:
    from dedup_spark.images.prints import Glance


class Decoded:
    """`digests` and `glances` are by row, and hold only the rows that have an image's bytes."""

    def __init__(self, rows: Rows, config: Config) -> None:
        self.config, self.count = config, rows.cells.count
        column = rows.cells.columns.get(rows.layout.image or "", pa.nulls(0))
        contents = images.contents(column)
        self._contents = {row: cell for row, cell in enumerate(contents) if cell.is_valid}
        self.addresses = {row: name for row, name in enumerate(images.addresses(column).to_pylist()) if name}
        self.digests = {row: hashlib.sha256(cell.as_buffer()).digest() for row, cell in self._contents.items()}
        self.present = self.mask(self.digests)
        self.unheld = {row: why.digest for row, why in rows.unfit.items() if isinstance(why, images.Oversized)}

    def mask(self, rows: Iterable[int]) -> np.ndarray:
        chosen = np.zeros(self.count, bool)
        chosen[list(rows)] = True
        return chosen

    @cached_property
    def glances(self) -> "dict[int, Glance]":
        if not self._contents:
            return {}
        require()
        from dedup_spark.images.prints import Glance, glance

        lists, seen = self.config.blocklist, dict[bytes, Glance]()
        for row, cell in self._contents.items():
            if len(content := cell.as_py()) > images.MAX_IMAGE_BYTES:
                seen[self.digests[row]] = Glance("oversized_image")
            elif self.digests[row] not in seen:
                seen[self.digests[row]] = glance(content, self.config.input.max_pixels, bool(lists.hashes or lists.pdq))
        return {row: seen[digest] for row, digest in self.digests.items()}

    @property
    def faults(self) -> dict[int, str]:
        return {row: glance.fault for row, glance in self.glances.items() if glance.fault}

    @cached_property
    def sound(self) -> np.ndarray:
        return self.present & ~self.mask(list(self.faults))

    @cached_property
    def still(self) -> np.ndarray:
        """An animation is only ever an exact duplicate."""
        return self.mask([row for row, glance in self.glances.items() if glance.frames == 1])
