"""Small photos that overlap, with a catalogue and a plan, so that every stage of an audit has something to do."""

import numpy as np
from PIL import Image

from tests.driving import encoded, write_files

CELL_WIDTH, CELL_HEIGHT = 50, 100


def _pack(number):
    """Bright enough for `GridModel` to count it, with detail to match and colours to name it by."""
    rng = np.random.default_rng(number)
    blocks = rng.integers(110, 256, (10, 5, 1)) * rng.uniform(0.7, 1, 3)
    return np.kron(blocks, np.ones((10, 10, 1))).astype(np.uint8)


def aisle(first, holes=(), seed=0):
    """Eight of twelve columns of packs on three shelves, from the `first`. The `holes` are packs' numbers."""
    packs = [
        [np.full_like(_pack(0), 8) if n in holes else _pack(n) for n in range(12 * row + first, 12 * row + first + 8)]
        for row in range(3)
    ]
    pixels = np.vstack([np.hstack(row) for row in packs])
    return encoded(Image.fromarray(pixels), "BMP") + bytes(seed)


def write_catalog(folder, products=range(36)):
    files = {f"p{n}.bmp": encoded(Image.fromarray(_pack(n)[20:90]), "BMP") for n in products}
    sheet = "product,brand\n" + "".join(f"p{n},b{n % 3}\n" for n in products)
    return write_files(folder, files | {"catalog.csv": sheet})


def write_plan(file, swapped=()):
    order = [n + (1 if n in swapped else -1 if n - 1 in swapped else 0) for n in range(36)]
    rows = "".join(f"{1 + place // 12},{1 + place % 12},p{n}\n" for place, n in enumerate(order))
    file.write_text("shelf,position,product\n" + rows)
    return file


VISITS = {
    "N/2026-03-01/a.bmp": aisle(0, [2, 3]),
    "N/2026-03-01/b.bmp": aisle(3, [2, 3]),
    "N/2026-03-08/a.bmp": aisle(1, [16, 17]),
    "N/2026-03-08/b.bmp": aisle(4, [16, 17]),
}
