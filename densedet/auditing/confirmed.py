"""The facings that a person has named, as references by which all others are named. The run keeps their embeddings."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress

import numpy as np
import pyarrow as pa

from densedet.auditing.corrections import PhotoFinder
from densedet.boxes import as_boxes
from densedet.errors import PhotoError
from densedet.media.pixels import Pixels
from densedet.multiview.geometry import IN_VIEW, share_in_view
from densedet.pipeline.run import Run
from densedet.pipeline.sources import Read, Source
from densedet.pipeline.store import StoredTable
from densedet.progress import track
from densedet.recognition.embedder import EMBEDDING, Embedder, embedder_fingerprint, facings_in
from densedet.recognition.gallery import Gallery
from densedet.retail.corrections.facings import OF_FACINGS, fitting
from densedet.retail.model import Correction, lasting_id
from densedet.threads import map_on_cores

MOST_OF_A_PRODUCT = 200
"""The first so many are learnt from. It bounds the time that naming takes."""
_COLUMNS = {"embedding": pa.binary()}


def confirmed(corrections: Iterable[Correction]) -> list[Correction]:
    """Those that give a name which no later one in their photo takes back."""
    by_photo, standing = defaultdict[str, list[Correction]](list), dict[int, Correction]()
    for each in (
        each for each in corrections if each.action in OF_FACINGS and (each.value or each.action == "not_product")
    ):
        own = by_photo[each.content]
        if (at := fitting(each.box, as_boxes([earlier.box for earlier in own if earlier.box]))) is not None:
            standing.pop(own.pop(at).id, None)
        if each.value:
            own.append(standing.setdefault(each.id, each))
    return list(standing.values())


def key_of(named: Correction) -> str:
    """What its embedding is kept under."""
    return str(lasting_id(named.content, named.box))


def learnt(gallery: Gallery, named: Sequence[Correction], embeddings: Mapping[str, bytes]) -> Gallery:
    """The gallery with these `confirmed` facings, as far as there are embeddings of them."""
    by_product = defaultdict[str, list[bytes]](list)
    for each in named:
        if (own := embeddings.get(key_of(each))) and len(by_product[each.value]) < MOST_OF_A_PRODUCT:
            by_product[each.value].append(own)
    names = [name for name, own in by_product.items() for _ in own]
    return gallery.with_confirmed(
        names, np.frombuffer(b"".join(b"".join(own) for own in by_product.values()), EMBEDDING)
    )


def embeddings_of(
    named: Sequence[Correction], photos: PhotoFinder, run: Run, source: Source, *, unrotated: bool
) -> dict[str, bytes]:
    """By `key_of`. Each is cut from its photo once, by the correction's own box, whatever the detector finds there."""
    table, tag = run.stored("confirmed", _COLUMNS, verify=True), f"{embedder_fingerprint()[:16]}{'u' * unrotated} "
    lacking = defaultdict[str, dict[str, Correction]](dict)
    for each in (each for each in named if tag + key_of(each) not in table):
        lacking[each.content][tag + key_of(each)] = each
    contents = sorted(lacking, key=lambda content: photos.by_content[content].order())
    embedder = Embedder() if contents else None

    def embed(photo: tuple[str, Read]) -> list[dict[str, object]]:
        assert embedder
        with suppress(PhotoError):  # its own row says why
            pixels, rows = Pixels(photo[1].data, unrotated=unrotated), list[dict[str, object]]()
            for key, box in ((key, each.boxes) for key, each in lacking[photo[0]].items()):
                is_shown = share_in_view(box, pixels.size)[0] > IN_VIEW
                rows.append(
                    {"key": key, "embedding": embedder.of_facings(facings_in(pixels, box)).tobytes() * bool(is_shown)}
                )
            return rows
        return []

    reads = zip(contents, source.read(photos.by_content[content] for content in contents), strict=True)
    done = track(map_on_cores(embed, reads, len(contents)), "Looking at named facings", len(contents))
    if rows := [row for own in done for row in own]:
        table.add(pa.Table.from_pylist(rows, table.schema))
    table.keep_only({tag + key_of(each) for each in named})
    return _all_in(table)


def stored_embeddings(run: Run) -> dict[str, bytes]:
    """Those that `embeddings_of` last gave."""
    return _all_in(run.stored("confirmed", _COLUMNS, verify=True))


def _all_in(table: StoredTable) -> dict[str, bytes]:
    return {key.partition(" ")[2]: own for key, own in table.by_key("embedding").items()}
