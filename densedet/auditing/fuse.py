"""A visit's realogram, from its photos' results and the links among them."""

from collections.abc import Iterator

import numpy as np

from densedet.auditing.identify import Identify
from densedet.auditing.ignore import Ignore
from densedet.auditing.link import SAME, LinkPhotos, said_within
from densedet.auditing.observe import size_of
from densedet.auditing.realogram_tables import SCHEMAS, realogram_of, tables_of
from densedet.auditing.register import Register
from densedet.auditing.survey import SurveyShelves, survey_of
from densedet.multiview.loops import LOOPS
from densedet.multiview.pairs import Link
from densedet.pipeline.detect import Detect
from densedet.pipeline.results import detections_of
from densedet.pipeline.stage import Tables, Visit, VisitStage
from densedet.retail.corrections.correcting import corrected
from densedet.retail.corrections.facings import FIT
from densedet.retail.corrections.outcomes import Outcome
from densedet.retail.fusion.sections import fuse
from densedet.retail.fusion.tracks import FUSION
from densedet.retail.model import Realogram, ShelfPhoto


class Fuse(VisitStage):
    name = "fuse"
    thresholds = (FUSION, LOOPS, FIT)
    tables = SCHEMAS | {"outcomes": Outcome.schema()}

    detect: Detect
    survey: SurveyShelves
    identify: Identify | None
    link: LinkPhotos
    registration: Register
    ignore: Ignore

    def run(self, visit: Visit) -> Tables:
        links = Link.all_in(visit.results(self.link)["within"])
        found = [(self.registration.geometry(visit, link.first, link.second), link.sure) for link in links]
        laid = [(own, sure) for own, sure in found if own]
        apart = [pair for pair, action in said_within(visit).items() if action != SAME]
        realogram, outcomes = corrected(
            list(self._photos(visit)),
            visit.facts.corrections,
            self.ignore.of(visit),
            lambda content: detections_of(visit.frame(content).row(self.detect)),
            lambda photos: fuse(visit.facts.date, photos, laid, apart),
        )
        return {**tables_of(realogram), "outcomes": outcomes}

    def of(self, visit: Visit) -> Realogram:
        """Its stored one."""
        return visit.keeper.once(self.name, lambda: realogram_of(visit.facts.date, visit.results(self)))

    def _photos(self, visit: Visit) -> Iterator[ShelfPhoto]:
        """Without a catalogue, a detector's several classes are the products, and each is its own only rival."""
        classes = np.array(self.detect.model.classes, object)
        for frame, (aisle, bay), arrival in zip(visit.frames, visit.facts.places, visit.facts.arrivals, strict=True):
            detected, surveyed = frame.row(self.detect), frame.row(self.survey)
            counted = detections_of(detected)[: (count := len(surveyed["row_of"]))]  # they are best first
            if self.identify:
                products, scores, rivals = (frame.row(self.identify)[name] for name in self.identify.columns)
            elif len(classes) > 1:
                products, scores, rivals = classes[counted.labels], counted.scores, classes[counted.labels, None]
            else:
                products, scores, rivals = np.full(count, None), np.full(count, np.nan), [()] * count
            yield ShelfPhoto(
                content=frame.content,
                size=size_of(detected),
                aisle=aisle,
                bay=bay,
                arrival=arrival,
                boxes=counted.boxes,
                scores=counted.scores,
                labels=counted.labels,
                survey=survey_of(surveyed),
                row_of=surveyed["row_of"],
                products=np.asarray(products, object),
                product_scores=scores,
                rivals=list(map(tuple, rivals)),
                detection=np.arange(count),
                decided=np.full(count, None),
            )
