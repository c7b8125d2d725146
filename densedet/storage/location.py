"""A file or folder on a disk or on S3, behind the few operations that both have."""

import errno
import os
import posixpath
import shutil
import stat
import sys
import tempfile
import uuid
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path, PurePath
from typing import TYPE_CHECKING, Any, BinaryIO, NamedTuple, cast

from pydantic_core import core_schema

from densedet.threads import in_threads

if TYPE_CHECKING:
    import pyarrow as pa

    from densedet.storage.s3 import Bucket

UNFINISHED = ".densedet-part"
_S3 = "s3://"
_FIRST_BYTES = 32 << 20
"""One request to S3 fetches a whole photo, and not much of a file that turns out too large."""


class File(NamedTuple):
    path: str
    """Below the folder that was walked. It ends in a slash for a subfolder that cannot be listed."""
    size: int = 0
    changed_ns: int = 0
    """When it last changed, where the stamp rests on that alone."""
    stamp: str = ""
    """It differs whenever the file's bytes do."""
    error: str | None = None


@dataclass(frozen=True)
class Location:
    uri: str
    """A local path, or `s3://bucket/key`. Its slashes are forward ones, on Windows too."""

    def __post_init__(self) -> None:
        if os.sep != "/" and self.is_local:
            object.__setattr__(self, "uri", self.uri.replace(os.sep, "/"))

    @classmethod
    def of(cls, place: object) -> "Location":
        if not isinstance(place, str | Path | Location) or not str(place):
            raise ValueError("a path or an s3:// URI is needed")
        text = str(place)
        if text.startswith(_S3):
            return cls(text.rstrip("/"))
        if "://" in text:
            raise ValueError(f"{text} is neither a path nor an s3:// URI")
        path = Path(text).expanduser()
        try:
            str(path.absolute()).encode()
        except UnicodeEncodeError:  # neither Arrow nor JSON can hold it
            shown = os.fsencode(path.absolute()).decode(errors="backslashreplace")
            raise ValueError(f"the path {shown} is not UTF-8; rename it") from None
        return cls(str(path))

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

    def resolved(self) -> "Location":
        """The one spelling of this place: absolute, and without links or `..`."""
        return Location(os.path.realpath(self.uri)) if self.is_local else self

    @property
    def name(self) -> str:
        return PurePath(self.uri).name

    def path_below(self, folder: "Location") -> str | None:
        """With forward slashes, however either is spelt or linked. Empty for the folder itself, and None outside it."""
        own, top = (PurePath(each.resolved().uri) for each in (self, folder))
        return "/".join(own.relative_to(top).parts) if own.is_relative_to(top) else None

    def described(self) -> File:
        """As `walk` would list this file, with its whole path."""
        try:
            if self.is_local:
                return _file(self.uri, os.stat(self._path))
            _, size, version = self._bucket.head(self._key)
        except OSError as error:
            return File(self.uri, error=cause_of(error))
        return File(self.uri, size, stamp=f"{size} {version}")

    def is_file(self) -> bool:
        return Path(self._path).is_file() if self.is_local else self._bucket.has(self._key)

    def is_dir(self) -> bool:
        return Path(self._path).is_dir() if self.is_local else self._bucket.has_below(self._prefix)

    def exists(self) -> bool:
        return Path(self._path).exists() if self.is_local else self.is_dir() or self.is_file()

    def names(self) -> list[str]:
        """What a folder holds; nothing if it is absent."""
        if self.is_local:
            return os.listdir(self._path) if self.exists() else []
        return self._bucket.names(self._prefix)

    def walk(self, wanted: Callable[[str], bool] = lambda name: True) -> Iterator["File"]:
        """Every file below a folder, apart from the files and subfolders whose names are not `wanted`.

        A link to a folder is followed, unless it leads upward or to files that are met anyway.
        """
        if self.is_local:
            yield from _walk(self._path, wanted)
            return
        for key, size, version in self._bucket.below(self._prefix):
            path = key[len(self._prefix) :]
            if not key.endswith("/") and all(map(wanted, path.split("/"))):  # such a key only marks a folder
                yield File(path, size, stamp=f"{size} {version} {self}")

    def open(self) -> "pa.NativeFile":
        import pyarrow as pa  # slow to import, and much work on a disk needs none of it

        if self.is_local:
            return pa.OSFile(self._path)
        from densedet.storage.s3 import ObjectFile

        return pa.PythonFile(ObjectFile(self._bucket, self._key), "r")

    def read_bytes(self, limit: int = 1 << 50) -> bytes:
        """The whole file. One of over `limit` bytes raises an `OSError` with `EFBIG`."""
        if self.is_local:
            with open(self.uri, "rb") as file:
                if os.fstat(file.fileno()).st_size <= limit:
                    return file.read()
        else:
            data, size, etag = self._bucket.get(self._key, 0, _FIRST_BYTES)
            if size <= limit:
                return data if len(data) == size else data + self._bucket.get(self._key, len(data), size, etag)[0]
        raise OSError(errno.EFBIG, os.strerror(errno.EFBIG), self.uri)

    def publish(self, data: bytes | memoryview, *, synced: bool = True) -> None:
        """Write a file so that a reader, or a crash, sees all of it or none. Unless `synced`, a power cut may not."""
        with self.writing(synced=synced) as file:
            file.write(data)

    def fill(self, files: Mapping[str, bytes]) -> Iterator[None]:
        """Write many small files below a folder, yielding after each. A crash may leave one cut, unlike `publish`."""
        if not self.is_local:
            yield from in_threads(lambda name: (self / name).publish(files[name]), files)
            return
        for folder in {os.path.dirname(name) for name in files}:
            os.makedirs(os.path.join(self._path, folder), exist_ok=True)
        for name, data in files.items():
            with open(os.path.join(self._path, name), "wb") as file:
                file.write(data)
            yield

    @contextmanager
    def writing(self, *, synced: bool = True) -> Iterator[BinaryIO]:
        """As `publish`, piece by piece. If the block raises, nothing is written."""
        if not self.is_local:
            with tempfile.SpooledTemporaryFile(64 << 20) as spool:
                yield cast(BinaryIO, spool)
                self._bucket.put(self._key, spool)
            return
        path = Path(self._path)
        path.parent.mkdir(parents=True, exist_ok=True)
        part = path.with_name(f".{uuid.uuid4().hex}{UNFINISHED}")
        try:
            with part.open("wb") as file:
                with suppress(OSError):  # not every file system has locks
                    _lock(file)
                yield file
                file.flush()
                if synced:
                    os.fsync(file.fileno())
            part.replace(path)
        except OSError as error:
            error.filename = self.uri
            raise
        finally:
            part.unlink(missing_ok=True)

    def move_to(self, target: "Location") -> None:
        """Move a file within its disk or bucket."""
        if self.is_local:
            Path(target._path).parent.mkdir(parents=True, exist_ok=True)
            Path(self._path).replace(target._path)
        else:
            target.publish(self.read_bytes())
            self.remove()

    def remove(self) -> None:
        if self.is_local:
            Path(self._path).unlink(missing_ok=True)
        elif self.is_file():
            self._bucket.delete(self._key)

    def remove_all(self) -> None:
        """Remove a folder and all below it, if it exists. Links are not followed."""
        if not self.is_local:
            for listed in list(self._bucket.below(self._prefix)):
                self._bucket.delete(listed.key)
        elif self.is_dir():
            shutil.rmtree(self._path)

    def remove_empty_folders(self) -> None:
        """At any depth, itself included."""
        for folder, _, _ in os.walk(self._path, topdown=False) if self.is_local else ():
            with suppress(OSError):
                os.rmdir(folder)

    def remove_unfinished(self, *, recursive: bool) -> None:
        """Delete the part files that killed writers left in a folder. Those still being written stay."""
        if self.is_local and self.is_dir():
            for part in Path(self._path).glob(f"{'**/' * recursive}.*{UNFINISHED}"):
                with suppress(OSError):
                    with part.open("r+b") as file:
                        _lock(file)
                    part.unlink()

    @property
    def _path(self) -> str:
        return str(Path(self.uri).absolute()) if self.is_local else self.uri.removeprefix(_S3)

    @property
    def _bucket(self) -> "Bucket":
        from densedet.storage import s3

        return s3.bucket(self._path.partition("/")[0])

    @property
    def _key(self) -> str:
        return self._path.partition("/")[2]

    @property
    def _prefix(self) -> str:
        return f"{self._key}/" if self._key else ""


def _walk(root: str, wanted: Callable[[str], bool]) -> Iterator[File]:
    """Each folder is listed once. Links come last, so that a folder keeps its own name where it has one."""
    top = Path(root).resolve()
    waiting, listed = deque([("", top)]), set()
    while waiting:
        prefix, folder = waiting.popleft()
        if folder in listed:
            continue
        listed.add(folder)
        try:
            with os.scandir(folder) as listing:
                entries = sorted((entry for entry in listing if wanted(entry.name)), key=lambda entry: entry.name)
        except OSError as error:
            if not prefix:
                raise
            yield File(prefix, error=cause_of(error))
            continue
        for entry in entries:
            path = prefix + entry.name
            try:
                status = entry.stat()
            except OSError as error:
                yield File(path + "/" * entry.is_dir(follow_symlinks=False), error=cause_of(error))
                continue
            if not stat.S_ISDIR(status.st_mode):
                yield _file(path, status)
            elif not entry.is_symlink():
                waiting.appendleft((f"{path}/", Path(entry.path)))
            elif (target := Path(entry.path).resolve()) not in (*folder.parents, *top.parents):
                waiting.append((f"{path}/", target))


def _file(path: str, status: os.stat_result) -> File:
    if not stat.S_ISREG(status.st_mode):
        return File(path, error="it is not a regular file")
    # Copying tools restore the time of modification, but nothing restores that of the last change.
    # Neither time moves when a folder above the file is swapped for another, which the inode shows.
    stamp = f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns} {status.st_ino}"
    return File(path, status.st_size, status.st_ctime_ns, stamp)


def cause_of(error: OSError) -> str:
    """Why a file cannot be had, without its path."""
    if isinstance(error, FileNotFoundError):
        return "the file is gone"
    if str(error.filename).startswith(_S3):
        return str(error.strerror)
    return os.strerror(error.errno).lower() if error.errno else str(error)


def _lock(file: BinaryIO) -> None:
    """Hold a file until it is closed or the process dies. Raises `BlockingIOError` if another writer holds it."""
    if sys.platform != "win32":  # there, an open file cannot be removed anyway
        import fcntl

        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
