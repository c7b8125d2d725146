"""How one photo lies on another. Whether that is proof enough of the same shelves is for a visit's stage to decide."""

from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any, ClassVar

import numpy as np
import pyarrow as pa

from densedet.auditing.features import ExtractFeatures
from densedet.auditing.observe import Observe, reading_of
from densedet.boxes import Floats
from densedet.media.one_thread import one_opencv_thread
from densedet.multiview.geometry import TwoView
from densedet.multiview.matching import MATCHING
from densedet.multiview.pairs import PAIRS, Link, is_proven, may_be_same
from densedet.multiview.registration import REGISTRATION, Registration, closely_examined, register
from densedet.multiview.rigidity import RIGIDITY
from densedet.multiview.small_copy import SmallCopy
from densedet.pipeline.stage import Frame, PairStage, Row, Visit
from densedet.retail.changes.appearance import APPEARANCE, Appearance, appearances
from densedet.retail.changes.obstacles import OBSTACLES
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
        row = {name: getattr(geometry, name) for name in _RATIOS} | {"homography": geometry.homography.ravel()}
        row["correspondences"] = geometry.correspondences.astype(np.float32).tobytes()
        return row | self._more((first, second), (one, other), found)

    def _more(self, frames: tuple[Frame, Frame], copies: tuple[SmallCopy, SmallCopy], found: Registration) -> Row:
        return {}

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
    thresholds = (*Register.thresholds, APPEARANCE, OBSTACLES)
    columns = Register.columns | {"steadiness": pa.float64(), "appearances": pa.list_(pa.binary())}
    restocked = True

    observe: Observe

    def _more(self, frames: tuple[Frame, Frame], copies: tuple[SmallCopy, SmallCopy], found: Registration) -> Row:
        if not may_be_same(found.geometry):
            return {}
        steadiness, *both = appearances(*copies, found, [reading_of(each.row(self.observe)).edges for each in frames])
        return {
            "steadiness": steadiness,
            "appearances": [own.astype(np.float32).tobytes() for each in both for own in each],
        }

    def of(self, visit: Visit, links: Iterable[Link]) -> Iterator[Revisit]:
        """With their stored results, those of the links that may be of the same shelves."""
        for link in links:
            row = visit.pair(self, link.first, link.second)
            if row["steadiness"] is not None and (geometry := self.geometry(visit, link.first, link.second)):
                onward, back = (
                    Appearance(*map(_floats, own[:-2]), *(_floats(boxes).reshape(-1, 4) for boxes in own[-2:]))
                    for own in np.split(row["appearances"], 2)
                )
                yield Revisit(geometry, (onward, back), row["steadiness"], link.sure)


def _floats(data: bytes) -> Floats:
    return np.frombuffer(data, np.float32).astype(float)
