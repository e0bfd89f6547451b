"""Near deduplication as a Daft user would script it: daft_minhash.py INPUT_FOLDER OUTPUT_FOLDER

It verifies no pair and keeps no ledger.
"""

import sys
from collections.abc import Sequence

import daft
import numpy as np
from daft import functions
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

BANDS, ROWS = 9, 13


def signature(text: daft.Expression) -> daft.Expression:
    plain = functions.normalize(text, remove_punct=True, lowercase=True, nfd_unicode=True, white_space=True)
    return functions.minhash(plain, num_hashes=128, ngram_size=5, hash_function="xxhash")


def main(arguments: Sequence[str]) -> None:
    source, target = arguments
    rows = daft.read_json(f"{source}/*.jsonl")
    signed = rows.select("id", signature(daft.col("text")).alias("signature")).to_arrow()
    values = signed["signature"].combine_chunks().flatten().to_numpy().reshape(-1, 128)
    factors = np.random.default_rng(0).integers(1, 2**63, ROWS, dtype=np.uint64)
    edges = []
    for band in range(BANDS):
        keys = values[:, band * ROWS : (band + 1) * ROWS].astype(np.uint64) @ factors
        order = np.argsort(keys)
        same = np.flatnonzero(np.diff(keys[order]) == 0)
        edges.append([order[same], order[same + 1]])
    left, right = np.concatenate(edges, axis=1)
    labels = connected_components(coo_array((np.ones(len(left)), (left, right)), (len(values),) * 2), directed=False)[1]
    losers = np.setdiff1d(np.arange(len(values)), np.unique(labels, return_index=True)[1])
    rows.join(daft.from_arrow(signed.select(["id"]).take(losers)), on="id", how="anti").write_parquet(target)


if __name__ == "__main__":
    main(sys.argv[1:])
