"""A visit's gaps by their places, to which a comparison may add those that no photo showed by itself."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from itertools import compress

import numpy as np

from densedet.boxes import as_boxes, enclosing
from densedet.multiview.geometry import centres, covered, warp_boxes
from densedet.retail.changes.spots import Spot
from densedet.retail.fusion.tracks import same_holes
from densedet.retail.model import GapTrack, Observation, Realogram, lasting_id
from densedet.retail.shelves.placing import gap_at


class Holes:
    def __init__(self, realogram: Realogram) -> None:
        self._realogram, self.photos = realogram, realogram.photos
        self._sections = [list(section.gaps) for section in realogram.sections]

    @property
    def gaps(self) -> list[GapTrack]:
        return [gap for own in self._sections for gap in own]

    def at(self, place: Observation) -> list[GapTrack]:
        """The gaps there. A photo's own view of one is more exact than the section's frame."""
        photo = self.photos[place.photo]
        gaps = self._sections[photo.section - 1]
        shown = [(gap, seen.box) for gap in gaps for seen in gap.observations if seen.photo == place.photo]
        if shown and (same := same_holes(place.boxes, as_boxes([box for _, box in shown]))[0]).any():
            return list(dict.fromkeys(shown[at][0] for at in np.flatnonzero(same)))
        meets = same_holes(warp_boxes(place.boxes, photo.to_section), as_boxes([gap.box for gap in gaps]))
        return [gaps[at] for at in np.flatnonzero(meets)]

    def holding(self, spots: Iterable[Spot]) -> dict[int, list[Spot]]:
        """By gap, the other visit's spots that lie in it."""
        inside = defaultdict(list)
        for spot in (spot for spot in spots if self._sections[spot.pair.other.section - 1]):
            middle = (spot.warped + np.tile(centres(spot.warped[None])[0], 2) * 3) / 4
            for gap in self.at(Observation.of(spot.pair.other.content, middle))[:1]:
                inside[gap.id].append(spot)
        return inside

    def add(self, place: Observation, missing_facings: int, confidence: float, origin: int) -> GapTrack:
        """A new gap, in the nearest row. `origin` is the id of what was there at the visit before."""
        photo = self.photos[place.photo]
        best = gap_at(photo, place.boxes[0], missing_facings, confidence)
        box, seen = tuple(warp_boxes(place.boxes, photo.to_section)[0].tolist()), (Observation(place.photo, best.box),)
        where = photo.section, photo.shelf_of[best.row or 0], box
        gap = GapTrack(lasting_id(origin), *where, missing_facings, seen, best, self._realogram.date)
        self._sections[photo.section - 1].append(gap)
        return gap

    def widen(self, gap: GapTrack, place: Observation) -> GapTrack:
        """The gap with a place beside it, whose photo becomes its best view if it shows the gap."""
        if not (own := [seen for seen in gap.observations if seen.photo == place.photo]):
            return gap
        photo, gaps = self.photos[place.photo], self._sections[gap.section - 1]
        shown = Observation.of(place.photo, enclosing(np.vstack([place.boxes, own[0].boxes])).round(1))
        box = enclosing(np.vstack([gap.box, warp_boxes(shown.boxes, photo.to_section)]))
        best = next((each for each in photo.survey.gaps if each.box == own[0].box), gap.best).but(box=shown.box)
        others = (seen for seen in gap.observations if seen != own[0])
        gaps[gaps.index(gap)] = wider = gap.but(box=tuple(box.tolist()), observations=(shown, *others), best=best)
        return wider


def with_gaps(realogram: Realogram, gaps: Iterable[GapTrack]) -> Realogram:
    """With these gaps in place of its own. Those that a comparison added or widened join their photos' surveys."""
    photos, gaps = dict(realogram.photos), list(gaps)
    for gap in gaps:
        if gap.best not in (photo := photos[gap.observations[0].photo]).survey.gaps:
            kept = compress(photo.survey.gaps, covered(photo.gap_boxes, gap.observations[0].boxes) < 0.99)
            photos[photo.content] = replace(photo, survey=photo.survey.but(gaps=(*kept, gap.best)))
    return Realogram.of(realogram.date, photos.values(), gaps)
