"""Fits a batch's columns to those that `kept` has, so that all batches are typed as one run would type them."""

import pyarrow as pa
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import to_arrow_schema

from dedup_spark.corpus import shapes
from dedup_spark.corpus.chunks import Corpus
from dedup_spark.corpus.work import quoted, spark_schema
from dedup_spark.errors import UsageError

_IMAGE_CELLS = {pa.string(), pa.binary(), shapes.IMAGE}


def fit(corpus: Corpus, kept: DataFrame) -> DataFrame | None:
    """Widen the corpus's shapes. If the stored rows need wider types too, returns them in those."""
    stored, wider = shapes.of_schema(to_arrow_schema(kept.schema)), dict[str, Column]()
    images = {entry.layout.image for entry in corpus.chunks}
    for name, written in zip(list(corpus.shapes), corpus.schema.names, strict=True):
        column = shapes.spelt(written, stored)
        kinds = {stored[column], corpus.shapes[name]} if column else set()
        if column and len(kinds & _IMAGE_CELLS) == 2 and (name in images or shapes.IMAGE in kinds):
            corpus.shapes[name] = shapes.IMAGE
            wider |= {column: _as_image(column, stored[column])} if stored[column] != shapes.IMAGE else {}
        elif column and name in images and len(kinds - {pa.null()}) == 2 and kinds & {pa.binary(), shapes.IMAGE}:
            raise _misfit(column, stored[column], corpus.shapes[name])
        elif column:
            shape = shapes.merge(_as_shape(stored[column]), corpus.shapes[name])
            if (kind := _retyped(stored[column], shapes.final_type(shape))) is None:
                raise _misfit(column, stored[column], corpus.shapes[name])
            if kind != stored[column]:
                wider[column] = quoted(column).cast(spark_schema(pa.schema({"": kind}))[0].dataType)
                if not kept.where(
                    ~wider[column].try_cast(kept.schema[column].dataType).eqNullSafe(quoted(column))
                ).isEmpty():
                    raise _misfit(column, stored[column], corpus.shapes[name])
            corpus.shapes[name] = shape
    del corpus.schema
    columns = (wider.get(name, quoted(name)).alias(name) for name in kept.columns)
    return kept.select(*columns) if wider else None


def _as_image(column: str, kind: pa.DataType) -> Column:
    cells = (quoted(column), F.lit(None)) if kind == pa.binary() else (F.lit(None), quoted(column))
    return F.when(quoted(column).isNotNull(), F.struct(*cells).cast("struct<bytes: binary, path: string>"))


def _as_shape(kind: pa.DataType) -> pa.DataType:
    """Whether a stored integer fits a double is checked only if it comes to that."""
    if pa.types.is_struct(kind):
        return pa.struct({field.name: _as_shape(field.type) for field in kind})
    if pa.types.is_list(kind):
        return pa.list_(_as_shape(kind.value_type))
    return shapes.SMALL_INT if kind == pa.int64() else kind


def _retyped(old: pa.DataType, new: pa.DataType) -> pa.DataType | None:
    """The old type with the new one's plain types, unless one of them takes the place of a list or an object."""
    if pa.types.is_struct(old) and pa.types.is_struct(new):
        fields = {field.name: _retyped(field.type, new.field(at).type) for at, field in enumerate(old)}
        return None if any(kind is None for kind in fields.values()) else pa.struct(fields)
    if pa.types.is_list(old) and pa.types.is_list(new):
        return None if (items := _retyped(old.value_type, new.value_type)) is None else pa.list_(items)
    return new if old == new or not pa.types.is_nested(old) else None


def _misfit(column: str, stored: pa.DataType, shape: pa.DataType) -> UsageError:
    return UsageError(
        f"column '{column}' is stored as {stored}, and the batch has {shapes.final_type(shape)}; no type holds both"
        " unchanged. Rename or convert the column in the batch"
    )
