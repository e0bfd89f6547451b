"""The jars that Spark lacks, and where a session that is started here finds them.

`python -m dedup_spark.jars FOLDER [--s3]` fills a folder for machines that have no network.
"""

import argparse
import hashlib
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Sequence
from importlib import metadata
from pathlib import Path

import pyspark
from pyspark.find_spark_home import _find_spark_home

from dedup_spark import storage
from dedup_spark.errors import DedupSparkError, UsageError
from dedup_spark.logs import logger

FOLDER = "DEDUP_SPARK_JARS"
_ARCHIVES_KEPT = 3
_S3 = "s3"
"""The subfolder for hadoop-aws and the AWS SDK, which only the runs that need them load."""


def cache() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "dedup-spark")


def packages() -> list[str]:
    """The Maven coordinates of the Delta and GraphFrames jars that match the installed Python packages."""
    major, minor = pyspark.__version__.split(".")[:2]
    return [
        f"io.delta:delta-spark_{major}.{minor}_2.13:{metadata.version('delta-spark')}",
        f"io.graphframes:graphframes-spark{major}_2.13:{metadata.version('graphframes-py')}",
    ]


def s3_packages() -> list[str]:
    """hadoop-aws works only with the very version of Hadoop that it was built with."""
    for jar in Path(_find_spark_home(), "jars").glob("hadoop-client-api-*.jar"):
        return [f"org.apache.hadoop:hadoop-aws:{jar.stem.removeprefix('hadoop-client-api-')}"]
    raise DedupSparkError("this Spark came without Hadoop; start it yourself, with your Hadoop's hadoop-aws")


def settings(places: Sequence[Path], local: bool) -> dict[str, str]:
    """For a session that is to reach some places. Never `spark.jars.packages`, which Ivy resolves at every start."""
    found, folder, jars = storage.spark_settings(places), os.environ.get(FOLDER), list[Path]()
    if found:
        jars += _in_folder(Path(folder, _S3), s3_packages()) if folder else fetch(s3_packages())
    jars += _in_folder(Path(folder), packages()) if folder else fetch(packages())
    if local:  # `spark.jars` are copied at every start
        return found | {"spark.driver.extraClassPath": os.pathsep.join(map(str, jars))}
    return found | {"spark.jars": ",".join(jar.as_uri() for jar in jars)}


def class_archive(java: str, class_path: str) -> str:
    """The JVM's option for an archive of its loaded classes, which saves each later start a third of its work.

    The first JVM writes it as it exits. A JVM ignores an archive that is missing, unfinished or of another build.
    """
    program = Path(java).resolve()
    state = program, program.stat().st_mtime_ns, _find_spark_home(), pyspark.__version__, class_path
    archive = cache() / "classes" / f"{hashlib.sha256(repr(state).encode()).hexdigest()[:16]}.jsa"
    if archive.with_suffix(".begun").exists() or os.environ.get(FOLDER):  # there the cache may not outlast the run
        return f'"-XX:SharedArchiveFile={archive}"' if archive.exists() else ""
    archive.parent.mkdir(parents=True, exist_ok=True)
    for old in sorted(archive.parent.glob("*.begun"), key=lambda file: -file.stat().st_mtime)[_ARCHIVES_KEPT:]:
        for file in (old, old.with_suffix(".jsa")):
            file.unlink(missing_ok=True)
    archive.with_suffix(".begun").touch()
    return f'"-XX:ArchiveClassesAtExit={archive}"'


def fetch(names: Sequence[str]) -> list[Path]:
    """Have Spark resolve packages into the cache, so that the Ivy settings of its installation count."""
    ivy = _ivy(names)
    if not (ivy / "complete").exists():
        logger.info(f"Getting {' and '.join(names)} from Maven Central")
        ivy.mkdir(parents=True, exist_ok=True)
        (program := ivy / "nothing.py").touch()
        submit = [Path(_find_spark_home(), "bin", "spark-submit"), "--master", "local", "--packages", ",".join(names)]
        environment = os.environ | {"SPARK_HOME": _find_spark_home(), "PYSPARK_DRIVER_PYTHON": sys.executable}
        with (ivy / "log").open("wb") as log:
            command = [*map(str, submit), "--conf", f"spark.jars.ivy={ivy}", str(program)]
            if subprocess.run(command, env=environment, stdout=log, stderr=log).returncode:
                raise DedupSparkError(
                    f"{' and '.join(names)} could not be fetched from Maven Central; see {log.name}."
                    f" With no network, set {FOLDER} to a folder that `python -m dedup_spark.jars` has filled"
                )
        (ivy / "complete").touch()
    return _lacking(ivy)


def fill(folder: Path, names: Sequence[str]) -> None:
    jars = fetch(names)
    folder.mkdir(parents=True, exist_ok=True)
    if others := sorted({jar.name for jar in folder.glob("*.jar")} - {jar.name for jar in jars}):
        raise UsageError(f"{folder} holds other jars, such as {others[0]}; name a new folder")
    for jar in jars:
        with jar.open("rb") as original, storage.written(folder / jar.name) as copy:
            shutil.copyfileobj(original, copy)


def _ivy(names: Sequence[str]) -> Path:
    return cache() / "jars" / "+".join(name.partition(":")[2].replace(":", "-") for name in names)


def _in_folder(folder: Path, names: Sequence[str]) -> list[Path]:
    jars = sorted(folder.expanduser().resolve().glob("*.jar"))
    for _, artifact, version in (name.split(":") for name in names):
        if not any(jar.name.endswith(f"{artifact}-{version}.jar") for jar in jars):
            raise UsageError(
                f"{FOLDER}: {folder} has no {artifact}-{version}.jar; on a machine with a network and the same Python"
                f" packages, fill the folder with `python -m dedup_spark.jars FOLDER{' --s3' * (names != packages())}`"
            )
    return jars


def _lacking(ivy: Path) -> list[Path]:
    """The fetched jars, named GROUP_ARTIFACT-VERSION, of which Spark has no version of its own."""

    def artifact(name: str) -> str:
        return re.split(r"-\d", name)[0]

    own = {artifact(jar.name) for jar in Path(_find_spark_home(), "jars").glob("*.jar")}
    return [jar for jar in sorted(ivy.glob("jars/*.jar")) if artifact(jar.name.partition("_")[2]) not in own]


def main() -> None:
    parser = argparse.ArgumentParser("python -m dedup_spark.jars", description="Copy the jars that Spark lacks.")
    parser.add_argument("folder", type=Path, metavar="FOLDER", help=f"where to; later, name it in {FOLDER}")
    parser.add_argument("--s3", action="store_true", help="also those for s3a://, into FOLDER/s3")
    arguments = parser.parse_args()
    try:
        fill(arguments.folder, packages())
        if arguments.s3:
            fill(arguments.folder / _S3, s3_packages())
    except (DedupSparkError, OSError) as error:
        parser.exit(2 if isinstance(error, UsageError) else 1, f"dedup-spark: {error}\n")
    print(f"Use them with {FOLDER}={arguments.folder.resolve()}")


if __name__ == "__main__":
    main()
