"""A file or folder on a disk or on S3, behind the few operations that both have."""

import functools
import os
import posixpath
import shutil
import stat
import sys
import tempfile
import uuid
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO, NamedTuple, cast

from pydantic_core import core_schema

if TYPE_CHECKING:
    import pyarrow as pa
    from pyarrow import fs

UNFINISHED = ".densedet-part"
_S3 = "s3://"


class File(NamedTuple):
    path: str
    """Below the folder that was walked. It ends in a slash for a subfolder that cannot be listed."""
    size: int = 0
    changed_ns: int = 0
    stamp: str = ""
    """It differs whenever the file's bytes do."""
    error: str | None = None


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

    def walk(self, wanted: Callable[[str], bool] = lambda name: True) -> Iterator["File"]:
        """Every file below a folder, apart from the files and subfolders whose names are not `wanted`.

        A link to a folder is followed, unless it leads upward or to files that are met anyway.
        """
        if self.is_local:
            yield from _walk(self._path, wanted)
            return
        for info in self._below(recursive=True):
            path = info.path[len(self._path) + 1 :]
            if info.is_file and all(map(wanted, path.split("/"))):
                yield File(path, info.size, info.mtime_ns, f"{info.size} {info.mtime_ns} {self}")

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
                with suppress(OSError):  # not every file system has locks
                    _lock(file)
                yield file
                file.flush()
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
            self._store.move(self._path, target._path)

    def remove(self) -> None:
        if self.is_local:
            Path(self._path).unlink(missing_ok=True)
        elif self.is_file():
            self._store.delete_file(self._path)

    def remove_all(self) -> None:
        """Remove a folder and all below it, if it exists. Links are not followed."""
        if not self.is_local:
            for file in list(self.walk()):
                (self / file.path).remove()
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
            if stat.S_ISREG(status.st_mode):
                # Copying tools restore the time of modification, but nothing restores that of the last change.
                # Neither time moves when a folder above the file is swapped for another, which the inode shows.
                stamp = f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns} {status.st_ino}"
                yield File(path, status.st_size, status.st_ctime_ns, stamp)
            elif not stat.S_ISDIR(status.st_mode):
                yield File(path, error="it is not a regular file")
            elif not entry.is_symlink():
                waiting.appendleft((f"{path}/", Path(entry.path)))
            elif (target := Path(entry.path).resolve()) not in (*folder.parents, *top.parents):
                waiting.append((f"{path}/", target))


def cause_of(error: OSError) -> str:
    """Why a file cannot be had, without its path."""
    if isinstance(error, FileNotFoundError):
        return "the file is gone"
    return os.strerror(error.errno).lower() if error.errno else str(error)


def _lock(file: BinaryIO) -> None:
    """Hold a file until it is closed or the process dies. Raises `BlockingIOError` if another writer holds it."""
    if sys.platform != "win32":  # there, an open file cannot be removed anyway
        import fcntl

        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
