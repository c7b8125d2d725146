"""The shelves of the audit that the report's tests look at, and ways to read what it wrote."""

import numpy as np
import pyarrow.parquet as pq
from PIL import Image, ImageChops
from python_calamine import CalamineWorkbook

from tests.retail.fixtures import FACING, LEFT, PITCH, TOP, unit

ODD = "=<img src=x onerror=alert(1)> & #1"
OPTIONS = ("--pattern", "{store}/{date}/*", "--workers", 0, "--max-failed", 0.5)
FULL, BARE, OTHER = unit(["#" * 20] * 3, seed=3), unit(["." * 20] * 3, seed=3), unit(["#" * 12] * 3, seed=4)


def slots(row, first, count):
    """The box of some places on a shelf. Both count from 0."""
    return LEFT + FACING * first, TOP + PITCH * row, LEFT + FACING * (first + count), TOP + PITCH * (row + 1) - 22


def without(*holes):
    """Unevenly lit, so that like cartons can be told apart, as real ones can."""
    shelves, light = FULL.copy(), np.random.default_rng(0).integers(170, 256, (40, 80), np.uint8)
    for hole in holes:
        shelves.paste(BARE.crop(hole), hole)
    return ImageChops.multiply(shelves, Image.fromarray(light).resize(FULL.size).convert("RGB"))


STILL, REFILLED, NEW = slots(0, 2, 2), slots(2, 16, 2), slots(1, 8, 4)
BEFORE, AFTER = without(STILL, REFILLED), without(STILL, NEW)


def rows(audit, table):
    return pq.read_table(audit / f"{table}.parquet").to_pylist()


def texts(page, selector):
    page.wait_for_selector(selector)
    page.wait_for_selector(".loading", state="detached")
    return [" ".join(text.split()) for text in page.locator(selector).all_inner_texts()]


def sheets(audit):
    book = CalamineWorkbook.from_path(audit / "audit.xlsx")
    return {name: book.get_sheet_by_name(name, load_merged_cells=False).to_python() for name in book.sheet_names}
