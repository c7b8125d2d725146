"""An audit's videos, as the frames that stand for them. The run keeps those, so each video is decoded once."""

import datetime
import hashlib
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import pyarrow as pa

from densedet.boxes import Size
from densedet.errors import InputError, PhotoError
from densedet.formats.dates import time_in_name
from densedet.media.images import encode_jpeg
from densedet.media.one_thread import one_opencv_thread
from densedet.multiview.keyframes import KEYFRAMES, keyframes
from densedet.pipeline.sources import Entry, FolderSource, Reader, RunReader, Source, photo_tables
from densedet.progress import say, track
from densedet.settings import Settings
from densedet.storage.containers import Address
from densedet.storage.documents import read_document, write_document
from densedet.storage.folders import STORE, content_key, is_video, size_of
from densedet.storage.location import Location, cause_of
from densedet.storage.photos import Photo
from densedet.threads import map_on_cores

FOLDER, _INDEX = f"{STORE}/videos", "frames.json"
_VERSION, _QUALITY, _AT_ONCE = 1, 92, 4


class Film(Settings):
    """What was taken from a video."""

    format_version: int = 2
    frames: dict[str, float]
    """By content key, each one's seconds from the start."""
    taken: datetime.datetime | None
    fault: str | None
    """Why some of it is missing."""


class Filmed(NamedTuple):
    """Where a frame comes from."""

    seconds: float
    film: Film


class FilmedSource(Source):
    """A folder's photos, with each video's frames in its place. A video that cannot be read stays, as a failed file."""

    def __init__(self, source: FolderSource, run: Location) -> None:
        self.location, self.skipped, self.shards = source.location, source.skipped, source.shards
        self._source, self._folder = source, run.absolute() / FOLDER
        self._reader, self.entries = RunReader(self._folder), []
        self.filmed: dict[str, Filmed] = {}
        """By the frames' ids."""
        videos = [entry for entry in source.entries if is_video(entry.id) and not entry.error]
        films = map_on_cores(self._film, videos, min(len(videos), _AT_ONCE))
        films = track(films, "Choosing frames", len(videos)) if videos else iter(())
        found = {video.id: film for video, film in zip(videos, films, strict=True)}
        for entry in source.entries:
            self.entries += self._frames(entry, film) if (film := found.get(entry.id)) else [entry]
        self.photos = len(self.entries)
        if not any(entry.id.endswith("/") for entry in self.entries):
            for name in set(self._folder.names()).difference(map(_key, videos)):
                (self._folder / name).remove_all()

    def reader(self, entry: Entry) -> Reader:
        return self._reader if entry.address else self._source.reader(entry)

    def tables(self) -> Iterator[pa.Table]:
        return photo_tables([Photo(entry.id, Size(0, 0)) for entry in self.entries])

    def _frames(self, video: Entry, film: Film) -> Iterator[Entry]:
        if film.fault:
            say(f"Warning: {video.id}: {film.fault}. What it holds is counted.")
        for content, seconds in film.frames.items():
            self.filmed[name := f"{video.id}#t={seconds:.2f}"] = Filmed(seconds, film)
            address = Address(self._folder / _key(video) / f"{content}.jpg")
            yield replace(
                video, id=name, size=size_of(content), stamp=content, content=content, address=address, video=video.id
            )

    def _film(self, video: Entry) -> Film | None:
        """None if it has failed, which `video` then says."""
        folder = self._folder / _key(video)
        with suppress(InputError, OSError):
            film = read_document(Film, folder / _INDEX)
            if all(content_key((folder / f"{key}.jpg").read_bytes()) == key for key in film.frames):
                return film
        try:
            write_document(folder / _INDEX, film := _chosen(self.location / video.id, folder))
        except PhotoError as error:
            video.error = str(error)
            return None
        return film


def _key(video: Entry) -> str:
    return hashlib.sha256(repr((video.stamp, _VERSION, KEYFRAMES)).encode()).hexdigest()[:32]


@one_opencv_thread
def _chosen(file: Location, folder: Location) -> Film:
    """Writes the frames into the folder."""
    from densedet.media.videos import opened_video  # FFmpeg is slow to load

    try:
        stream = file.open()
    except OSError as error:
        raise PhotoError(cause_of(error)) from None
    frames = {}
    with stream, opened_video(stream) as video:
        for sample in keyframes(video.samples()):
            frames[content := content_key(jpeg := encode_jpeg(sample.picture(), _QUALITY))] = sample.seconds
            (folder / f"{content}.jpg").publish(jpeg)
        # A camera names its files by the local date, which may not be that in UTC.
        is_named = bool(time_in_name(file.name))
        taken = video.time_taken(local=True) or (None if is_named else video.time_taken(local=False))
        return Film(frames=frames, taken=taken, fault=video.fault)
