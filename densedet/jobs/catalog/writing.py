"""Writing a new catalogue's files."""

from collections.abc import Iterable

import numpy as np

from densedet.errors import InputError
from densedet.formats.retail.catalog import SHEET, Catalog, file_name, sheet_of
from densedet.jobs.catalog.facings import spread
from densedet.jobs.catalog.sorting import CANDIDATES, Sorted
from densedet.progress import track
from densedet.recognition.clustering import representatives
from densedet.recognition.embedder import vectors_of
from densedet.settings import Settings
from densedet.storage.documents import read_document, write_document
from densedet.storage.location import Location
from densedet.threads import in_threads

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


def write_references(made: Sorted, out: Location, most: int) -> dict[str, int]:
    """Returns each file's facing, product by product.

    A file's name starts with its rank and is unique, so that folders can be poured together.
    """
    files: dict[str, int] = {}
    for number, (name, members) in enumerate(made.members.items(), 1):
        candidates = np.array(spread(members.tolist(), max(CANDIDATES, most)))
        chosen = candidates[representatives(vectors_of(made.facings.embeddings[candidates]), most)]
        files |= {f"{file_name(name)}/{rank:02}-{number:03}.jpg": at for rank, at in enumerate(chosen.tolist(), 1)}
    _begin(out, files)
    written = out.fill({file: made.facings.pictures[at] for file, at in files.items()})
    list(track(written, "Writing references", len(files)))
    return files


def write_sheet(out: Location, products: Iterable[str]) -> None:
    (out / SHEET).publish(sheet_of(products))


def copy_catalog(catalog: Catalog, out: Location) -> None:
    files = [*catalog.stamps, *filter(None, [catalog.sheet])]
    _begin(out, (path_in(catalog.folder, file) for file in files))
    list(in_threads(lambda file: (out / path_in(catalog.folder, file)).publish(file.read_bytes()), files))
    if not catalog.sheet:
        write_sheet(out, catalog.products)


def path_in(folder: Location, file: Location) -> str:
    return file.uri.removeprefix((folder / "").uri)
