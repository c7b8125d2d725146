"""The photos behind an evaluation, for its report: where the run read them, or where `score` was told they are."""

from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from densedet.boxes import Size
from densedet.errors import InputError, PhotoError, some_of
from densedet.formats.names import PhotoIndex
from densedet.media.images import read_header, without_rotation
from densedet.pipeline.reducing import Finished
from densedet.pipeline.results import PhotoResult
from densedet.report.scores.kept_pictures import KeptPictures
from densedet.storage.folders import list_photos, read_file
from densedet.storage.location import Location


class Original(NamedTuple):
    data: bytes | None
    """None where the photo is not at hand."""
    size: Size
    """Of its upright pixels."""
    frame: Size
    """What the boxes are measured in: 1 x 1 where they are shares of the photo."""


class PhotoFolder:
    def __init__(self, folder: Location) -> None:
        self._folder, self._paths = folder, [file.path for file in list_photos(folder).photos]
        self._index = PhotoIndex([(path,) for path in self._paths])

    def require_any(self, names: Sequence[str]) -> None:
        if not any(map(self._index.fitting, names)):
            raise InputError(f"{self._folder} holds none of the labelled photos ({some_of(names)}). Check --images.")

    def read(self, name: str) -> bytes:
        if len(places := self._index.fitting(name)) != 1:
            raise PhotoError("no one file has its name")
        return read_file(self._folder / self._paths[places[0]])


class Originals:
    def __init__(self, finished: Finished) -> None:
        self._run, self._folder = finished.run, None
        self.kept = KeptPictures(finished.run)
        if finished.summary.photo_folder:
            with suppress(InputError, OSError):  # it has moved since
                self._folder = PhotoFolder(finished.summary.photo_folder)

    @property
    def expected(self) -> bool:
        """Whether there is anywhere to look."""
        return self._run.spec.kind != "score" or self._folder is not None

    @property
    def knows_sizes(self) -> bool:
        """Whether the run has seen its photos, so that `absent` gives their true sizes."""
        return self._run.spec.kind != "score"

    @staticmethod
    def absent(result: PhotoResult) -> Original:
        """What stands for a photo that is not at hand."""
        frame = result.photo.size if all(result.photo.size) else _enclosing(result)
        return Original(None, frame, frame)

    def of(self, result: PhotoResult) -> Original:
        photo, frame = result.photo, self.absent(result).frame
        try:
            data = self._folder.read(photo.id) if self._folder else self._run.read_photo(result)
            header = read_header(data)
        except (PhotoError, InputError):
            return Original(None, frame, frame)
        if not all(photo.size):
            return Original(data, header.upright, Size(1, 1) if max(frame) <= 2 else header.upright)
        if frame == header.stored != header.upright:  # the labels were drawn before the rotation
            return Original(without_rotation(data), frame, frame)
        return Original(data, header.upright, frame)


def _enclosing(result: PhotoResult) -> Size:
    boxes = np.vstack([side.boxes for side in (result.detections, result.photo.targets) if side is not None])
    return Size(*np.ceil(boxes[:, 2:].max(axis=0, initial=1) - 0.1).astype(int).tolist())
