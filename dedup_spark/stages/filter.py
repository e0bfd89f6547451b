"""The contract of a stage that gives cheap verdicts on rows as they are read."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field

import numpy as np

from dedup_spark.corpus.documents import Documents
from dedup_spark.stages.stage import Stage


@dataclass
class Judgement:
    reasons: dict[str, np.ndarray]
    """For each reason, a mask of the documents that leave for it. A document's first reason is the one recorded."""
    notes: dict[str, np.ndarray] = field(default_factory=dict)
    """Stored with the rows, as `NAME.note`."""


class Filter(Stage, ABC):
    @abstractmethod
    def judge(self, documents: Documents) -> Judgement:
        """Called in the pass that parses the input."""
