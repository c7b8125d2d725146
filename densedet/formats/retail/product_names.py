"""Which of the catalogue's products, or of the detector's classes, a plan or a must-stock list means."""

import difflib
import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from densedet.errors import InputError, some_of
from densedet.formats.retail.catalog import Catalog, name_key
from densedet.formats.retail.product_codes import code_key

_SLIP = 0.92
"""Two names that are this alike, with the same numbers in them, differ by a slip of the hand."""
_CHECKED_FOR_SLIPS = 50


class Mention(NamedTuple):
    """A product as a file names it. Any of these may be empty."""

    name: str
    gtin: str = ""
    sku: str = ""


def spellings(names: Iterable[str], catalog: Catalog | None, classes: Sequence[str]) -> dict[str, str]:
    """Each name as the catalogue or the detector has it, or else as it was first spelled."""
    usual, spelled = {name_key(name): name for name in classes if len(classes) > 1}, {}
    for name in filter(None, dict.fromkeys(names)):
        listed = catalog.find(name) if catalog else None
        spelled[name] = listed.name if listed else usual.setdefault(name_key(name), name)
    return spelled


class ProductNames:
    """Facings are named after the catalogue's pictures, or without any after the detector's classes."""

    def __init__(self, catalog: Catalog | None, classes: Sequence[str]) -> None:
        self._catalog, self._meant = catalog, dict[Mention, str]()
        pictured = [product.name for product in catalog.products.values() if product.is_pictured] if catalog else []
        names = pictured or (classes if len(classes) > 1 else ())
        self.nameable = {code_key(self._listed(name) or name): name for name in names}
        self.unpictured: dict[str, str] = {}
        """Where each is first mentioned."""
        self._others: dict[str, str] = {}

    def knows(self, text: str) -> bool:
        """Whether it is a product's name or code."""
        return bool(self._catalog and self._catalog.matches(text)) or code_key(text) in self.nameable

    def name_of(self, mention: Mention, origin: str) -> str:
        if mention not in self._meant:
            self._meant[mention] = self._name_of(mention, origin)
        return self._meant[mention]

    def check(self, products: Iterable[str], consequence: str) -> list[str]:
        """A file may hold products that there is no picture of yet: those get a warning. A misspelt one is an error."""
        for name, origin in list(self.unpictured.items())[:_CHECKED_FOR_SLIPS]:
            if not self._listed(name) and (meant := self._misspelt(name)):
                raise InputError(
                    f"{origin}: there is no product {name}. If you mean {meant}, write it so. If it is another, add it "
                    "to the catalogue."
                )
        if not self.unpictured:
            return []
        name, origin = next(iter(self.unpictured.items()))
        if all(product in self.unpictured for product in products):
            raise InputError(
                f"{origin}: there is no product {name}, nor any other of this file's. The catalogue has "
                f"{some_of(list(self.nameable.values()))}. Use those names, or give this file's codes in its sheet, "
                "under gtin or sku (--catalog-columns sku=HEADING names another column)."
            )
        listed = [f"{name} ({origin.rpartition(', ')[2]})" for name, origin in self.unpictured.items()]
        return [f"{origin.rpartition(', ')[0]}: the catalogue has no picture of {some_of(listed)}. {consequence}"]

    def _name_of(self, mention: Mention, origin: str) -> str:
        texts = [text for text in mention if text]
        listed = [name for text in texts if (name := self._listed(text))]
        if self._catalog and not listed:
            for text in texts:
                if rivals := [product.name for product in self._catalog.matches(text)]:
                    raise InputError(f"{origin}: {text} may be any of {some_of(rivals)}. Write the product's name.")
        by_name, by_gtin = self._listed(mention.name), self._listed(mention.gtin)
        if by_name and by_gtin and by_name != by_gtin:
            raise InputError(f"{origin}: in the catalogue, {mention.gtin} is {by_gtin}, not {by_name}. Correct one.")
        if known := [key for key in map(code_key, listed + texts) if key in self.nameable]:
            return self.nameable[known[0]]
        name = (listed + texts)[0]
        name = self._others.setdefault(code_key(name), name)
        self.unpictured.setdefault(name, origin)
        return name

    def _listed(self, text: str) -> str | None:
        product = self._catalog.find(text) if self._catalog and text else None
        return product.name if product else None

    def _misspelt(self, name: str) -> str | None:
        key = code_key(name)
        numbers = re.findall(r"\d+", key)
        rivals = [
            each for each in self.nameable if abs(len(each) - len(key)) < 2 and re.findall(r"\d+", each) == numbers
        ]
        return next((self.nameable[each] for each in difflib.get_close_matches(key, rivals, 1, _SLIP)), None)
