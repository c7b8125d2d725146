"""The status of each planned facing at a visit, and the facings that no plan accounts for."""

import heapq
import statistics
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, get_args

import numpy as np

from densedet.boxes import Flags
from densedet.formats.planogram.bay import Bay, place_key
from densedet.retail.lineup import BLANK, GAP, UNKNOWN, Lineup, Slot
from densedet.retail.placing import Layout, PlacedLine, Placing, place
from densedet.retail.visits import Place

Status = Literal["ok", "empty", "wrong_product", "unknown", "not_seen"]
STATUSES: tuple[Status, ...] = get_args(Status)

_FEWEST_IN_PLACE, _SHARE_OF_NAMED, _SHARE_OF_ALL = 3, 0.3, 0.15
"""Shelves are taken for a planned bay if so many of their facings are where it has them."""
_SQUEEZED = 0.6
"""The share of its width that a facing needs between its neighbours' boxes."""
_TALLER = 1.2
"""A stack must be this much taller than its lowest facing for a box's height to show that it is there."""
_RIVALS = 6
"""Of the bays that share the most products with a section, so many are tried before the best is chosen."""


class Verdict(NamedTuple):
    status: Status
    lineup: Lineup | None = None
    slot: Slot | None = None
    """What stands in the planned place."""
    note: str | None = None


NOT_SEEN = Verdict("not_seen")


class Extra(NamedTuple):
    """An unplanned facing."""

    level: int
    lineup: Lineup
    slot: Slot


@dataclass
class BayCheck:
    layout: Layout
    verdicts: list[Verdict]
    """For each planned facing."""
    upward: bool = False
    extras: list[Extra] = field(default_factory=list)

    def add(self, other: "BayCheck") -> None:
        """Fill in from a worse view of the same bay what this one could not tell."""
        levels = self.layout.bay.levels.tolist()
        seen = {level for level, verdict in zip(levels, self.verdicts, strict=True) if verdict.status != "not_seen"}
        self.extras += [extra for extra in other.extras if extra.level not in seen]
        doubt = {"unknown": 1, "not_seen": 2}
        self.verdicts = [
            min(pair, key=lambda verdict: doubt.get(verdict.status, 0))
            for pair in zip(self.verdicts, other.verdicts, strict=True)
        ]


def score(counts: Counter[Status]) -> float | None:
    """The share that is ok of what could be judged."""
    judged = counts["ok"] + counts["empty"] + counts["wrong_product"]
    return round(counts["ok"] / judged, 4) if judged else None


def check_sections(layouts: Sequence[Layout], lineups: Sequence[Lineup]) -> list[BayCheck]:
    """Every bay that each section shows. A bay may be in several."""
    checks: list[BayCheck] = []
    shown: set[Layout] = set()
    for lineup in lineups:
        for check in _bays_in(lineup, layouts, shown):
            checks.append(check)
            shown.add(check.layout)
    return checks


def merged(checks: Sequence[BayCheck]) -> dict[Layout, BayCheck]:
    """One check for each bay: that of the section with the most in place, filled in from the others."""
    best: dict[Layout, BayCheck] = {}
    for check in sorted(checks, key=lambda check: -sum(verdict.status == "ok" for verdict in check.verdicts)):
        if check.layout in best:
            best[check.layout].add(check)
        else:
            best[check.layout] = BayCheck(check.layout, check.verdicts, check.upward, list(check.extras))
    return best


def _bays_in(lineup: Lineup, layouts: Sequence[Layout], shown: set[Layout]) -> Iterator[BayCheck]:
    """The best fit first. Its facings are then taken, so that one of two like bays does not claim the other's."""
    places = {photo.place for photo in lineup.section.photos}
    named = [[layout for layout in layouts if _is_named(layout.bay, where)] for where in places]
    left = dict.fromkeys([layout for own in named for layout in own] if all(named) else layouts)
    certain = all(named) and len(left) == 1 and any(where.bay for where in places)
    taken = np.zeros(len(lineup.products), bool)
    while left:
        free = set(lineup.guesses[~taken].tolist())
        rivals = heapq.nlargest(_RIVALS, left, key=lambda each: len(each.assortment & free) ** 2 / len(each.assortment))
        fits = []
        for layout in rivals:
            placing = place(layout, lineup, taken, certain=certain)
            if placing and _is_there(check := _judged(placing, taken)) | certain:
                fits.append((round(placing.score, 6), layout not in shown, check))
            else:
                del left[layout]
        if not fits:
            return
        check = max(fits, key=lambda fit: fit[:2])[2]
        del left[check.layout]
        slots = [verdict.slot for verdict in check.verdicts] + [extra.slot for extra in check.extras]
        taken[[slot.number for slot in slots if slot and slot.holds >= UNKNOWN]] = True
        yield check


def _is_named(bay: Bay, where: Place) -> bool:
    """Whether a photo's metadata points to this bay, or to its aisle."""
    pairs = [(ours, theirs) for ours, theirs in ((bay.name, where.bay), (bay.aisle, where.aisle)) if ours and theirs]
    return bool(pairs) and all(place_key(ours) == place_key(theirs) for ours, theirs in pairs)


def _is_there(check: BayCheck) -> bool:
    counts = Counter(verdict.status for verdict in check.verdicts if verdict.slot and verdict.slot.holds >= UNKNOWN)
    return counts["ok"] >= max(
        min(_FEWEST_IN_PLACE, check.layout.pictured.sum() / 2),
        _SHARE_OF_NAMED * (counts["ok"] + counts["wrong_product"]),
        _SHARE_OF_ALL * counts.total(),
        1,
    )


def _judged(placing: Placing, taken: Flags) -> BayCheck:
    layout, lineup = placing.layout, placing.lineup
    check = BayCheck(layout, [NOT_SEEN] * len(layout.products), placing.upward)
    for line in placing.lines:
        paired = {at // 2 for at in line.places.tolist() if at % 2}
        spare = list(line.above)
        for facing, at in zip(line.planned.facings.tolist(), line.places.tolist(), strict=True):
            verdict = (_paired if at % 2 else _dropped)(placing, facing, line, at // 2)
            # Many plans count the facings of a stack as if they stood side by side.
            stacked = (slot for slot in spare if lineup.guesses[slot.number] == layout.products[facing])
            if not at % 2 and verdict.status == "wrong_product" and (slot := next(stacked, None)):
                spare.remove(slot)
                verdict = Verdict("ok", lineup, slot, "stacked")
            check.verdicts[facing] = verdict
        check.extras += [
            Extra(line.planned.level, lineup, slot)
            for number, slot in enumerate(line.seen.slots)
            if slot.holds >= UNKNOWN and number not in paired and line.inside[number] and not taken[slot.number]
        ]
    _judge_unplaced(check, placing)
    _note_moved(check)
    return check


def _paired(placing: Placing, facing: int, line: PlacedLine, at: int) -> Verdict:
    layout, lineup, slot = placing.layout, placing.lineup, line.seen.slots[at]
    if slot.holds == GAP:
        return Verdict("empty", lineup, slot)
    if slot.holds == BLANK:
        return _in_room(lineup, line, slot)
    if lineup.guesses[slot.number] == layout.products[facing]:
        return Verdict("ok", lineup, slot, "the nearest product, but not a sure one" if slot.holds == UNKNOWN else None)
    if not layout.pictured[facing]:
        return Verdict("unknown", lineup, slot, "the catalogue has no picture of it")
    if lineup.is_cut(slot.number):
        return Verdict("unknown", lineup, slot, "cut off by the photo")
    if layout.products[facing] in lineup.rivals[slot.number]:
        return Verdict("unknown", lineup, slot, "it fits another product only a little better")
    return Verdict("wrong_product", lineup, slot, "unlike its pictures" if slot.holds == UNKNOWN else None)


def _dropped(placing: Placing, facing: int, line: PlacedLine, before: int) -> Verdict:
    """A planned facing that has no slot of its own. It may share a gap, or be too narrow to have left a blank."""
    lineup, slots = placing.lineup, line.seen.slots
    beside = {slot.holds: slot for slot in slots[max(before - 1, 0) : before + 1]}
    left = slots[before - 1].right if before else line.borders[0]
    right = slots[before].left if before < len(slots) else line.borders[1]
    planned = np.ptp(placing.layout.bay.boxes[facing, ::2]) * np.ptp(line.borders)
    fits = right - left - line.seen.spacing > _SQUEEZED * min(planned, *(slot.right - slot.left for slot in slots))
    if (before == 0 and line.cut[0]) or (before == len(slots) and line.cut[1]):
        return NOT_SEEN
    if GAP in beside:
        return Verdict("empty", lineup, beside[GAP])
    if BLANK in beside or fits:
        return _in_room(lineup, line, beside.get(BLANK, Slot(left, right, BLANK)))
    return Verdict("wrong_product", lineup, None, "its neighbours leave no room for it")


def _in_room(lineup: Lineup, line: PlacedLine, blank: Slot) -> Verdict:
    """Where nothing was found, a product was missed about as often as it is missing."""
    if lineup.looks_empty(line.seen, blank.left, blank.right):
        return Verdict("empty", lineup, blank, "only a faint gap")
    return Verdict("unknown", lineup, blank, "neither a product nor a gap was found")


def _judge_unplaced(check: BayCheck, placing: Placing) -> None:
    """Planned lines with no seen one. They are in view if shelves above and below are, or what they stand on."""
    layout, boxes = check.layout, check.layout.bay.boxes
    placed = {line.planned[:2] for line in placing.lines}
    levels = [level for level, _ in placed]
    for line in reversed(layout.lines):
        if line[:2] in placed:
            continue
        base = np.flatnonzero((layout.bay.levels == line.level) & (layout.tiers == 0))
        for facing in line.facings.tolist():
            if line.tier:
                under = int(base[np.abs(boxes[base, ::2] - boxes[facing, ::2]).sum(axis=1).argmin()])
                check.verdicts[facing] = _stacked(check, placing.lineup, facing, under)
            elif levels and min(levels) <= line.level <= max(levels):
                check.verdicts[facing] = Verdict("unknown", placing.lineup, None, "its shelf was not found")


def _stacked(check: BayCheck, lineup: Lineup, facing: int, under: int) -> Verdict:
    """A planned facing on top of another, with no box of its own. The detector often takes a stack for one product."""
    layout, boxes, below = check.layout, check.layout.bay.boxes, check.verdicts[under]
    if below.status in ("empty", "not_seen"):
        return below
    if layout.bay.to_scale:
        in_place = {at: each.slot.number for at, each in enumerate(check.verdicts) if each.status == "ok" and each.slot}
        planned, seen = (own[:, 2:] - own[:, :2] for own in (boxes[list(in_place)], lineup.boxes[[*in_place.values()]]))
        tallness = dict(zip(in_place, np.divide(*(planned / seen).T).tolist(), strict=True))
        # The camera's angle stretches all facings alike. Those of shelves without stacks tell by how much.
        stacking = set(layout.bay.levels[layout.tiers > 0].tolist())
        usual = [tallness[at] for at in in_place if layout.bay.levels[at] not in stacking] or [1.0]
        top, bottom = (boxes[under, 3] - boxes[facing, [1, 3]]) / (boxes[under, 3] - boxes[under, 1])
        if top > _TALLER and tallness.get(under, 0) / statistics.median(usual) > (top + bottom) / 2:
            return Verdict("ok", lineup, None, "found as one box with the facing under it")
    return Verdict("unknown", lineup, None, "nothing was found stacked here")


def _note_moved(check: BayCheck) -> None:
    """Say where a product stands instead of in its place."""
    bay, verdicts = check.layout.bay, check.verdicts
    levels = bay.levels.tolist()
    faults = [facing for facing, verdict in enumerate(verdicts) if verdict.status in ("empty", "wrong_product")]
    astray = defaultdict(list)
    for level, slot in [(each.level, each.slot) for each in check.extras] + [
        (levels[at], verdicts[at].slot) for at in faults
    ]:
        if slot:
            astray[slot.holds].append(level)
    for facing in faults:
        if elsewhere := astray[check.layout.products[facing]]:
            level = elsewhere.pop(0)
            where = (
                "elsewhere on its shelf" if level == levels[facing] else f"on shelf {bay.shelves[levels.index(level)]}"
            )
            verdicts[facing] = verdicts[facing]._replace(note=f"stands {where}")
