"""A folder of output in which people go on working. A list in it tells the files that were written from theirs."""

import os
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from densedet.errors import InputError, some_of
from densedet.settings import Settings
from densedet.storage.documents import read_document, write_document
from densedet.storage.folders import content_key
from densedet.storage.location import Location
from densedet.threads import in_threads

_LIST, _LINK = ".densedet-files.json", "link"

Add = Callable[[str, Path | bytes], None]
"""Takes a path below the folder, and a file to link to or the bytes to write. Threads may call it at once."""


class _Written(Settings):
    format_version: int = 1
    files: dict[str, str | None]
    """Each one's content key, or `_LINK`. None until the folder is finished."""


def require_free(folder: Location, *, overwrite: bool) -> None:
    """Refuse a folder of the user's, and one in which a written file has since been corrected."""
    _replaceable(folder, (), overwrite=overwrite)


@contextmanager
def rewriting(folder: Location, names: Collection[str], *, overwrite: bool) -> Iterator[Add]:
    """Remove what was written before, and nothing else. The block may add any of these `names`."""
    for name in _replaceable(folder, names, overwrite=overwrite):
        (folder / name).remove()
        if folder.is_local:
            with suppress(OSError):
                os.removedirs((folder / name).parent.uri)  # up to the first that holds anything, such as the list
    write_document(folder / _LIST, _Written(files=dict.fromkeys(names)))
    written: dict[str, str | None] = {}

    def add(name: str, content: Path | bytes) -> None:
        written[name] = _put(folder / name, content)

    yield add
    if written:
        write_document(folder / _LIST, _Written(files=dict(sorted(written.items()))))
    else:
        (folder / _LIST).remove()
        folder.remove_empty_folders()


def _replaceable(folder: Location, names: Collection[str], *, overwrite: bool) -> list[str]:
    """The files that an earlier command wrote. Raises if writing `names` in their place would lose anything."""
    folder.remove_unfinished(recursive=False)
    if not (folder / _LIST).is_file():
        if folder.is_file() or folder.names():
            raise InputError(f"{folder} already exists. Choose a new or empty folder.")
        return []
    listed = read_document(_Written, folder / _LIST).files
    if any(listed.values()) and not overwrite:
        raise InputError(f"{folder} already exists. Choose another --out, or pass --overwrite.")
    present = {file.path for file in folder.walk()}
    own = sorted(present & listed.keys())
    unchanged = in_threads(lambda name: _is_unchanged(folder, name, listed[name]), own)
    changed = [name for name, is_same in zip(own, unchanged, strict=True) if not is_same]
    if theirs := changed + sorted(present.intersection(names) - listed.keys()):
        raise InputError(
            f"{folder} has files that were changed or added after it was written, and would be lost: "
            f"{some_of(theirs)}. Move them, or choose another --out."
        )
    return own


def _is_unchanged(folder: Location, name: str, key: str | None) -> bool:
    file = folder / name
    if folder.is_local:
        path = Path(file.uri)
        if not path.parent.resolve().is_relative_to(Path(folder.uri).resolve()):  # a folder was swapped for a link
            return False
        if path.is_symlink():
            return key in (None, _LINK)
    return key is None or key == content_key(file.read_bytes())


def _put(file: Location, content: Path | bytes) -> str:
    if isinstance(content, Path):
        if file.is_local:
            with suppress(OSError):  # Windows asks for a privilege, and some file systems have no links
                Path(file.parent.uri).mkdir(parents=True, exist_ok=True)
                Path(file.uri).symlink_to(content)
                return _LINK
        content = content.read_bytes()
    file.publish(content)
    return content_key(content)
