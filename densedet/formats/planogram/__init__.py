"""A planogram: which product should stand where. Its products are paired with the catalogue's as it is read."""

import difflib
import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from densedet.errors import InputError, some_of
from densedet.formats.catalog import Catalog
from densedet.formats.names import folded
from densedet.formats.planogram import azure, sheets
from densedet.formats.planogram.bay import Bay, Mention, place_key
from densedet.formats.understood import Understood
from densedet.storage.location import Location

_SLIP = 0.92
"""Two names that are this alike, with the same numbers in them, differ by a slip of the hand."""
_CHECKED_FOR_SLIPS = 50


@dataclass(frozen=True)
class Planogram:
    bays: dict[str, list[Bay]]
    """By their store's `place_key`, which is empty for those of every store."""
    unpictured: frozenset[str]
    """Its products that nothing can name."""
    understood: Understood

    def bays_of(self, *store: str | None) -> list[Bay]:
        """For a store with these names or ids. Its own bays replace the common ones of the same name."""
        keys = [place_key(name) for name in store if name]
        if not keys and len(self.bays) == 1:
            return next(iter(self.bays.values()))
        own = next((self.bays[key] for key in keys if key in self.bays), [])
        replaced = {place_key(bay.label) for bay in own}
        return [bay for bay in self.bays.get("", []) if place_key(bay.label) not in replaced] + own


def read_planogram(
    file: Location | None,
    catalog: Catalog | None,
    classes: Sequence[str] = (),
    encoding: str | None = None,
    stores: Collection[tuple[str | None, ...]] = (),
) -> Planogram | None:
    """`classes` are the detector's. `stores` has the name and id of each store that there are photos of."""
    if file is None:
        return None
    if not file.is_file():
        raise InputError(f"There is no file at {file}. Check --planogram.")
    names = _Names(catalog, classes)
    if not names.nameable:
        raise InputError("--planogram needs the products' names. Add --catalog, with a picture of each product.")
    reader = azure if str(file).lower().endswith(".json") else sheets
    bays, read = reader.read(file, encoding, names.name_of)
    if not bays:
        raise InputError(f"{file} plans no facing. Add a row for each product's place.")
    by_store = defaultdict(list)
    for bay in bays:
        by_store[place_key(bay.store)].append(bay)

    warnings = names.check(bays)
    planogram = Planogram(dict(by_store), frozenset(names.unpictured), Understood())
    if unplanned := sorted(store[0] or "no store" for store in stores if not planogram.bays_of(*store)):
        planned = some_of([own[0].store or "" for own in by_store.values()])
        if len(unplanned) == len(stores):
            raise InputError(
                f"{file} plans the stores {planned}, but the photos are of {some_of(unplanned)}. Give the photos' "
                "stores with --pattern or --metadata, spelled as in the plan."
            )
        warnings.append(f"{file} has no plan for {some_of(unplanned)}.")
    return Planogram(planogram.bays, planogram.unpictured, Understood(files=(read,), warnings=tuple(warnings)))


class _Names:
    """Facings are named after the catalogue's pictures, or without any after the detector's classes."""

    def __init__(self, catalog: Catalog | None, classes: Sequence[str]) -> None:
        self._catalog, self._meant = catalog, dict[Mention, str]()
        pictured = [product.name for product in catalog.products.values() if product.pictures] if catalog else []
        self.nameable = {self._key(name): name for name in pictured or (classes if len(classes) > 1 else ())}
        self.unpictured: dict[str, str] = {}
        """Where each is first mentioned."""
        self._others: dict[str, str] = {}

    def name_of(self, mention: Mention, origin: str) -> str:
        if mention not in self._meant:
            texts = [text for text in mention if text]
            if known := [key for key in map(self._key, texts) if key in self.nameable]:
                self._meant[mention] = self.nameable[known[0]]
            else:
                listed = (product.name for text in texts if self._catalog and (product := self._catalog.find(text)))
                name = next(listed, texts[0])
                self._meant[mention] = self._others.setdefault(folded(name), name)
                self.unpictured.setdefault(self._meant[mention], origin)
        return self._meant[mention]

    def check(self, bays: list[Bay]) -> list[str]:
        """A plan may hold products that there is no picture of yet: those get a warning. A misspelt one is an error."""
        for name, origin in list(self.unpictured.items())[:_CHECKED_FOR_SLIPS]:
            if not (self._catalog and self._catalog.find(name)) and (meant := self._misspelt(name)):
                raise InputError(
                    f"{origin}: there is no product {name}. If you mean {meant}, write it so. If it is another, add it "
                    "to the catalogue."
                )
        if not self.unpictured:
            return []
        name, origin = next(iter(self.unpictured.items()))
        if all(product in self.unpictured for bay in bays for product in bay.products):
            raise InputError(
                f"{origin}: there is no product {name}, nor any other of the plan's. Use the names or gtins of the "
                f"catalogue: {some_of(list(self.nameable.values()))}."
            )
        listed = [f"{name} ({origin.rpartition(', ')[2]})" for name, origin in self.unpictured.items()]
        return [
            f"{origin.rpartition(', ')[0]}: the catalogue has no picture of {some_of(listed)}. What stands in their "
            "places is unknown."
        ]

    def _key(self, text: str) -> str:
        product = self._catalog.find(text) if self._catalog else None
        return folded(product.name if product else text)

    def _misspelt(self, name: str) -> str | None:
        key = folded(name)
        numbers = re.findall(r"\d+", key)
        rivals = [
            each for each in self.nameable if abs(len(each) - len(key)) < 2 and re.findall(r"\d+", each) == numbers
        ]
        return next((self.nameable[each] for each in difflib.get_close_matches(key, rivals, 1, _SLIP)), None)
