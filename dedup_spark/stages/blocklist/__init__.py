"""`blocklist`: the user's keyword and hash lists for illegal content."""

from dedup_spark.stages.blocklist.stage import Blocklist

__all__ = ["Blocklist"]
