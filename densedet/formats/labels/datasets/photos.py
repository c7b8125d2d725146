"""The photos that a job takes of a data set, with their labels and metadata."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from densedet.errors import InputError, PhotoError, some_of
from densedet.formats.labels.box_file import BoxFile
from densedet.formats.labels.datasets.boxes import boxes_of
from densedet.formats.labels.datasets.dataset import Dataset
from densedet.formats.labels.labelling import Labelling
from densedet.formats.labels.readers.splits import NoSplitsError
from densedet.formats.labels.reading import checked_labels, label_source, read_labels
from densedet.formats.metadata import read_metadata
from densedet.formats.parse_report import FileRead, ParseReport
from densedet.media.images import Header, read_header
from densedet.options.files import LabelledPhotos
from densedet.storage.containers import Address, PhotoReader
from densedet.storage.folders import photo_id
from densedet.storage.location import File, Location
from densedet.storage.photos import Photo
from densedet.threads import in_threads


@dataclass(frozen=True, slots=True)
class Listed:
    """What is known of a photo before its bytes are read."""

    id: str
    address: Address
    file: File
    """Its own, or the container that it is in."""
    metadata: Mapping[str, str] = field(default_factory=dict)


class DatasetPhotos:
    def __init__(self, dataset: Dataset, options: LabelledPhotos | None) -> None:
        """Without `options`, no labels are read. With them, only the labelled photos are taken, if any are."""
        self.dataset, self._options = dataset, options or LabelledPhotos()
        listed, labels = _listed(dataset), None
        if options and options.labels:
            labels = _given_labels(options.labels, options, dataset)
        elif options and (own := boxes_of(dataset, source := label_source(dataset.location, options))):
            labels = checked_labels(own, source, options)
        if labels and self._options.only_present:
            listed = [each for each in listed if not each.file.error]
        if dataset.faults:  # they hide photos that the labels may name
            self._options = self._options.model_copy(update={"only_present": True})
        ids = [each.id for each in listed]
        self.labelling = Labelling(labels, dataset.location, ids, self._options)
        facts = read_metadata(self._options.metadata, ids, self._options.encoding)
        by_id = {each.id: each for each in listed}
        self.listed = [
            replace(by_id[name], metadata={**by_id[name].metadata, **facts.facts.get(name, {})})
            for name in self.labelling.names
        ]
        """By id, as a folder's are."""
        self.understood = (
            _described(dataset, listed, labelled=bool(labels) or not options)
            | self.labelling.understood
            | facts.understood
        )

    def headers(self, some: Iterable[Listed]) -> dict[str, Header | str]:
        """Of these photos, by id, from their bytes. Where there is none, why."""

        def header_of(data: bytes | PhotoError) -> Header | str:
            try:
                return str(data) if isinstance(data, PhotoError) else read_header(data)
            except PhotoError as error:
                return str(error)

        ordered = sorted(some, key=lambda each: each.address.order())
        with PhotoReader() as reader:
            headers = map(header_of, reader.read_all([each.address for each in ordered]))
            return dict(zip((each.id for each in ordered), headers, strict=True))

    def labelled(self, headers: Mapping[str, Header | str]) -> tuple[list[Photo], ParseReport]:
        """The photos that `headers` has, with their labels on them, and what that showed."""
        photos, understood = self.labelling.placed(headers)
        metadata = {each.id: each.metadata for each in self.listed}
        return [replace(photo, metadata=dict(metadata[photo.id])) for photo in photos], understood


def _given_labels(place: Location, options: LabelledPhotos, dataset: Dataset) -> BoxFile:
    """`--split` may be meant for the labels, for the data set, or for both."""
    try:
        return read_labels(place, options)
    except NoSplitsError:
        if not dataset.split:
            raise
        return read_labels(place, options.model_copy(update={"split": None}))


def _listed(dataset: Dataset) -> list[Listed]:
    """A folder's photos that its table leaves out are among them."""
    addresses = dataset.addresses
    root = dataset.location.absolute()
    loose = {root.joined(file.path): file for file in dataset.loose}
    if dataset.holds_bytes:
        files: Iterable[File] = (dataset.part_of(row)[0].listed for row in dataset.rows.tolist())
    else:
        files = in_threads(lambda address: loose.get(address.file) or address.file.described(), addresses)
    listed = list(map(Listed, dataset.ids, addresses, files, dataset.metadata()))
    if not dataset.holds_bytes and all(each.file.error for each in listed):
        raise InputError(
            f"{dataset.location} names photos that are not there, such as {addresses[0].file}. Check its paths."
        )
    named = {address.file for address in addresses}
    others = ((place, file, *photo_id(file.path)) for place, file in loose.items() if place not in named)
    listed += (
        Listed(name, Address(place), file._replace(error=file.error or fault)) for place, file, name, fault in others
    )
    return sorted(listed, key=lambda each: each.id)


def _described(dataset: Dataset, listed: Sequence[Listed], *, labelled: bool) -> ParseReport:
    """Unless it is `labelled`, or need not be, with the columns that may hold boxes under other names."""
    columns = {"photo": listed[0].address.column, "name": dataset.name_leaf.name if dataset.name_leaf else ""}
    used = {meaning: column for meaning, column in columns.items() if column}
    used |= {title: title for each in listed for title in each.metadata if title not in used}
    read = FileRead(role="photos", path=str(dataset.location), format=dataset.format, used=used)
    lists = [
        *dataset.parts[0].rows.unread,
        *(leaf.name for leaf in dataset.leaves if leaf.lengths and leaf.given.any()),
    ]
    warning = f"{dataset.location} is taken as unlabelled. If boxes are in {some_of(lists)}, name that field bbox."
    return ParseReport(files=(read,), warnings=(warning,) if lists and not labelled else ())
