"""A file's classes, as it gives them: names, numbers or both, and whether it lists them."""

import csv
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, Self

import numpy as np

from densedet.boxes import Ints
from densedet.errors import InputError, some_of

DEFAULT_CLASS = "object"


@dataclass(frozen=True)
class Category:
    name: str | None
    id: str | None = None
    used: bool = True
    """Some box has it."""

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
    def named(cls, names: Sequence[str]) -> Self:
        """A model's or a set's."""
        return cls(tuple(map(Category, names)))

    @classmethod
    def of_boxes(cls, names: Sequence[str], declared: Sequence[str] = ()) -> tuple[Self, Ints]:
        """The declared classes and then the others by name, and the place among them of each box's class."""
        used = set(names)
        ordered = dict.fromkeys([*declared, *sorted(used, key=lambda name: (name.casefold(), name))])
        places = {name: place for place, name in enumerate(ordered)}
        classes = cls(tuple(Category(name, used=name in used) for name in ordered), bool(declared))
        return classes, np.array([places[name] for name in names], np.int64)

    def __len__(self) -> int:
        return len(self.categories)

    @cached_property
    def names(self) -> tuple[str, ...]:
        """One for each class, and no two equal."""
        counts = Counter(map(str, self.categories))
        return tuple(
            str(each) if counts[str(each)] == 1 else f"{each} (id {each.id or place})"
            for place, each in enumerate(self.categories)
        )

    @cached_property
    def used(self) -> list[int]:
        return [place for place, each in enumerate(self.categories) if each.used]

    @property
    def may_start_with_parent(self) -> bool:
        """An unused category 0 is a parent or a background in many COCO files, and a class like any other in some."""
        return self.parents is None and any(each.id == "0" and not each.used for each in self.categories[:1])

    def renamed(self, pairs: str, option: str) -> tuple[Self, Ints]:
        """With `old=new` pairs applied, and each class's new place. Classes that get the same name become one."""
        new = parse_pairs(pairs, option)
        if self.used and not new.keys() & {*self.names, *map(str, self.categories)}:
            raise InputError(f"{option} renames {some_of(list(new))}, but the classes are {some_of(self.names)}.")
        merged: dict[str, Category] = {}
        names = [new.get(own, new.get(str(each), own)) for own, each in zip(self.names, self.categories, strict=True)]
        for name, each in zip(names, self.categories, strict=True):
            first = merged.get(name, each)
            merged[name] = Category(name, first.id, first.used or each.used)
        places = {name: place for place, name in enumerate(merged)}
        return replace(self, categories=tuple(merged.values())), np.array([places[name] for name in names], np.int64)


def spell_pairs(pairs: Sequence[tuple[str, str]]) -> str:
    """As `Classes.renamed` takes them."""
    cells = (f"{old}={new}" for old, new in pairs)
    return ",".join('"{}"'.format(cell.replace('"', '""')) if "," in cell else cell for cell in cells)


def parse_pairs(text: str, option: str) -> dict[str, str]:
    pairs = [cell.partition("=") for cell in next(csv.reader([text], skipinitialspace=True))]
    if not all(old.strip() and new.strip() for old, _, new in pairs):
        raise InputError(f"{option} {text} is not a list of pairs. Write it as 0=cola,1=tea.")
    return {old.strip(): new.strip() for old, _, new in pairs}
