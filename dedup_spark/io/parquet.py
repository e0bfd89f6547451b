"""Reads Parquet files by row groups."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from dedup_spark.config import Input
from dedup_spark.corpus.rows import CHUNK_BYTES, Rows, from_batches
from dedup_spark.errors import UsageError


def peek(path: Path) -> list[str]:
    with _open(path) as file:
        return list(file.schema_arrow.names)


def read(path: Path, start: int, end: int | None, settings: Input) -> Iterator[Rows]:
    """The row groups that begin from `start` up to `end`, were the file's bytes shared out evenly over its rows."""
    with _open(path) as file:
        metadata, schema, size = file.metadata, file.schema_arrow, path.stat().st_size
        groups, rows_before, widest = [], 0, 1
        for number in range(metadata.num_row_groups):
            group, at = metadata.row_group(number), rows_before * size // max(1, metadata.num_rows)
            if start <= at and (end is None or at < end) and group.num_rows:
                groups.append(number)
                widest = max(widest, group.total_byte_size // group.num_rows)
            rows_before += group.num_rows
        # Spark and Hive write instants as INT96, which Arrow reads without their time zone.
        for name in {column.path for column in file.schema if column.physical_type == "INT96"} & set(schema.names):
            schema = schema.set(schema.get_field_index(name), pa.field(name, pa.timestamp("us", "UTC")))
        # Dictionary encoding hides how large rows are, hence the ceiling.
        batch_rows = min(1024, max(1, CHUNK_BYTES // 8 // widest))
        batches = file.iter_batches(batch_rows, groups, use_threads=False) if groups else ()
        yield from from_batches((batch.cast(schema) for batch in batches), schema, settings.text_column)


@contextmanager
def _open(path: Path) -> Iterator[pq.ParquetFile]:
    try:
        with pq.ParquetFile(path, coerce_int96_timestamp_unit="us", buffer_size=1 << 20, pre_buffer=False) as file:
            yield file
    except (OSError, pa.ArrowException, UsageError) as error:
        raise UsageError(f"cannot read {path}: {error}") from None
