"""Which of a visit's photos show the same shelves as each other, and as those of the visit before."""

from collections.abc import Iterable, Mapping
from functools import partial
from typing import ClassVar

from densedet.auditing.features import ExtractFeatures
from densedet.auditing.register import Register, RegisterRevisit
from densedet.multiview.features import LocalFeatures
from densedet.multiview.hints import HINTS, Hints
from densedet.multiview.matching import MATCHING
from densedet.multiview.pairs import PAIRS, Link, links_between, links_within
from densedet.multiview.pairs import Register as Registering
from densedet.pipeline.stage import Tables, Visit, VisitStage
from densedet.retail.corrections.outcomes import Outcome

SAME = "same_shelves"


class LinkPhotos(VisitStage):
    name = "link"
    thresholds = (MATCHING, PAIRS, HINTS)
    tables: ClassVar = {"within": Link.schema(), "between": Link.schema(), "outcomes": Outcome.schema()}

    features: ExtractFeatures
    registration: Register
    revisit: RegisterRevisit

    def run(self, visit: Visit) -> Tables:
        photos, register = self._features(visit, visit.contents), partial(self.registration.geometry, visit)
        between = self.between(visit, visit.before.contents, visit.contents) if visit.before else []
        found = links_within(photos, register, _hints(visit), visit.threads)
        within = _as_decided(found, said_within(visit), register)
        earlier, joined = (
            set(visit.before.contents if visit.before else ()),
            {(each.first, each.second) for each in between},
        )
        outcomes = [
            Outcome(each.id, "applied")
            for each in visit.facts.corrections
            if not each.box
            and each.value in earlier
            and ((each.value, each.content) in joined) == (each.action == SAME)
        ]
        return {"within": within, "between": between, "outcomes": outcomes}

    def between(self, visit: Visit, earlier: Iterable[str], later: Iterable[str]) -> list[Link]:
        """From some earlier photos to some of the visit's, by their content keys."""
        both = self._features(visit, earlier), self._features(visit, later)
        register = partial(self.revisit.geometry, visit)
        said = {(each.value, each.content): each.action for each in visit.facts.corrections if not each.box}
        said = {pair: action for pair, action in said.items() if pair[0] in both[0] and pair[1] in both[1]}
        return _as_decided(links_between(*both, register, visit.threads), said, register)

    def _features(self, visit: Visit, contents: Iterable[str]) -> dict[str, LocalFeatures]:
        """In the keys' order, so that the photos' names play no part."""
        return {content: self.features.of(visit.frame(content)) for content in sorted(contents)}


def said_within(visit: Visit) -> dict[tuple[str, str], str]:
    """The last action about each pair of the visit's own photos, by their keys in order."""
    own = set(visit.contents)
    said = (each for each in visit.facts.corrections if not each.box and each.value in own)
    return {(min(each.content, each.value), max(each.content, each.value)): each.action for each in said}


def _as_decided(links: Iterable[Link], said: Mapping[tuple[str, str], str], register: Registering) -> list[Link]:
    """A person's word makes a link sure, if the two photos can be laid on each other at all."""
    decided = [Link(*pair, sure=True) for pair, action in said.items() if action == SAME and register(*pair)]
    return [*decided, *(link for link in links if (link.first, link.second) not in said)]


def _hints(visit: Visit) -> Hints:
    moments, places = (zip(visit.contents, own, strict=True) for own in (visit.facts.moments, visit.facts.places))
    return Hints(
        {content: moment for content, moment in moments if moment is not None},
        {content: (aisle, bay) for content, (aisle, bay) in places if bay},
        visit.contents,
    )
