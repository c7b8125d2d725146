"""Choosing among labelled photos without losing a class: those to hold out, and those that a short training reads."""

from collections import Counter
from collections.abc import Mapping
from random import Random

HELD_OUT_SHARE, MOST_HELD_OUT = 0.15, 100
FEWEST_TO_HOLD_OUT_FROM = 4

Classes = Mapping[int, set[int]]
"""The classes that each photo shows, by the photo's place."""


def to_hold_out(photos: Classes) -> set[int]:
    """A random few, by preference among those that show objects and are no class's only photo. None of very few."""
    if len(photos) < FEWEST_TO_HOLD_OUT_FROM:
        return set()
    left, showing = _shuffled(photos), Counter(label for labels in photos.values() for label in labels)
    held = set()
    for _ in range(min(round(HELD_OUT_SHARE * len(photos)), MOST_HELD_OUT)):
        place = min(left, key=lambda at: (not photos[at], sum(showing[label] == 1 for label in photos[at])))
        if photos[place] and sum(bool(photos[at]) for at in left) == 1:  # the last one with anything to learn from
            break
        left.remove(place)
        held.add(place)
        showing.subtract(photos[place])
    return held


def covering(photos: Classes, count: int) -> set[int]:
    """A random `count` of the photos, with as many classes as can be, each as often as can be."""
    showing, rarity = Counter[int](), dict[int, int]()
    for place in _shuffled(photos):
        rarity[place] = min((showing[label] for label in photos[place]), default=len(rarity))
        showing.update(photos[place])
    return set(sorted(rarity, key=rarity.__getitem__)[:count])


def _shuffled(photos: Classes) -> list[int]:
    return Random(0).sample(sorted(photos), len(photos))
