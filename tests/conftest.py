import pyarrow as pa
import pytest
from corpora import Outcome
from hypothesis import settings

from dedup_spark import Config

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def spark():
    from dedup_spark import session

    return session.with_delta()


@pytest.fixture(scope="session")
def dedup(spark):
    """Curate rows, or a dictionary of texts by id, with `exact,near` unless the settings say otherwise."""
    from dedup_spark import curate

    def dedup(rows, partitions=3, **settings):
        rows = [{"id": name, "text": text} for name, text in rows.items()] if isinstance(rows, dict) else rows
        frame = spark.createDataFrame(pa.Table.from_struct_array(pa.array(rows))).repartition(partitions)
        return Outcome(curate(frame, Config(**{"stages": ["exact", "near"]} | settings)))

    return dedup
