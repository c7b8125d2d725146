"""The pictures that the embedding learns from: facings cut from labelled photos, in groups that show one product."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import NamedTuple

import cv2
import numpy as np

from densedet.boxes import Floats
from densedet.media.images import decode
from densedet.storage.sets import PhotoSet

MARGIN = 0.2
"""Of the box's width and height, kept on each side of it."""
PATCH = (112, 168)
"""The width and height of a facing with its margin."""
SMALLEST_SIDE = 20
_FEWEST = 4
"""A class with fewer boxes is often a slip for another's name."""
_OF_A_NAMED = 80
_ALIKE = 0.82
"""The correlation of two neighbours' thumbnails from which they count as one product."""


@dataclass(frozen=True)
class Group:
    patches: list[np.ndarray]
    family: int
    """Groups of one family may show the same product, so none is taught as another's opposite."""


class Examples(NamedTuple):
    named: list[Group]
    unnamed: list[Group]
    shops: list[list[Group]]
    """The products of each drawn scene."""

    def assortment(self) -> list[np.ndarray]:
        """Patches in such shares that no kind of pack prevails. The real products are few, so each counts for more."""
        single = [*self.unnamed * 2, *(group for shop in self.shops[::2] for group in shop)]
        named = (group.patches[:: len(group.patches) // _OF_A_NAMED + 1] for group in self.named)
        return [*(group.patches[0] for group in single), *(patch for own in named for patch in own)]


def named_groups(photos: PhotoSet, held_out: Iterable[str], held_out_photos: Sequence[str]) -> list[Group]:
    """A group for each class of a set whose classes are products. `held_out_photos` are patterns of file names."""
    patches, left_out = defaultdict(list), set(held_out)
    for pixels, boxes, labels in labelled_pixels(photos, held_out_photos):
        for box, label in zip(boxes, labels, strict=True):
            if photos.manifest.classes[label] not in left_out:
                patches[int(label)].append(patch_of(pixels, box))
    return [Group(each, label) for label, each in sorted(patches.items()) if len(each) >= _FEWEST]


def neighbour_groups(photos: PhotoSet) -> list[Group]:
    """From a set without product names: the runs of facings that stand side by side and look alike.

    The plainer half is left out. It is mostly fruit, shadow and blur.
    """
    groups = []
    for number, (pixels, boxes, _) in enumerate(labelled_pixels(photos)):
        patches = [patch_of(pixels, box) for box in boxes]
        runs = np.arange(len(boxes))
        for first, second in np.argwhere(_side_by_side(boxes) & (_correlations(patches) > _ALIKE)):
            runs[runs == runs[second]] = runs[first]
        members = (np.flatnonzero(runs == run) for run in np.unique(runs))
        groups += [Group([patches[at] for at in each], -1 - number) for each in members]
    return sorted(groups, key=lambda group: _detail(group.patches[0]))[len(groups) // 2 :]


def labelled_pixels(photos: PhotoSet, left_out: Sequence[str] = ()) -> Iterator[tuple[np.ndarray, Floats, np.ndarray]]:
    """Each photo's RGB pixels, with its N x 4 boxes that are large enough and their classes."""
    for sample in photos:
        if any(fnmatchcase(sample.photo.id, pattern) for pattern in left_out):
            continue
        if (targets := sample.photo.targets) and not sample.photo.error:
            large = (targets.boxes[:, 2:] - targets.boxes[:, :2]).min(axis=1) >= SMALLEST_SIDE
            if (kept := large & ~targets.crowd).any():
                yield np.asarray(decode(sample.data)), targets.boxes[kept], targets.labels[kept]


def patch_of(pixels: np.ndarray, box: Floats) -> np.ndarray:
    """The box with its `MARGIN`, at the size `PATCH`."""
    width, height = ((box[2:] - box[:2]) * (1 + 2 * MARGIN)).round().astype(int)
    middle = (box[:2] + box[2:]) / 2 - 0.5
    return cv2.resize(cv2.getRectSubPix(pixels, (width, height), tuple(middle)), PATCH, interpolation=cv2.INTER_AREA)


def _side_by_side(boxes: Floats) -> np.ndarray:
    sizes, middles = boxes[:, 2:] - boxes[:, :2], (boxes[:, :2] + boxes[:, 2:]) / 2
    near = np.abs(middles[:, None] - middles) < sizes * (2.3, 0.25)
    same_size = np.abs(np.log(sizes[:, None] / sizes)) < (0.25, 0.12)
    return np.asarray((near & same_size).all(axis=2))


def _correlations(patches: list[np.ndarray]) -> np.ndarray:
    """Colour counts for more than lightness, since it is what tells one flavour from the next."""
    small = [cv2.resize(each, (7, 14), interpolation=cv2.INTER_AREA)[2:-2, 1:-1] for each in patches]
    lab = (np.array([cv2.cvtColor(each, cv2.COLOR_RGB2Lab) for each in small]) - 128.0) * (1, 3, 3)
    lab[..., 0] -= lab[..., 0].mean(axis=(1, 2), keepdims=True)
    flat = lab.reshape(len(lab), -1)
    flat /= np.linalg.norm(flat, axis=1, keepdims=True) + 1e-6
    return np.asarray(flat @ flat.T)


def _detail(patch: np.ndarray) -> float:
    """The strength of the fine edges, such as lettering, in the middle of a facing."""
    middle = cv2.cvtColor(patch[36:-36, 28:-28], cv2.COLOR_RGB2GRAY)
    return float(np.abs(cv2.Laplacian(cv2.pyrDown(middle), cv2.CV_32F)).mean() / (middle.mean() + 60))
