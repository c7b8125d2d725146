"""The catalogue that a review writes: a plain folder, with a picture of each facing that a person has named."""

import hashlib
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress

from densedet.auditing.confirmed import MOST_OF_A_PRODUCT, confirmed, key_of
from densedet.errors import InputError, PhotoError
from densedet.formats.retail.catalog import CONFIRMED, LONG_SIDE, SHEET, file_name, sheet_of
from densedet.retail.model import Correction
from densedet.review.crops import Crops
from densedet.review.snapshot import Snapshot
from densedet.settings import Settings
from densedet.storage.documents import read_document, write_document
from densedet.storage.folders import CATALOG, STORE


class _Written(Settings):
    format_version: int = 2
    pictures: tuple[str, ...] = ()
    sheet: str = ""
    """Its hash."""


def update_catalog(snapshot: Snapshot, corrections: Iterable[Correction]) -> int:
    """Returns its number of products. Only what a review wrote is removed, and what the user moved stays away."""
    folder, record, crops = snapshot.run.folder / CATALOG, snapshot.run.folder / STORE / "catalog.json", Crops()
    written, wanted, counts = _Written(), {}, Counter[str]()
    with suppress(InputError, FileNotFoundError):
        written = read_document(_Written, record) if folder.is_dir() else written
    for each in (each for each in confirmed(corrections) if counts[each.value] < MOST_OF_A_PRODUCT):
        wanted[f"{file_name(each.value)}/{CONFIRMED}{key_of(each)}.jpg"] = each
        counts[each.value] += 1
    for name in set(written.pictures).difference(wanted):
        (folder / name).remove()
    made = set(written.pictures).intersection(wanted)
    for name in sorted(wanted.keys() - made, key=lambda name: wanted[name].content):
        with suppress(PhotoError):
            image, box = snapshot.images[wanted[name].content], wanted[name].boxes
            (folder / name).publish(crops.jpeg(snapshot, image, box, LONG_SIDE, 95))
            made.add(name)
    sheet = written.sheet
    if not (folder / SHEET).is_file() or _hash((folder / SHEET).read_bytes()) == sheet:
        sheet = _hash(text := sheet_of(counts))
        (folder / SHEET).publish(text) if counts else (folder / SHEET).remove()
    folder.remove_empty_folders()
    write_document(record, _Written(pictures=tuple(sorted(made)), sheet=sheet))
    return len(counts)


def _hash(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()
