"""The contract of a stage that removes documents for being copies of others."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from pyspark.sql import DataFrame

from dedup_spark.corpus.documents import Documents
from dedup_spark.corpus.work import Work
from dedup_spark.stages.stage import Stage


class Matcher(Stage, ABC):
    @abstractmethod
    def fingerprint(self, documents: Documents) -> dict[str, np.ndarray]:
        """Notes to store with the rows, as `NAME.note`: at least which are `eligible`, and their `buckets`.

        Called on the executors, in the pass that parses the input.
        """

    @abstractmethod
    def match(self, work: Work, gone: DataFrame | None) -> tuple[DataFrame | None, dict[str, Any]]:
        """The stored `LOSSES`, if any, among the documents whose keys are not `gone`, and facts for the report."""
