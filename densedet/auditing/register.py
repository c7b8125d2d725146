"""How one photo lies on another. Whether that is proof enough of the same shelves is for a visit's stage to decide."""

from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any, ClassVar

import numpy as np
import pyarrow as pa

from densedet.auditing.features import ExtractFeatures
from densedet.boxes import Floats
from densedet.media.opencv_threads import one_opencv_thread
from densedet.multiview.geometry import TwoView
from densedet.multiview.matching import MATCHING
from densedet.multiview.pairs import PAIRS, Link, is_proven, may_be_same
from densedet.multiview.registration import REGISTRATION, closely_examined, register
from densedet.multiview.rigidity import RIGIDITY
from densedet.multiview.small_copy import SmallCopy
from densedet.pipeline.stage import Frame, PairStage, Row, Visit
from densedet.retail.changes.appearance import APPEARANCE, Appearance, appearances
from densedet.retail.changes.spots import Revisit

_RATIOS = ("photometric", "weakest_band", "epipolar", "overlap", "rigid")


class Register(PairStage):
    """Of two photos of one visit. All columns are null where no homography fits."""

    name = "register"
    thresholds: ClassVar[tuple[tuple[Any, ...], ...]] = (MATCHING, REGISTRATION, RIGIDITY, PAIRS)
    columns: ClassVar[dict[str, pa.DataType]] = {
        "homography": pa.list_(pa.float64()),
        "correspondences": pa.binary(),
        **dict.fromkeys(_RATIOS, pa.float64()),
        "appearances": pa.list_(pa.binary()),
    }
    restocked: ClassVar[bool] = False

    features: ExtractFeatures

    @one_opencv_thread
    def run(self, first: Frame, second: Frame) -> Row:
        one, other = (each.once(SmallCopy, partial(self._small_copy, each)) for each in (first, second))
        if not (found := register(one, other, restocked=self.restocked)):
            return {}
        if not is_proven(found.geometry):
            found = closely_examined(one, other, found)
        geometry = found.in_photos(one.features, other.features)
        both = appearances(one, other, found) if self.restocked and may_be_same(geometry) else ()
        return {name: getattr(geometry, name) for name in _RATIOS} | {
            "homography": geometry.homography.ravel(),
            "correspondences": geometry.correspondences.astype(np.float32).tobytes(),
            "appearances": [values.astype(np.float32).tobytes() for each in both for values in each],
        }

    def _small_copy(self, frame: Frame) -> SmallCopy:
        return SmallCopy(self.features.of(frame))

    def geometry(self, visit: Visit, first: str, second: str) -> TwoView | None:
        """Of two photos, by their content keys."""
        if (row := visit.pair(self, first, second))["homography"] is None:
            return None
        ends = _floats(row["correspondences"]).reshape(-1, 2, 2)
        return TwoView(first, second, row["homography"].reshape(3, 3), ends, *(row[name] for name in _RATIOS))


class RegisterRevisit(Register):
    """Of an earlier visit's photo and a later one's, with how each spot of one looks in the other."""

    name = "revisit"
    thresholds = (*Register.thresholds, APPEARANCE)
    restocked = True

    def of(self, visit: Visit, links: Iterable[Link]) -> Iterator[Revisit]:
        """With their stored results, those of the links that may be of the same shelves."""
        for link in links:
            values = visit.pair(self, link.first, link.second)["appearances"]
            # One that was lost, and registered again on another kind of CPU, may just have failed.
            if (geometry := self.geometry(visit, link.first, link.second)) and len(values):
                onward, back = (
                    [*map(_floats, own), _floats(last).reshape(-1, 4)] for *own, last in np.split(values, 2)
                )
                yield Revisit(geometry, (Appearance(*onward), Appearance(*back)), link.sure)


def _floats(data: bytes) -> Floats:
    return np.frombuffer(data, np.float32).astype(float)
