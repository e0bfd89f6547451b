"""The type of a column whose rows and files disagree, chosen so that no value is changed or lost.

A shape is an Arrow type that Delta can store, or one of two marks. Shapes merge in any order to the same result.
"""

import json
import re
from collections.abc import Collection, Sequence
from functools import reduce
from itertools import accumulate, chain
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

SMALL_INT = pa.uint64()
"""Integers that a double holds exactly, and which may so share a column with fractions."""
MIXED = pa.large_string()
"""Values of several types, kept as text: strings as they are, and the rest as JSON."""
IMAGE = pa.struct({"bytes": pa.binary(), "path": pa.string()})
"""Hugging Face's struct, which holds whatever an image column can."""

_WHOLE = pa.decimal128(38, 0)
_INTEGERS = [pa.int8(), pa.int16(), pa.int32(), SMALL_INT, pa.int64(), pa.decimal128(20, 0), _WHOLE]
_FIT_A_DOUBLE = [*_INTEGERS[:4], pa.float32(), pa.float64()]
_SCALARS = {str: pa.string(), bool: pa.bool_(), float: pa.float64(), bytes: pa.binary()}
_MAX_FIELDS, _MAX_DEPTH = 500, 30
# An object keyed by addresses or numbers is data. As a struct, its keys would reach the schema, which nothing masks.
_DATA_KEY = re.compile(r".[@＠].+\.|://|(\d\D{0,2}){7}|(\d+\.){3}\d")


def shape_of_values(values: Sequence[Any], depth: int = 0) -> pa.DataType:
    """The shape of parsed JSON values."""
    kinds = set(map(type, values))
    shapes = []
    for kind in kinds - {type(None)}:
        some: Sequence[Any] = values if len(kinds) == 1 else [value for value in values if type(value) is kind]
        if kind in _SCALARS:
            shapes.append(_SCALARS[kind])
        elif kind is int:
            shapes.append(_integer_shape(min(some), max(some)))
        elif depth == _MAX_DEPTH:
            shapes.append(MIXED)
        elif kind is list:
            shapes.append(pa.list_(shape_of_values(list(chain.from_iterable(some)), depth + 1)))
        elif len(names := dict.fromkeys(chain.from_iterable(some))) > _MAX_FIELDS or any(map(_DATA_KEY.search, names)):
            shapes.append(MIXED)
        else:
            shapes.append(pa.struct({n: shape_of_values([value.get(n) for value in some], depth + 1) for n in names}))
    return reduce(merge, shapes, pa.null())


def _integer_shape(least: int, most: int) -> pa.DataType:
    if max(-least, most) <= 2**53:
        return SMALL_INT
    return pa.int64() if least >= -(2**63) and most < 2**63 else _WHOLE if max(-least, most) < 10**38 else MIXED


def storable(array: pa.Array) -> tuple[pa.Array, pa.DataType]:
    """A column of any Arrow type in one that Delta has, and its shape."""
    try:
        array = array.cast(_storable_type(array.type, nanoseconds_as_text=False))
    except pa.ArrowInvalid:
        array = array.cast(_storable_type(array.type, nanoseconds_as_text=True))
    if array.type == pa.int64():
        return array, _integer_shape(pc.min(array).as_py() or 0, pc.max(array).as_py() or 0)
    return array, array.type


def of_schema(schema: pa.Schema) -> dict[str, pa.DataType]:
    return {field.name: _storable_type(field.type, nanoseconds_as_text=False) for field in schema}


def _storable_type(kind: pa.DataType, nanoseconds_as_text: bool) -> pa.DataType:
    def inner(kind: pa.DataType) -> pa.DataType:
        return _storable_type(kind, nanoseconds_as_text)

    if isinstance(kind, pa.BaseExtensionType):
        return inner(kind.storage_type)
    if pa.types.is_dictionary(kind):
        return inner(kind.value_type)
    if pa.types.is_struct(kind):
        return pa.struct([(field.name, inner(field.type)) for field in kind])
    if pa.types.is_map(kind):
        return pa.map_(inner(kind.key_type), inner(kind.item_type))
    if pa.types.is_nested(kind):
        return pa.list_(inner(kind.value_type))
    if pa.types.is_timestamp(kind):
        return pa.string() if nanoseconds_as_text and kind.unit == "ns" else pa.timestamp("us", kind.tz and "UTC")
    if pa.types.is_decimal(kind):
        return pa.decimal128(kind.precision, kind.scale) if kind.precision <= 38 else pa.string()
    if pa.types.is_time(kind) or kind in (pa.large_string(), pa.string_view()):
        return pa.string()
    if pa.types.is_fixed_size_binary(kind) or kind in (pa.large_binary(), pa.binary_view()):
        return pa.binary()
    if pa.types.is_duration(kind):
        return pa.int64()
    widened = {pa.uint8(): pa.int16(), pa.uint16(): pa.int32(), pa.uint32(): pa.int64(), pa.float16(): pa.float32()}
    return (widened | {pa.uint64(): pa.decimal128(20, 0), pa.date64(): pa.date32()}).get(kind, kind)


def merge(one: pa.DataType, other: pa.DataType) -> pa.DataType:
    if one == other or pa.null() in (one, other):
        return other if one == pa.null() else one
    if pa.types.is_struct(one) and pa.types.is_struct(other):
        fields = merge_fields({field.name: field.type for field in one}, {field.name: field.type for field in other})
        return pa.struct(fields) if len(fields) <= _MAX_FIELDS else MIXED
    if pa.types.is_list(one) and pa.types.is_list(other):
        return pa.list_(merge(one.value_type, other.value_type))
    if one in _INTEGERS and other in _INTEGERS:
        return max(one, other, key=_INTEGERS.index)
    return pa.float64() if one in _FIT_A_DOUBLE and other in _FIT_A_DOUBLE else MIXED


def merge_fields(one: dict[str, pa.DataType], other: dict[str, pa.DataType]) -> dict[str, pa.DataType]:
    return {name: merge(one.get(name, pa.null()), other.get(name, pa.null())) for name in one | other}


def final_type(shape: pa.DataType) -> pa.DataType:
    """The type in which a shape is written. Delta has no untyped null and no struct without fields."""
    if pa.types.is_struct(shape) and shape.num_fields:
        names = distinct_names([field.name for field in shape])
        return pa.struct([(name, final_type(field.type)) for name, field in zip(names, shape, strict=True)])
    if pa.types.is_map(shape):
        return pa.map_(final_type(shape.key_type), final_type(shape.item_type))
    if pa.types.is_list(shape):
        return pa.list_(final_type(shape.value_type))
    if shape in (MIXED, pa.null(), pa.struct([])):
        return pa.string()
    return pa.int64() if shape == SMALL_INT else shape


def spelt(name: str, columns: Collection[str]) -> str | None:
    """The column of this name, or else of this name in another letter case."""
    return name if name in columns else min((c for c in columns if c.lower() == name.lower()), default=None)


def written_path(path: tuple[str, ...], shape: pa.DataType) -> tuple[str, ...]:
    """A path into a shape, by the names of its final type. It ends early where that has JSON text."""
    if pa.types.is_list(shape):
        return written_path(path, shape.value_type)
    if not path or not pa.types.is_struct(shape):
        return ()
    if path[0] not in (names := [field.name for field in shape]):
        return path
    return distinct_names(names)[names.index(path[0])], *written_path(path[1:], shape.field(path[0]).type)


def distinct_names(names: Sequence[str], taken: Sequence[str] = (), first: str = "") -> list[str]:
    """Delta ignores letter case in names. Of those that clash, `first` or the lower-case one keeps its own."""
    used, chosen = {name.lower() for name in taken}, {}
    for name in sorted(names, key=lambda name: (name != first, name != name.lower(), name)):
        if name and name.lower() not in used:
            chosen[name] = name
            used.add(name.lower())
    for name in sorted(set(names) - set(chosen)):
        chosen[name] = next(f"{name}_{n}" for n in range(2, len(used) + 3) if f"{name}_{n}".lower() not in used)
        used.add(chosen[name].lower())
    return [chosen[name] for name in names]


def as_text(value: Any) -> str | None:
    if value is None or isinstance(value, str):
        return value
    if isinstance(value, dict | list | bool | float):
        return json.dumps(value, ensure_ascii=False, default=str)
    return str(value)


def as_image(value: Any) -> Any:
    """A cell of an image column as a value of `IMAGE`."""
    if isinstance(value, dict) and value.keys() <= {"bytes", "path"}:
        return {"bytes": value.get("bytes"), "path": as_text(value.get("path"))}
    if isinstance(value, bytes):
        return {"bytes": value, "path": None}
    return None if value is None else {"bytes": None, "path": as_text(value)}


def build(values: Sequence[Any], shape: pa.DataType) -> pa.Array:
    """Python values as an array of the shape's final type."""
    kind = final_type(shape)
    if kind == pa.string():
        return pa.array(list(map(as_text, values)), kind)
    if shape == IMAGE:
        return pa.array(list(map(as_image, values)), kind)
    if pa.types.is_struct(kind):
        fields = [build([value.get(f.name) if value else None for value in values], f.type) for f in shape]
        return pa.StructArray.from_arrays(fields, fields=list(kind), mask=_nulls(values))
    if pa.types.is_list(kind):
        offsets = pa.array(accumulate((len(value or ()) for value in values), initial=0), pa.int32())
        items = build(list(chain.from_iterable(filter(None, values))), shape.value_type)
        return pa.ListArray.from_arrays(offsets, items, kind, mask=_nulls(values))
    return pa.array(values, kind)


def _nulls(values: Sequence[Any]) -> pa.Array:
    return pa.array([value is None for value in values], pa.bool_())
