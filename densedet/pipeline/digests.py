"""Each store's rows are kept, so that an audit that grows goes through only the stores that have changed."""

import hashlib
from collections.abc import Generator, Iterator, Sequence
from itertools import groupby

import msgspec
import pyarrow as pa

import densedet
from densedet.multiview import pairs as overlaps
from densedet.pipeline.linking import linked_visits, warn_of_large_visits
from densedet.pipeline.links import Links
from densedet.pipeline.run import Run
from densedet.pipeline.stage import Stage
from densedet.pipeline.workers import Workers
from densedet.retail.digest import Digest, Digester
from densedet.retail.visits.roster import Call
from densedet.storage.folders import STORE
from densedet.storage.location import Location
from densedet.storage.sealing import sealed, unsealed
from densedet.threads import in_threads

MOST_KEPT = 10_000
"""The photos of a store whose rows are kept, since they pass through memory whole."""
_PACKING = pa.ipc.IpcWriteOptions(compression="zstd", use_threads=False)
_UNPACKING = pa.ipc.IpcReadOptions(use_threads=False)
_Packed = list[dict[str, bytes]]


def store_digests(
    run: Run, workers: Workers, stages: Sequence[Stage], stores: Sequence[list[Call]], digester: Digester
) -> Generator[Digest, None, None]:
    """In the stores' order. A large store comes in several digests, and so may a very large visit."""

    def linked(some: Sequence[list[Call]]) -> Iterator[Iterator[Digest]]:
        pieces = linked_visits(run, links, stages, some, whole_stores=digester.assortment is not None)
        return (map(digester, own) for _, own in groupby(pieces, lambda visits: visits[0].store))

    warn_of_large_visits(stores)
    folder, links = run.folder / STORE / "digests", Links(run, workers)
    settings = repr((densedet.__version__, overlaps.VERSION, run.attempt.stages, digester.fingerprint()))
    names, present = [_name(settings, calls) for calls in stores], set(folder.names())
    for outdated in present.difference(names):
        (folder / outdated).remove()

    fresh = linked([calls for calls, name in zip(stores, names, strict=True) if name not in present])
    stored = in_threads(_read, (folder / name for name in names if name in present))
    for calls, name in zip(stores, names, strict=True):
        if name in present and (kept := next(stored)):
            yield from ({table: _unpacked(data) for table, data in digest.items()} for digest in kept)
            continue
        packed: _Packed = []
        is_kept = sum(len(call.files) for call in calls) <= MOST_KEPT
        for digest in next(linked([calls]) if name in present else fresh):
            if is_kept:
                packed.append({table: _packed(rows) for table, rows in digest.items()})
            yield digest
        if is_kept:
            (folder / name).publish(sealed(msgspec.msgpack.encode(packed)))
    unchanged = (call for calls, name in zip(stores, names, strict=True) if name in present for call in calls)
    links.prune(file.content for call in unchanged for file in call.files if file.content)


def _name(settings: str, calls: Sequence[Call]) -> str:
    """A hash of all that a store's rows depend on."""
    digest = hashlib.sha256(settings.encode())
    for call in calls:
        files = [(file.image, file.content, file.place) for file in call.files if file.row["status"] == "ok"]
        digest.update(repr((call.store, call.date, files)).encode())
    return digest.hexdigest()[:32]


def _read(file: Location) -> _Packed | None:
    """None if it is damaged."""
    body = unsealed(file.read_bytes())
    return msgspec.msgpack.decode(body, type=_Packed) if body else None


def _packed(table: pa.Table) -> bytes:
    with pa.ipc.new_stream(sink := pa.BufferOutputStream(), table.schema, options=_PACKING) as writer:
        writer.write_table(table)
    return bytes(sink.getvalue().to_pybytes())


def _unpacked(data: bytes) -> pa.Table:
    return pa.ipc.open_stream(data, options=_UNPACKING).read_all()
