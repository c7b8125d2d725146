"""Which of a visit's photos show the same shelves as each other, and as those of the visit before."""

from collections.abc import Iterable, Iterator
from functools import partial
from typing import ClassVar

from densedet.auditing.features import ExtractFeatures
from densedet.auditing.register import Register, RegisterRevisit
from densedet.multiview.features import LocalFeatures
from densedet.multiview.hints import HINTS, Hints
from densedet.multiview.matching import MATCHING
from densedet.multiview.pairs import PAIRS, Link, links_between, links_within
from densedet.pipeline.stage import Tables, Visit, VisitStage


class LinkPhotos(VisitStage):
    name = "link"
    thresholds = (MATCHING, PAIRS, HINTS)
    tables: ClassVar = {"within": Link.schema(), "between": Link.schema()}

    features: ExtractFeatures
    registration: Register
    revisit: RegisterRevisit

    def run(self, visit: Visit) -> Tables:
        photos, register = self._features(visit, visit.contents), partial(self.registration.geometry, visit)
        between = self.between(visit, visit.before.contents, visit.contents) if visit.before else ()
        return {"within": list(links_within(photos, register, _hints(visit), visit.threads)), "between": list(between)}

    def between(self, visit: Visit, earlier: Iterable[str], later: Iterable[str]) -> Iterator[Link]:
        """From some earlier photos to some of the visit's, by their content keys."""
        both = self._features(visit, earlier), self._features(visit, later)
        return links_between(*both, partial(self.revisit.geometry, visit), visit.threads)

    def _features(self, visit: Visit, contents: Iterable[str]) -> dict[str, LocalFeatures]:
        """In the keys' order, so that the photos' names play no part."""
        return {content: self.features.of(visit.frame(content)) for content in sorted(contents)}


def _hints(visit: Visit) -> Hints:
    moments, places = (zip(visit.contents, own, strict=True) for own in (visit.facts.moments, visit.facts.places))
    return Hints(
        {content: moment for content, moment in moments if moment is not None},
        {content: (aisle, bay) for content, (aisle, bay) in places if bay},
        visit.contents,
    )
