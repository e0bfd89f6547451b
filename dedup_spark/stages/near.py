"""`near`: MinHash and LSH propose pairs, and their exact Jaccard similarity decides."""

from typing import Any

import numpy as np
from pyspark.sql import DataFrame

from dedup_spark.config import Config
from dedup_spark.corpus.documents import Documents
from dedup_spark.corpus.work import Work
from dedup_spark.kernels import minhash
from dedup_spark.kernels.buffers import slices
from dedup_spark.kernels.jaccard import Limit
from dedup_spark.kernels.shingles import shingle
from dedup_spark.matching import buckets, winners
from dedup_spark.matching.components import components
from dedup_spark.matching.similarity import Similarity
from dedup_spark.matching.verify import verified_edges
from dedup_spark.stages.matcher import Matcher

_CACHED_BYTES = 1 << 18
"""Text is signed in slices whose shingles stay in the processor's cache."""


class Near(Matcher):
    name = "near"

    def __init__(self, config: Config) -> None:
        super().__init__(config)
        near = config.near
        threshold = Limit(near.threshold or 0.75, near.threshold or 0.8)
        floors = (max(2 * t - 1, 0.75 * t) if near.chain_floor is None else min(near.chain_floor, t) for t in threshold)
        self.similarity = Similarity(threshold, Limit(*floors), near.unit, near.size, config.matching.fold_digits)
        self.bands, self.rows = minhash.banding(min(threshold), near.permutations, near.bands, near.rows)

    def fingerprint(self, documents: Documents) -> dict[str, np.ndarray]:
        near, texts = self.config.near, documents.normalised
        signed = np.empty((documents.count, near.permutations), np.uint32)
        eligible = documents.comparable & (texts.chars >= near.min_chars)
        for some in slices(texts.offsets, _CACHED_BYTES):
            shingles = shingle(texts.part(some), near.unit, near.size)
            signed[some] = minhash.signatures(shingles, near.permutations)
            eligible[some] &= np.diff(shingles.offsets) > 0
        salts = np.zeros(documents.count, np.uint64)
        if documents.scopes:
            salts[:] = np.frombuffer(b"".join(documents.scopes), np.uint64)[::4]
        return {
            "eligible": eligible,
            "buckets": minhash.band_keys(signed, self.bands, self.rows, salts),
            "sketch": minhash.sketches(signed),
            **{f"anchor{number}": signed[:, number].astype(np.int64) for number in range(winners.ANCHORS)},
        }

    def match(self, work: Work, gone: DataFrame | None) -> tuple[DataFrame | None, dict[str, Any]]:
        config, similarity = self.config, self.similarity
        bounds = minhash.sketch_bounds(min(similarity.threshold), config.near.permutations)
        pairs = buckets.candidates(work, self.name, self.bands, bounds, gone)
        edges, counts = work.store(verified_edges(work, pairs, similarity))
        facts = {"bands": self.bands, "rows": self.rows, "edges": counts["rows"]}
        if not counts["rows"]:
            return None, facts
        members, sharding = components(work, edges, counts["rows"], config.shards)
        losses, rounds = winners.decide(work, members, self.name, similarity, config.winner)
        return losses, facts | sharding | rounds
