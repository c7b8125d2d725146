"""Pack a folder of photos, with or without labels, into a set."""

import hashlib
import math
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace

from densedet.errors import InputError, PhotoError
from densedet.formats.labels.datasets.files import tables_among
from densedet.formats.labels.health import Health, examine
from densedet.formats.labels.labelling import label_photos
from densedet.formats.metadata import read_metadata
from densedet.formats.parse_report import ParseReport
from densedet.media.images import without_rotation
from densedet.options.base import Outcome
from densedet.options.files import PackJob
from densedet.progress import track
from densedet.settings import Settings
from densedet.storage.documents import claim, write_document
from densedet.storage.folders import PACK_SPEC, list_files, read_file, require_listed, require_photos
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
from densedet.storage.shards import ROW_GROUP, Sample
from densedet.threads import THREADS, in_pool

_MEMORY_BYTES = 600 << 20
"""What the threads that write shards may take together."""
_COPIES, _SPOOL_BYTES = 3, 64 << 20
"""Such a thread holds about this many copies of a row group on its way to Parquet, and the start of its shard."""


class Packed(Outcome):
    out: Location
    photos: int
    shards: int
    boxes: int | None
    classes: tuple[str, ...]
    not_named_by_labels: int
    unreadable: dict[str, str]
    skipped: list[str]
    """Files in no format of photo, such as videos."""
    health: Health
    understood: ParseReport


class PackSpec(Settings):
    """What a set was packed from: the same spec gives the same shards."""

    format_version: int = 1
    photos: int
    shard_size: int
    classes: tuple[str, ...]
    contents: str
    """A hash of every photo's name, bytes, metadata and boxes."""


def pack(job: PackJob, *, generated: bool = False) -> Packed:
    """Check every photo against its labels first, so that bad input writes nothing."""
    if not (listing := list_files(job.images)).photos and tables_among(job.images, listing):
        raise InputError(f"{job.images} needs no packing. Give it to `eval`, `audit` or `train` as it is.")
    require_photos(job.images, listing)
    require_listed(job.images, listing.unlisted)
    sizes = {file.path: file.size for file in listing.photos}
    labelled = label_photos(job.images, list(sizes), job)
    metadata = read_metadata(job.metadata, list(sizes), job.encoding)
    understood = labelled.understood | metadata.understood
    understood.warn()

    photos = [replace(photo, metadata=metadata.facts.get(photo.id, {})) for photo in labelled.photos]
    size = job.shard_size or default_shard_size(len(photos))
    threads = _threads(sizes[photo.id] for photo in photos if not photo.error)
    with ThreadPoolExecutor(threads) as pool:
        hashing = in_pool(pool, lambda photo: _hashed(job, photo), photos, 2 * threads)
        hashed = list(track(hashing, "Reading photos", len(photos)))
        photos, hashes = [photo for photo, _ in hashed], [sha256 for _, sha256 in hashed]
        spec = PackSpec(photos=len(photos), shard_size=size, classes=labelled.classes, contents=_contents(hashed))
        claim(job.out, PACK_SPEC, spec)
        earlier = _earlier_shards(job.out)
        polygons = any(photo.targets and photo.targets.extremes is not None for photo in photos)

        def shard(index: int) -> Shard:
            if index < len(earlier) and is_intact(job.out, earlier[index]):
                return earlier[index]
            samples = (_sample(job, *each) for each in hashed[index * size : (index + 1) * size])
            return write_shard(job.out, index, samples, polygons=polygons)

        count = math.ceil(len(photos) / size)
        shards = tuple(track(in_pool(pool, shard, range(count), 2 * threads), "Writing shards", count))

    manifest = Manifest(
        classes=labelled.classes,
        labelled=job.labels is not None,
        generated=generated,
        pixels_sha256=hash_names(hashes),
        shards=shards,
    )
    write_document(job.out / MANIFEST, manifest)
    return Packed(
        out=job.out,
        photos=manifest.photos,
        shards=len(shards),
        boxes=sum(shard.boxes for shard in shards) if job.labels else None,
        classes=labelled.classes,
        not_named_by_labels=labelled.not_named,
        unreadable={name: cause for shard in shards for name, cause in shard.unreadable.items()},
        skipped=listing.skipped,
        health=examine(photos, hashes),
        understood=understood,
    )


def _threads(file_sizes: Iterable[int]) -> int:
    """Fewer where the files are large."""
    each = _SPOOL_BYTES + _COPIES * ROW_GROUP * max(file_sizes, default=0)
    return min(max(_MEMORY_BYTES // each, 1), THREADS)


def _read(job: PackJob, photo: Photo) -> bytes:
    data = read_file(job.images / photo.id)
    return without_rotation(data) if job.ignore_exif_rotation else data


def _hashed(job: PackJob, photo: Photo) -> tuple[Photo, str]:
    """With the SHA-256 of the bytes that the set will hold, or with the reason why it holds none."""
    try:
        return photo, "" if photo.error else hashlib.sha256(_read(job, photo)).hexdigest()
    except PhotoError as error:
        return replace(photo, error=str(error)), ""


def _contents(hashed: list[tuple[Photo, str]]) -> str:
    digest = hashlib.sha256()
    for photo, sha256 in hashed:
        digest.update(sha256.encode() + photo.digest())
    return digest.hexdigest()


def _earlier_shards(folder: Location) -> tuple[Shard, ...]:
    """None are known where the manifest is missing or damaged. It is then made again."""
    with suppress(InputError):
        return PhotoSet.open(folder).manifest.shards
    return ()


def _sample(job: PackJob, photo: Photo, sha256: str) -> Sample:
    if photo.error:
        return Sample(photo, b"")
    data = _read(job, photo)
    if hashlib.sha256(data).hexdigest() != sha256:
        raise InputError(f"{job.images / photo.id} changed while it was being packed. Pack again, into a new --out.")
    return Sample(photo, data)
