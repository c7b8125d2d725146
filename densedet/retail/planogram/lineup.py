"""A section as lines of slots, to compare with a plan. A line is one tier of a shelf, from left to right.

A slot is a facing, the room of one facing in a gap, or a blank: room in which neither a facing nor a gap was found.
"""

import itertools
import statistics
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from densedet.boxes import Floats, Ints, areas_of, as_boxes
from densedet.multiview.geometry import covered, warp_boxes
from densedet.retail.model import Observation, Section

UNKNOWN, GAP, BLANK = -1, -2, -3
"""What a slot holds, where that is no product's code."""


class LineupThresholds(NamedTuple):
    room: float = 0.7
    """The share of a facing's width from which free room is a blank."""
    same_place: float = 0.75
    """The share of its width that a box must have in common with another, or with a gap, to stand in its place."""
    stacked: float = 0.4
    """A box on another shares this much of their width, and under this much of their height."""
    hidden: float = 0.3
    """The share of some room that is hidden, if it is not seen."""
    cut: float = 0.75
    """A box at a photo's border is cut if it has under this share of the usual width or height."""


LINEUP = LineupThresholds()


class Slot(NamedTuple):
    left: float
    right: float
    holds: int
    number: int = -1
    """Its place among the section's facings, or among its gaps."""


class Line(NamedTuple):
    slots: list[Slot]
    tier: int
    slope: float
    intercept: float
    """Of the floor that it stands on, in the section's frame."""
    height: float

    def floor_at(self, x: float) -> float:
        return self.intercept + self.slope * x

    @property
    def spacing(self) -> float:
        """Where products stand apart, as in a vending machine, the usual space between them is no room."""
        spaces = [slot.left - before.right for before, slot in itertools.pairwise(self.slots)]
        return min(max(statistics.median_low(spaces or [0]), 0), _pitch(self.slots) / 2)


def tiers(boxes: Floats) -> Ints:
    """For each box of one shelf, how many are stacked under it."""
    x1, y1, x2, y2 = boxes.T
    result = np.zeros(len(boxes), np.int64)
    above = y2[:, None] < y1 + LINEUP.stacked * np.minimum((y2 - y1)[:, None], y2 - y1)
    if above.any():
        shared = np.minimum(x2[:, None], x2) - np.maximum(x1[:, None], x1)
        above &= shared > LINEUP.stacked * np.minimum((x2 - x1)[:, None], x2 - x1)
        for box in sorted(np.flatnonzero(above.any(axis=1)).tolist(), key=lambda box: -y2[box]):
            result[box] = result[above[box]].max() + 1
    return result


def _with_a_place(facings: Ints, boxes: Floats, products: Ints, holes: list[Slot]) -> Ints:
    """The facings of one line, less the parts and doubles of others, and what is unknown and lies behind a gap."""
    boxes, products = boxes[facings], products[facings]
    spans, areas, unknown = boxes[:, ::2], areas_of(boxes), products == UNKNOWN
    widths = spans[:, 1] - spans[:, 0]
    together = _shared(spans, spans) > LINEUP.same_place * np.minimum(widths[:, None], widths)
    lesser = (unknown[:, None] & ~unknown) | ((products[:, None] == products) & (areas[:, None] < areas))
    in_gaps = _shared(spans, np.reshape([hole[:2] for hole in holes], (-1, 2))).sum(axis=1) > LINEUP.same_place * widths
    return np.extract(~((together & lesser).any(axis=1) | (unknown & in_gaps)), facings)


def _shared(spans: Floats, others: Floats) -> Floats:
    """N x M: the length that each pair of rows `left, right` has in common."""
    return (np.minimum(spans[:, 1:], others[:, 1]) - np.maximum(spans[:, :1], others[:, 0])).clip(0)


class Lineup:
    def __init__(self, section: Section, codes: dict[str | None, int]) -> None:
        """Products go by their `codes` here, which are quicker to compare. One that has none yet is added."""
        self.section = section
        self.products = np.array([codes.setdefault(name, len(codes)) for name in section.facings.products], np.int64)
        self.rivals = [[codes.setdefault(name, len(codes)) for name in own] for own in section.rivals]
        self.guesses = np.array([own[0] if own else UNKNOWN for own in self.rivals], np.int64)
        self.boxes = boxes = section.facings.boxes
        self._usual_size: list[float] = np.median(boxes[:, 2:] - boxes[:, :2], axis=0).tolist() if len(boxes) else []
        self._frames = [
            warp_boxes(np.array([[0.0, 0.0, *photo.size]]), photo.to_section)[0].tolist() for photo in section.photos
        ]
        holes = (
            (np.vstack([as_boxes(each.survey.faint_gaps), each.gap_boxes]), each.to_section) for each in section.photos
        )
        self._holes = np.concatenate(list(itertools.starmap(warp_boxes, holes)))
        self._hidden = np.concatenate([warp_boxes(each.hidden_boxes, each.to_section) for each in section.photos])
        self._corners: list[list[float]] = boxes.tolist()
        self.lines = [*self._shelves(), *self._unshelved()]
        self.slivers = {
            slot.number
            for line in self.lines
            for slot in (line.slots[0], line.slots[-1])
            if slot.holds == UNKNOWN
            and (slot.right - slot.left < LINEUP.room * _pitch(line.slots) or self.is_cut(slot.number, line))
        }
        """The unknown facings at a line's end that are narrow or cut off: often a pack's side, or the next bay's."""

    def between(self, left: float, right: float) -> list[Line]:
        """The lines over a stretch, from the top down, with their blanks. Those that continue one another are joined.

        Each is cut some way beyond the stretch, which is only an estimate.
        """
        middle, margin = (left + right) / 2, (right - left) / 2
        inside = []
        for line in self.lines:
            slots = [slot for slot in line.slots if slot.right > left - margin and slot.left < right + margin]
            shared = sum(left < (slot.left + slot.right) / 2 < right for slot in slots)
            if shared > (len(slots) > 1):  # a neighbouring bay's shelf may reach a little way in, at any height
                inside.append(line._replace(slots=slots))
        joined: list[Line] = []
        for line in sorted(inside, key=lambda line: -len(line.slots)):
            start, stop = line.slots[0].left, line.slots[-1].right
            for place, other in enumerate(joined):
                x = (max(start, other.slots[0].left) + min(stop, other.slots[-1].right)) / 2  # where they meet
                level = abs(other.floor_at(x) - line.floor_at(x)) < 0.5 * min(line.height, other.height)
                if level and bool(line.tier) == bool(other.tier):
                    joined[place] = other._replace(slots=_in_order(other.slots + line.slots))
                    break
            else:
                joined.append(line)
        return [_with_blanks(line) for line in sorted(joined, key=lambda line: line.floor_at(middle))]

    def extended(self, line: Line, left: float, right: float) -> tuple[list[Slot], bool, bool]:
        """Its slots, with blanks out to a bay's borders as far as the photos go, and whether they cut each end off."""
        start, stop, width = line.slots[0].left, line.slots[-1].right, _pitch(line.slots)
        y = line.floor_at((start + stop) / 2) - line.height / 2
        frames = [frame for frame in self._frames if frame[1] <= y <= frame[3]] or self._frames
        first, last = min(frame[0] for frame in frames), max(frame[2] for frame in frames)
        slots = [
            *_blanks(max(left, first + width / 2), start, width),
            *line.slots,
            *_blanks(stop, min(right, last - width / 2), width),
        ]
        start, stop, reach = slots[0].left, slots[-1].right, (LINEUP.room + 0.5) * width
        return (
            slots,
            start - first < (reach if left < start - LINEUP.room * width else width / 4),
            last - stop < (reach if right > stop + LINEUP.room * width else width / 4),
        )

    def looks_empty(self, line: Line, left: float, right: float) -> bool:
        """Whether a gap lies in some room on a line, though it is faint or was given to no shelf."""
        x1, y1, x2, y2 = self._holes.T
        y = line.floor_at((left + right) / 2) - line.height / 3
        return bool(((np.minimum(x2, right) - np.maximum(x1, left) > 0.3 * (right - left)) & (y1 < y) & (y < y2)).any())

    def is_hidden(self, line: Line, left: float, right: float) -> bool:
        """Whether something stands in front of some room on a line."""
        floor = line.floor_at((left + right) / 2)
        return bool(covered(np.array([[left, floor - line.height, right, floor]]), self._hidden)[0] > LINEUP.hidden)

    def observation(self, facing: int) -> Observation:
        """The one that counts."""
        photo = self.section.photos[self.section.facings.photo[facing]]
        return Observation.of(photo.content, photo.boxes[self.section.facings.detection[facing]])

    def is_cut(self, facing: int, line: Line) -> bool:
        """Whether the photo's border leaves too little of it to trust its name."""
        size = self.section.photos[self.section.facings.photo[facing]].size
        (x1, y1, x2, y2), whole = self.observation(facing).box, self._corners[facing]
        width, height = max(self._usual_size[0], _pitch(line.slots)), max(self._usual_size[1], line.height)
        narrow, low = whole[2] - whole[0] < LINEUP.cut * width, whole[3] - whole[1] < LINEUP.cut * height
        margin = 0.005 * max(size)
        return (narrow and min(x1, size.width - x2) < margin) or (low and min(y1, size.height - y2) < margin)

    def _shelves(self) -> Iterator[Line]:
        holes: dict[int, list[Slot]] = defaultdict(list)
        for number, gap in enumerate(self.section.gaps):
            holes[gap.shelf] += _split(gap.box[0], gap.box[2], gap.missing_facings, GAP, number)
        for shelf, edge in self.section.shelves.items():
            x1, y1, x2, y2 = edge.tolist()
            slope = (y2 - y1) / max(x2 - x1, 1)
            members = np.flatnonzero(self.section.facings.shelf == shelf)
            stacked = tiers(self.boxes[members])
            for tier in range(stacked.max(initial=0) + 1):
                gaps = [] if tier else holes[shelf]
                if own := _with_a_place(members[stacked == tier], self.boxes, self.products, gaps).tolist():
                    yield self._line(own, tier, slope, gaps)
                elif gaps:
                    _, top, _, bottom = self.section.gaps[holes[shelf][0].number].box
                    yield Line(_in_order(holes[shelf]), 0, slope, y1 - slope * x1, bottom - top)

    def _unshelved(self) -> Iterator[Line]:
        """Where no shelf's edge was found, as on pegs or in a steep view, each facing follows the one level with it."""
        chains: list[list[int]] = []
        for facing in sorted(np.flatnonzero(self.section.facings.shelf == 0).tolist(), key=self._corners.__getitem__):
            _, top, _, bottom = self._corners[facing]
            ends = [self._corners[chain[-1]] for chain in chains]
            fits = [
                (min(bottom, end[3]) - max(top, end[1])) / max(min(bottom - top, end[3] - end[1]), 1) for end in ends
            ]
            if max(fits, default=0) > 0.5:
                chains[fits.index(max(fits))].append(facing)
            else:
                chains.append([facing])
        for chain in chains:
            first, last = self._corners[chain[0]], self._corners[chain[-1]]
            yield self._line(chain, 0, (last[3] - first[3]) / max(last[2] - first[0], 1) * (len(chain) > 2), [])

    def _line(self, facings: list[int], tier: int, slope: float, holes: list[Slot]) -> Line:
        boxes = [self._corners[facing] for facing in facings]
        slots = [
            Slot(box[0], box[2], product, facing)
            for box, product, facing in zip(boxes, self.products[facings].tolist(), facings, strict=True)
        ]
        intercept = statistics.median(y2 - slope * (x1 + x2) / 2 for x1, _, x2, y2 in boxes)
        return Line(
            _in_order(slots + holes), tier, slope, intercept, statistics.median(box[3] - box[1] for box in boxes)
        )


def _in_order(slots: list[Slot]) -> list[Slot]:
    return sorted(slots, key=lambda slot: slot.left + slot.right)


def _pitch(slots: list[Slot]) -> float:
    """The room that one facing takes."""
    return max(statistics.median(slot.right - slot.left for slot in slots), 1)


def _with_blanks(line: Line) -> Line:
    slots, width, spacing = line.slots[:1], _pitch(line.slots), line.spacing
    for slot in line.slots[1:]:
        slots += [*_blanks(slots[-1].right + spacing / 2, slot.left - spacing / 2, width + spacing), slot]
    return line._replace(slots=slots)


def _blanks(left: float, right: float, width: float) -> list[Slot]:
    return _split(left, right, min(int((right - left) / width + 1 - LINEUP.room), 100), BLANK)


def _split(left: float, right: float, count: int, holds: int, number: int = -1) -> list[Slot]:
    step = (right - left) / max(count, 1)
    return [Slot(left + step * part, left + step * (part + 1), holds, number) for part in range(count)]
