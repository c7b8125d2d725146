"""A catalogue: a folder with NAME.jpg or NAME/*.jpg for each product, and an optional catalog.csv of facts."""

import difflib
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property

from PIL import Image

from densedet.errors import InputError, PhotoError, some_of
from densedet.formats.columns import heading
from densedet.formats.csv_writing import from_text
from densedet.formats.names import folded, path_of, stem
from densedet.formats.pack_shots import cut_out
from densedet.formats.table import WORKBOOKS, Table, read_sheets
from densedet.storage.folders import Listing, list_photos, photo_id, read_file, require_listed
from densedet.storage.location import File, Location

SHEET = "catalog.csv"
FACTS = ("brand", "category", "gtin")
GROUP = "group-"
"""Starts the name of a folder of like facings that the user has yet to name."""
_SHEETS = {f"{name}{suffix}" for name in ("catalog", "catalogue") for suffix in (".csv", ".tsv", *WORKBOOKS)}
_HEADINGS = {
    "product": ("product", "productname", "name"),
    "brand": ("brand", "brandname"),
    "category": ("category", "categoryname"),
    "gtin": ("gtin", "gtin13", "gtin14", "ean", "ean13", "upc", "barcode"),
}
_NO_FILE_NAME = re.compile(r'[<>:"/\\|?*\x00-\x1f]|^[. ]|[. ]$|(?i:(?<=^con|^prn|^aux|^nul)$|(?<=^com\d|^lpt\d)$)')
_MAX_NAME_BYTES = 200
_MISSPELT = 0.88
"""The likeness of two names from which one is taken for a slip of the other."""


@dataclass(frozen=True, slots=True)
class Product:
    name: str
    brand: str | None = None
    category: str | None = None
    gtin: str | None = None
    pictures: tuple[Location, ...] = ()
    """Empty for a product that only catalog.csv lists, such as a detector's class."""


@dataclass(frozen=True)
class Catalog:
    folder: Location
    products: dict[str, Product]
    """By name, in order."""
    stamps: dict[Location, str] = field(default_factory=dict)
    """For each picture, text that changes when it does."""
    skipped: tuple[str, ...] = ()
    """Files in no format of picture."""
    sheet: Location | None = None

    def find(self, text: str) -> Product | None:
        """By name, whatever its case and spacing or a picture's suffix, or by gtin, with or without leading zeros."""
        keys = name_key(text), name_key(stem(file_name(text))), text.strip().lstrip("0")
        return self.products.get(text) or next((self._index[key] for key in keys if key in self._index), None)

    def thumbnail(self, name: str, side: int = 96) -> Image.Image | None:
        """A product's first picture, no larger than `side` pixels either way."""
        for place in product.pictures if (product := self.products.get(name)) else ():
            try:
                picture = cut_out(read_file(place)).picture
            except PhotoError:
                continue
            picture.thumbnail((side, side))
            return picture
        return None

    @cached_property
    def _index(self) -> dict[str, Product]:
        gtins = {each.gtin.lstrip("0"): each for each in reversed(self.products.values()) if each.gtin}
        return {key: each for key, each in gtins.items() if key} | {
            name_key(name): product for name, product in self.products.items()
        }


def file_name(product: str) -> str:
    """A product's name as any system's folder can have it. A row of catalog.csv gives it its own spelling back."""
    return _NO_FILE_NAME.sub("_", product).encode()[:_MAX_NAME_BYTES].decode(errors="ignore") or "_"


def name_key(product: str) -> str:
    """Equal for two spellings of one name."""
    return folded(file_name(" ".join(product.split())))


def read_catalog(folder: Location, encoding: str | None = None) -> Catalog:
    """List the pictures and read the sheet. No picture is opened."""
    if not folder.is_dir():
        raise InputError(f"There is no catalogue folder at {folder}. Make one with `densedet catalog`.")
    sheets = sorted(name for name in folder.names() if name.lower() in _SHEETS)
    if len(sheets) > 1:
        raise InputError(f"{folder} has both {' and '.join(sheets)}. Keep one.")
    try:
        listing = list_photos(folder)
    except InputError:  # the sheet alone may give facts about a detector's classes
        if not sheets:
            raise
        listing = Listing([], [], [])
    require_listed(folder, listing.unlisted)
    products = _pictured(folder, listing.photos)
    if sheets:
        _add_facts(products, folder / sheets[0], encoding)
    if not products:
        raise InputError(f"{folder} holds no product. Put NAME.jpg or NAME/*.jpg there for each.")
    return Catalog(
        folder,
        {product.name: product for product in sorted(products.values(), key=lambda product: product.name)},
        {folder / file.path: f"{file.path} {file.stamp}" for file in listing.photos},
        tuple(name for name in listing.skipped if name not in sheets),
        folder / sheets[0] if sheets else None,
    )


def _pictured(folder: Location, files: list[File]) -> dict[str, Product]:
    """By `name_key`. To join two groups of facings, the user may drag one's folder into the other."""
    paths: dict[str, list[str]] = defaultdict(list)
    for file in files:
        if fault := file.error or photo_id(file.path)[1]:
            raise InputError(f"{folder / photo_id(file.path)[0]}: {fault}.")
        top, _, below = file.path.partition("/")
        paths[top if below else stem(top)].append(file.path)
    products: dict[str, Product] = {}
    for name, own in paths.items():
        if all(path.count("/") > 1 and not path.split("/")[1].startswith(GROUP) for path in own):
            raise InputError(
                f"{folder / own[0]} lies too deep to tell its product. A catalogue has NAME.jpg or NAME/*.jpg for "
                f"each product, and brands go in {SHEET}."
            )
        product = products.get(key := name_key(name)) or Product(" ".join(path_of(name).split()))
        products[key] = replace(product, pictures=(*product.pictures, *(folder / path for path in own)))
    return products


def _add_facts(products: dict[str, Product], file: Location, encoding: str | None) -> None:
    """A row without pictures is kept, since its folder may have been taken out, unless it looks like a slip."""
    listed: dict[str, tuple[str, str, dict[str, str]]] = {}
    for origin, name, facts in _rows(file, encoding):
        keys = name_key(name), name_key(stem(file_name(name))), facts.get("gtin", "")  # suppliers name files by gtin
        key = next((key for key in keys if key in products), keys[0])
        if listed.setdefault(key, (origin, name, facts))[2] != facts:
            raise InputError(f"{origin}: {listed[key][0].rpartition(', ')[2]} gives {name} other values. Keep one row.")
    unlisted = [key for key in products if key not in listed]
    strays = [key for key in listed if key not in products]
    for key in strays[:100] if unlisted else ():
        origin, name, _ = listed[key]
        near = difflib.get_close_matches(key, unlisted[:2000], 1, _MISSPELT)
        if near and re.sub(r"\D", "", key) == re.sub(r"\D", "", near[0]):
            raise InputError(f"{origin}: {name} has no pictures. If it is {products[near[0]].name}, spell them alike.")
    if strays and unlisted and len(strays) == len(listed):
        origin, name, _ = listed[strays[0]]
        raise InputError(
            f"{origin}: neither {name} nor any other row has pictures. Name each product as its picture or folder "
            f"is named: {some_of([product.name for product in products.values()], 3)}."
        )
    for key, (_, name, facts) in listed.items():
        product = products.get(key) or Product(name)
        own_spelling = file_name(name) != name or (key == facts.get("gtin") and key != name_key(name))
        products[key] = Product(name if own_spelling else product.name, **facts, pictures=product.pictures)


def _rows(file: Location, encoding: str | None) -> Iterator[tuple[str, str, dict[str, str]]]:
    """Each row's file and line, product, and facts."""
    table, header, places = _below_header(file, encoding)
    for row, cells in enumerate(table.rows()):
        facts = {
            meaning: " ".join(from_text(cells[place]).split()) for meaning, place in places.items() if cells[place]
        }
        if not facts or cells == header:
            continue
        origin = table.origin(row)
        if "product" not in facts:
            raise InputError(f"{origin}: the product's name is empty. Fill it in, or delete the row.")
        if any(cells[max(place for place, title in enumerate(header) if title) + 1 :]):
            raise InputError(f"{origin} has more cells than the header. Put quotes round a name that holds a comma.")
        if "gtin" in facts:
            facts["gtin"] = _gtin(facts["gtin"], origin)
        yield origin, facts.pop("product"), facts


def _below_header(file: Location, encoding: str | None) -> tuple[Table, list[str], dict[str, int]]:
    """Of the rows that may be the header, the one with most known headings: a title may be the word Product too."""
    for table in read_sheets(file, encoding, 2):
        candidates = []
        for row, cells in zip(range(50), table.rows(), strict=False):
            keys = [heading(cell) for cell in cells]
            found = {meaning: [key for key in known if key in keys] for meaning, known in _HEADINGS.items()}
            if found["product"]:
                candidates.append((row, cells, keys, {meaning: own[0] for meaning, own in found.items() if own}))
        if candidates:
            row, cells, keys, titles = max(candidates, key=lambda candidate: len(candidate[3]))
            if repeated := [title for title in titles.values() if keys.count(title) > 1]:
                raise InputError(f"{table.origin(row)}: two columns are named {repeated[0]}. Rename one.")
            return table.after(row), cells, {meaning: keys.index(title) for meaning, title in titles.items()}
    raise InputError(f"{file}, line 1: no column is named product. The header is product and any of {some_of(FACTS)}.")


def _gtin(cell: str, origin: str) -> str:
    """Without what people add so that a spreadsheet keeps it as text."""
    if re.fullmatch(r"\d([.,]\d+)?e\+?\d+", cell, re.IGNORECASE):
        raise InputError(
            f"{origin}: a spreadsheet has rounded the gtin to {cell}. Format the column as text, and enter it again."
        )
    digits = re.fullmatch(r"""(?:'|=")?(\d+)(?:"|[.,]0+)?""", cell)
    return digits[1] if digits else cell
