"""Times a whole command, and watches the memory of all its processes together."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil

PEERS = Path(__file__).resolve().parent / "peers"


class Cost(NamedTuple):
    seconds: float
    gibibytes: float
    """The peak of the summed resident sets, which counts shared pages once for each process."""
    own_gibibytes: float
    """That of the command's first process: the driver."""


def measure(
    name: str,
    command: Sequence[str | Path],
    prepare: Callable[[Path], None] = lambda _: None,
    environment: Mapping[str, str] = {},
) -> Cost:
    """Run a command in a new folder, with no cache of data sets from an earlier run, and print what it cost."""
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile() as log:
        prepare(Path(folder))
        os.sync()
        environment = {
            **os.environ,
            **environment,
            "HF_DATASETS_CACHE": f"{folder}/cache",
            "HF_DATASETS_OFFLINE": "1",
            "DO_NOT_TRACK": "1",
        }
        start, peak, own = time.perf_counter(), 0, 0
        process = psutil.Popen(command, cwd=folder, env=environment, stdout=log, stderr=log)
        while process.poll() is None:
            with suppress(psutil.Error):
                own = max(own, process.memory_info().rss)
                peak = max(peak, sum(each.memory_info().rss for each in [process, *process.children(recursive=True)]))
            with suppress(psutil.TimeoutExpired):
                process.wait(0.25)
        cost = Cost(time.perf_counter() - start, peak / 2**30, own / 2**30)
        if process.returncode and not Path(folder, "output").exists():  # a peer may fail once it has written
            log.seek(0)
            raise subprocess.SubprocessError(f"{name} failed:\n{log.read().decode()[-3000:]}")
        report = Path(folder, "output", "dedup_report.json")
        steps = json.loads(report.read_bytes())["times"] if report.exists() else {}
    shown = ", ".join(f"{step} {seconds:.1f}" for step, seconds in steps.items() if step != "total")
    print(f"{name:<44}{cost.seconds:7.1f} s{cost.gibibytes:6.1f} GiB  {shown}", flush=True)
    return cost


def text_dedup(name: str, python: Path, algorithm: str, corpus: Path) -> Cost:
    def configure(folder: Path) -> None:
        shutil.copy(PEERS / f"text_dedup_{algorithm}.toml", folder / "config.toml")
        (folder / "input").symlink_to(corpus)

    return measure(name, [python, "-m", f"text_dedup.{algorithm}"], configure)


def dedup_spark(corpus: Path, *options: str) -> list[str | Path]:
    return [sys.executable, "-m", "dedup_spark", "run", corpus, "-o", "output", "--stages", "exact,near", *options]
