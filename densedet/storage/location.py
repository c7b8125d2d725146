"""A file or folder on a disk or on S3, behind the few operations that both have."""

import functools
import os
import posixpath
import shutil
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO, cast

from pydantic_core import core_schema

if TYPE_CHECKING:
    import pyarrow as pa
    from pyarrow import fs

UNFINISHED = ".densedet-part"
_S3 = "s3://"


@dataclass(frozen=True)
class Location:
    uri: str
    """A local path, or `s3://bucket/key`."""

    @classmethod
    def of(cls, place: object) -> "Location":
        if not isinstance(place, str | Path | Location) or not str(place):
            raise ValueError("a path or an s3:// URI is needed")
        text = str(place)
        if text.startswith(_S3):
            return cls(text.rstrip("/"))
        if "://" in text:
            raise ValueError(f"{text} is neither a path nor an s3:// URI")
        return cls(str(Path(text).expanduser()))

    @classmethod
    def __get_pydantic_core_schema__(cls, *_: Any) -> core_schema.CoreSchema:
        as_text = core_schema.to_string_ser_schema(when_used="always")
        return core_schema.no_info_plain_validator_function(cls.of, serialization=as_text)

    def __str__(self) -> str:
        return self.uri

    def __truediv__(self, name: str) -> "Location":
        return Location(f"{self.uri.rstrip('/')}/{name}")

    @property
    def parent(self) -> "Location":
        return Location(str(Path(self.uri).parent) if self.is_local else self.uri.rpartition("/")[0])

    def joined(self, path: str) -> "Location":
        """As `/`, for a path from a user's file, which may be absolute or hold `..`."""
        if self.is_local:
            return Location(os.path.normpath(os.path.join(self.uri, path)))
        return Location(_S3 + posixpath.normpath(f"{self._path}/{path}"))

    @property
    def is_local(self) -> bool:
        return not self.uri.startswith(_S3)

    def absolute(self) -> "Location":
        """The same place, for a process with another working directory."""
        return Location(self._path) if self.is_local else self

    def is_file(self) -> bool:
        return Path(self._path).is_file() if self.is_local else self._kind() == "File"

    def is_dir(self) -> bool:
        return Path(self._path).is_dir() if self.is_local else self._kind() == "Directory"

    def exists(self) -> bool:
        return Path(self._path).exists() if self.is_local else self._kind() != "NotFound"

    def names(self) -> list[str]:
        """What a folder holds; nothing if it is absent."""
        if self.is_local:
            return os.listdir(self._path) if self.exists() else []
        return [info.base_name for info in self._below(recursive=False)]

    def walk(self) -> Iterator[tuple[str, int]]:
        """The relative path and the size of every file below a folder."""
        if not self.is_local:
            listed = self._below(recursive=True)
            yield from ((info.path[len(self._path) + 1 :], info.size) for info in listed if info.is_file)
            return
        seen = {Path(self._path).resolve()}
        for parent, folders, files in os.walk(self._path, onerror=_raise, followlinks=True):
            folders[:] = [name for name in sorted(folders) if _is_new(Path(parent, name), seen)]
            below = Path(parent).relative_to(self._path)
            yield from (((below / name).as_posix(), _size(Path(parent, name))) for name in files)

    def open(self) -> "pa.NativeFile":
        return self._store.open_input_file(self._path)

    def read_bytes(self) -> bytes:
        if self.is_local:
            return Path(self.uri).read_bytes()
        with self.open() as file:
            return bytes(file.read())

    def publish(self, data: bytes | memoryview) -> None:
        """Write a file so that a reader, or a crash, sees all of it or none."""
        with self.writing() as file:
            file.write(data)

    @contextmanager
    def writing(self) -> Iterator[BinaryIO]:
        """As `publish`, piece by piece. If the block raises, nothing is written."""
        if not self.is_local:  # pyarrow would complete a broken upload, so start it only with everything at hand
            with tempfile.SpooledTemporaryFile(64 << 20) as spool:
                yield cast(BinaryIO, spool)
                spool.seek(0)
                with self._store.open_output_stream(self._path, compression=None) as upload:
                    shutil.copyfileobj(spool, upload)
            return
        path = Path(self._path)
        path.parent.mkdir(parents=True, exist_ok=True)
        part = path.with_name(f".{uuid.uuid4().hex}{UNFINISHED}")
        try:
            with part.open("wb") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            part.replace(path)
        except OSError as error:
            error.filename = self.uri
            raise
        finally:
            part.unlink(missing_ok=True)

    def remove(self) -> None:
        if self.is_file():
            self._store.delete_file(self._path)

    def _kind(self) -> str:
        return str(self._store.get_file_info(self._path).type.name)

    def _below(self, *, recursive: bool) -> list["fs.FileInfo"]:
        from pyarrow import fs

        return list(self._store.get_file_info(fs.FileSelector(self._path, allow_not_found=True, recursive=recursive)))

    @property
    def _path(self) -> str:
        return str(Path(self.uri).absolute()) if self.is_local else self.uri.removeprefix(_S3)

    @property
    def _store(self) -> "fs.FileSystem":
        from pyarrow import fs  # slow to import, and most work on a disk needs none of it

        return fs.LocalFileSystem() if self.is_local else _bucket(self._path.split("/")[0], _endpoint())


def _endpoint() -> str | None:
    return os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL")


@functools.cache
def _bucket(name: str, endpoint: str | None) -> "fs.FileSystem":
    """With an endpoint of the user's own, AWS is not asked for the bucket's region."""
    from pyarrow import fs

    if endpoint is None:
        return fs.FileSystem.from_uri(_S3 + name)[0]
    region = os.environ.get("AWS_REGION") or os.environ.get("AWS_DEFAULT_REGION") or "us-east-1"
    return fs.S3FileSystem(endpoint_override=endpoint, region=region)


def _is_new(folder: Path, trees: set[Path]) -> bool:
    """A link is followed only to a tree apart from those walked anyway, so no file is met twice."""
    if not folder.is_symlink():
        return True
    target = folder.resolve()
    if not trees.isdisjoint([target, *target.parents]) or any(tree.is_relative_to(target) for tree in trees):
        return False
    trees.add(target)
    return True


def _size(file: Path) -> int:
    return file.stat().st_size if file.is_file() else 0  # a link may lead nowhere


def _raise(error: OSError) -> None:
    raise error
