"""The one place where predicted classes are paired with labelled ones.

In order of authority: the user's class map, names, ids, and what a format's numbers mean by convention. A class
without labels or without predictions is ordinary.
"""

import csv
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal, Self, TypeVar

import numpy as np

from densedet.boxes import Detections, Ints, Targets
from densedet.errors import InputError, some_of
from densedet.formats.names import folded
from densedet.formats.understood import Understood

DEFAULT_CLASS = "object"
Labelled = TypeVar("Labelled", Detections, Targets)
Partners = list[int | None]
"""For each predicted class, its place among the labelled ones, if it has one."""


@dataclass(frozen=True)
class Category:
    """A class, by whichever of a name and a number its file gives."""

    name: str | None
    id: str | None = None
    used: bool = True

    def __str__(self) -> str:
        return str(self.id if self.name is None else self.name)


@dataclass(frozen=True)
class Classes:
    categories: tuple[Category, ...]
    declared: bool = False
    """The file lists its classes, in this order. Otherwise they are those that its boxes happen to have."""
    numbering: Literal["coco", "from 0", "from 1"] | None = None
    """What the ids are: COCO's category ids, or places in a model's list as YOLO or Ultralytics count them."""
    parents: tuple[str, ...] | None = ()
    """The ids of COCO categories that only group others, and are left out. None where the file does not tell."""

    @classmethod
    def of_names(cls, names: Sequence[str], declared: Sequence[str] = ()) -> tuple[Self, Ints]:
        """The declared classes and then the others by name, and the place of each of `names` among them."""
        used = set(names)
        ordered = dict.fromkeys([*declared, *sorted(used, key=lambda name: (name.casefold(), name))])
        places = {name: place for place, name in enumerate(ordered)}
        classes = cls(tuple(Category(name, used=name in used) for name in ordered), bool(declared))
        return classes, np.array([places[name] for name in names], np.int64)

    @cached_property
    def names(self) -> tuple[str, ...]:
        """One for each class, and no two equal."""
        counts = Counter(map(str, self.categories))
        return tuple(str(each) if counts[str(each)] == 1 else f"{each} (id {each.id})" for each in self.categories)

    def renamed(self, pairs: str, option: str) -> tuple[Self, Ints]:
        """With `old=new` pairs applied, and each class's new place. Classes that get the same name become one."""
        new = _parse_pairs(pairs, option)
        targets = [
            new.get(name, new.get(str(each), name)) for name, each in zip(self.names, self.categories, strict=True)
        ]
        if not new.keys() & {*self.names, *map(str, self.categories)}:
            raise InputError(f"{option} renames {some_of(list(new))}, but the classes are {some_of(self.names)}.")
        merged: dict[str, Category] = {}
        for name, each in zip(targets, self.categories, strict=True):
            first = merged.get(name, each)
            merged[name] = Category(name, first.id, first.used or each.used)
        places = {name: place for place, name in enumerate(merged)}
        return replace(self, categories=tuple(merged.values())), np.array([places[n] for n in targets], np.int64)


@dataclass(frozen=True)
class ClassMap:
    names: tuple[str, ...]
    """The classes that are scored: the labelled ones, then those that only the predictions have."""
    of_detections: tuple[int, ...]
    of_labels: tuple[int, ...]
    understood: Understood = field(default_factory=Understood, compare=False, repr=False)

    @classmethod
    def between(
        cls,
        detected: Classes | Sequence[str],
        labelled: Classes | Sequence[str],
        *,
        agnostic: bool = False,
        class_map: str | None = None,
    ) -> "ClassMap":
        """Each side is a file's classes, or a model's or a set's names. Raises `InputError` rather than guess."""
        predicted, labels = (
            side if isinstance(side, Classes) else Classes(tuple(map(Category, side))) for side in (detected, labelled)
        )
        if agnostic:
            note = Understood(notes=("Classes: every box is scored as one class.",))
            return cls((DEFAULT_CLASS,), (0,) * len(predicted.names), (0,) * len(labels.names), note)
        meant, places = predicted.renamed(class_map, "--class-map") if class_map else (predicted, None)
        partners = _pair(meant, labels)
        partners = partners if places is None else [partners[place] for place in places]

        names, numbers = list(labels.names), []
        for name, partner in zip(predicted.names, partners, strict=True):
            numbers.append(len(names) if partner is None else partner)
            names += [f"{name} (predicted)" if name in labels.names else name] if partner is None else []
        return cls(
            tuple(names), tuple(numbers), tuple(range(len(labels.names))), _describe(predicted, labels, partners)
        )

    def apply(self, detections: Detections, targets: Targets) -> tuple[Detections, Targets]:
        return _renumbered(detections, self.of_detections), _renumbered(targets, self.of_labels)


def shared_classes(old: Sequence[str], new: Sequence[str]) -> dict[int, int]:
    """For each of the `new` classes that is among the `old`, its place there."""
    if len(old) == len(new) == 1:
        return {0: 0}
    partners = _by_name(*(Classes(tuple(map(Category, names))) for names in (new, old)))
    return {place: partner for place, partner in enumerate(partners) if partner is not None}


def _pair(predicted: Classes, labels: Classes) -> Partners:
    named = any(each.name is not None for each in predicted.categories)
    partners: Partners = [None] * len(predicted.names)
    if named:
        partners = _by_name(predicted, labels)
    used = [place for place, each in enumerate(labels.categories) if each.used]
    if not used or not any(each.used for each in predicted.categories):
        return partners
    if any(partner is not None for partner in partners):
        _refuse_misspelt(predicted, labels, partners)
        return partners

    if not named or all(name.isdecimal() for name in predicted.names):
        if numbered := _by_number(predicted, labels):
            return numbered
    elif labels.numbering == "from 0" and not labels.declared and (inverse := _by_number(labels, predicted)):
        return [inverse.index(place) if place in inverse else None for place in range(len(partners))]
    if len(partners) == len(used) == 1:  # a detector of one class, whatever it calls it
        return [used[0]]

    unknown = [name for name in predicted.names if named or name not in {each.id for each in labels.categories}]
    example = ",".join(f"{one}={other}" for one, other in zip(predicted.names[:3], labels.names, strict=False))
    raise InputError(
        f"The predictions have classes that the labels lack: {some_of(unknown or predicted.names)}. The labels have "
        f"{some_of(labels.names)}. Pair them with --class-map, as in {example}, or pass --class-agnostic to score "
        "every box as one class."
    )


def _by_name(predicted: Classes, labels: Classes) -> Partners:
    """Equal names pair. Names that only look alike do if no other name, on either side, looks like them."""
    exact = {name: place for place, name in enumerate(labels.names)}
    alike: dict[str, list[int]] = {}
    for place, each in enumerate(labels.categories):
        alike.setdefault(folded(str(each)), []).append(place)
    spellings = Counter(folded(name) for name in {str(each) for each in predicted.categories})
    by_id = {(each.name, str(each.id)): place for place, each in enumerate(labels.categories) if each.id}

    partners: Partners = []
    for name, each in zip(predicted.names, predicted.categories, strict=True):
        partner = exact.get(name, exact.get(str(each), by_id.get((each.name, str(each.id)))))
        if partner is None and spellings[key := folded(str(each))] == 1 and len(alike.get(key, ())) == 1:
            partner = alike[key][0]
        partners.append(partner)
    return partners


def _refuse_misspelt(predicted: Classes, labels: Classes, partners: Partners) -> None:
    """A predicted class without a partner is new, unless a labelled class that lacks one may be meant."""
    taken = set(partners)
    waiting = {
        name: each
        for place, (name, each) in enumerate(zip(labels.names, labels.categories, strict=True))
        if place not in taken and each.used
    }
    by_spelling = {folded(str(each)): name for name, each in waiting.items()}
    for each, partner in zip(predicted.categories, partners, strict=True):
        if partner is None and each.used and waiting:
            twin = by_spelling.get(folded(str(each)))
            if twin or (labels.declared and not predicted.declared):
                raise InputError(
                    f"The predicted class {each} is not among the labels' classes. It may be a class of its own, or "
                    f"mean {twin or some_of(list(waiting))}. Say which with --class-map, as in "
                    f"'{each}={twin or next(iter(waiting))}', or add it to the labels' classes."
                )


def _by_number(predicted: Classes, labels: Classes) -> Partners | None:
    """The one reading of bare class numbers that fits the labels, if any does."""
    numbers = [str(each) for each in predicted.categories]
    for readings in _readings(predicted, labels):
        fitting = {
            tuple(table[n] for n in numbers): way for way, table in readings.items() if table.keys() >= {*numbers}
        }
        if len(fitting) > 1:
            shown = [
                f"{way} (--class-map "
                + ",".join(f"{n}={labels.names[p]}" for n, p in zip(numbers, places, strict=True) if p is not None)
                + ")"
                for places, way in fitting.items()
            ]
            raise InputError(f"The predictions' class numbers may be {' or '.join(shown)}. Pass the right one.")
        if fitting:
            return list(next(iter(fitting)))
        if not labels.declared and predicted.numbering in ("from 0", "from 1"):  # numbers on both sides, and no list
            table = next(iter(readings.values()))
            if labels.numbering == "from 0" or table.keys() & {*numbers}:
                return [table.get(n) for n in numbers]
    return None


def _readings(predicted: Classes, labels: Classes) -> list[dict[str, dict[str, int | None]]]:
    """What each number may mean, by the way of reading it. Those in the first group outrank the others."""
    own: dict[str, int | None] = {str(each.id or each): place for place, each in enumerate(labels.categories)}
    if not labels.declared:
        shifted = {str(int(n) + 1): place for n, place in own.items() if n.isdecimal()}
        ways = {"the labels' own": own, "counted from 1": shifted}
        if "0" not in own or labels.numbering == "coco" or predicted.numbering in (None, "from 0"):
            del ways["counted from 1"]
        elif predicted.numbering == "from 1":
            del ways["the labels' own"]
        return [ways]

    def counted(first: int, skipped: int = 0) -> dict[str, int | None]:
        return {str(first + n): place for n, place in enumerate(range(skipped, len(labels.categories)))}

    any_way = {"counted from 0": counted(0), "counted from 1": counted(1)}
    if labels.numbering != "coco":
        way = f"counted {predicted.numbering}"
        return (
            [{way: any_way[way]}]
            if predicted.numbering == "from 0"
            else [{way: any_way[way]}, any_way]
            if way in any_way
            else [any_way]
        )
    if predicted.numbering == "coco":
        ways = {"category ids": own | dict.fromkeys(labels.parents or ())}
        if any(each.id in (labels.parents or ()) for each in predicted.categories):
            ways = ({} if len(own) == len(predicted.categories) == 1 else ways) | {"counted from 0": counted(0)}
        return [ways]
    any_way["category ids"] = own
    if predicted.numbering is None:
        return [any_way]
    first = int(predicted.numbering[-1])
    ways = {f"counted from {first}": counted(first)}
    if "0" not in own:  # converters to YOLO often just subtract 1, which differs from counting if ids have gaps
        ways["category ids, shifted"] = {str(int(n) - 1 + first): place for n, place in own.items() if n.isdecimal()}
    elif labels.parents is None and not labels.categories[0].used:
        ways[f"counted without {labels.names[0]}"] = counted(first, 1)
    return [ways, {"category ids": own}]


def _describe(predicted: Classes, labels: Classes, partners: Partners) -> Understood:
    pairs = {
        name: None if partner is None else labels.names[partner]
        for name, each, partner in zip(predicted.names, predicted.categories, partners, strict=True)
        if each.used
    }
    paired, warnings = set(pairs.values()), []
    unpredicted = [n for n, each in zip(labels.names, labels.categories, strict=True) if each.used and n not in paired]
    if unknown := [name for name, label in pairs.items() if label is None]:
        if unpredicted:
            warnings.append(
                f"The labels lack {some_of(unknown)}, and the predictions lack {some_of(unpredicted)}. If any of "
                "them are the same class, pass --class-map."
            )
    elif len(pairs) == 1 and unpredicted:
        warnings.append(
            f"Every prediction is {next(iter(paired))}, so the labels of {some_of(unpredicted)} are all missed. "
            "For a detector of one class, pass --class-agnostic."
        )
    notes = (f"Classes without predictions: {some_of(unpredicted)}.",) if unpredicted and pairs else ()
    return Understood(classes=pairs, notes=notes, warnings=tuple(warnings))


def _parse_pairs(text: str, option: str) -> dict[str, str]:
    pairs = [cell.partition("=") for cell in next(csv.reader([text], skipinitialspace=True))]
    if not all(old.strip() and new.strip() for old, _, new in pairs):
        raise InputError(f"{option} {text} is not a list of pairs. Write it as 0=cola,1=tea.")
    return {old.strip(): new.strip() for old, _, new in pairs}


def _renumbered(boxes: Labelled, numbers: tuple[int, ...]) -> Labelled:
    if numbers == tuple(range(len(numbers))):
        return boxes
    return replace(boxes, labels=np.array(numbers, np.int64)[boxes.labels])
