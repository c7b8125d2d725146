"""Writing a new catalogue's files."""

import csv
import io
from collections import defaultdict
from collections.abc import Iterable

import numpy as np

from densedet.errors import InputError
from densedet.formats.csv_writing import as_text, csv_file
from densedet.formats.retail.catalog import FACTS, SHEET, Catalog, file_name
from densedet.jobs.catalog.facings import Photos, spread
from densedet.jobs.catalog.sorting import CANDIDATES, Sorted
from densedet.media.images import decode, encode_jpeg
from densedet.media.pixels import within
from densedet.recognition.clustering import representatives
from densedet.recognition.embedder import vectors_of
from densedet.settings import Settings
from densedet.storage.documents import read_document, write_document
from densedet.storage.location import Location
from densedet.threads import in_threads

_LONG_SIDE = 320
"""Of a reference's file: enough for a person to read the pack."""
_UNFINISHED = ".densedet-unfinished.json"


class _Begun(Settings):
    format_version: int = 1
    files: tuple[str, ...]


def require_new(out: Location, images: Location) -> None:
    """The names in a catalogue are the user's work, so none is written over. An interrupted one is begun again."""
    if (out / _UNFINISHED).is_file():
        for name in read_document(_Begun, out / _UNFINISHED).files:
            (out / name).remove()
        out.remove_unfinished(recursive=True)
        (out / _UNFINISHED).remove()
        out.remove_empty_folders()
    if out.is_file() or any(name != ".DS_Store" for name in out.names()):
        raise InputError(f"{out} already holds something. Choose a new --out, and copy across the folders you want.")
    if out.path_below(images) is not None:
        raise InputError(f"{out} lies among the photos, where an audit would count its pictures. Choose another --out.")


def _begin(out: Location, files: Iterable[str]) -> None:
    write_document(out / _UNFINISHED, _Begun(files=(*files, SHEET)))


def finish(out: Location) -> None:
    """From now on the catalogue is the user's."""
    (out / _UNFINISHED).remove()


def write_references(photos: Photos, made: Sorted, out: Location, most: int) -> None:
    """A file's name starts with its rank and is unique, so that folders can be poured together."""
    facings, by_photo = made.facings, defaultdict(list)
    for number, (name, members) in enumerate(made.members.items(), 1):
        candidates = np.array(spread(members.tolist(), max(CANDIDATES, most)))
        for rank, at in enumerate(candidates[representatives(vectors_of(facings.embeddings[candidates]), most)], 1):
            by_photo[int(facings.photos[at])].append((f"{file_name(name)}/{rank:02}-{number:03}.jpg", at))

    def write(place: int, data: bytes) -> None:
        picture, (files, own) = decode(data), zip(*by_photo[place], strict=True)
        for file, box in zip(files, within(picture.size, facings.boxes[list(own)]).tolist(), strict=True):
            crop = picture.crop(box)
            crop.thumbnail((_LONG_SIDE, _LONG_SIDE))
            (out / file).publish(encode_jpeg(crop, 95))

    _begin(out, (file for own in by_photo.values() for file, _ in own))
    list(photos.map(write, sorted(by_photo), "Writing references"))


def write_sheet(out: Location, products: Iterable[str]) -> None:
    """With the facts' columns left for the user to fill."""
    text = io.StringIO()
    rows = [("product", *FACTS), *((as_text(name), *[""] * len(FACTS)) for name in sorted(products))]
    csv.writer(text, lineterminator="\n").writerows(rows)
    with csv_file(out / SHEET) as file:
        file.write(text.getvalue().encode())


def copy_catalog(catalog: Catalog, out: Location) -> None:
    files = [*catalog.stamps, *filter(None, [catalog.sheet])]
    _begin(out, (path_in(catalog.folder, file) for file in files))
    list(in_threads(lambda file: (out / path_in(catalog.folder, file)).publish(file.read_bytes()), files))
    if not catalog.sheet:
        write_sheet(out, catalog.products)


def path_in(folder: Location, file: Location) -> str:
    return file.uri.removeprefix((folder / "").uri)
