"""A visit's realogram as its corrections leave it. Of two about one facing or gap, the later holds."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

from densedet.boxes import Detections
from densedet.retail.corrections.facings import decide_facings, with_added
from densedet.retail.corrections.gaps import decide_gaps
from densedet.retail.corrections.outcomes import Outcome
from densedet.retail.corrections.regions import with_ignored
from densedet.retail.corrections.rows import with_rows_counted
from densedet.retail.model import Correction, Realogram, Region, ShelfPhoto


def corrected(
    photos: Sequence[ShelfPhoto],
    corrections: Sequence[Correction],
    ignored: Mapping[str, Sequence[Region]],
    detections_of: Callable[[str], Detections],
    fuse: Callable[[Sequence[ShelfPhoto]], Realogram],
) -> tuple[Realogram, list[Outcome]]:
    """The realogram, and an outcome for each correction that fits something.

    A first fusion tells which views show what each correction is about, and a second one counts what is left.
    `ignored` is by photo. `detections_of` gives all of a photo's, also those under the count threshold.
    """
    own = by_photo(corrections)
    added = [
        with_added(each, own[each.content], detections_of(each.content)) if each.content in own else each
        for each in photos
    ]
    first = fuse(added)
    if not ignored and not any(each.box for each in corrections):
        return first, list(_joinings(first, corrections))
    decided = with_ignored({each.content: each for each in added}, first, ignored)
    decided, of_facings = decide_facings(decided, first, corrections)
    decided, of_gaps = decide_gaps(decided, first, corrections)
    of_regions = [
        Outcome(each.id, "applied") for each in corrections if each.action == "ignore" and each.content in ignored
    ]
    realogram = fuse([with_rows_counted(decided[each.content], each) for each in photos])
    return realogram, [*_joinings(first, corrections), *of_regions, *of_facings, *of_gaps]


def by_photo(corrections: Iterable[Correction]) -> dict[str, list[Correction]]:
    own: dict[str, list[Correction]] = {}
    for each in corrections:
        own.setdefault(each.content, []).append(each)
    return own


def _joinings(realogram: Realogram, corrections: Sequence[Correction]) -> Iterator[Outcome]:
    """Of those about two of the visit's own photos."""
    latest = {frozenset((each.content, each.value)): each for each in corrections if not each.box}
    for each in (each for each in corrections if not each.box and each.value in realogram.photos):
        are_joined = realogram.photos[each.content].section == realogram.photos[each.value].section
        if latest[frozenset((each.content, each.value))] != each:
            yield Outcome(each.id, "overruled")
        elif are_joined == (each.action == "same_shelves"):
            yield Outcome(each.id, "applied")
