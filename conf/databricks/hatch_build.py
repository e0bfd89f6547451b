"""Leaves Spark out of the dependencies: PyPI's packages would shadow the runtime's own, and not fit its JVM."""

import tomllib
from pathlib import Path
from typing import Any

from hatchling.metadata.plugin.interface import MetadataHookInterface
from packaging.requirements import Requirement

OF_THE_RUNTIME = {"pyspark", "delta-spark", "graphframes-py"}


class WithoutSpark(MetadataHookInterface):
    def update(self, metadata: dict[str, Any]) -> None:
        project = tomllib.loads(Path(self.root, "../../pyproject.toml").read_text(encoding="utf-8"))["project"]
        metadata |= {key: project[key] for key in ("version", "description", "requires-python", "license")}
        metadata["optional-dependencies"] = {"images": project["optional-dependencies"]["images"]}
        metadata["dependencies"] = [
            each for each in project["dependencies"] if Requirement(each).name not in OF_THE_RUNTIME
        ]
