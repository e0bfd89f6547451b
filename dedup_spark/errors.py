"""The errors that are worded for users. Each names the cause and the way out."""


class DedupSparkError(Exception):
    """The run could not be completed. The command exits with 1."""


class UsageError(DedupSparkError, ValueError):
    """The arguments, settings or input are wrong, and nothing was written. The command exits with 2."""
