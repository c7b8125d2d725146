"""A must-stock list: the products that every store, or a named one, has to carry."""

from collections import defaultdict
from collections.abc import Collection, Iterator

from densedet.errors import InputError, some_of
from densedet.formats.names import place_key
from densedet.formats.parse_report import FileRead, ParseReport
from densedet.formats.retail.headings import NAMING, STORE, Header, Headings
from densedet.formats.retail.product_codes import as_code, bare_code
from densedet.formats.retail.product_names import Mention, ProductNames
from densedet.formats.table import read_sheets
from densedet.settings import Settings
from densedet.storage.location import Location

_HEADINGS = {**NAMING, "store": STORE}


class MustStock(Settings):
    products: dict[str, tuple[str, ...]] = {}  # noqa: RUF012
    """By their store's `place_key`, which is empty for those of every store."""
    unpictured: tuple[str, ...] = ()
    """Its products that nothing can name."""

    def of(self, *store: str | None) -> set[str]:
        """For a store with these names or ids."""
        return {name for key in {"", *map(place_key, store)} for name in self.products.get(key, ())}


def read_must_stock(
    file: Location, names: ProductNames, encoding: str | None, stores: Collection[tuple[str | None, ...]]
) -> tuple[MustStock, ParseReport]:
    """`stores` has the name and id of each store that there are photos of."""
    if not file.is_file():
        raise InputError(f"There is no file at {file}. Check --must-stock.")
    if not names.nameable:
        raise InputError("--must-stock needs the products' names. Add --catalog, with a picture of each product.")
    headings = Headings(_HEADINGS, None, None)
    found = (headings.header(table, lambda own: any(map(NAMING.get, own))) for table in read_sheets(file, encoding, 2))
    if not (headers := [header for header in found if header and header.complete]):
        raise InputError(f"{file} has no column named product. Put that heading, or gtin or sku, above the products.")
    by_store, spelled = defaultdict[str, set[str]](set), {}
    for store, mention, origin in (row for header in headers for row in _rows(header)):
        by_store[key := place_key(store)].add(names.name_of(mention, origin))
        spelled[key] = store
    if not by_store:
        raise InputError(f"{file} lists no product. Add a row for each, under the heading.")

    warnings = names.check(set[str]().union(*by_store.values()), "Whether they are in stock is unsure.")
    known = {place_key(name) for store in stores for name in store}
    if strays := [store for key, store in spelled.items() if key and key not in known]:
        if len(strays) == len(spelled):
            raise InputError(
                f"{file} is for the stores {some_of(strays)}, but no photo is of those. Give the photos' stores with "
                "--pattern or --metadata, spelled as in the list."
            )
        warnings.append(f"{file} lists stores of which there is no photo: {some_of(strays)}.")
    titles = headers[0].titles
    used, unused = {key: titles[at] for key, at in headers[0].places.items()}, [titles[at] for at in headers[0].unused]
    read = FileRead(role="must-stock", path=str(file), format="table", used=used, unused=tuple(unused))
    products = {key: tuple(sorted(own)) for key, own in by_store.items()}
    listed = MustStock(products=products, unpictured=tuple(sorted(names.unpictured)))
    return listed, ParseReport(files=(read,), warnings=tuple(warnings))


def _rows(header: Header) -> Iterator[tuple[str, Mention, str]]:
    """Each one's store, product and origin. A rule of dashes is no row, nor is a repeated header."""
    for row, cells in enumerate(header.body.rows()):
        own, origin = {meaning: cells[place] for meaning, place in header.places.items()}, header.body.origin(row)
        codes = (as_code(own.get(kind, ""), origin, kind) for kind in ("gtin", "sku"))
        mention = Mention(bare_code(own.get("product", "")), *codes)
        if any(map(str.isalnum, "".join(mention))) and cells != header.titles:
            yield own.get("store", ""), mention, origin
