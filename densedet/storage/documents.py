"""Versioned JSON documents, and the folders that they mark as one job's own."""

import json
from collections.abc import Collection
from typing import TypeVar

from pydantic import ValidationError

from densedet.errors import InputError
from densedet.settings import Settings, describe
from densedet.storage.location import UNFINISHED, Location

Document = TypeVar("Document", bound=Settings)


def as_json(document: Settings) -> bytes:
    return document.model_dump_json(indent=1).encode()


def write_document(file: Location, document: Settings) -> None:
    file.publish(as_json(document))


def parse_document(kind: type[Document], text: str | bytes, source: Location) -> Document:
    """Read JSON that carries a `format_version`."""
    try:
        version = json.loads(text)["format_version"]
        if version > kind.model_fields["format_version"].default:
            raise InputError(f"{source} has format version {version}, from a newer densedet. Upgrade densedet.")
        return kind.model_validate_json(text)
    except ValidationError as error:
        raise InputError(f"{source} is damaged ({describe(error)}). Restore it or make it again.") from None
    except (ValueError, KeyError, TypeError, RecursionError):
        raise InputError(f"{source} is damaged or is not densedet's. Restore it or make it again.") from None


def read_document(kind: type[Document], file: Location) -> Document:
    return parse_document(kind, file.read_bytes(), file)


def is_document(file: Location, key: str) -> bool:
    """Whether a file is a document of densedet's that has this key, and not a user's file of the same name."""
    try:
        document = json.loads(file.read_bytes())
    except (OSError, ValueError, RecursionError):
        return False
    return isinstance(document, dict) and document.keys() >= {"format_version", key}


def require_same(spec: Settings, stored: Settings, place: Location) -> None:
    if changes := spec.changes_from(stored):
        listing = "".join(f"\n  {change}" for change in changes)
        raise InputError(f"{place} was made from other input or settings:{listing}\nChoose another --out.")


def require_free(file: Location, *, overwrite: bool) -> None:
    if file.is_dir() or (file.is_file() and not overwrite):
        raise InputError(f"{file} already exists. Choose another --out.")
    file.parent.remove_unfinished(recursive=False)


def claim(folder: Location, marker: str, spec: Settings, beside: Collection[str] = ()) -> None:
    """Take a folder for the job that `spec` describes, by writing the spec into it as `marker`.

    The folder must be new, empty, or left by that very job: nothing else is ever written over. It may hold the
    files `beside`, which the job reads.
    """
    if (folder / marker).is_file():
        require_same(spec, read_document(type(spec), folder / marker), folder)
    elif folder.is_file() or any(
        not name.endswith((UNFINISHED, ".DS_Store")) for name in set(folder.names()).difference(beside)
    ):
        raise InputError(f"{folder} already holds something else. Choose a new or empty folder for --out.")
    else:
        write_document(folder / marker, spec)
    folder.remove_unfinished(recursive=True)
