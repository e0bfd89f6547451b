"""The logger through which every layer tells of its progress."""

import logging

logger = logging.getLogger("dedup_spark")
