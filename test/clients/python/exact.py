"""Turns Arrow data into JSON values without losing anything; see testbed.Row."""

import base64
import math
from collections.abc import Callable
from typing import Any

import pyarrow as pa
from pyarrow import types

NANOSECONDS = {"s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1}


def rows(table: pa.Table) -> list[dict[str, Any]]:
    """Returns the table's rows."""
    return [row for batch in table.to_batches() for row in values(batch.to_struct_array())]


def values(array: pa.Array) -> list[Any]:
    """Returns the array's values."""
    kind = array.type
    if types.is_dictionary(kind):
        return values(array.cast(kind.value_type))
    if types.is_struct(kind):
        fields = {field.name: values(array.field(i)) for i, field in enumerate(kind)}
        return _where_valid(array, lambda i: {name: field[i] for name, field in fields.items()})
    if types.is_map(kind):
        pairs = zip(values(array.values.field(0)), values(array.values.field(1)), strict=True)
        return _split(array, list(pairs))
    if types.is_list(kind) or types.is_large_list(kind):
        return _split(array, values(array.values))
    # Python's own dates end at the year 9999, so times stay numbers throughout.
    if types.is_timestamp(kind):
        return _each(array.view(pa.int64()), lambda n: n * NANOSECONDS[kind.unit] // 1000)
    if types.is_date32(kind):
        return _each(array.view(pa.int32()), int)
    if types.is_decimal(kind):
        return _each(array, lambda decimal: format(decimal, "f"))
    if types.is_floating(kind):
        return _each(array, _float)
    return _each(array, lambda v: base64.b64encode(v).decode() if isinstance(v, bytes) else v)


def _float(value: float) -> float | str:
    if math.isnan(value):
        return "NaN"
    if math.isinf(value):
        return "Infinity" if value > 0 else "-Infinity"
    return value


def _each(array: pa.Array, convert: Callable[[Any], Any]) -> list[Any]:
    return [None if value is None else convert(value) for value in array.to_pylist()]


def _where_valid(array: pa.Array, value_at: Callable[[int], Any]) -> list[Any]:
    return [value_at(i) if valid else None for i, valid in enumerate(array.is_valid().to_pylist())]


def _split(array: pa.Array, items: list[Any]) -> list[Any]:
    offsets = array.offsets.to_pylist()
    return _where_valid(array, lambda i: items[offsets[i] : offsets[i + 1]])
