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
    if split is None:
        fitting = list(offered)
    else:
        fitting = [split] if split in offered else [name for name in offered if name.casefold() in _spellings(split)]
    if len(fitting) != 1:
        listing = some_of([name for name in offered if name]) or "none"
        raise InputError(f"{file} has the splits {listing}. Choose one with --split.")
    return fitting[0]


def files_of_split(folder: Location, files: Sequence[str], split: str, encoding: str | None) -> list[str]:
    """By a list in ImageSets, or else by the names of folders. Only where those say nothing do file names count."""
    for root in (folder, folder.absolute().parent):
        for listing in (root / f"ImageSets/{below}{split}.txt" for below in ("", "Main/")):
            if listing.is_file():
                listed = set(map(stem, read_lines(listing, encoding)))
                return [file for file in files if PurePosixPath(file).stem in listed]

    named = {file: splits_named_by(file.split("/")[:-1], split) for file in files}
    in_folders = any(named.values())
    if not in_folders and PurePosixPath(folder.absolute().uri).name.casefold() in _spellings(split):
        return list(files)
    for file in files:
        # A file that holds a whole split is named for it, wherever it lies. One for a photo is named for the photo.
        whole = file.lower().endswith((".csv", ".tsv")) or (file.lower().endswith(".json") and not named[file])
        if whole or not in_folders:
            named[file] = splits_named_by(file.split("/"), split)
    exact = [file for file in files if split.casefold() in named[file]]
    return exact or [file for file in files if named[file] & set(_spellings(split))]


def splits_named_by(parts: Sequence[str], split: str = "train") -> set[str]:
    """The splits, `split` or usual ones, that a path's parts name. Only the last part that names any counts."""
    words = "|".join(map(re.escape, sorted({split.casefold(), *USUAL_SPLITS}, key=len, reverse=True)))
    named = (set(re.findall(rf"(?<![a-z])(?:{words})(?![a-z])", part.casefold())) for part in reversed(parts))
    return next(filter(None, named), set())


def _spellings(split: str) -> tuple[str, ...]:
    return next((spellings for spellings in _SPELLINGS if split.casefold() in spellings), (split.casefold(),))
