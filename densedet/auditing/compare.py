"""A visit's changes since the one before, and its gaps as that comparison leaves them."""

from collections.abc import Iterator
from typing import ClassVar

import pyarrow as pa

from densedet.auditing.features import ExtractFeatures
from densedet.auditing.fuse import Fuse
from densedet.auditing.link import LinkPhotos
from densedet.auditing.register import RegisterRevisit
from densedet.multiview.pairs import Link
from densedet.pipeline.stage import Tables, Visit, VisitStage
from densedet.records import Record
from densedet.retail.changes.compare import CHANGES, Changes, Comparison, changes
from densedet.retail.changes.holes import with_gaps
from densedet.retail.changes.spots import SPOTS, Revisit
from densedet.retail.model import Change, GapCandidate, GapTrack, Realogram


class _GapObservation(Record, frozen=True):
    content: str
    seen: GapCandidate
    gap: int | None
    """None where a better view shows products there."""
    counted: bool


class Compare(VisitStage):
    name = "compare"
    thresholds = (SPOTS, CHANGES)
    tables: ClassVar = {
        "gaps": GapTrack.schema(),
        "gap_observations": _GapObservation.schema(),
        "changes": Change.schema(),
        "comparison": Comparison.schema(),  # one row, or none
        "unseen": GapTrack.schema(),
        "seen": pa.schema({"facing": pa.int64()}),
        "recalled": pa.schema({"content": pa.string()}),
    }
    chained = True

    fuse: Fuse
    link: LinkPhotos
    features: ExtractFeatures
    revisit: RegisterRevisit

    def run(self, visit: Visit) -> Tables:
        def relink(older: set[str], later: set[str]) -> Iterator[Revisit]:
            return self.revisit.of(visit, self.link.between(visit, older, later))

        found = Changes((realogram := self.fuse.of(visit)).gaps, [], None, [])
        if before := visit.before:
            links = self.revisit.of(visit, Link.all_in(visit.results(self.link)["between"]))
            found = changes(self.of(before), realogram, links, GapTrack.all_in(before.results(self)["unseen"]), relink)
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
            "seen": pa.table({"facing": pa.array(found.seen, pa.int64())}),
            "recalled": [{"content": gap.observations[0].photo} for gap in found.unseen],
        }

    def of(self, visit: Visit) -> Realogram:
        """The visit's realogram, with these gaps. A stage that asks has `fuse` among its inputs too."""
        gaps = visit.results(self)["gaps"]
        return visit.keeper.once(self.name, lambda: with_gaps(self.fuse.of(visit), GapTrack.all_in(gaps)))
