"""Dropping the links that contradict stronger ones. Among like objects, a photo also fits a place further on."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from densedet.boxes import Floats, Size
from densedet.multiview.geometry import TwoView, warp_points
from densedet.multiview.union_find import UnionFind


class LoopThresholds(NamedTuple):
    astray: float = 0.12
    drift: float = 0.02
    """As shares of a photo's longer side: how far from a link the chain of stronger ones may lead, and how much farther
    for each of its steps."""


LOOPS = LoopThresholds()


def consistent(links: Sequence[TwoView], sizes: Mapping[str, Size]) -> Iterator[TwoView]:
    """The strongest first. `sizes` are by the photos' keys."""
    place, joined = {key: at for at, key in enumerate(sizes)}, UnionFind(len(sizes))
    kept = defaultdict[str, dict[str, Floats]](dict)
    for link in sorted(links, key=lambda link: -max(link.support, 2 * link.rigid) - link.overlap / 10):
        if joined.find(place[link.first]) == joined.find(place[link.second]) and len(link.correspondences):
            homography, steps = _chain(kept, link.first, link.second)
            here, there = link.correspondences.mean(axis=0)
            if np.linalg.norm(warp_points(here, homography) - there) > (LOOPS.astray + LOOPS.drift * steps) * max(
                sizes[link.second]
            ):
                continue
        joined.union(place[link.first], place[link.second])
        kept[link.first][link.second], kept[link.second][link.first] = link.homography, link.reversed().homography
        yield link


def _chain(links: Mapping[str, Mapping[str, Floats]], first: str, second: str) -> tuple[Floats, int]:
    """The homography along the fewest links between two joined photos, and their number."""
    reached, queue = {first: (np.eye(3), 0)}, [first]
    for key in queue:
        if second in reached:
            break
        for other in (other for other in links[key] if other not in reached):
            reached[other] = links[key][other] @ reached[key][0], reached[key][1] + 1
            queue.append(other)
    return reached[second]
