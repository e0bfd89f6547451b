"""The `dedup-spark` command as a file, for `spark-submit` and for a Databricks Python task.

spark-submit --properties-file conf/spark-defaults.conf jobs/dedup.py run INPUT -o OUTPUT
"""

import sys

from dedup_spark.cli import main

# Databricks counts any SystemExit as a failure, even one with status 0.
if __name__ == "__main__" and (status := main()):
    sys.exit(status)
