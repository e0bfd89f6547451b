"""`read`: rows that hold no document go to the ledger."""

import numpy as np

from dedup_spark.corpus.documents import MAX_TEXT_BYTES, Documents
from dedup_spark.stages.filter import Filter, Judgement


class Read(Filter):
    name = "read"

    def judge(self, documents: Documents) -> Judgement:
        faults, rows = documents.rows.faults, np.arange(documents.count)
        reasons = {
            "oversized": (documents.sizes > MAX_TEXT_BYTES) | np.isin(rows, documents.rows.skipped),
            "malformed": np.isin(rows, list(faults)),
            "empty": np.diff(documents.normalised.offsets) == 0,
        }
        return Judgement(reasons)
