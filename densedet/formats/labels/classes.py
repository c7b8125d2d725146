"""The one place where predicted classes are paired with labelled ones.

In order of authority: the user's class map, names, ids, and what a format's numbers mean by convention. A class
without labels or without predictions is ordinary.
"""

import shlex
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import TypeVar

import numpy as np

from densedet.boxes import Detections, Targets
from densedet.errors import InputError, some_of
from densedet.formats.labels.categories import DEFAULT_CLASS, Classes, parse_pairs, spell_pairs
from densedet.formats.names import folded
from densedet.formats.parse_report import ParseReport

Labelled = TypeVar("Labelled", Detections, Targets)
Partners = list[int | None]
"""For each predicted class, its place among the labelled ones, if it has one."""
Reading = dict[str, int | None]
"""One way to read class numbers: the place among the labelled classes that each number means."""


@dataclass(frozen=True)
class ClassMap:
    names: tuple[str, ...]
    """The classes that are scored: the labelled ones, then those that only the predictions have."""
    of_detections: tuple[int, ...]
    of_labels: tuple[int, ...]
    understood: ParseReport = field(default_factory=ParseReport, compare=False, repr=False)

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
        predicted = detected if isinstance(detected, Classes) else Classes.named(detected)
        labels = labelled if isinstance(labelled, Classes) else Classes.named(labelled)
        if agnostic:
            note = ParseReport(notes=("Classes: every box is scored as one class.",))
            return cls((DEFAULT_CLASS,), (0,) * len(predicted), (0,) * len(labels), note)
        if class_map:
            renamed, places = predicted.renamed(class_map, "--class-map")
            own = _pair(renamed, labels, parse_pairs(class_map, "--class-map").values())
            partners = [own[place] for place in places]
        else:
            partners = _pair(predicted, labels)

        names, taken, numbers = list(labels.names), set(labels.names), []
        for name, partner in zip(predicted.names, partners, strict=True):
            numbers.append(len(names) if partner is None else partner)
            if partner is None:
                names.append(f"{name} (predicted)" if name in taken else name)
        understood = _describe(predicted, labels, partners, mapped=bool(class_map))
        return cls(tuple(names), tuple(numbers), tuple(range(len(labels))), understood)

    def apply(self, detections: Detections, targets: Targets) -> tuple[Detections, Targets]:
        return _renumbered(detections, self.of_detections), _renumbered(targets, self.of_labels)


def shared_classes(old: Sequence[str], new: Sequence[str]) -> dict[int, int]:
    """For each of the `new` classes that is among the `old`, its place there."""
    partners = [0] if len(old) == len(new) == 1 else _by_name(Classes.named(new), Classes.named(old))
    return {place: partner for place, partner in enumerate(partners) if partner is not None}


def implied_class_map(detected: Sequence[str], labelled: Sequence[str], used: Callable[[], set[int]]) -> str | None:
    """A detector of plain objects fits the only class that has boxes, however many more a set declares."""
    if tuple(detected) != (DEFAULT_CLASS,) or len(labelled) < 2 or DEFAULT_CLASS in labelled or len(own := used()) != 1:
        return None
    return spell_pairs([(DEFAULT_CLASS, labelled[own.pop()])])


def _pair(predicted: Classes, labels: Classes, settled: Collection[str] = ()) -> Partners:
    """`settled` are the names that the user gave, which are in no doubt."""
    partners = _by_name(predicted, labels)
    if not labels.used or not predicted.used:
        return partners
    if any(partner is not None for partner in partners):
        _refuse_misspelt(predicted, labels, partners, settled)
        return partners

    if all(each.name is None or each.name.isdecimal() for each in predicted.categories):
        if by_number := _by_number(predicted, labels):
            return by_number
    elif labels.numbering == "from 0" and not labels.declared and (inverse := _by_number(labels, predicted)):
        # YOLO labels without names, against predictions that list theirs
        return [inverse.index(place) if place in inverse else None for place in range(len(predicted))]
    if _are_single(predicted, labels):
        return [labels.used[0]]

    if predicted.names == (DEFAULT_CLASS,):
        raise InputError(
            f"The detector has one class, but the labels have {len(labels)} ({some_of(labels.names)}). "
            "Pass --class-agnostic to score every box as one class."
        )
    used, ids = [predicted.categories[place] for place in predicted.used], {each.id for each in labels.categories}
    unknown = [str(each) for each in used if each.name is not None or each.id not in ids] or list(map(str, used))
    raise InputError(
        f"The predictions have classes that the labels lack: {some_of(unknown)}. The labels have "
        f"{some_of(labels.names)}. Pair them, as in {_option(zip(map(str, used[:3]), labels.names, strict=False))}, "
        "or pass --class-agnostic to score every box as one class."
    )


def _are_single(predicted: Classes, labels: Classes) -> bool:
    """With one class on each side, names do not matter. Predictions without a class also fit the only used one."""
    alone = len(labels) - labels.may_start_with_parent == 1 or not labels.declared
    return len(predicted) == len(labels.used) == 1 and (alone or predicted.names[0] == DEFAULT_CLASS)


def _by_name(predicted: Classes, labels: Classes) -> Partners:
    """Equal names pair. Names that only look alike do if no other name, on either side, looks like them."""
    exact = {name: place for place, name in enumerate(labels.names)}
    with_id = {(each.name, each.id): place for place, each in enumerate(labels.categories)}
    keys = [folded(str(each)) for each in labels.categories]
    among_labels, alike = Counter(keys), {key: place for place, key in enumerate(keys)}
    among_predicted = Counter(map(folded, {str(each) for each in predicted.categories}))

    partners: Partners = []
    for name, each in zip(predicted.names, predicted.categories, strict=True):
        partner = None
        if each.name is not None:
            partner = exact.get(name, exact.get(each.name, with_id.get((each.name, each.id))))
            if partner is None and among_labels[key := folded(each.name)] == among_predicted[key] == 1:
                partner = alike[key]
        partners.append(partner)
    return partners


def _refuse_misspelt(predicted: Classes, labels: Classes, partners: Partners, settled: Collection[str]) -> None:
    """A predicted class without a partner is a new one, unless it may mean a labelled class that has none either."""
    taken = set(partners)
    waiting = {folded(str(labels.categories[p])): labels.names[p] for p in labels.used if p not in taken}
    unlisted = list(waiting.values()) if labels.declared and not predicted.declared else []
    for name in (str(predicted.categories[place]) for place in predicted.used if partners[place] is None):
        suspects = [waiting[folded(name)]] if folded(name) in waiting else unlisted
        if suspects and name not in settled:
            raise InputError(
                f"The predicted class {name} is not among the labels' classes. It may be a class of its own "
                f"({_option([(name, name)])}), or mean {some_of(suspects)} ({_option([(name, suspects[0])])})."
            )


def _by_number(predicted: Classes, labels: Classes) -> Partners | None:
    """The one reading of bare class numbers that fits the labels, if any does."""
    numbers = [str(each) for each in predicted.categories]
    readings = _readings(predicted, labels) if labels.declared else _readings_without_a_list(predicted, labels)
    fitting = {
        tuple(reading[number] for number in numbers): way
        for way, reading in readings.items()
        if all(number in reading for number in numbers)
    }
    if len(fitting) > 1:
        shown = []
        for partners, way in fitting.items():
            names = ("none" if place is None else labels.names[place] for place in partners)
            shown.append(f"{way} ({_option(zip(numbers, names, strict=True))})")
        raise InputError(f"The predictions' class numbers may be {' or '.join(shown)}. Pass the right one.")
    if fitting:
        return list(next(iter(fitting)))
    if not labels.declared and len(readings) == 1:  # where the labels list no classes, a further number is ordinary
        [reading] = readings.values()
        further, higher = [reading.get(number) for number in numbers], [str(n + 1) for n in range(len(numbers))]
        if predicted.numbering == "from 0" and len(higher) > 1 and reading.keys() == set(higher):
            same, lower = (_option(zip(numbers, names, strict=True)) for names in (numbers, higher))
            raise InputError(f"The predictions' class numbers may be the labels' own ({same}) or 1 lower ({lower}).")
        both_yolo = labels.numbering == "from 0" and predicted.numbering in ("from 0", "from 1")
        return further if both_yolo or any(partner is not None for partner in further) else None
    return None


def _readings(predicted: Classes, labels: Classes) -> dict[str, Reading]:
    """The plausible ways to read the predictions' numbers against labels that list their classes."""

    def counted(first: int, skipped: int = 0) -> Reading:
        return {str(first + count): place for count, place in enumerate(range(skipped, len(labels)))}

    is_coco = labels.numbering == "coco"
    ids: Reading = {str(each.id): place for place, each in enumerate(labels.categories) if is_coco}
    numbers = {str(each) for each in predicted.categories}
    if predicted.numbering == "coco" and is_coco:
        if numbers.isdisjoint(labels.parents or ()):
            return {"category ids": ids}
        # Nothing is labelled as a parent, so a detector that predicts one may count from 0.
        with_parents = {} if len(labels) == 1 and numbers == {"0"} else ids | dict.fromkeys(labels.parents or ())
        return {"category ids": with_parents, "counted from 0": counted(0)}

    if predicted.numbering in ("from 0", "from 1"):
        first = int(predicted.numbering[-1])
        usual = {f"counted from {first}": counted(first)}
        if labels.may_start_with_parent:
            usual[f"counted without {labels.names[0]}"] = counted(first, 1)
        elif "0" not in ids:  # converters often just subtract 1, which differs from counting where ids have gaps
            usual["shifted category ids"] = {str(int(n) - 1 + first): p for n, p in ids.items() if n.isdecimal()}
        if any(numbers <= reading.keys() for reading in usual.values()):
            return usual
        return {"category ids": ids} | ({"counted from 0": counted(0)} if first else {})
    return {"category ids": ids, "counted from 0": counted(0), "counted from 1": counted(1)}


def _readings_without_a_list(predicted: Classes, labels: Classes) -> dict[str, Reading]:
    """Such labels can only be numbers themselves. If they start at 0, Ultralytics' results are 1 higher."""
    by_id = predicted.numbering == labels.numbering == "coco"
    own: Reading = {str(each.id if by_id else each): place for place, each in enumerate(labels.categories)}
    higher: Reading = {str(int(name) + 1): place for name, place in own.items() if name.isdecimal()}
    if "0" not in own or labels.numbering == "coco" or predicted.numbering in (None, "from 0"):
        return {"the labels' own": own}
    return {"counted from 1": higher} | ({"the labels' own": own} if predicted.numbering == "coco" else {})


def _describe(predicted: Classes, labels: Classes, partners: Partners, *, mapped: bool) -> ParseReport:
    pairs = {predicted.names[p]: None if (own := partners[p]) is None else labels.names[own] for p in predicted.used}
    paired = set(pairs.values())
    unlabelled = [name for name, label in pairs.items() if label is None]
    unpredicted = [labels.names[place] for place in labels.used if pairs and labels.names[place] not in paired]

    warnings = []
    if unlabelled and unpredicted:
        warnings.append(
            f"The labels lack {some_of(unlabelled)}, and the predictions lack {some_of(unpredicted)}. If any of them "
            "are the same class, pass --class-map."
        )
    elif len(pairs) == 1 and len(labels.used) > 1 and not mapped:
        warnings.append(
            f"Every prediction is {next(iter(paired))}, so the labels of {some_of(unpredicted)} are all missed. "
            "For a detector of one class, pass --class-agnostic."
        )
    elif len(pairs) == 1 and not mapped and not unlabelled:
        [names] = pairs.items()
        telling = {folded(name) for name in names if name and name != DEFAULT_CLASS and not name.isdecimal()}
        if len(telling) == 2 and predicted.categories[predicted.used[0]].name is not None:
            warnings.append(f"Each side has one class, so the predicted {names[0]} is taken to be {names[1]}.")
    notes = (f"Classes without predictions: {some_of(unpredicted)}.",) if unpredicted else ()
    return ParseReport(classes=pairs, notes=notes, warnings=tuple(warnings))


def _option(pairs: Iterable[tuple[str, str]]) -> str:
    return f"--class-map {shlex.quote(spell_pairs(list(pairs)))}"


def _renumbered(boxes: Labelled, numbers: tuple[int, ...]) -> Labelled:
    if numbers == tuple(range(len(numbers))):
        return boxes
    return replace(boxes, labels=np.array(numbers, np.int64)[boxes.labels])
