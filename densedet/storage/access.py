"""Trying a folder or prefix before a job relies on it."""

import itertools
import os
import uuid

from densedet.errors import InputError, PhotoError
from densedet.storage.folders import is_photo, read_file
from densedet.storage.location import UNFINISHED, Location, cause_of

_LISTED = 1000


def check_reading(folder: Location) -> str | None:
    """List a folder and read its first photo, whose name is returned. Raises `InputError`, with the mend."""
    try:
        if not folder.is_dir():
            raise InputError(f"{folder} is not a folder, or is an empty prefix. Check the path.")
        photo = next((file.path for file in itertools.islice(folder.walk(), _LISTED) if is_photo(file.path)), None)
    except OSError as error:
        raise _refusal(folder, "listed", cause_of(error), "s3:ListBucket") from None
    try:
        if photo:
            read_file(folder / photo)
    except PhotoError as error:
        raise _refusal(folder / str(photo), "read", str(error), "s3:GetObject") from None
    return photo


def check_writing(folder: Location) -> None:
    """Write, read and remove a small file, as a run would. Nothing stays, not even a folder that was absent."""
    while folder.is_local and not os.path.lexists(folder.uri):
        folder = folder.absolute().parent
    file, data = folder / f".{uuid.uuid4().hex}{UNFINISHED}", uuid.uuid4().bytes
    try:
        file.publish(data)
    except OSError as error:
        raise _refusal(folder, "written", cause_of(error), "s3:PutObject") from None
    try:
        if file.read_bytes() != data:
            raise InputError(f"{folder} gave back other bytes than were written to it. Use another store.")
    except OSError as error:
        raise _refusal(folder, "read", cause_of(error), "s3:GetObject") from None
    finally:
        try:
            file.remove()
        except OSError as error:
            raise _refusal(file, "removed", cause_of(error), "s3:DeleteObject") from None


def _refusal(place: Location, verb: str, cause: str, action: str) -> InputError:
    mend = (
        "Check your access to it" if place.is_local else f"Check the bucket, and that your credentials allow {action}"
    )
    return InputError(f"{place} cannot be {verb}: {cause}. {mend}.")
