"""Pixels, with no Spark. Its modules need the `images` extra, so they are imported only once there is an image."""

from importlib.util import find_spec

from dedup_spark.errors import UsageError


def require() -> None:
    if not all(map(find_spec, ("PIL", "cv2"))):
        raise UsageError(
            "the input has images; install dedup-spark[images], or read its text alone with input.image_column=false"
        )
