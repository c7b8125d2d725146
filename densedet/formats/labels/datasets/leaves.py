"""A table's columns with their nesting undone, since tools nest the same facts in different ways."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from densedet.boxes import Flags, Floats, Ints
from densedet.formats.columns import heading


@dataclass(frozen=True)
class Leaf:
    """The plain values of one field. A struct of lists and a list of structs give the same leaves."""

    path: tuple[str, ...]
    values: pa.Array
    starts: Ints
    """Where each row's values start, and where the last one's end."""
    given: Flags
    """For each row, whether it is not null."""
    lengths: tuple[Ints, ...] = ()
    """Of the lists that it lies in, from the outermost on."""

    @property
    def name(self) -> str:
        return ".".join(self.path)

    @property
    def key(self) -> str:
        return heading(self.path[-1])

    @property
    def counts(self) -> Ints:
        return np.diff(self.starts)

    @property
    def is_numeric(self) -> bool:
        kind = self.values.type
        return bool(pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_null(kind))

    def numbers(self) -> Floats:
        return as_numbers(self.values)

    def texts(self) -> list[str]:
        return as_texts(self.values)


def as_numbers(values: pa.Array) -> Floats:
    """NaN for a null."""
    return np.asarray(values.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False))


def as_texts(values: pa.Array) -> list[str]:
    """Empty for a null."""
    return list(values.cast(pa.large_string()).fill_null("").to_pylist())


def leaves_of(table: pa.Table) -> list[Leaf]:
    rows, columns = np.arange(len(table) + 1), zip(table.column_names, table.columns, strict=True)
    return [leaf for name, column in columns for leaf in _leaves((name,), column.combine_chunks(), rows)]


def best(leaves: Sequence[Leaf], headings: Sequence[str]) -> list[Leaf]:
    """Those that have one of the headings, in the headings' order."""
    return sorted((leaf for leaf in leaves if leaf.key in headings), key=lambda leaf: headings.index(leaf.key))


def class_names(features: object, path: tuple[str, ...] = ()) -> Mapping[tuple[str, ...], list[str]]:
    """The names of each `ClassLabel` among Hugging Face's features, by its leaf's path."""
    if isinstance(features, list) and features:
        return class_names(features[0], path)
    if not isinstance(features, dict):
        return {}
    if features.get("_type") == "ClassLabel":
        return {path: list(map(str, features.get("names") or ()))}
    if "_type" in features:
        return class_names(features.get("feature"), path)
    return {own: names for key, each in features.items() for own, names in class_names(each, (*path, key)).items()}


def _leaves(
    path: tuple[str, ...], values: pa.Array, starts: Ints, given: Flags | None = None, lengths: tuple[Ints, ...] = ()
) -> Iterator[Leaf]:
    if isinstance(values, pa.ExtensionArray):
        values = values.storage
    if pa.types.is_dictionary(kind := values.type):
        values = values.dictionary_decode()
    if not lengths:
        given = values.is_valid().to_numpy(zero_copy_only=False)
    if pa.types.is_struct(kind):
        for field, child in zip(kind, values.flatten(), strict=True):
            if set(kind.names) != {"data", "shape"}:
                yield from _leaves((*path, field.name), child, starts, given, lengths)
            elif field.name == "data":  # Ray's arrays of varying shape
                yield from _leaves(path, child, starts, given, lengths)
    elif pa.types.is_nested(kind):
        if not pa.types.is_map(kind):
            own = pc.list_value_length(values).fill_null(0).to_numpy().astype(np.int64)
            yield from _leaves(path, values.flatten(), np.append(0, own.cumsum())[starts], given, (*lengths, own))
    else:
        assert given is not None
        yield Leaf(path, values, starts, given, lengths)
