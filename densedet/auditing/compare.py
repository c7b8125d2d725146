"""A visit's changes since its places were last seen, its gaps as that leaves them, and what it has not seen again."""

from typing import ClassVar

from densedet.auditing.features import ExtractFeatures
from densedet.auditing.fuse import Fuse
from densedet.auditing.link import LinkPhotos
from densedet.auditing.register import RegisterRevisit
from densedet.multiview.pairs import Link
from densedet.pipeline.stage import Tables, Visit, VisitStage
from densedet.records import Record
from densedet.retail.changes.compare import CHANGES, Changes, Comparison, changes
from densedet.retail.changes.holes import with_gaps
from densedet.retail.changes.revisits import REVISITS, Found, Revisits
from densedet.retail.changes.sights import SIGHTS, Sight, Standing, is_stale, last_seen, outstanding, sights_of
from densedet.retail.changes.spots import SPOTS, Fate
from densedet.retail.corrections.outcomes import Outcome
from densedet.retail.model import Change, GapCandidate, GapTrack, Realogram


class _GapObservation(Record, frozen=True):
    content: str
    seen: GapCandidate
    gap: int | None
    """None where the other views outvote it."""
    counted: bool


class Compare(VisitStage):
    name = "compare"
    version = 2
    thresholds = (SPOTS, REVISITS, CHANGES, SIGHTS)
    tables: ClassVar = {
        "gaps": GapTrack.schema(),
        "gap_observations": _GapObservation.schema(),
        "changes": Change.schema(),
        "comparison": Comparison.schema(),  # one row, or none
        "fates": Fate.schema(),
        "recalled": Sight.schema(),  # of earlier visits, the latest first
        "standing": Standing.schema(),
        "outcomes": Outcome.schema(),
    }
    chained = True

    fuse: Fuse
    link: LinkPhotos
    features: ExtractFeatures
    revisit: RegisterRevisit

    def run(self, visit: Visit) -> Tables:
        realogram, (sights, known) = self.fuse.of(visit), self.known(visit)

        def with_results(links: list[Link]) -> Found:
            return links, self.revisit.of(visit, links)

        def seek(fresh: set[str]) -> Found:
            return with_results([*self.link.between(visit, (each.content for each in sights if each.missed), fresh)])

        found = Changes(realogram.gaps, [], None)
        if visit.before:
            recent = with_results([*Link.all_in(visit.results(self.link)["between"])])
            found = changes(known, realogram, Revisits(known, realogram, recent, seek))
        left = list(outstanding(sights, known, realogram, found.settled, found.hidden))
        most = SIGHTS.most_photos if visit.facts.store else SIGHTS.most_photos_without_store
        if visit.facts.store:
            left = [each for each in left if not is_stale(each, known.photos[each.content], visit.facts.date)][:most]
        shown = {
            (seen.photo, seen.box): (gap.id, not rank)
            for gap in found.gaps
            for rank, seen in enumerate(gap.observations)
        }
        return found._asdict() | {
            "gap_observations": [
                _GapObservation(content, seen, *shown.get((content, seen.box), (None, False)))
                for content, photo in with_gaps(realogram, found.gaps).photos.items()
                for seen in photo.survey.gaps
            ],
            "comparison": [found.comparison] if found.comparison else [],
            "recalled": left[:most],
            "outcomes": [Outcome(each, "applied") for each in sorted(found.denials)],
            "standing": [Standing.of(sight, known, shelved=at >= most) for at, sight in enumerate(left)],
        }

    def of(self, visit: Visit) -> Realogram:
        """The visit's realogram, with these gaps. A stage that asks has `fuse` among its inputs too."""
        gaps = visit.results(self)["gaps"]
        return visit.keeper.once(self.name, lambda: with_gaps(self.fuse.of(visit), GapTrack.all_in(gaps)))

    def known(self, visit: Visit) -> tuple[list[Sight], Realogram]:
        """The store as it was last seen before the visit, the latest first, in both forms."""

        def recalled() -> tuple[list[Sight], Realogram]:
            before = visit.before
            sights = [*sights_of(before.key, self.of(before)), *self.recalled(before)] if before else []
            visits = dict.fromkeys(sight.visit for sight in sights)
            return sights, last_seen(sights, {key: self.of(visit.earlier(key)) for key in visits})

        return visit.keeper.once("known", recalled)

    def recalled(self, visit: Visit) -> tuple[Sight, ...]:
        """What earlier visits saw, and this one did not."""
        return Sight.all_in(visit.results(self)["recalled"])
