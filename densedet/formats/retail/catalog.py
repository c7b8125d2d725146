"""A catalogue: a folder with NAME.jpg or NAME/*.jpg for each product, and an optional catalog.csv of facts."""

import csv
import difflib
import io
import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property

from PIL import Image

from densedet.errors import InputError, PhotoError, some_of
from densedet.formats.csv_writing import as_text
from densedet.formats.names import folded, path_of, stem
from densedet.formats.retail.pack_shots import cut_out
from densedet.formats.retail.product_codes import code_key, codes_in, leading_gtin
from densedet.formats.retail.product_list import Listed, ProductList
from densedet.formats.table import WORKBOOKS
from densedet.storage.folders import Listing, list_photos, photo_id, read_file, require_listed
from densedet.storage.location import File, Location

SHEET = "catalog.csv"
FACTS = ("brand", "category", "gtin")
GROUP = "group-"
"""Starts the name of a folder of like facings that the user has yet to name."""
CONFIRMED = "confirmed-"
"""Starts the name of a picture of a facing that a person has named."""
LONG_SIDE = 320
"""Of the pictures that densedet writes into one: enough for a person to read the pack."""
_SHEETS = {f"{name}{suffix}" for name in ("catalog", "catalogue") for suffix in (".csv", ".tsv", *WORKBOOKS)}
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
    codes: tuple[str, ...] = ()
    """What else it is known by: its gtins, the chain's own code, and the names of its pictures."""
    is_confirmed: bool = False
    """Whether an audit's corrections name a facing so."""

    @property
    def is_pictured(self) -> bool:
        return bool(self.pictures) or self.is_confirmed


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
        """The one product that `matches`."""
        return found[0] if len(found := self.matches(text)) == 1 else None

    def matches(self, text: str) -> list[Product]:
        """The product of that name, whatever its case and spacing or a picture's suffix, or else those of that code."""
        named = self.products.get(text) or next(filter(None, map(self._by_name.get, _name_keys(text))), None)
        return [named] if named else self._by_code.get(code_key(text), [])

    def with_confirmed(self, names: Iterable[str]) -> "Catalog":
        """With these products, in the catalogue's own spelling where it has them."""
        own = {name: replace(self.products.get(name) or Product(name), is_confirmed=True) for name in names}
        return replace(self, products=dict(sorted((self.products | own).items())))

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
    def _by_name(self) -> dict[str, Product]:
        return {name_key(name): product for name, product in self.products.items()}

    @cached_property
    def _by_code(self) -> dict[str, list[Product]]:
        by_code = defaultdict(list)
        for product in self.products.values():
            for key in {*map(code_key, (product.name, *product.codes))} - {""}:
                by_code[key].append(product)
        return dict(by_code)


def file_name(product: str) -> str:
    """A product's name as any system's folder can have it. A row of catalog.csv gives it its own spelling back."""
    return _NO_FILE_NAME.sub("_", product).encode()[:_MAX_NAME_BYTES].decode(errors="ignore") or "_"


def sheet_of(products: Iterable[str]) -> bytes:
    """A catalog.csv, with the facts' columns left for the user to fill."""
    text = io.StringIO()
    rows = [("product", *FACTS), *((as_text(name), *[""] * len(FACTS)) for name in sorted(products))]
    csv.writer(text, lineterminator="\n").writerows(rows)
    return text.getvalue().encode("ascii" if text.getvalue().isascii() else "utf-8-sig")


def name_key(product: str) -> str:
    """Equal for two spellings of one name."""
    return folded(file_name(" ".join(product.split())))


def _name_keys(text: str) -> tuple[str, str]:
    """As it is, and without a picture's suffix."""
    return name_key(text), name_key(stem(file_name(text)))


def read_catalog(folder: Location, encoding: str | None = None, columns: str | None = None) -> Catalog:
    """List the pictures and read the sheet, whose `columns` an option may name. No picture is opened."""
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
    pictured = _pictured(folder, listing.photos)
    if sheets:
        sheet = ProductList(folder / sheets[0], encoding, columns, [product.name for product in pictured.values()])
        products = _with_facts(pictured, sheet)
    elif columns:
        raise InputError(f"--catalog-columns is for the sheet {SHEET}, and {folder} has none. Put it there.")
    else:
        products = _joined_by_gtin(list(pictured.values()))
    if not products:
        raise InputError(f"{folder} holds no product. Put NAME.jpg or NAME/*.jpg there for each.")
    return Catalog(
        folder,
        {product.name: product for product in sorted(products, key=lambda product: product.name)},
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


def _with_facts(pictured: dict[str, Product], sheet: ProductList) -> list[Product]:
    """A row without pictures is kept, since its folder may have been taken out, unless it looks like a slip."""
    rows = sheet.products()
    by_name, by_code = defaultdict[str, list[Listed]](list), defaultdict[str, list[Listed]](list)
    for row in rows:
        keys = _name_keys(row.name)
        by_name[next((key for key in keys if key in pictured), keys[0])].append(row)
        for key in {*map(code_key, row.codes + [row.name] * row.name.isdecimal())} - {""}:
            by_code[key].append(row)

    shown, unlisted = defaultdict[Listed, list[Product]](list), dict[str, Product]()
    for key, product in pictured.items():
        owners = by_name.get(key) or next(filter(None, map(by_code.get, codes_in(product.name))), [])
        if len(owners) > 1:
            raise owners[0].clash(owners[1], product.name)
        if owners:
            shown[owners[0]].append(product)
        else:
            unlisted[key] = product
    if unlisted and rows and not shown and sheet.column_of_pictures() is not None:
        raise sheet.question("the pictures are named after a column that is not known to hold a name or code")
    _refuse_slips([row for row in rows if row not in shown], unlisted, any_shown=bool(shown))

    products = _joined_by_gtin(list(unlisted.values()))
    for key, namesakes in by_name.items():
        for row in namesakes:
            name = pictured[key].name if key in pictured and file_name(row.name) == row.name else row.name
            if len(namesakes) > 1 and row.codes:  # such as two sizes
                name = f"{name} ({row.codes[0]})"
            brand, category, gtin = map(row.facts.get, FACTS)
            pictures = tuple(picture for own in shown[row] for picture in own.pictures)
            codes = (row.name, *row.codes, *(own.name for own in shown[row]))
            products.append(Product(name, brand, category, gtin, pictures, codes))
    return products


def _refuse_slips(strays: list[Listed], unlisted: dict[str, Product], *, any_shown: bool) -> None:
    """`strays` are the rows without pictures, and `unlisted` the pictures without rows, by `name_key`."""
    if not (strays and unlisted):
        return
    for row in strays[:100]:
        near = difflib.get_close_matches(key := name_key(row.name), list(unlisted)[:2000], 1, _MISSPELT)
        if near and re.sub(r"\D", "", key) == re.sub(r"\D", "", near[0]):
            raise InputError(
                f"{row.origin}: {row.name} has no pictures. If it is {unlisted[near[0]].name}, spell them alike."
            )
    if not any_shown:
        raise InputError(
            f"{strays[0].origin}: neither {strays[0].name} nor any other row has pictures. Give each product the name, "
            f"gtin or sku of its picture or folder: {some_of([product.name for product in unlisted.values()], 3)}."
        )


def _joined_by_gtin(products: list[Product]) -> list[Product]:
    """Pictures that no row names are of one product if their names start with one gtin."""
    joined, by_gtin = [], defaultdict(list)
    for product in products:
        if gtin := leading_gtin(product.name):
            by_gtin[code_key(gtin)].append((gtin, product))
        else:
            joined.append(replace(product, codes=tuple(re.findall(r"(?<!\d)\d{12,14}(?!\d)", product.name))))
    for own in by_gtin.values():
        gtin, names = own[0][0], [product.name for _, product in own]
        worded = len(own) == 1 and re.search(r"[^\W\d_]{3}", names[0])
        pictures = tuple(picture for _, product in own for picture in product.pictures)
        joined.append(Product(names[0] if worded else gtin, pictures=pictures, codes=(gtin, *names)))
    return joined
