"""The regions of a visit's photos in which nothing counts: those drawn on them, and at earlier visits."""

from collections.abc import Iterator
from typing import ClassVar

from densedet.auditing.features import ExtractFeatures
from densedet.auditing.link import LinkPhotos
from densedet.auditing.register import RegisterRevisit
from densedet.multiview.geometry import TwoView
from densedet.multiview.pairs import Link, may_be_same
from densedet.pipeline.stage import Tables, Visit, VisitStage
from densedet.records import Record
from densedet.retail.corrections.regions import carried, drawn
from densedet.retail.model import Region


class _Shown(Record, frozen=True):
    visit: str
    content: str
    region: Region
    is_drawn: bool


class Ignore(VisitStage):
    name = "ignore"
    tables: ClassVar = {"recalled": _Shown.schema()}  # each region where it was drawn, and where it was last seen
    chained = True

    link: LinkPhotos
    features: ExtractFeatures
    revisit: RegisterRevisit

    def run(self, visit: Visit) -> Tables:
        earlier = _Shown.all_in(visit.before.results(self)["recalled"]) if visit.before else ()
        found: dict[tuple[str, int], _Shown] = {}
        for link in self._links(visit, {each.content for each in earlier}) if earlier else ():
            size = self.features.of(visit.frame(link.second)).photo
            for region in (each.region for each in earlier if each.content == link.first):
                if box := carried(region.box, link, size):
                    found.setdefault(
                        (link.second, region.correction), _Shown(visit.key, link.second, region.but(box=box), False)
                    )
        seen = {correction for _, correction in found}
        kept = [each for each in earlier if each.is_drawn or each.region.correction not in seen]
        return {"recalled": [*kept, *found.values(), *self._drawn(visit)]}

    def of(self, visit: Visit) -> dict[str, list[Region]]:
        """Its stored ones, by photo."""
        regions: dict[str, list[Region]] = {}
        for each in (each for each in _Shown.all_in(visit.results(self)["recalled"]) if each.visit == visit.key):
            regions.setdefault(each.content, []).append(each.region)
        return regions

    def _drawn(self, visit: Visit) -> Iterator[_Shown]:
        for each in (each for each in visit.facts.corrections if each.action == "ignore"):
            if box := drawn(each.box, self.features.of(visit.frame(each.content)).photo):
                yield _Shown(visit.key, each.content, Region(each.id, box), True)

    def _links(self, visit: Visit, earlier: set[str]) -> list[TwoView]:
        """The best first. Without a sure link, an earlier photo has its likest that is no liker to another."""
        rivals = [link for link in Link.all_in(visit.results(self.link)["between"]) if link.first not in earlier]
        chosen, claimed = list[TwoView](), set[str]()
        for sure, found in self._best_first(visit, [*self.link.between(visit, earlier, visit.contents), *rivals]):
            if found.first not in earlier:
                claimed.add(found.second)
            elif sure or (found.second not in claimed and all(found.first != each.first for each in chosen)):
                chosen.append(found)
        return chosen

    def _best_first(self, visit: Visit, links: list[Link]) -> list[tuple[bool, TwoView]]:
        """Those that may be of the same shelves, and whether that is sure."""
        laid = ((link.sure, self.revisit.geometry(visit, link.first, link.second)) for link in links)
        kept = [(sure, found) for sure, found in laid if found and (sure or may_be_same(found))]
        return sorted(kept, key=lambda each: (each[0], each[1].support), reverse=True)
