"""Pack a folder of photos, with or without labels, into a set."""

import hashlib
import math
from dataclasses import dataclass

from densedet.boxes import Size
from densedet.errors import InputError, PhotoError, some_of
from densedet.formats.health import Health, examine
from densedet.formats.labelling import frame_of, match_photos, upright_targets
from densedet.formats.labels import Labels, PhotoLabels
from densedet.formats.metadata import read_metadata
from densedet.formats.reading import read_labels
from densedet.options.base import Outcome
from densedet.options.files import PackJob
from densedet.progress import track
from densedet.settings import Settings
from densedet.storage.documents import claim, write_document
from densedet.storage.folders import PhotoIndex, find_photos, legible, read_file
from densedet.storage.images import read_header
from densedet.storage.location import Location
from densedet.storage.photos import Photo
from densedet.storage.sets import (
    MANIFEST,
    Manifest,
    PhotoSet,
    Shard,
    default_shard_size,
    hash_names,
    is_intact,
    write_shard,
)
from densedet.storage.shards import Sample
from densedet.threads import in_threads


class Packed(Outcome):
    out: Location
    photos: int
    shards: int
    boxes: int | None
    classes: tuple[str, ...]
    not_named_by_labels: int
    unreadable: dict[str, str]
    health: Health


class PackSpec(Settings):
    """What a set was packed from: the same spec gives the same shards."""

    format_version: int = 1
    photos: int
    shard_size: int
    classes: tuple[str, ...]
    contents: str
    """A hash of every photo's name, bytes, metadata and boxes."""


@dataclass(frozen=True)
class _Surveyed:
    photo: Photo
    sha256: str
    frame_unknown: bool = False


def pack(job: PackJob, *, generated: bool = False) -> Packed:
    """Check every photo against its labels first, so that bad input writes nothing."""
    ids = list(find_photos(job.images))
    labels = read_labels(job.labels, job.split, polygons=True) if job.labels else None
    entries = _labelled(labels, ids, job.images) if labels else dict.fromkeys(ids)
    classes = labels.classes if labels else ()

    metadata = read_metadata(job.metadata, ids).facts

    surveys = in_threads(lambda name: _survey(job, name, entries[name], metadata.get(name, {})), entries)
    surveyed = list(track(surveys, "Checking photos", len(entries)))
    _require_frames(surveyed)

    size = job.shard_size or default_shard_size(len(surveyed))
    claim(
        job.out,
        "pack.json",
        PackSpec(photos=len(surveyed), shard_size=size, classes=classes, contents=_contents(surveyed)),
    )
    earlier = PhotoSet.open(job.out).manifest.shards if (job.out / MANIFEST).exists() else ()

    polygons = any(each.photo.targets and each.photo.targets.extremes is not None for each in surveyed)

    def shard(index: int) -> Shard:
        if earlier and is_intact(job.out, earlier[index]):
            return earlier[index]
        members = surveyed[index * size : (index + 1) * size]
        return write_shard(job.out, index, (_sample(job.images, member) for member in members), polygons=polygons)

    count = math.ceil(len(surveyed) / size)
    shards = tuple(track(in_threads(shard, range(count)), "Writing shards", count))
    manifest = Manifest(
        classes=classes,
        labelled=labels is not None,
        generated=generated,
        pixels_sha256=hash_names([member.sha256 for member in surveyed]),
        shards=shards,
    )
    write_document(job.out / MANIFEST, manifest)
    return Packed(
        out=job.out,
        photos=manifest.photos,
        shards=len(shards),
        boxes=sum(shard.boxes for shard in shards) if labels else None,
        classes=classes,
        not_named_by_labels=len(ids) - len(entries),
        unreadable={name: cause for shard in shards for name, cause in shard.unreadable.items()},
        health=examine([member.photo for member in surveyed], [member.sha256 for member in surveyed]),
    )


def _labelled(labels: Labels, ids: list[str], folder: Location) -> dict[str, PhotoLabels]:
    entries, missing = match_photos(labels.photos, PhotoIndex(ids))
    if missing:
        names = some_of([entry.name for entry in missing])
        raise InputError(f"{missing[0].origin}: {folder} lacks {names}. Add what is missing, or remove those labels.")
    return entries


def _survey(job: PackJob, name: str, entry: PhotoLabels | None, metadata: dict[str, str]) -> _Surveyed:
    try:
        if fault := legible(name)[1]:
            raise PhotoError(fault)
        data = read_file(job.images / name)
        header = read_header(data)
    except PhotoError as error:
        size = entry.declared if entry and entry.declared else Size(0, 0)
        return _Surveyed(Photo(legible(name)[0], size, entry.targets if entry else None, str(error), metadata), "")
    frame = frame_of(entry, header, job.label_frame) if entry else "upright"
    targets = upright_targets(entry, header, frame) if entry and frame else None
    return _Surveyed(
        Photo(name, header.upright, targets, None, metadata), hashlib.sha256(data).hexdigest(), frame is None
    )


def _require_frames(surveyed: list[_Surveyed]) -> None:
    if unknown := [member.photo.id for member in surveyed if member.frame_unknown]:
        raise InputError(
            f"These photos carry an EXIF rotation, and their labels do not show whether the boxes were drawn before "
            f"or after it: {some_of(unknown)}. Pass --label-frame upright (as a viewer shows them) or stored."
        )


def _contents(surveyed: list[_Surveyed]) -> str:
    digest = hashlib.sha256()
    for member in surveyed:
        digest.update(member.sha256.encode() + member.photo.digest())
    return digest.hexdigest()


def _sample(folder: Location, member: _Surveyed) -> Sample:
    if member.photo.error:
        return Sample(member.photo, b"")
    path = folder / member.photo.id
    data = path.read_bytes()
    if hashlib.sha256(data).hexdigest() != member.sha256:
        raise InputError(f"{path} changed while it was being packed. Pack again, into a new --out.")
    return Sample(member.photo, data)
