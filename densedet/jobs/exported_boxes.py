"""The boxes that `export` and `predict` write: a detector's own, or those of an audit, with names and gaps."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from densedet.analytics.shown import GAP_CLASS, read_rows, shown_photos
from densedet.boxes import Detections, boxes_in
from densedet.pipeline.results import PhotoResult
from densedet.pipeline.run import Run


class Boxed(NamedTuple):
    result: PhotoResult
    detections: Detections
    products: tuple[Sequence[str | None], Sequence[float | None]] = ((), ())
    """The names of the first ones, and their scores."""


class DetectorsBoxes:
    has_products = False

    def __init__(self, run: Run, least_score: float) -> None:
        self._run, self._least_score, self.classes = run, least_score, run.spec.model.classes

    def __iter__(self) -> Iterator[Boxed]:
        """In the run's order."""
        return (Boxed(result, result.detections.counted(self._least_score)) for result in self._run.results())


class AuditsBoxes(DetectorsBoxes):
    def __init__(self, run: Run, least_score: float, *, products_as_classes: bool) -> None:
        super().__init__(run, least_score)
        self.has_products, self._as_classes = (run.folder / "products.parquet").is_file(), products_as_classes
        names = read_rows(run.folder, "detections", ["product"])[0].drop_null().unique() if products_as_classes else ()
        self.classes = tuple(dict.fromkeys([*self.classes, *sorted(map(str, names)), GAP_CLASS]))

    def __iter__(self) -> Iterator[Boxed]:
        numbers = {name: number for number, name in enumerate(self.classes)}
        for result, shown in shown_photos(self._run):
            if not shown:
                yield Boxed(result, result.detections.counted(self._least_score))
                continue
            facings = shown.facings.to_pydict()
            pairs = zip(facings["product"], facings["class"], strict=True)
            names = [
                *((self._as_classes and product) or kind for product, kind in pairs),
                *[GAP_CLASS] * len(shown.gaps),
            ]
            boxes = np.vstack([boxes_in(shown.facings), boxes_in(shown.gaps)])
            scores = np.array([*facings["score"], *shown.gaps["confidence"].to_pylist()], float)
            labels = np.array([numbers[name] for name in names], np.int64)
            yield Boxed(result, Detections(boxes, scores, labels), (facings["product"], facings["product_score"]))
