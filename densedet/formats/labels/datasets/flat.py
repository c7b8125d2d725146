"""A table with a row for each box and a column for each of its numbers. It is read as the same CSV file would be."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from densedet.boxes import Floats, Ints
from densedet.formats.labels.box_file import BoxFile, Source
from densedet.formats.labels.datasets.dataset import Dataset
from densedet.formats.labels.datasets.leaves import as_numbers, as_texts
from densedet.formats.labels.readers import box_csv
from densedet.formats.labels.readers.csv_columns import named_columns
from densedet.formats.table import Table


@dataclass(frozen=True)
class _Cells(Table):
    """Its columns are Arrow's, of any plain type."""

    origin_of: Callable[[int], str] = str

    def origin(self, row: int) -> str:
        return self.origin_of(row)

    def row(self, row: int) -> list[str]:
        return [as_texts(column.slice(row, 1))[0].strip() for column in self.columns]

    def _encoded(self, place: int) -> tuple[Sequence[str], Ints]:
        encoded = self.columns[place].dictionary_encode(null_encoding="encode")
        return as_texts(encoded.dictionary), encoded.indices.to_numpy().astype(np.int64)

    def _floats(self, column: Any) -> Floats:
        return as_numbers(column)


def read(dataset: Dataset, source: Source) -> BoxFile:
    leaves, rows = dataset.scalars, len(dataset.owners)
    titles, columns = [leaf.path[-1] for leaf in leaves], [dataset.named(leaf) for leaf in leaves]
    if dataset.name_leaf is None:
        titles, columns = ["image_name", *titles], [pa.array(dataset.ids).take(dataset.owners), *columns]
    cells = _Cells(dataset.location, columns, np.arange(1, rows + 1), origin_of=dataset.origin)
    return box_csv.of_columns(named_columns(titles, cells, source, str(dataset.location)), source, dataset.format)
