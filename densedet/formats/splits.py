"""Which files belong to a split such as `val`."""

import re
from collections.abc import Sequence
from pathlib import PurePosixPath

from densedet.errors import InputError, some_of
from densedet.formats.names import stem
from densedet.formats.text import read_lines
from densedet.storage.location import Location

_SPELLINGS = (("train", "training"), ("val", "valid", "validation"), ("test", "testing"))
USUAL_SPLITS = (*(spelling for spellings in _SPELLINGS for spelling in spellings), "trainval", "default")


def choose_split(offered: Sequence[str], split: str | None, file: Location) -> str:
    """The one of a file's splits that the user means. Without `split`, there must be only one."""
    if split is None and len(offered) == 1:
        return offered[0]
    if split in offered:
        return str(split)
    if len(alike := [name for name in offered if split and name.casefold() in _spellings(split)]) == 1:
        return alike[0]
    raise InputError(f"{file} has the splits {some_of([*filter(None, offered)]) or 'none'}. Choose one with --split.")


def files_of_split(folder: Location, files: Sequence[str], split: str, encoding: str | None) -> list[str]:
    """By a list in ImageSets, or else by the names of folders. Only where those say nothing do file names count."""
    for root in (folder, folder.absolute().parent):
        for listing in (root / f"ImageSets/{below}{split}.txt" for below in ("", "Main/")):
            if listing.is_file():
                listed = {line for each in read_lines(listing, encoding) for line in (each, stem(each))}
                return [file for file in files if PurePosixPath(file).stem in listed]

    spellings = _spellings(split)
    named = {file: split_named_by(file.split("/")[:-1], split) for file in files}
    if not any(named.values()) and folder.absolute().uri.rpartition("/")[2].casefold() in spellings:
        return list(files)
    in_folders = any(named.values())
    for file in files:  # a file that holds a whole split is named for it, wherever it lies
        if (
            not in_folders
            or file.lower().endswith((".csv", ".tsv"))
            or (not named[file] and file.lower().endswith(".json"))
        ):
            named[file] = split_named_by(file.split("/"), split)
    exact = [file for file in files if split.casefold() in named[file]]
    return exact or [file for file in files if named[file] & set(spellings)]


def split_named_by(parts: Sequence[str], split: str = "train") -> set[str]:
    """The splits that the last of a path's parts to name any does name: `split`, or the usual ones."""
    words = "|".join(map(re.escape, sorted({split.casefold(), *USUAL_SPLITS}, key=len, reverse=True)))
    return next(
        filter(
            None, (set(re.findall(rf"(?<![a-z])(?:{words})(?![a-z])", part.casefold())) for part in reversed(parts))
        ),
        set(),
    )


def _spellings(split: str) -> tuple[str, ...]:
    return next((spellings for spellings in _SPELLINGS if split.casefold() in spellings), (split.casefold(),))
