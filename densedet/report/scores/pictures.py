"""The previews of an evaluation's photos: from where the run read them, or where `score` was told they are."""

import hashlib
import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import NamedTuple

from densedet.boxes import Size
from densedet.errors import InputError, PhotoError, some_of
from densedet.formats.names import PhotoIndex
from densedet.media.images import read_header, without_rotation
from densedet.pipeline import previews
from densedet.pipeline.reducing import Finished
from densedet.pipeline.results import PhotoResult
from densedet.progress import track
from densedet.report.sound_pictures import keep_sound
from densedet.storage.folders import list_photos, read_file
from densedet.storage.headers import header_of
from densedet.storage.location import File, Location
from densedet.threads import in_threads, map_on_cores

_BEYOND = 1.05
"""Boxes that reach so far past a photo's edge were drawn on a larger one."""


class Shown(NamedTuple):
    """A photo as a report shows it."""

    size: Size
    frame: Size
    """What its boxes are measured in: 1 x 1 where they are shares of the photo."""
    name: str | None = None
    """Of its preview. None where the photo is not at hand, or its boxes cannot be laid on it."""
    read: Callable[[], bytes] = bytes
    misfit: str | None = None
    """How its size differs from the one that its boxes are meant for."""


class PhotoFolder:
    def __init__(self, folder: Location) -> None:
        self._folder, self._files = folder, list_photos(folder).photos
        self._index = PhotoIndex([(file.path,) for file in self._files])

    def require_any(self, names: Sequence[str]) -> None:
        if not any(map(self._index.fitting, names)):
            raise InputError(f"{self._folder} holds none of the labelled photos ({some_of(names)}). Check --images.")

    def shown(self, name: str, declared: Size, reach: Size) -> Shown | None:
        """`declared` is the labels' size, if they give one, and `reach` is how far the boxes go."""
        if len(places := self._index.fitting(name)) != 1:
            return None
        file = self._files[places[0]]
        try:
            header = header_of(self._folder / file.path)
        except PhotoError:
            return None
        is_unrotated = declared == header.stored != header.upright  # the labels were drawn before the rotation
        size = declared if is_unrotated else header.upright
        frame = declared if all(declared) else Size(1, 1) if max(reach) <= 2 else size
        actual = f"{name} is {size.width} x {size.height} px"
        if not all(declared) and (reach.width > _BEYOND * size.width or reach.height > _BEYOND * size.height):
            return Shown(reach, reach, misfit=f"{actual}, but has boxes up to {reach.width} x {reach.height}")
        misfit = f"{actual}, not {frame.width} x {frame.height}" if all(declared) and declared != size else None
        if misfit and not math.isclose(size.width * frame.height, size.height * frame.width, rel_tol=0.02):
            return Shown(frame, frame, misfit=misfit)
        return Shown(size, frame, _name(file, is_unrotated), lambda: self._read(file, is_unrotated), misfit)

    def _read(self, file: File, is_unrotated: bool) -> bytes:
        data = read_file(self._folder / file.path)
        return without_rotation(data) if is_unrotated else data


class Pictures:
    def __init__(self, finished: Finished, page_folder: Location, *, is_night: bool) -> None:
        """The nights of a benchmark share one folder of previews, since they are of the same photos."""
        self._run, self._given, self._is_shared = finished.run, None, is_night
        self._folder = (page_folder.absolute().parent if is_night else page_folder) / previews.FOLDER
        self.address = f"{'../' * is_night}{previews.FOLDER}"
        """Of the folder, from the page."""
        if finished.summary.photo_folder:
            with suppress(InputError, OSError):  # it has moved since
                self._given = PhotoFolder(finished.summary.photo_folder)

    def shown(self, photos: Sequence[tuple[PhotoResult, Size]]) -> list[Shown]:
        """Of each photo's inputs, and how far its boxes reach."""
        return list((in_threads if self._given else map)(lambda each: self._shown(*each), photos))

    def update(self, wanted: Sequence[Shown]) -> set[str]:
        """Make the previews that are missing or damaged, and remove all others. Returns the names that there are."""
        by_name = {each.name: each for each in wanted if each.name}
        kept = {*by_name, *self._folder.names()} if self._is_shared else by_name
        sound = keep_sound(self._folder, kept)
        if missing := [each for name, each in by_name.items() if name not in sound]:
            list(track(map_on_cores(self._make, missing, len(missing)), "Making pictures", len(missing)))
            sound = keep_sound(self._folder, kept)
        return sound

    def jpeg(self, name: str) -> bytes:
        return (self._folder / name).read_bytes()

    def _shown(self, result: PhotoResult, reach: Size) -> Shown:
        run, row = self._run, result.row
        size = Size(row["width"], row["height"])
        frame = size if all(size) else reach
        if run.spec.kind == "score":
            return (self._given and self._given.shown(row["id"], size, reach)) or Shown(frame, frame)
        # A converted run has no content keys, and its photos never change.
        content = row["content"] if run.attempt.stages else f"{result.position:0{previews.NAME_DIGITS}}"
        name = previews.preview_name(content, run.attempt.ignore_exif_rotation)
        return Shown(frame, frame, name, lambda: run.read_photo(result))

    def _make(self, shown: Shown) -> None:
        own, target = self._run.folder / previews.FOLDER / str(shown.name), self._folder / str(shown.name)
        with suppress(PhotoError):  # the page then draws its boxes on a blank
            if own.is_file():
                target.publish(own.read_bytes(), synced=False)
            else:
                target.publish(previews.preview_of(data := shown.read(), read_header(data).upright), synced=False)


def _name(file: File, is_unrotated: bool) -> str:
    key = hashlib.sha256(f"{file.path} {file.stamp}".encode(errors="replace")).hexdigest()
    return previews.preview_name(key, is_unrotated)
