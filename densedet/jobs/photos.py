"""Opening a job's photos, in whatever layout they are, together with their labels."""

from dataclasses import replace

from densedet.boxes import Size
from densedet.errors import InputError
from densedet.formats.labels.datasets.opening import Opening, one_split
from densedet.formats.labels.datasets.photos import DatasetPhotos
from densedet.formats.labels.labelling import label_photos
from densedet.formats.metadata import read_metadata
from densedet.options.audits import AuditJob
from densedet.options.files import LabelledPhotos, Locating
from densedet.pipeline.dataset_source import DatasetSource, tar_listings
from densedet.pipeline.sources import FolderSource, SetSource, Source
from densedet.storage.folders import Listing, is_photo
from densedet.storage.location import Location
from densedet.storage.photos import Photo
from densedet.storage.sets import PhotoSet, is_set


def open_source(images: Location, job: Locating) -> Source:
    """Without labels. An audit's catalogue may lie among its photos, and is left out."""
    opening, left_out = Opening(job.split, job.image_column), None
    if isinstance(job, AuditJob):
        depth = (job.pattern or "").replace("\\", "/").rstrip("/").count("/")
        opening = replace(opening, encoding=job.encoding, depth=depth, videos=True, known_tars=tar_listings(job.out))
        left_out = job.catalog
    source = _opened(images, opening, None, left_out)
    if not isinstance(source, DatasetSource) and (job.split or job.image_column):
        raise InputError(f"{images} has no splits or columns. Leave out --split and --image-column.")
    return source


def labelled_source(images: Location, job: LabelledPhotos, run: Location | None = None) -> Source:
    """A set as it is, or other photos with the job's labels and metadata. `run` may remember what was listed."""
    opening = Opening.of(job, one_split)
    source = _opened(images, replace(opening, known_tars=tar_listings(run)) if run else opening, job)
    if isinstance(source, DatasetSource):
        if not (run and run.exists()):
            source.try_labels()
    elif isinstance(source, FolderSource):
        _label(source, job)
    elif given := [name for name in LabelledPhotos.model_fields if getattr(job, name)]:
        option = f"--{given[0].replace('_', '-')}"
        raise InputError(f"{images} is a set, whose photos and labels are fixed. Give {option} to `pack`.")
    return source


def _opened(images: Location, opening: Opening, job: LabelledPhotos | None, left_out: Location | None = None) -> Source:
    if is_set(images):
        return SetSource(PhotoSet.open(images))
    if isinstance(found := opening.open(images, left_out), Listing):
        return FolderSource(images, found)
    return DatasetSource(DatasetPhotos(found, job), opening.tar_listings)


def _label(source: FolderSource, job: LabelledPhotos) -> None:
    photos, classes = [Photo(name, Size(0, 0)) for name in source.files], None
    if job.labels:
        paths = [file.path for file in source.files.values() if is_photo(file.path)]
        labelled = label_photos(source.location, paths, job)
        photos, classes, source.understood = labelled.photos, labelled.classes, labelled.understood
    metadata = read_metadata(job.metadata, list(source.files), job.encoding)
    source.keep([replace(photo, metadata=metadata.facts.get(photo.id, {})) for photo in photos], classes)
    source.understood |= metadata.understood
