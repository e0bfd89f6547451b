"""The close looks at a chunk's images. Only an image with a candidate gets one, once in a run."""

import numpy as np

from dedup_spark.corpus.chunks import Chunk

LOOK_BYTES = 1 << 16
"""About the size of one."""


def looks(chunk: Chunk, rows: np.ndarray) -> np.ndarray:
    """The `likeness.LOOK` of rows that have an image."""
    from dedup_spark.images.likeness import LOOK, look

    kind = np.dtype([("row", np.int64), ("look", LOOK)])
    known = np.empty(0, kind) if (saved := chunk.saved("looks")) is None else saved
    if len(lacking := np.setdiff1d(rows, known["row"])):
        new = [(row, look(image.as_py())) for row, image in zip(lacking, chunk.images(lacking), strict=True)]
        known = np.r_[known, np.array(new, kind)]
        chunk.save("looks", known := known[np.argsort(known["row"])])
    return np.ascontiguousarray(known["look"][np.searchsorted(known["row"], rows)])


def sharpness(chunk: Chunk, rows: np.ndarray) -> np.ndarray:
    """Each image's merit, or 0 where there is none."""
    merits, shown = np.zeros(len(rows)), chunk.note("image")[rows] if chunk.has("image") else np.zeros(0, bool)
    if shown.any():
        merits[shown] = looks(chunk, rows[shown])["merit"]
    return merits
