"""The contract of a stage that gives cheap verdicts on rows as they are read."""

from abc import ABC, abstractmethod
from typing import ClassVar

import numpy as np

from dedup_spark.config import Config
from dedup_spark.corpus.documents import Documents


class Filter(ABC):
    """Built on the driver, pickled, and called on the executors in the pass that parses the input."""

    name: ClassVar[str]

    def __init__(self, config: Config) -> None:
        self.config = config

    @abstractmethod
    def judge(self, documents: Documents) -> dict[str, np.ndarray]:
        """For each reason, a mask of the documents that leave for it. A document's first reason is the one recorded."""
