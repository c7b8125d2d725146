"""Where in a section a planned bay stands, and which slot each of its planned facings has.

The lines that share most products with the plan give a first guess at the bay's borders. Between those, the plan's
shelves are aligned with the seen ones. Their facings then fix the borders, and are aligned again within them.
"""

import itertools
import statistics
from collections import defaultdict
from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from densedet.boxes import Flags, Floats, Ints
from densedet.formats.retail.planogram.bay import Bay
from densedet.retail.planogram.alignment import align, overlap_scores
from densedet.retail.planogram.lineup import BLANK, GAP, UNKNOWN, Line, Lineup, Slot, tiers


class PlacingThresholds(NamedTuple):
    """Gains and costs. Two neighbours that have changed places are two wrong products, but one that has moved past two
    others leaves those right."""

    named: tuple[float, float, float, float] = (2.0, 1.5, 1.2, -1.0)
    """Of pairing a planned facing with a named one: its own product, its nearest, a rival, or another."""
    unpictured: tuple[float, float] = (-0.5, 0.5)
    """For a product without a picture: with a named facing, and with an unknown one."""
    gains: dict[int, float] = {UNKNOWN: -0.7, GAP: 0.0, BLANK: -0.3}  # noqa: RUF012
    skips: dict[int, float] = {UNKNOWN: 2.2, GAP: 2.1, BLANK: 0.3}  # noqa: RUF012
    """Of pairing with any other slot, and of leaving it out."""
    left_out: float = 2.5
    dropped_in_room: float = 1.2
    astray: float = 0.08
    """For each facing's width between a slot and the planned place. It settles runs of one product."""
    overhang: float = 1.2
    """In facings."""
    half_sure: float = 6.0
    """The score of two lines that counts as half of all that a pair of shelves can gain, which is 1."""
    lines_left_out: tuple[float, float, float] = (0.8, 0.2, 0.02)
    """A shelf, a shelf where there is room for it, and a tier."""
    seeds: int = 3


PLACING = PlacingThresholds()
_SAME, _NEAREST, _RIVAL, _OTHER = PLACING.named
_SHELF_LEFT_OUT, _SHELF_IN_ROOM, _TIER_LEFT_OUT = PLACING.lines_left_out
_GAINS, _SKIPS, _LEFT_OUT, _UNPICTURED = PLACING.gains, PLACING.skips, PLACING.left_out, PLACING.unpictured


class PlannedLine(NamedTuple):
    level: int
    tier: int
    facings: Ints
    """Places in the bay's lists, from left to right. A shelf that the plan leaves out has none."""


class Layout:
    """A bay, ready to be aligned."""

    def __init__(self, bay: Bay, products: Ints, unpictured: Collection[str]) -> None:
        """`products` has the code of each planned facing's."""
        self.bay, self.products = bay, products
        self.assortment = frozenset(self.products.tolist())
        self.pictured = np.array([product not in unpictured for product in bay.products])
        self.tiers = np.zeros(len(self.products), np.int64)
        self.lines: list[PlannedLine] = []
        for level in range(bay.levels.max() + 1):
            own = np.flatnonzero(bay.levels == level)
            self.tiers[own] = stacked = tiers(bay.boxes[own])
            self.lines += [PlannedLine(level, n, own[stacked == n]) for n in range(stacked.max(initial=0), -1, -1)]
        self.line_products = [frozenset(self.products[line.facings].tolist()) for line in self.lines]
        self.in_lines = np.concatenate([line.facings for line in self.lines])
        self.starts = np.cumsum([0, *(len(line.facings) for line in self.lines)])

    def from_the_top(self, upward: bool) -> list[int]:
        """The order of `lines` on the shelves, if level 0 is the lowest or the highest."""
        places = range(len(self.lines))
        return sorted(places, key=lambda place: -self.lines[place].level) if upward else list(places)


class PlacedLine(NamedTuple):
    planned: PlannedLine
    seen: Line
    borders: tuple[float, float]
    """The bay's, at this height."""
    places: Ints
    """As `align` gives them."""
    cut: tuple[bool, bool]
    """Whether the photos end before the line does, on the left and on the right."""
    inside: Flags
    """Which slots lie between the bay's borders."""
    above: list[Slot]
    """The slots of the tiers on top of it that the plan does not have."""


class Placing(NamedTuple):
    layout: Layout
    lineup: Lineup
    upward: bool
    """Whether the plan numbers its shelves from the bottom."""
    lines: list[PlacedLine]
    score: float


class _Ends(NamedTuple):
    left: float
    right: float
    anchored: bool
    """Whether the line is whole, or two products are in place. A run of one may be any part of its planned run."""


def place(layout: Layout, lineup: Lineup, taken: Flags, *, certain: bool = False) -> Placing | None:
    """The best place for a bay among the facings that are not `taken`. If it is `certain` to be there, one is found."""
    aligner = _Aligner(layout, lineup, taken)
    stretches = aligner.likely_stretches()
    if certain and lineup.lines and not stretches:
        slots = [slot for line in lineup.lines for slot in line.slots]
        stretches = [(min(slot.left for slot in slots), max(slot.right for slot in slots))]
    placings = filter(None, itertools.starmap(aligner.placing, stretches))
    return max(placings, key=lambda placing: placing.score, default=None)


def place_rearranged(layout: Layout, lineup: Lineup, taken: Flags) -> Placing | None:
    """A bay over all the free facings of its products, whose order says nothing of where it starts and stops."""
    own = lineup.boxes[~taken & np.isin(lineup.products, layout.products)]
    return _Aligner(layout, lineup, taken).placing(own[:, 0].min(), own[:, 2].max(), fixed=True)


class _Aligner:
    def __init__(self, layout: Layout, lineup: Lineup, taken: Flags) -> None:
        self._layout, self._lineup = layout, lineup
        self._guesses: list[int] = lineup.guesses.tolist()
        self._taken: list[bool] = taken.tolist()

    def likely_stretches(self) -> list[tuple[float, float]]:
        """The bay's left and right, as suggested by the few pairs of lines that share the most products."""
        seeds = []
        for line in self._lineup.lines:
            held = {self._guesses[slot.number] for slot in line.slots if self._is_free(slot)}
            if not held.isdisjoint(self._layout.assortment):
                shared = [len(held & products) for products in self._layout.line_products]
                seeds.append((max(shared), self._layout.lines[shared.index(max(shared))], line))
        stretches: list[tuple[float, float]] = []
        for _, planned, line in sorted(seeds, key=lambda seed: -seed[0])[: PLACING.seeds]:
            if not (ends := self._ends(planned, line.slots)):
                continue
            if not any(abs(ends[0] - left) + abs(ends[1] - right) < (right - left) / 2 for left, right in stretches):
                stretches.append((ends.left, ends.right))
        return stretches

    def placing(self, left: float, right: float, *, fixed: bool = False) -> Placing | None:
        """Unless they are `fixed`, the facings that are in place correct the borders, and tell which shelf is which."""
        if not (seen := self._lineup.between(left, right)):
            return None
        middle = (left + right) / 2
        upward, pairs = self._paired_lines(seen, middle)
        shelves = [row for row, line in enumerate(seen) if not line.tier]
        if fixed and len(shelves) == len(levels := [line for line in self._layout.lines if not line.tier]):
            upward, pairs = False, dict(zip(shelves, levels, strict=True))
        estimates = [
            (seen[row].floor_at(middle), ends)
            for row, planned in pairs.items()
            if not (fixed or planned.tier) and (ends := self._ends(planned, seen[row].slots))
        ]
        estimates = [each for each in estimates if each[1].anchored] or estimates or [(0, _Ends(left, right, False))]
        heights, lefts, rights = zip(*((y, ends.left, ends.right) for y, ends in estimates), strict=True)
        borders = _border(heights, lefts), _border(heights, rights)
        lines, total = [], 0.0
        for row, planned in pairs.items():
            if len(planned.facings):
                spare = itertools.takewhile(
                    lambda other: seen[other].tier and other not in pairs, range(row - 1, -1, -1)
                )
                above = [slot for other in spare for slot in seen[other].slots if self._is_free(slot)]
                start, stop = (intercept + slope * seen[row].floor_at(middle) for slope, intercept in borders)
                score, line = self._placed(planned, seen[row], start, stop, above)
                lines.append(line)
                total += score
        return Placing(self._layout, self._lineup, upward, lines, total)

    def _paired_lines(self, seen: list[Line], x: float) -> tuple[bool, dict[int, PlannedLine]]:
        """Whether the plan runs upward, and the planned line of each seen one that has one."""
        layout, slots = self._layout, [slot for line in seen for slot in line.slots]
        starts = np.cumsum([0, *(len(line.slots) for line in seen)])
        fits = overlap_scores(self._gains(layout.in_lines, slots), layout.starts, starts, _LEFT_OUT, self._skips(slots))

        stacked, planned_stacked = (np.array([line.tier > 0 for line in lines]) for lines in (seen, layout.lines))
        sizes = np.array([sum(slot.holds != BLANK for slot in line.slots) for line in seen])
        weights = np.minimum(sizes / (0.6 * np.median(sizes[~stacked] if not stacked.all() else sizes)), 1)
        # Without evidence, a full line is still the next shelf. A stray box or another tier is not.
        gains = fits / (fits + PLACING.half_sure)
        gains += np.where(planned_stacked[:, None] == stacked, 0.2 * weights - 0.15, -0.2)
        skips = np.where(stacked, _TIER_LEFT_OUT, _SHELF_LEFT_OUT * weights**2)
        gains -= 0.01 * np.array([[line.tier] for line in layout.lines])
        floors, heights = np.array([(line.floor_at(x), line.height) for line in seen]).T
        clear = np.diff(floors) - heights[1:]
        room = clear > 0.8 * np.median(heights) + (np.sort(clear)[(len(clear) - 1) // 2] if len(clear) > 1 else 0)
        drops = np.tile([0, *np.where(room, _SHELF_IN_ROOM, _SHELF_LEFT_OUT), 0.0], (len(layout.lines), 1))
        drops[planned_stacked | (np.diff(layout.starts) == 0), 1:-1] = _TIER_LEFT_OUT

        results = []
        for upward in (False,) if layout.bay.to_scale else (False, True):
            order = layout.from_the_top(upward)
            score, places = align(gains[order], drops[order], skips, np.zeros(len(seen)))
            pairs = {at // 2: layout.lines[line] for line, at in zip(order, places.tolist(), strict=True) if at % 2}
            results.append((round(score, 6), upward, pairs))
        return max(results, key=lambda result: result[0])[1:]

    def _ends(self, planned: PlannedLine, slots: list[Slot]) -> _Ends | None:
        """Where the bay starts and stops, going by one line. None if no product is in its place there."""
        gains = self._gains(planned.facings, slots)
        drops = np.zeros((len(gains), len(slots) + 1))
        drops[:, 1:-1] = _LEFT_OUT
        score, places = align(gains, drops, self._skips(slots), np.zeros(len(slots)))
        if score <= 0:
            return None
        paired = np.flatnonzero(places % 2)
        first, last = paired[[0, -1]]
        start, stop = self._layout.bay.boxes[planned.facings[[first, last]], [0, 2]].tolist()
        left, right = slots[places[first] // 2].left, slots[places[last] // 2].right
        scale = (right - left) / max(stop - start, 1e-6)
        in_place = self._layout.products[planned.facings[paired[gains[paired, places[paired] // 2] >= _RIVAL]]]
        anchored = len(set(in_place.tolist())) > 1 or len(paired) == len(places) == len(slots)
        return _Ends(left - start * scale, right + (1 - stop) * scale, anchored)

    def _placed(
        self, planned: PlannedLine, line: Line, left: float, right: float, above: list[Slot]
    ) -> tuple[float, PlacedLine]:
        slots, cut_left, cut_right = self._lineup.extended(line, left, right)
        across = (np.array([slot.left + slot.right for slot in slots]) / 2 - left) / max(right - left, 1)
        start, stop = self._layout.bay.boxes[planned.facings, ::2].T
        astray = np.minimum(np.abs(across - ((start + stop) / 2)[:, None]) / (stop - start)[:, None], 4)
        gains = self._gains(planned.facings, slots)

        roomy = [slot.holds < UNKNOWN for slot in slots]
        sides = itertools.pairwise([False, *roomy, False])
        drops = [PLACING.dropped_in_room if any(own) else _LEFT_OUT for own in sides]
        drops[0], drops[-1] = drops[0] * (not cut_left), drops[-1] * (not cut_right)
        # A line that ends just beyond a border does not go on into another bay.
        slack = PLACING.overhang * float(np.mean(stop - start))
        inside = ((across > 0) | (across[0] > -slack)) & ((across < 1) | (across[-1] < 1 + slack))
        skips = self._skips(slots)
        score, places = align(gains - PLACING.astray * astray, np.tile(drops, (len(gains), 1)), skips, skips * inside)
        return score, PlacedLine(
            planned, line._replace(slots=slots), (left, right), places, (cut_left, cut_right), inside, above
        )

    def _gains(self, facings: Ints, slots: list[Slot]) -> Floats:
        """Planned facings x slots."""
        products, pictured = self._layout.products[facings], self._layout.pictured[facings]
        places = defaultdict(list)
        for place, product in enumerate(products.tolist()):
            places[product].append(place)
        gains = np.empty((len(facings), len(slots)))
        for column, slot in zip(gains.T, slots, strict=True):
            if not self._is_free(slot):
                column[:] = _GAINS[slot.holds] if slot.holds < UNKNOWN else -2 * _LEFT_OUT
                continue
            column[:] = np.where(pictured, _GAINS.get(slot.holds, _OTHER), _UNPICTURED[slot.holds == UNKNOWN])
            for rank, rival in enumerate(() if self._is_sliver(slot) else self._lineup.rivals[slot.number]):
                column[places[rival]] = _RIVAL if rank else _SAME if rival == slot.holds else _NEAREST
        return gains

    def _skips(self, slots: list[Slot]) -> Floats:
        """That there is a gap is sure, but not how many facings it has room for."""
        return np.array(
            [
                _SKIPS[BLANK]
                if self._is_sliver(slot) or (before and before[2:] == slot[2:])
                else _SKIPS.get(slot.holds, _LEFT_OUT)
                for before, slot in zip([None, *slots], slots, strict=False)
            ]
        )

    def _is_sliver(self, slot: Slot) -> bool:
        return slot.holds == UNKNOWN and slot.number in self._lineup.slivers

    def _is_free(self, slot: Slot) -> bool:
        """Whether it is a facing that no other bay has."""
        return slot.holds >= UNKNOWN and not self._taken[slot.number]


def _border(heights: tuple[float, ...], places: tuple[float, ...]) -> tuple[float, float]:
    """The slope and intercept of x against y, by repeated medians, so that a shelf or two may be wrong or short."""
    points, slope = list(zip(heights, places, strict=True)), 0.0
    if len(set(heights)) > 3:
        slope = statistics.median(statistics.median((x - u) / (y - v) for v, u in points if v != y) for y, x in points)
    return slope, statistics.median(x - slope * y for y, x in points)
