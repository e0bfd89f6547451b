"""Hot loops over Arrow buffers. Nothing here knows of Spark."""
