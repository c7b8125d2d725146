"""A set that points at a folder's photos and copies none of them."""

import math
from dataclasses import dataclass

from densedet.boxes import Size
from densedet.storage.documents import write_document
from densedet.storage.folders import find_photos, legible
from densedet.storage.location import Location
from densedet.storage.photos import Photo
from densedet.storage.sets import MANIFEST, Manifest, PhotoSet, default_shard_size, hash_names, write_shard
from densedet.storage.shards import Sample
from densedet.threads import in_threads


@dataclass(frozen=True)
class Listing:
    folder: Location
    sizes: dict[str, int]
    """In bytes, by photo id."""

    @classmethod
    def of(cls, folder: Location, without: Location) -> "Listing":
        """`without` is the job's own output, in case it lies among the photos."""
        own = f"{without.absolute()}/".removeprefix(f"{folder.absolute()}/")
        found = find_photos(folder)
        # If that leaves nothing, `without` is the photos' own folder, which the job goes on to refuse.
        return cls(folder.absolute(), {name: size for name, size in found.items() if not name.startswith(own)} or found)

    @property
    def ids(self) -> list[str]:
        return [legible(name)[0] for name in self.sizes]

    @property
    def shards(self) -> int:
        return math.ceil(len(self.sizes) / default_shard_size(len(self.sizes)))

    def fingerprint(self) -> str:
        """Of names and sizes. Reading every photo for a hash would double an audit's traffic."""
        return hash_names([f"{name} {size}" for name, size in zip(self.ids, self.sizes.values(), strict=True)])

    def write(self, out: Location) -> PhotoSet:
        names, size = list(self.sizes), default_shard_size(len(self.sizes))

        def sample(name: str) -> Sample:
            photo, error = legible(name)
            return Sample(Photo(photo, Size(0, 0), error=error), b"", self.folder / photo)

        shards = in_threads(
            lambda n: write_shard(out, n, map(sample, names[n * size : (n + 1) * size])), range(self.shards)
        )
        write_document(
            out / MANIFEST, Manifest(classes=(), labelled=False, pixels_sha256=self.fingerprint(), shards=tuple(shards))
        )
        return PhotoSet.open(out)
