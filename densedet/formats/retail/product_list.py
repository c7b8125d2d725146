"""A chain's list of products, as a catalogue's sheet: their names, codes, brands and categories."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass

from densedet.errors import InputError
from densedet.formats.csv_writing import from_text
from densedet.formats.names import folded
from densedet.formats.retail.headings import NAMING, Header, Headings
from densedet.formats.retail.product_codes import as_code, code_key, codes_in
from densedet.formats.table import read_sheets
from densedet.storage.location import Location

_HEADINGS = {**NAMING, "brand": ("brand", "brandname"), "category": ("category", "categoryname")}


@dataclass(eq=False)
class Listed:
    """A product. It has several rows where one `sku` has several gtins."""

    origin: str
    name: str
    facts: dict[str, str]
    """Of its first row."""
    codes: list[str]

    def clash(self, other: "Listed", known_as: str | None = None) -> InputError:
        """For a later row of the same name, or of the same pictures."""
        line = self.origin.rpartition(", ")[2]
        return InputError(f"{other.origin}: {line} gives {known_as or other.name} other values. Keep one row.")


class ProductList:
    def __init__(self, file: Location, encoding: str | None, columns: str | None, pictured: Collection[str]) -> None:
        """`columns` is the option that names them. `pictured` has the names of the catalogue's pictures and folders."""
        self._headings, self._pictured = Headings(_HEADINGS, "--catalog-columns", columns), pictured
        found = (
            self._headings.header(table, lambda meanings: "product" in meanings)
            for table in read_sheets(file, encoding, 2)
        )
        if not (headers := [header for header in found if header]):
            raise InputError(f"{file} is empty. Give it a column named product, or delete it.")
        self._header = max(headers, key=lambda header: header.complete)
        if not self._header.complete:
            raise self.question("no column is named product")

    def products(self) -> list[Listed]:
        products: dict[tuple[str, str], Listed] = {}
        for origin, name, facts in _rows(self._header):
            row = Listed(origin, name, facts, [facts[meaning] for meaning in ("sku", "gtin") if meaning in facts])
            first = products.setdefault((folded(name), code_key(row.codes[0]) if row.codes else ""), row)
            if any(first.facts.get(fact) != facts.get(fact) for fact in ("brand", "category")):
                raise first.clash(row)
            first.codes += [code for code in row.codes if code not in first.codes]
        return list(products.values())

    def column_of_pictures(self) -> int | None:
        """The unused column whose cells the most pictures are named after, if any are."""
        keys = {key for name in self._pictured for key in codes_in(name) if key}
        columns = {place: self._header.body.texts(place)[0] for place in self._header.unused}
        fits = {place: len(keys.intersection(map(code_key, cells))) for place, cells in columns.items()}
        return max(fits, key=fits.__getitem__) if any(fits.values()) else None

    def question(self, fault: str) -> InputError:
        header, likeliest = self._header, dict[str, int | None](self._header.places)
        if (joining := self.column_of_pictures()) is not None:
            likeliest["sku"] = joining
        if "product" not in likeliest:
            words = {
                place: sum(" " in cell for cell in header.body.texts(place)[0])
                for place in (*header.unused, *header.places.values())
            }
            likeliest["product"] = max(words, key=lambda place: (words[place], place == joining), default=None)
        return self._headings.question(header, fault, likeliest)


def _rows(header: Header) -> Iterator[tuple[str, str, dict[str, str]]]:
    """Each row's file and line, product, and facts."""
    beyond = max(place for place, title in enumerate(header.titles) if title) + 1
    for row, cells in enumerate(header.body.rows()):
        facts = {
            meaning: " ".join(from_text(cells[place]).split())
            for meaning, place in header.places.items()
            if cells[place]
        }
        if not facts or cells == header.titles:
            continue
        origin = header.body.origin(row)
        if "product" not in facts:
            if facts.keys() == {"sku"}:  # a note or a total below the first column
                continue
            raise InputError(f"{origin}: the product's name is empty. Fill it in, or delete the row.")
        if any(cells[beyond:]):
            raise InputError(f"{origin} has more cells than the header. Put quotes round a name that holds a comma.")
        facts |= {meaning: as_code(facts[meaning], origin, meaning) for meaning in facts.keys() & {"gtin", "sku"}}
        yield origin, facts.pop("product"), facts
