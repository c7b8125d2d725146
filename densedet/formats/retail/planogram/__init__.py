"""A planogram: which product should stand where. Its products are paired with the catalogue's as it is read."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from densedet.errors import InputError, some_of
from densedet.formats.names import place_key
from densedet.formats.parse_report import ParseReport
from densedet.formats.retail.catalog import Catalog
from densedet.formats.retail.planogram import azure, psa, sheets
from densedet.formats.retail.planogram.bay import Bay
from densedet.formats.retail.product_names import ProductNames
from densedet.storage.location import Location


@dataclass(frozen=True)
class Planogram:
    bays: dict[str, list[Bay]]
    """By their store's `place_key`, which is empty for those of every store."""
    unpictured: frozenset[str]
    """Its products that nothing can name."""
    understood: ParseReport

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
    columns: str | None = None,
) -> Planogram | None:
    """`classes` are the detector's. `stores` has the name and id of each store that there are photos of.

    `columns` is the option that names a sheet's columns.
    """
    if file is None:
        return None
    if not file.is_file():
        raise InputError(f"There is no file at {file}. Check --planogram.")
    names = ProductNames(catalog, classes)
    if not names.nameable:
        raise InputError("--planogram needs the products' names. Add --catalog, with a picture of each product.")
    reader = {"json": azure, "psa": psa}.get(str(file).lower().rpartition(".")[2])
    if reader and columns:
        raise InputError(f"--planogram-columns is for a CSV file or a workbook, and {file} is neither. Leave it out.")
    bays, read = reader.read(file, encoding, names) if reader else sheets.read(file, encoding, names, columns)
    if not bays:
        raise InputError(f"{file} plans no facing. Add a row for each product's place.")
    by_store = defaultdict(list)
    for bay in bays:
        by_store[place_key(bay.store)].append(bay)

    warnings = names.check((name for bay in bays for name in bay.products), "What stands in their places is unknown.")
    planogram = Planogram(dict(by_store), frozenset(names.unpictured), ParseReport())
    if unplanned := sorted(store[0] or "no store" for store in stores if not planogram.bays_of(*store)):
        planned = some_of([own[0].store or "" for own in by_store.values()])
        if len(unplanned) == len(stores):
            raise InputError(
                f"{file} plans the stores {planned}, but the photos are of {some_of(unplanned)}. Give the photos' "
                "stores with --pattern or --metadata, spelled as in the plan."
            )
        warnings.append(f"{file} has no plan for {some_of(unplanned)}.")
    return Planogram(planogram.bays, planogram.unpictured, ParseReport(files=(read,), warnings=tuple(warnings)))
