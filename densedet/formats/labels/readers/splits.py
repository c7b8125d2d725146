"""Which files belong to a split such as `val`."""

import itertools
import re
from collections.abc import Sequence

from densedet.errors import InputError, some_of
from densedet.formats.names import PhotoIndex, stem
from densedet.formats.text import read_lines
from densedet.storage.location import Location

_SPELLINGS = (("train", "training"), ("val", "valid", "validation"), ("test", "testing"))
USUAL_SPLITS = (*(spelling for spellings in _SPELLINGS for spelling in spellings), "trainval", "default")


class NoSplitsError(InputError):
    """`--split` was given for something that has none."""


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
    """By a list of photos, or else by the names of folders. Only where neither tells do file names count."""
    spellings = set(_spellings(split))
    named = {file: _splits_of_folders(file, split) for file in files}
    in_folders = any(named.values())
    if listed := _listed(folder, files, split, encoding, beside=not in_folders):
        return listed
    if not in_folders and (own := _split_around(folder, spellings)):
        return list(files) if own in spellings else []
    for file in files:
        # A file that holds a whole split is named for it, wherever it lies. One for a photo is named for the photo.
        whole = file.lower().endswith((".csv", ".tsv")) or (file.lower().endswith(".json") and not named[file])
        if whole or not in_folders:
            named[file] = splits_named_by(file.split("/"), split)
    # val/ outranks train_val/ and val_old/, and the user's spelling outranks the others.
    tiers = (
        [file for file in files if named[file] & wanted and (not plain or wanted & {*file.casefold().split("/")})]
        for plain in (True, False)
        for wanted in ({split.casefold()}, spellings)
    )
    return next(filter(None, tiers), [])


def _splits_of_folders(file: str, split: str) -> set[str]:
    """A folder that is called just as a split is outranks any other, as in train/test store/."""
    folders = file.casefold().split("/")[:-1]
    return splits_named_by([each for each in folders if each in (split.casefold(), *USUAL_SPLITS)] or folders, split)


def _split_around(folder: Location, spellings: set[str]) -> str | None:
    """The split that a folder such as val/labels lies in. A project called test has no other split beside it."""
    own = folder.absolute().joined(".")
    for place in (own, own.parent):
        name = place.name.casefold()
        others = (place.parent / other for other in USUAL_SPLITS if other != name)
        if (place is own and name in spellings) or (name in USUAL_SPLITS and any(map(Location.is_dir, others))):
            return name
    return None


def _listed(folder: Location, files: Sequence[str], split: str, encoding: str | None, *, beside: bool) -> list[str]:
    """The files of the photos in a split's list: VOC's in ImageSets or, with `beside`, Darknet's next to the labels."""
    names = dict.fromkeys([split, *_spellings(split), *map(str.title, _spellings(split))])
    roots, belows = (folder, folder.absolute().parent), ("ImageSets/", "ImageSets/Main/", *[""] * beside)
    for root, below, name in itertools.product(roots, belows, names):
        if (listing := root / f"{below}{name}.txt").is_file():
            lines, index = read_lines(listing, encoding), PhotoIndex([(file.rpartition(".")[0],) for file in files])
            for photos in (lines, map(stem, lines)):  # the list's folders may not be those of the labels
                if places := {place for photo in photos for place in index.fitting(photo)}:
                    return [files[place] for place in sorted(places)]
    return []


def splits_named_by(parts: Sequence[str], split: str = "train") -> set[str]:
    """The splits, `split` or usual ones, that a path's parts name. Only the last part that names any counts."""
    words = "|".join(map(re.escape, sorted({split.casefold(), *USUAL_SPLITS}, key=len, reverse=True)))
    named = (set(re.findall(rf"(?<![a-z])(?:{words})(?![a-z])", part.casefold())) for part in reversed(parts))
    return next(filter(None, named), set())


def _spellings(split: str) -> tuple[str, ...]:
    return next((spellings for spellings in _SPELLINGS if split.casefold() in spellings), (split.casefold(),))
