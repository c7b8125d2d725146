"""Frozen types that are also the rows of Arrow tables."""

import datetime
from collections.abc import Sequence
from functools import cache
from types import UnionType
from typing import Any, Literal, Self, Union, get_args, get_origin

import msgspec
import pyarrow as pa

_PLAIN = {bool: pa.bool_(), int: pa.int64(), float: pa.float64(), str: pa.string(), datetime.date: pa.date32()}


class Record(msgspec.Struct, frozen=True):
    """Its fields are numbers, text, dates, other records, or tuples of one of those. Any may be optional."""

    @classmethod
    def schema(cls) -> pa.Schema:
        return pa.schema(arrow_type(cls))

    @classmethod
    def all_in(cls, table: pa.Table) -> tuple[Self, ...]:
        """A record for each row."""
        return msgspec.convert(table.to_pylist(), tuple[cls, ...])  # type: ignore[valid-type]

    def but(self, **changes: Any) -> Self:
        """A copy with these fields changed."""
        return msgspec.structs.replace(self, **changes)


@cache
def arrow_type(kind: Any) -> pa.DataType:
    """The type that holds a `Record`, or a field of one."""
    if (origin := get_origin(kind)) in (tuple, Union, UnionType):
        return (pa.list_ if origin is tuple else lambda own: own)(arrow_type(get_args(kind)[0]))
    if origin is Literal:
        return pa.string()
    return _PLAIN.get(kind) or pa.struct({each.name: arrow_type(each.type) for each in msgspec.structs.fields(kind)})


def as_rows(records: Any) -> Any:
    """With dicts in place of records, at any depth, as Arrow takes them."""
    return msgspec.to_builtins(records, builtin_types=[datetime.date], enc_hook=lambda numbers: numbers.tolist())


def table_of(rows: pa.Table | Sequence[Any], schema: pa.Schema) -> pa.Table:
    """From a table, or from a dict or a record for each row."""
    if isinstance(rows, pa.Table):
        return rows.cast(schema)
    return pa.Table.from_struct_array(pa.array(as_rows(rows), pa.struct(schema)))
