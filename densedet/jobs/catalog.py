"""Make a catalogue from labelled boxes, from groups of like facings or from pack shots, and check it."""

import csv
import io
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Literal, NamedTuple, TypeVar

import numpy as np

from densedet.boxes import Floats, Ints, beyond
from densedet.errors import InputError, PhotoError, some_of
from densedet.formats.catalog import FACTS, GROUP, SHEET, Catalog, file_name, name_key, read_catalog
from densedet.formats.csv_writing import as_text, csv_file
from densedet.formats.pack_shots import cut_out
from densedet.formats.understood import Understood
from densedet.inference.devices import pick_device
from densedet.inference.embedder import DIMENSIONS, Embedder, Vectors, within
from densedet.inference.grouping import doubts, group, representatives
from densedet.inference.loading import open_model
from densedet.inference.naming import Gallery
from densedet.inference.references import load_references
from densedet.jobs.photos import labelled_source
from densedet.options.base import Outcome
from densedet.options.catalogs import CatalogJob
from densedet.pipeline.sources import FolderSource, Source
from densedet.progress import track
from densedet.settings import Settings
from densedet.storage.images import decode, encode_jpeg, read_header, without_rotation
from densedet.storage.location import Location
from densedet.storage.photos import Photo
from densedet.storage.shards import rows_of
from densedet.threads import in_threads, map_on_cores

Result = TypeVar("Result")

_CANDIDATES = 300
"""Of each product, the most facings among which its references are chosen."""
_MAX_FACINGS = 30_000
"""That are grouped. The time grows with their square."""
_LONG_SIDE = 320
"""Of a reference's file: enough for a person to read the pack."""
_SAMPLED = 7


class Suspect(Settings):
    picture: str
    """A file of the catalogue, or a labelled box that was left out of it."""
    product: str
    looks_like: str


class Twins(Settings):
    products: tuple[str, str]
    similarity: float


class Catalogued(Outcome):
    out: Location
    made_from: Literal["labels", "groups", "pack shots"] | None = None
    """None for a catalogue that was only checked."""
    products: int
    references: int
    facings: dict[str, int] = {}  # noqa: RUF012
    """How many of each product the photos show, most first."""
    ungrouped: int = 0
    """Facings that are like too few others to get a folder."""
    mislabelled: list[Suspect]
    indistinguishable: list[Twins]
    failures: dict[str, str] = {}  # noqa: RUF012
    understood: Understood = Understood()


class Facings(NamedTuple):
    """A row for each."""

    photos: Ints
    """Places in the source."""
    boxes: Floats
    vectors: Vectors


def catalog(job: CatalogJob) -> Catalogued:
    if job.out is None:
        if job.labels:
            raise InputError("--labels needs --out, the folder for the new catalogue.")
        return _checked(read_catalog(job.images, job.encoding))
    _require_new(job.out, job.images)
    source, understood = labelled_source(job.images, job)
    understood.warn()
    photos = _Photos(source, job.ignore_exif_rotation)
    if not source.labelled and isinstance(source, FolderSource) and photos.are_pack_shots():
        return _copied(read_catalog(job.images, job.encoding), job)

    boxes, labels = _labelled_boxes(source) if source.labelled else ({}, np.empty(0, np.int64))
    named = len(set(labels.tolist())) > 1 or (len(labels) and source.classes[labels[0]].casefold() not in _NO_NAMES)
    made = _by_label(photos, boxes, labels) if named else _by_likeness(photos, boxes, job)
    if not made.members:
        others = f" {some_of([f'{name}: {cause}' for name, cause in photos.failures.items()])}." * bool(photos.failures)
        advice = "Check the labels" if named else "Give more photos, or --min-facings 1"
        raise InputError(f"{job.images} shows no product to make a catalogue of.{others} {advice}.")
    _write_references(photos, made, job.out, job.references)
    if named:
        _write_sheet(job.out, made.members)
    checked = _checked(read_catalog(job.out))
    return checked.model_copy(
        update={
            "made_from": "labels" if named else "groups",
            "facings": made.counts,
            "ungrouped": 0 if named else len(made.facings.boxes) - sum(made.counts.values()),
            "mislabelled": made.mislabelled + checked.mislabelled if named else [],
            "failures": photos.failures,
            "understood": understood,
        }
    )


_NO_NAMES = ("object", "objects", "product", "products", "item", "sku", "0", "1")


class _Made(NamedTuple):
    facings: Facings
    members: dict[str, Ints]
    """For each product, the facings that may become its references."""
    counts: dict[str, int]
    mislabelled: list[Suspect]


class _Photos:
    """A source's photos. One that cannot be read is noted and left out."""

    def __init__(self, source: Source, unrotated: bool) -> None:
        self.source, self._unrotated = source, unrotated
        self.failures = {entry.id: entry.error for entry in source.entries if entry.error}

    def map(
        self, function: Callable[[int, bytes], Result], places: Sequence[int], title: str
    ) -> Iterator[tuple[int, Result]]:
        def one(place: int) -> tuple[int, Result] | None:
            try:
                return place, function(place, self._read(place))
            except PhotoError as error:
                self.failures[self.source.entries[place].id] = str(error)
                return None

        return filter(None, track(map_on_cores(one, places, len(places)), title, len(places)))

    def embedded(self, places: Sequence[int], boxes_in: Callable[[int, bytes], Floats]) -> Facings:
        embedder = Embedder()

        def embed(place: int, data: bytes) -> Facings:
            boxes = boxes_in(place, data)
            return Facings(np.full(len(boxes), place), boxes, embedder.in_photo(data, read_header(data).upright, boxes))

        none = Facings(np.empty(0, np.int64), np.empty((0, 4)), np.empty((0, DIMENSIONS), np.float32))
        each = [facings for _, facings in self.map(embed, places, "Looking at facings")]
        return Facings(*map(np.concatenate, zip(none, *each, strict=True)))

    def are_pack_shots(self) -> bool:
        """Whether most of a few have a white or transparent ground."""
        verdicts = []
        for place in _spread(range(self.source.photos), _SAMPLED):
            with suppress(PhotoError):
                verdicts.append(cut_out(self._read(place)).outline is not None)
        return 2 * sum(verdicts) > len(verdicts)

    def _read(self, place: int) -> bytes:
        entry = self.source.entries[place]
        if entry.error:
            raise PhotoError(entry.error)
        reader = self.source.reader(entry)
        read = next(reader.read_rows([entry])) if reader.is_shard else reader.read_file(entry)
        if read.error:
            raise PhotoError(read.error)
        return without_rotation(read.data) if self._unrotated else read.data


def _require_new(out: Location, images: Location) -> None:
    """The names in a catalogue are the user's work, so none is ever written over."""
    if out.is_file() or any(name != ".DS_Store" for name in out.names()):
        raise InputError(f"{out} already holds something. Choose a new --out, and copy across the folders you want.")
    if f"{out.absolute().joined('.')}/".startswith(f"{images.absolute().joined('.')}/"):
        raise InputError(f"{out} lies among the photos, where an audit would count its pictures. Choose another --out.")


def _labelled_boxes(source: Source) -> tuple[dict[int, Floats], Ints]:
    """The boxes by photo, and the classes of them all. A crowd is no facing."""
    boxes, labels = {}, [np.empty(0, np.int64)]
    for place, photo in enumerate(Photo.from_row(row) for table in source.tables() for row in rows_of(table)):
        if (targets := photo.targets) and not photo.error:
            kept = ~targets.crowd & ~beyond(targets.boxes, photo.size)
            boxes[place] = targets.boxes[kept]
            labels.append(targets.labels[kept])
    return boxes, np.concatenate(labels)


def _by_label(photos: _Photos, boxes: dict[int, Floats], labels: Ints) -> _Made:
    places = np.repeat(list(boxes), [len(each) for each in boxes.values()])
    corners, counts = np.concatenate(list(boxes.values())), np.bincount(labels)
    by_class = np.split(np.argsort(labels, kind="stable"), np.cumsum(counts))
    taken = np.sort([at for own in by_class for at in _spread(own.tolist(), _CANDIDATES)])
    wanted, firsts = np.unique(places[taken], return_index=True)
    own_boxes = dict(zip(wanted.tolist(), np.split(corners[taken], firsts[1:]), strict=True))
    facings = photos.embedded(list(own_boxes), lambda place, _: own_boxes[place])
    labels = labels[taken[np.isin(places[taken], facings.photos)]]

    classes = sorted(set(labels.tolist()), key=lambda label: -counts[label])
    names = [photos.source.classes[label] for label in classes]
    _require_distinct(names)
    members = [np.flatnonzero(labels == label) for label in classes]
    if not members:
        return _Made(facings, {}, {}, [])
    order = np.concatenate(members)
    odd = doubts(Gallery(names, [len(each) for each in members], facings.vectors[order])).mislabelled
    mislabelled = [
        Suspect(
            picture=f"{photos.source.entries[facings.photos[at]].id} at {facings.boxes[at].astype(int).tolist()}",
            product=photos.source.classes[labels[at]],
            looks_like=names[other],
        )
        for at, other in zip(order[list(odd)], odd.values(), strict=True)
    ]
    sound = [np.setdiff1d(each, order[list(odd)]) for each in members]
    kept = {name: rest if len(rest) else each for name, each, rest in zip(names, members, sound, strict=True)}
    return _Made(facings, kept, dict(zip(names, counts[classes].tolist(), strict=True)), mislabelled)


def _require_distinct(names: Iterable[str]) -> None:
    seen: dict[str, str] = {}
    for name in names:
        if (other := seen.setdefault(name_key(name), name)) != name:
            raise InputError(f"The classes '{other}' and '{name}' would share a folder. Use --rename-classes.")


def _by_likeness(photos: _Photos, boxes: dict[int, Floats], job: CatalogJob) -> _Made:
    """Labels without product names still say where the facings are."""
    if photos.source.labelled:
        facings = photos.embedded(_spread(list(boxes), job.max_photos), lambda place, _: boxes[place])
    else:
        model = open_model(job.model)
        threshold = model.count_threshold() if job.count_threshold is None else job.count_threshold
        predictor = model.predictor(model.runtime(pick_device(job.device)), threads=1)
        facings = photos.embedded(
            _spread(range(photos.source.photos), job.max_photos),
            lambda _, data: predictor.detect(data, model.default_merger).counted(threshold).boxes,
        )
    taken = _spread(range(len(facings.boxes)), _MAX_FACINGS)
    facings = Facings(*(column[taken] for column in facings))
    groups = [each for each in group(facings.vectors) if len(each) >= job.min_facings]
    digits = max(len(str(len(groups))), 3)
    members = {f"{GROUP}{number:0{digits}}": each for number, each in enumerate(groups, 1)}
    return _Made(facings, members, {name: len(each) for name, each in members.items()}, [])


def _write_references(photos: _Photos, made: _Made, out: Location, most: int) -> None:
    """A file's name starts with its rank and is unique, so that folders can be poured together."""
    facings, by_photo = made.facings, defaultdict(list)
    for number, (name, members) in enumerate(made.members.items(), 1):
        candidates = np.array(_spread(members.tolist(), max(_CANDIDATES, most)))
        for rank, at in enumerate(candidates[representatives(facings.vectors[candidates], most)], 1):
            by_photo[int(facings.photos[at])].append((out / file_name(name) / f"{rank:02}-{number:03}.jpg", at))

    def write(place: int, data: bytes) -> None:
        picture, (files, own) = decode(data), zip(*by_photo[place], strict=True)
        for file, box in zip(files, within(picture, facings.boxes[list(own)]), strict=True):
            crop = picture.crop(box)
            crop.thumbnail((_LONG_SIDE, _LONG_SIDE))
            file.publish(encode_jpeg(crop, 95))

    list(photos.map(write, sorted(by_photo), "Writing references"))


def _write_sheet(out: Location, products: Iterable[str]) -> None:
    """With the facts' columns left for the user to fill."""
    text = io.StringIO()
    rows = [("product", *FACTS), *((as_text(name), *[""] * len(FACTS)) for name in sorted(products))]
    csv.writer(text, lineterminator="\n").writerows(rows)
    with csv_file(out / SHEET) as file:
        file.write(text.getvalue().encode())


def _copied(pack_shots: Catalog, job: CatalogJob) -> Catalogued:
    """A folder of pack shots is a catalogue already. Every picture is read before any is written."""
    assert job.out is not None
    checked, out, folder = _checked(pack_shots), job.out, pack_shots.folder
    files = [*pack_shots.stamps, *filter(None, [pack_shots.sheet])]
    list(in_threads(lambda file: (out / _below(folder, file)).publish(file.read_bytes()), files))
    if not pack_shots.sheet:
        _write_sheet(out, pack_shots.products)
    return checked.model_copy(update={"out": out, "made_from": "pack shots"})


def _checked(made: Catalog) -> Catalogued:
    gallery = load_references(made).gallery
    pictures = [(name, picture) for name in gallery.names for picture in made.products[name].pictures]
    found = doubts(gallery)
    return Catalogued(
        out=made.folder,
        products=len(gallery.names),
        references=len(pictures),
        mislabelled=[
            Suspect(picture=_below(made.folder, pictures[at][1]), product=pictures[at][0], looks_like=gallery.names[to])
            for at, to in found.mislabelled.items()
        ],
        indistinguishable=[
            Twins(products=(gallery.names[first], gallery.names[second]), similarity=round(similarity, 3))
            for first, second, similarity in found.alike
        ],
    )


def _below(folder: Location, file: Location) -> str:
    return file.uri.removeprefix((folder / "").uri)


def _spread(items: Sequence[int], most: int) -> list[int]:
    """No more than so many, evenly from first to last."""
    return [items[at * len(items) // min(most, len(items))] for at in range(min(most, len(items)))]
