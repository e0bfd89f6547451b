"""The process that a local Spark forks its Python workers from. What it loads first, they all share."""

import gc
import sys

if __name__ == "__main__":
    # Spark puts its own archives first. Python compiles what it imports from them anew in every run, and reads their
    # directories again before every task. The installed PySpark is the same code.
    sys.path[:] = [entry for entry in sys.path if not entry.endswith((".zip", ".jar"))]
    sys.path_importer_cache.clear()

    from pyspark import daemon

    import dedup_spark.pipeline  # noqa: F401

    gc.freeze()  # a worker collects garbage after every task
    daemon.manager()
