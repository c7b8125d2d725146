"""A data set as one table: its photos, where their bytes lie, and what else its rows say of them."""

import bisect
import itertools
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from densedet.boxes import Ints
from densedet.errors import InputError, some_of
from densedet.formats.columns import layout_of
from densedet.formats.labels.datasets import headings, naming
from densedet.formats.labels.datasets.files import JSONL, PARQUET
from densedet.formats.labels.datasets.leaves import Leaf, as_texts, best, leaves_of
from densedet.formats.labels.datasets.rows import Rows
from densedet.storage.containers import Address
from densedet.storage.location import File, Location


@dataclass(frozen=True)
class Part:
    """One file of a data set."""

    file: Location
    listed: File
    rows: Rows
    numbers: Ints
    """Of the rows that are taken, in the file."""


class Dataset:
    """Its rows are those of its parts, one after another. Its photos are in the order of their first rows."""

    def __init__(self, location: Location, parts: Sequence[Part], image_column: str | None, depth: int) -> None:
        """`depth` is how many folders the photos' names keep at least."""
        self.location, self.parts, self._image_column, self._depth = location, parts, image_column, depth
        self.split: str | None = None
        self.faults: dict[str, str] = {}
        """Why files of it could not be read, by their paths."""
        self.skipped: list[str] = []
        self.loose: Sequence[File] = ()
        """For a folder that its tables describe: all of its photos."""
        self._starts = list(itertools.accumulate((len(part.numbers) for part in parts), initial=0))
        self.class_names = parts[0].rows.class_names
        if other := next((part for part in parts if part.rows.class_names != self.class_names), None):
            raise InputError(f"{other.file} has other class names than {parts[0].file}. Give each its own folder.")
        self.leaves = leaves_of(_joined([part.rows.table.take(part.numbers) for part in parts], location))
        self.scalars = [leaf for leaf in self.leaves if not leaf.lengths]

    @property
    def format(self) -> str:
        name = self.parts[0].file.uri.lower()
        return "Parquet" if name.endswith(PARQUET) else "JSON lines" if name.endswith(JSONL) else "WebDataset"

    @property
    def holds_bytes(self) -> bool:
        return self.parts[0].rows.addresses is not None

    def part_of(self, row: int) -> tuple[Part, int]:
        """The file that a row is in, and its number there."""
        number = bisect.bisect_right(self._starts, row) - 1
        return self.parts[number], int(self.parts[number].numbers[row - self._starts[number]])

    def origin(self, row: int) -> str:
        part, number = self.part_of(row)
        return f"{part.file}, row {number + 1}"

    @cached_property
    def has_sides(self) -> bool:
        """Whether a box's four numbers are columns of their own."""
        keys = {leaf.key for leaf in self.scalars}
        sides = {side for side, own in headings.SIDES.items() if keys.intersection(own)}
        return layout_of(sides | ({"x1", "y1"} if keys >= {"x", "y"} else set())) is not None

    @cached_property
    def has_row_per_box(self) -> bool:
        """Then the rows that have one name are one photo's."""
        boxes = [leaf for leaf in best(self.leaves, headings.BOX) if leaf.lengths]
        if not boxes:
            return self.has_sides
        classes = best(self.leaves, headings.CLASS + headings.CLASS_ID)
        return all(len(leaf.lengths) == 1 and leaf.counts.max() == 4 for leaf in boxes) and not any(
            leaf.lengths for leaf in classes
        )

    @cached_property
    def name_leaf(self) -> Leaf | None:
        """The column that names the photos. Of two, such as a name and a path, the one that tells more apart."""
        texts = [leaf for leaf in self.scalars if not leaf.is_numeric and leaf.given.any()]
        if asked := [leaf for leaf in texts if self._image_column in (leaf.name, leaf.path[0])]:
            return asked[0]
        if self._image_column and not self.holds_bytes:
            names = some_of([leaf.name for leaf in self.scalars], 10)
            raise InputError(f"--image-column {self._image_column} is not in {self.location}, which has {names}.")
        found = best(texts, headings.PATH) or best(texts, headings.URI) or best(self.scalars, headings.ID)[:1]
        return max(
            found, key=lambda leaf: (pc.count_distinct(leaf.values).as_py(), len(str(leaf.values[0]))), default=None
        )

    @cached_property
    def size_leaves(self) -> list[Leaf]:
        """The photos' width and height, or neither."""
        numeric = [leaf for leaf in self.scalars if leaf.is_numeric]
        sides = [best(numeric, each) for each in (headings.WIDTH, headings.HEIGHT)]
        return [found[0] for found in sides] if all(sides) else []

    @cached_property
    def _paths(self) -> list[str]:
        """Of each row. Those of a folder's own table start at that table."""
        paths = self.name_leaf.texts() if self.name_leaf else [""] * self._starts[-1]
        if not self.loose:
            return paths
        folders = (part.listed.path.rpartition("/")[0] for part in self.parts for _ in part.numbers)
        return [f"{folder}/{path}" if folder else path for folder, path in zip(folders, paths, strict=True)]

    @cached_property
    def owners(self) -> Ints:
        """Each row's photo."""
        if self.holds_bytes and not (self.has_row_per_box and self.name_leaf):
            return np.arange(self._starts[-1])
        return np.asarray(pa.array(self._paths).dictionary_encode().indices.to_numpy(), np.int64)

    @cached_property
    def rows(self) -> Ints:
        """Each photo's first row."""
        return np.unique(self.owners, return_index=True)[1]

    @cached_property
    def ids(self) -> list[str]:
        rows = self.rows.tolist()
        places = [f"{part.listed.path.partition('.')[0]}/{number}" for part, number in map(self.part_of, rows)]
        return naming.distinct(naming.names_of([self._paths[row] for row in rows], self._depth), places)

    @cached_property
    def addresses(self) -> list[Address]:
        """Of each photo."""
        rows = self.rows.tolist()
        if self.holds_bytes:
            return [(part.rows.addresses or [])[number] for part, number in map(self.part_of, rows)]
        if self.name_leaf is None or self.name_leaf.key in headings.ID:
            names = some_of([leaf.name for leaf in self.leaves], 10) or "none"
            raise InputError(
                f"{self.location} has no column of photos' bytes or paths. Name it with --image-column ({names})."
            )
        if self.loose:
            return [Address(self.location.absolute().joined(self._paths[row])) for row in rows]
        return list(map(Address, naming.located([self._paths[row] for row in rows], self.parts[0].file)))

    def named(self, leaf: Leaf) -> pa.Array:
        """A leaf's values, with the names that Hugging Face's schema gives to its numbers."""
        if not (names := self.class_names.get(leaf.path)) or not leaf.is_numeric:
            return leaf.values
        return pa.array(names).take(pc.index_in(leaf.values, pa.array(range(len(names)), leaf.values.type)))

    def metadata(self) -> list[dict[str, str]]:
        """Of each photo, by heading in lower case: the plain columns that are not its name, size or boxes."""
        taken = {id(leaf) for leaf in (self.name_leaf, *self.size_leaves)}
        of_boxes = headings.OF_OBJECTS if self.has_row_per_box else ()
        leaves = [leaf for leaf in self.scalars if id(leaf) not in taken and leaf.key not in of_boxes]
        uses = Counter(leaf.path[-1].casefold() for leaf in leaves)
        columns = {
            (leaf.path[-1] if uses[leaf.path[-1].casefold()] == 1 else leaf.name).casefold(): (
                as_texts(self.named(leaf).take(self.rows))
            )
            for leaf in leaves
        }
        return [
            {title: cells[place] for title, cells in columns.items() if cells[place]} for place in range(len(self.rows))
        ]


def _joined(tables: list[pa.Table], location: Location) -> pa.Table:
    """A plain column whose type differs from file to file becomes text."""
    kinds = {(field.name, field.type) for table in tables for field in table.schema if not pa.types.is_null(field.type)}
    plain = {name for name, kind in kinds if not pa.types.is_nested(kind)}
    numeric = [(name, pa.types.is_integer(kind) or pa.types.is_floating(kind)) for name, kind in kinds]
    mixed = {name for name, is_number in numeric if not is_number and name in plain and (name, True) in numeric}
    try:
        cast = (
            table.cast(pa.schema([f.with_type(pa.string()) if f.name in mixed else f for f in table.schema]))
            for table in tables
        )
        return pa.concat_tables(cast, promote_options="permissive")
    except pa.ArrowException as error:
        raise InputError(f"The files of {location} do not have the same columns ({error}). Name one kind.") from None
