"""What every stage has, whether it is a filter, a matcher or an editor."""

from typing import Any, ClassVar

from dedup_spark.config import Config


class Stage:
    """Built on the driver, pickled, and called on the executors."""

    name: ClassVar[str]

    def __init__(self, config: Config) -> None:
        self.config = config

    def prepare(self) -> dict[str, Any]:
        """Check on the driver, before any data is read, that the stage can run. Returns facts for the report."""
        return {}

    def scrub(self, label: str) -> str:
        """An id or a file name as the ledger and the report may show it."""
        return label
