"""A catalogue's pictures as embeddings. They are kept in the user's cache, so each picture is read only once."""

import hashlib
import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import overload

import numpy as np
from PIL import Image
from platformdirs import user_cache_path

from densedet.boxes import Floats
from densedet.errors import InputError, PhotoError, some_of
from densedet.formats.retail.catalog import CONFIRMED, Catalog
from densedet.formats.retail.pack_shots import Cutout, cut_out
from densedet.media.pixels import Pixels
from densedet.progress import bar, say
from densedet.recognition.embedder import CROP, EMBEDDING, Embedder, embedder_fingerprint
from densedet.recognition.gallery import Gallery, Names
from densedet.storage.folders import read_file
from densedet.storage.location import Location
from densedet.storage.sealing import sealed, unsealed
from densedet.threads import map_on_cores

_VERSION = 2
"""Of the way from a picture to its crop. Raising it leaves cached embeddings unused."""
_TASK_PICTURES = 32
_KEY_BYTES = 16
_READ = np.dtype([("embedding", EMBEDDING), ("is_pack_shot", bool)])
_SHELF_GREY = (70, 70, 70)


@dataclass(frozen=True)
class References:
    """A catalogue that is ready to name facings."""

    catalog: Catalog
    gallery: Gallery

    def identify(self, pixels: Pixels, boxes: Floats) -> Names:
        """As an audit names a photo's counted boxes: N x 4, in the pixels of the upright original."""
        return self.gallery.name(self._embedder.in_photo(pixels, boxes), boxes)

    @cached_property
    def _embedder(self) -> Embedder:
        return Embedder()


@overload
def load_references(catalog: Catalog) -> References: ...
@overload
def load_references(catalog: Catalog | None, classes: Sequence[str]) -> References | None: ...
def load_references(catalog: Catalog | None, classes: Sequence[str] = ()) -> References | None:
    """None where a detector's several `classes` are the products, and the catalogue has only facts about them."""
    if catalog is None or (not catalog.stamps and len(classes) > 1):
        return None
    if not catalog.stamps:
        raise InputError(f"{catalog.folder} holds no pictures. Put NAME.jpg or NAME/*.jpg there for each product.")
    if catalog.skipped:
        say(f"Warning: {catalog.folder}: {some_of(catalog.skipped)} left out, as in no format of picture.")
    if bare := [name for name, product in catalog.products.items() if not product.is_pictured]:
        say(f"Warning: {catalog.folder} has no picture of {some_of(bare)}, so no facing is named so.")
    products = [product for product in catalog.products.values() if product.pictures]
    pictures = [picture for product in products for picture in product.pictures]
    names, counts = [product.name for product in products], [len(product.pictures) for product in products]
    read, confirmed = _embedded(catalog, pictures), np.array([each.name.startswith(CONFIRMED) for each in pictures])
    if 2 * np.logical_or.reduceat(read["is_pack_shot"], np.cumsum(counts) - counts).sum() > len(products):
        confirmed |= ~read["is_pack_shot"]  # crops that the user has put among pack shots
    return References(catalog, Gallery(names, counts, read["embedding"].copy(), confirmed))


def reference_crop(cutout: Cutout) -> Image.Image:
    """A pack shot's ground becomes as dark as a shelf's."""
    picture = cutout.picture
    if cutout.outline:
        picture = Image.composite(picture, Image.new("RGB", picture.size, _SHELF_GREY), cutout.outline)
    return picture.resize(CROP, Image.Resampling.BILINEAR)


def _embedded(catalog: Catalog, pictures: list[Location]) -> np.ndarray:
    """A `_READ` for each. What is done is cached even if a picture is bad, or the user stops the command."""
    about = f"{_VERSION} {embedder_fingerprint()} {catalog.folder.absolute()}"
    cache = Location.of(user_cache_path("densedet") / f"{hashlib.sha256(about.encode()).hexdigest()}.references")
    keys = [hashlib.blake2b(catalog.stamps[each].encode(), digest_size=_KEY_BYTES).digest() for each in pictures]
    known = _read_cache(cache)
    if lacking := [place for place, key in enumerate(keys) if key not in known]:
        embedder = Embedder()

        def embed(places: list[int]) -> dict[bytes, bytes]:
            cutouts, read = [_read(pictures[place]) for place in places], np.empty(len(places), _READ)
            read["embedding"] = embedder(list(map(reference_crop, cutouts)))
            read["is_pack_shot"] = [each.outline is not None for each in cutouts]
            return dict(zip((keys[place] for place in places), _cut(read.tobytes(), _READ.itemsize), strict=True))

        tasks = (lacking[start : start + _TASK_PICTURES] for start in range(0, len(lacking), _TASK_PICTURES))
        try:
            with bar("Reading the catalogue", len(lacking)) as progress:
                for done in map_on_cores(embed, tasks, math.ceil(len(lacking) / _TASK_PICTURES)):
                    known |= done
                    progress.advance(len(done))
        finally:
            _write_cache(cache, {key: known[key] for key in keys if key in known})
    return np.frombuffer(b"".join(known[key] for key in keys), _READ)


def _read(picture: Location) -> Cutout:
    try:
        return cut_out(read_file(picture))
    except PhotoError as error:
        raise InputError(f"{picture}: {error}. Replace it, or take it out of the catalogue.") from None


def _read_cache(file: Location) -> dict[bytes, bytes]:
    """Each key's embedding. Empty if the file is absent or damaged: one flipped bit in one can change names."""
    with suppress(OSError):
        records = _cut(bytes(unsealed(file.read_bytes()) or b""), _KEY_BYTES + _READ.itemsize)
        return {each[:_KEY_BYTES]: each[_KEY_BYTES:] for each in records}
    return {}


def _write_cache(file: Location, embeddings: dict[bytes, bytes]) -> None:
    records = b"".join(key + look for key, look in embeddings.items())
    with suppress(OSError):
        file.publish(sealed(records))


def _cut(data: bytes, length: int) -> list[bytes]:
    return [data[start : start + length] for start in range(0, len(data), length)]
