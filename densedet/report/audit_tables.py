"""An audit's Parquet tables, read back with visits and photos numbered in the order in which its report shows them."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from densedet.retail.tables import CORNERS, HOMOGRAPHY
from densedet.storage.location import Location

BEFORE = tuple(f"before_{corner}" for corner in CORNERS)
_PHOTO_COLUMNS = {"image": "photo", "before_image": "before_photo"}
_GAP = ("gap", "section", "row", "missing_facings", "confidence", "status", "empty_since", "product", "product_source")
_BATCH_ROWS = 1 << 16


class AuditTables:
    def __init__(self, folder: Location) -> None:
        self._folder = folder
        self._files = set(folder.names())

    def __contains__(self, name: str) -> bool:
        return f"{name}.parquet" in self._files

    def length(self, name: str) -> int:
        with self._opened(name) as file:
            return int(file.metadata.num_rows)

    def read(self, name: str, columns: Sequence[str] | None = None) -> pa.Table:
        with self._opened(name) as file:
            return file.read(columns, use_threads=False)

    def numbered(self, name: str, columns: Sequence[str]) -> Iterator[pa.Table]:
        """At least one batch, with `photo` in place of `image`, and `visit` in place of `store` and `date`."""
        names = [column for column in columns if column in _PHOTO_COLUMNS]
        with self._opened(name, read_dictionary=names) as file:
            if not file.metadata.num_rows:
                yield self._with_numbers(file.schema_arrow.empty_table().select(columns))
            for first, last in _spans(file):
                for batch in file.iter_batches(_BATCH_ROWS, range(first, last), columns, use_threads=False):
                    yield self._with_numbers(pa.table(batch))

    def whole(self, name: str, columns: Sequence[str]) -> pa.Table:
        return pa.concat_tables(self.numbered(name, columns))

    @cached_property
    def visits(self) -> pa.Table:
        """The latest ones first, and of those the emptiest. A visit's number is its place here."""
        order = [("latest", "descending"), ("empty_share", "descending")]
        return self.read("visits").sort_by(order)

    @cached_property
    def latest(self) -> int:
        """How many of the visits are their store's latest."""
        return int(pc.sum(self.visits["latest"], min_count=0).as_py())

    @cached_property
    def photos(self) -> pa.Table:
        """By visit and section, from left to right. A photo's number is its place here, and `position` that in the run.

        Failed photos and duplicates end their visit, and have no size.
        """
        shown = ["image", "status", "count", "rows", "gaps", "missing_facings", "reason", "flags", "near_copy_of"]
        photos = self.read("photos", [*shown, "may_overlap", "aisle", "bay", "section", "store", "date"])
        sections = self.read("sections", ["image", "width", "height", *HOMOGRAPHY])
        place = pc.index_in(photos["image"], sections["image"])
        photos = extended(
            photos.drop_columns(["store", "date"]),
            sections.drop_columns("image").take(place),
            pa.table({"visit": self._visit_numbers(photos), "place": place, "position": np.arange(len(photos))}),
        )
        return photos.sort_by([("visit", "ascending"), ("place", "ascending")]).drop_columns("place").combine_chunks()

    @cached_property
    def gaps(self) -> pa.Table:
        """By visit, in the order in which to refill them, with their place at the visit before.

        `rank` counts from 0 within the visit. `urgency` is the number of missing facings times their probability.
        One that has `grown` is partly still empty, and partly newly so.
        """
        gaps = self.whole("gaps", ["store", "date", "image", *_GAP, *CORNERS])
        gaps = gaps.append_column("urgency", pc.multiply(gaps["missing_facings"], gaps["confidence"]))
        gaps = gaps.sort_by([("visit", "ascending"), ("urgency", "descending")])
        pa.default_memory_pool().release_unused()  # at 100,000 photos, each copy of the gaps takes 60 MB
        changes = self.whole("changes", ["store", "date", "gap", "status", "before_image", *BEFORE])
        keys, changed = _gap_keys(gaps), _gap_keys(changes)
        new, still = (
            pc.index_in(keys, pc.if_else(pc.equal(changes["status"], status), changed, None))
            for status in ("newly_empty", "still_empty")
        )
        own = pc.if_else(pc.equal(gaps["status"], "newly_empty"), new, still)
        before = changes.select(["before_photo", *BEFORE]).take(own)
        return ranked(extended(gaps, before).append_column("grown", pc.and_(new.is_valid(), still.is_valid())))

    def _with_numbers(self, table: pa.Table) -> pa.Table:
        for image, photo in _PHOTO_COLUMNS.items():
            if image in table.column_names:
                coded = table[image].combine_chunks()
                numbers = pa.array([self._photo_numbers[name] for name in coded.dictionary.to_pylist()], pa.int32())
                table = table.drop_columns(image).append_column(photo, numbers.take(coded.indices))
        if "store" in table.column_names:
            table = table.drop_columns(["store", "date"]).append_column("visit", self._visit_numbers(table))
        return table

    def _visit_numbers(self, table: pa.Table) -> pa.ChunkedArray:
        return pc.index_in(_visit_keys(table), _visit_keys(self.visits))

    @cached_property
    def _photo_numbers(self) -> dict[str, int]:
        return {name: number for number, name in enumerate(self.photos["image"].to_pylist())}

    @contextmanager
    def _opened(self, name: str, read_dictionary: Sequence[str] = ()) -> Iterator[pq.ParquetFile]:
        with (self._folder / f"{name}.parquet").open() as source:
            yield pq.ParquetFile(source, read_dictionary=read_dictionary, pre_buffer=not self._folder.is_local)


def extended(*tables: pa.Table) -> pa.Table:
    """Side by side."""
    return pa.table({name: table[name] for table in tables for name in table.column_names})


def ranked(by_visit: pa.Table) -> pa.Table:
    """With `rank`, each row's place among those of its visit."""
    visits = by_visit["visit"].to_numpy()
    return by_visit.append_column("rank", pa.array(np.arange(len(visits)) - np.searchsorted(visits, visits)))


def _spans(file: pq.ParquetFile) -> Iterator[tuple[int, int]]:
    """Runs of row groups with about a batch's rows. A reader holds all that it was asked for from S3."""
    first = rows = 0
    for group in range(file.num_row_groups):
        rows += file.metadata.row_group(group).num_rows
        if rows >= _BATCH_ROWS or group + 1 == file.num_row_groups:
            yield first, group + 1
            first, rows = group + 1, 0


def _visit_keys(table: pa.Table) -> pa.ChunkedArray:
    parts = table["date"].cast(pa.string()), table["store"].cast(pa.string())
    return pc.binary_join_element_wise(*parts, " ", null_handling="replace")


def _gap_keys(table: pa.Table) -> pa.ChunkedArray:
    return pc.add(pc.shift_left(table["visit"].cast(pa.int64()), 32), table["gap"])
