"""What Spark's event log says of a run."""

import json
from collections import defaultdict
from pathlib import Path


def logging_to(folder: Path) -> dict[str, str]:
    """The environment in which a command's own Spark writes its event log there."""
    settings = {"enabled": "true", "dir": folder.as_uri(), "compress": "false", "rolling.enabled": "false"}
    words = (f"--conf spark.eventLog.{key}={value}" for key, value in settings.items())
    return {"PYSPARK_SUBMIT_ARGS": " ".join([*words, "pyspark-shell"])}


def summary(folder: Path) -> str:
    """A stage's tail is the time for which its last task runs alone."""
    stages, jobs, shuffled, returned = defaultdict(list), 0, 0, 0
    for line in next(file for file in folder.iterdir() if not file.name.startswith(".")).open():
        jobs += line.startswith('{"Event":"SparkListenerJobStart"')
        if line.startswith('{"Event":"SparkListenerTaskEnd"'):
            task = json.loads(line)
            stages[task["Stage ID"]].append((task["Task Info"]["Finish Time"], task["Task Info"]["Launch Time"]))
            shuffled += task["Task Metrics"]["Shuffle Write Metrics"]["Shuffle Bytes Written"]
            returned += task["Task Metrics"]["Result Size"]
    times = [end - start for tasks in stages.values() for end, start in tasks]
    tails = [tasks[-1][0] - (tasks[-2][0] if tasks[1:] else tasks[0][1]) for tasks in map(sorted, stages.values())]
    return (
        f"{jobs} jobs, {len(times):,} tasks, {sum(times) / 1000:.0f} core-seconds, {shuffled / 1e9:.2f} GB shuffled, "
        f"{returned / 1e6:.1f} MB to the driver; longest task {max(times) / 1000:.1f} s, "
        f"longest tail {max(tails) / 1000:.1f} s"
    )
