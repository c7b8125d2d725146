"""The status of each planned facing at a visit, and the facings that no plan accounts for."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, get_args

import numpy as np

from densedet.boxes import Flags, Floats
from densedet.formats.names import place_key
from densedet.formats.retail.planogram.bay import Bay
from densedet.retail.planogram.lineup import BLANK, GAP, UNKNOWN, Lineup, Slot
from densedet.retail.planogram.placing import Layout, PlacedLine, Placing, PlannedLine, place, place_rearranged

Status = Literal["ok", "empty", "wrong_product", "unknown", "not_seen"]
STATUSES: tuple[Status, ...] = get_args(Status)


class ComplianceThresholds(NamedTuple):
    fewest_in_place: int = 3
    share_of_named: float = 0.3
    share_of_all: float = 0.15
    """Shelves are taken for a planned bay if so many of their facings are where it has them."""
    same_goods: float = 0.6
    """Failing that, they are the bay rearranged if it plans this share of their named facings, and they hold this share
    of its products."""
    squeezed: float = 0.6
    """The share of its width that a facing needs between its neighbours' boxes."""
    rivals: int = 6
    """Of the bays that share the most products with a section, so many are tried before the best is chosen."""


COMPLIANCE = ComplianceThresholds()


class Verdict(NamedTuple):
    status: Status
    lineup: Lineup | None = None
    slot: Slot | None = None
    """What stands in the planned place."""
    note: str | None = None


NOT_SEEN, HIDDEN = Verdict("not_seen"), Verdict("not_seen", note="something hides it")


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


def check_sections(layouts: Sequence[Layout], lineups: Sequence[Lineup]) -> list[BayCheck]:
    """Every bay that each section shows. A bay may be in several."""
    checks: list[BayCheck] = []
    shown: set[Layout] = set()
    taken = [np.zeros(len(lineup.products), bool) for lineup in lineups]
    for find in (_bays_in, _rearranged_in):
        for lineup, own in zip(lineups, taken, strict=True):
            for check in find(lineup, layouts, shown, own):
                slots = [verdict.slot for verdict in check.verdicts] + [extra.slot for extra in check.extras]
                own[[slot.number for slot in slots if slot and slot.holds >= UNKNOWN]] = True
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


def _bays_in(lineup: Lineup, layouts: Sequence[Layout], shown: set[Layout], taken: Flags) -> Iterator[BayCheck]:
    """The best fit first. Its facings are then `taken`, so that one of two like bays does not claim the other's."""
    left, certain = _candidates(lineup, layouts)
    while left:
        free = set(lineup.guesses[~taken].tolist())
        rivals = sorted(left, key=lambda each: -(len(each.assortment & free) ** 2) / len(each.assortment))
        fits = []
        for layout in rivals[: COMPLIANCE.rivals]:
            placing = place(layout, lineup, taken, certain=certain)
            if placing and _is_there(check := _judged(placing, taken)) | certain:
                fits.append((round(placing.score, 6), layout not in shown, check))
            else:
                del left[layout]
        if not fits:
            return
        check = max(fits, key=lambda fit: fit[:2])[2]
        del left[check.layout]
        yield check


def _rearranged_in(lineup: Lineup, layouts: Sequence[Layout], shown: set[Layout], taken: Flags) -> Iterator[BayCheck]:
    """The bays that no section shows as planned, but whose goods stand here."""

    def share(layout: Layout) -> float:
        free = lineup.products[~taken & (lineup.products >= 0)]
        pictured, own = set(layout.products[layout.pictured].tolist()), np.isin(free, layout.products).sum()
        of_facings = own / max(min(len(free), len(layout.products)), COMPLIANCE.fewest_in_place)
        return float(min(len(pictured.intersection(free.tolist())) / max(len(pictured), 1), of_facings))

    for layout in sorted(
        (each for each in _candidates(lineup, layouts)[0] if each not in shown), key=share, reverse=True
    ):
        if share(layout) < COMPLIANCE.same_goods:
            return
        if placing := place_rearranged(layout, lineup, taken):
            yield _judged(placing, taken)


def _candidates(lineup: Lineup, layouts: Sequence[Layout]) -> tuple[dict[Layout, None], bool]:
    """The bays that the section may show, going by its photos' metadata, and whether that names just one."""
    places = dict.fromkeys((photo.aisle, photo.bay) for photo in lineup.section.photos)
    named = [[layout for layout in layouts if _is_named(layout.bay, *where)] for where in places]
    left = dict.fromkeys([layout for own in named for layout in own] if all(named) else layouts)
    return left, all(named) and len(left) == 1 and any(bay for _, bay in places)


def _is_named(bay: Bay, aisle: str | None, name: str | None) -> bool:
    """Whether a photo's metadata points to this bay, or to its aisle."""
    pairs = [(ours, theirs) for ours, theirs in ((bay.name, name), (bay.aisle, aisle)) if ours and theirs]
    return bool(pairs) and all(place_key(ours) == place_key(theirs) for ours, theirs in pairs)


def _is_there(check: BayCheck) -> bool:
    counts = Counter(verdict.status for verdict in check.verdicts if verdict.slot and verdict.slot.holds >= UNKNOWN)
    return counts["ok"] >= max(
        min(COMPLIANCE.fewest_in_place, check.layout.pictured.sum() / 2),
        COMPLIANCE.share_of_named * (counts["ok"] + counts["wrong_product"]),
        COMPLIANCE.share_of_all * counts.total(),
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
    if slot.holds == UNKNOWN and lineup.is_hidden(line.seen, slot.left, slot.right):
        return HIDDEN
    if lineup.guesses[slot.number] == layout.products[facing]:
        sure = slot.holds != UNKNOWN and len(lineup.rivals[slot.number]) == 1
        return Verdict("ok", lineup, slot, None if sure else "the nearest product, but not a sure one")
    if not layout.pictured[facing]:
        return Verdict("unknown", lineup, slot, "the catalogue has no picture of it")
    if lineup.is_cut(slot.number, line.seen):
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
    narrowest = min([planned, *(slot.right - slot.left for slot in slots if slot.holds >= 0)])
    if (before == 0 and line.cut[0]) or (before == len(slots) and line.cut[1]):
        return NOT_SEEN
    if GAP in beside:
        return Verdict("empty", lineup, beside[GAP])
    if BLANK in beside or right - left - line.seen.spacing > COMPLIANCE.squeezed * narrowest:
        return _in_room(lineup, line, beside.get(BLANK, Slot(left, right, BLANK)))
    return Verdict("wrong_product", lineup, None, "its neighbours leave no room for it")


def _in_room(lineup: Lineup, line: PlacedLine, blank: Slot) -> Verdict:
    """Where nothing was found, a product was missed about as often as it is missing."""
    if lineup.is_hidden(line.seen, blank.left, blank.right):
        return HIDDEN
    if lineup.looks_empty(line.seen, blank.left, blank.right):
        return Verdict("empty", lineup, blank, "only a faint gap")
    return Verdict("unknown", lineup, blank, "neither a product nor a gap was found")


def _judge_unplaced(check: BayCheck, placing: Placing) -> None:
    """Planned lines with no seen one. They are in view if shelves above and below are, or what they stand on."""
    placed = {line.planned[:2] for line in placing.lines}
    levels = [level for level, _ in placed]
    for line in reversed(check.layout.lines):
        if line[:2] in placed:
            continue
        if line.tier:
            _judge_stacked(check, placing.lineup, line)
        elif levels and min(levels) <= line.level <= max(levels):
            for facing in line.facings.tolist():
                check.verdicts[facing] = Verdict("unknown", placing.lineup, None, "its shelf was not found")


def _judge_stacked(check: BayCheck, lineup: Lineup, line: PlannedLine) -> None:
    """A tier with no boxes of its own. The detector often takes a stack for one product, whose box is then too tall.

    One box's shape says little, so most of the tier's must reach over half way up it.
    """
    layout, boxes = check.layout, check.layout.bay.boxes
    base = np.flatnonzero((layout.bay.levels == line.level) & (layout.tiers == 0))
    under = base[np.abs(boxes[line.facings, None, ::2] - boxes[base, ::2]).sum(axis=2).argmin(axis=1)]
    tops = boxes[under, 3] - _tallness(check, lineup)[under] * (boxes[under, 3] - boxes[under, 1])
    reach = (boxes[line.facings, 3] - tops) / (boxes[line.facings, 3] - boxes[line.facings, 1])
    there = layout.bay.to_scale and (reach > 0.5).sum() >= max(np.isfinite(reach).sum() / 2, 2)
    for facing, below, height in zip(line.facings.tolist(), under.tolist(), reach.tolist(), strict=True):
        if check.verdicts[below].status in ("empty", "not_seen"):
            check.verdicts[facing] = check.verdicts[below]
        elif there and height > 0.25:
            check.verdicts[facing] = Verdict("ok", lineup, None, "found as one box with the facing under it")
        else:
            check.verdicts[facing] = Verdict("unknown", lineup, None, "nothing was found stacked here")


def _tallness(check: BayCheck, lineup: Lineup) -> Floats:
    """How much taller than planned each facing's box is for its width. NaN unless it is in place."""
    layout, tallness = check.layout, np.full(len(check.verdicts), np.nan)
    for facing, (status, _, slot, _) in enumerate(check.verdicts):
        if status == "ok" and slot:
            seen, planned = (box[2:] - box[:2] for box in (lineup.boxes[slot.number], layout.bay.boxes[facing]))
            tallness[facing] = seen[1] * planned[0] / max(seen[0] * planned[1], 1e-9)
    # The camera's angle stretches all alike. The shelves without stacks tell by how much.
    usual = tallness[np.isfinite(tallness) & ~np.isin(layout.bay.levels, layout.bay.levels[layout.tiers > 0])]
    return np.asarray(tallness / (np.median(usual) if len(usual) else 1))


def _note_moved(check: BayCheck) -> None:
    """Say where a product stands instead of in its place. If that is on its shelf, it settles any doubt."""
    bay, verdicts = check.layout.bay, check.verdicts
    levels, products = bay.levels.tolist(), check.layout.products.tolist()
    moved = {(extra.level, extra.slot.holds) for extra in check.extras}
    for facing, (status, _, slot, _) in enumerate(verdicts):
        if status == "unknown" and slot and (levels[facing], products[facing]) in moved:
            verdicts[facing] = verdicts[facing]._replace(status="empty" if slot.holds == BLANK else "wrong_product")
    faults = [facing for facing, verdict in enumerate(verdicts) if verdict.status in ("empty", "wrong_product")]
    astray = defaultdict(list)
    for level, slot in [(each.level, each.slot) for each in check.extras] + [
        (levels[at], verdicts[at].slot) for at in faults
    ]:
        if slot:
            astray[slot.holds].append(level)
    for facing in faults:
        if elsewhere := astray[products[facing]]:
            level = elsewhere.pop(0)
            where = (
                "elsewhere on its shelf" if level == levels[facing] else f"on shelf {bay.shelves[levels.index(level)]}"
            )
            verdicts[facing] = verdicts[facing]._replace(note=f"stands {where}")
