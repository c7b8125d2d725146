"""What a finished audit found in each photo, with its votes and corrections, read back from its tables."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from densedet.errors import IncompleteError
from densedet.pipeline.results import PhotoResult
from densedet.pipeline.run import Run
from densedet.storage.location import Location

GAP_CLASS = "gap"
_TABLES = ("detections", "gap_sightings", "rows", "ignored")


@dataclass(frozen=True)
class Shown:
    """A photo's rows of those tables."""

    facings: pa.Table
    gaps: pa.Table
    rows: pa.Table
    ignored: pa.Table


def read_rows(folder: Location, table: str, columns: list[str] | None = None, filters: Any = None) -> pa.Table:
    try:
        with (folder / f"{table}.parquet").open() as file:
            return pq.read_table(file, columns=columns, filters=filters)
    except (OSError, pa.ArrowException):
        raise IncompleteError(f"{folder / table}.parquet is missing or damaged. Run the audit again.") from None


def shown_in(folder: Location, images: Sequence[str]) -> dict[str, Shown]:
    """By name, for some photos that count."""
    tables: list[pa.Table] = []
    for name in _TABLES:
        if name == "ignored" and not (folder / "ignored.parquet").is_file():
            tables.append(tables[-1].slice(0, 0))
        else:
            tables.append(read_rows(folder, name, filters=[("image", "in", [*images, ""])]).sort_by("image"))
    names = [np.array(table["image"].to_pylist(), object) for table in tables]

    def own(image: str) -> Iterator[pa.Table]:
        for table, column in zip(tables, names, strict=True):
            start, stop = (int(column.searchsorted(image, side)) for side in ("left", "right"))
            yield table.slice(start, stop - start)

    return {image: Shown(*own(image)) for image in images}


def shown_photos(run: Run, only: Collection[str] | None = None) -> Iterator[tuple[PhotoResult, Shown | None]]:
    """In the run's order. A duplicate has its original's rows. A failed photo has None, and so has a turned copy."""
    counting = set(read_rows(run.folder, "sections", ["image"])["image"].to_pylist())
    originals = {content: name for name, content in zip(run.ids(), run.contents(), strict=True) if name in counting}
    positions = {at for at, name in enumerate(run.ids()) if only is None or name in only}
    for chunk in run.chunks():
        results = [each for each in chunk.only(positions).read() if each.position in positions]
        names = [
            each.row["id"] if each.row["id"] in counting else originals.get(each.row["content"]) for each in results
        ]
        found = shown_in(run.folder, wanted) if (wanted := list(filter(None, names))) else {}
        yield from zip(results, (found.get(name or "") for name in names), strict=True)
