"""Adding 100 photos to an audit of 100,000 in 2,000 stores.

python -m benchmarks.audit_scale [PHOTOS]

The 100,000 are simulated: links to one photo, each with a made-up content whose stored results are that photo's.
"""

import json
import sys
import tempfile
import time
from pathlib import Path
from random import Random
from typing import Any
from unittest import mock

import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.measuring import measure
from densedet.jobs.audit import audit
from densedet.options.audits import AuditJob
from densedet.pipeline.driver import FILE_COLUMNS
from densedet.pipeline.publisher import PART_PHOTOS
from densedet.pipeline.run import Run
from densedet.pipeline.sources import FolderSource
from densedet.storage.images import encode_jpeg
from densedet.storage.location import Location
from densedet.training.scenes import draw_scene

ADDED = 100


def audited(folder: Path) -> dict[str, Any]:
    """With the photos whose files were opened, apart from the new ones."""
    opened, plain = set(), Location.open
    job, started = (
        AuditJob(images=folder / "photos", out=folder / "audit", pattern="{store}/{date}/*"),
        time.monotonic(),
    )
    with mock.patch.object(Location, "open", lambda place: opened.add(place.uri) or plain(place)):
        outcome = audit(job)
    others = [uri for uri in opened if uri.startswith(str(job.images)) and "/new " not in uri]
    return outcome.model_dump(include={"images", "facings", "gaps"}) | {
        "other_photos_read": len(others),
        "seconds": round(time.monotonic() - started, 1),
        "seconds_in_stages": round(sum(outcome.worker_seconds.values()), 1),
    }


def simulate(folder: Path, photo: bytes, photos: int) -> None:
    first = folder / "photos/store 0/2026-03-01/first.jpg"
    Location.of(first).publish(photo)
    audited(folder)
    for number in range(photos - 1):
        link = folder / f"photos/store {number // 50}/2026-03-0{1 + number % 2}/{number}.jpg"
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(first)

    run, rng = Run.open(Location.of(folder / "audit")), Random(0)
    stamps = [entry.stamp for entry in FolderSource(Location.of(folder / "photos")).entries if "first" not in entry.id]
    rows = {name: pq.read_table(*folder.glob(f"audit/store/{name}-*/*")) for name in run.attempt.stages}
    for start in range(0, len(stamps), PART_PHOTOS):
        some = stamps[start : start + PART_PHOTOS]
        contents = pa.array([f"{rng.randbytes(32).hex()}-{len(photo)}" for _ in some])
        own = {"key": contents, "likeness": pa.array([rng.randbytes(32).hex() for _ in some])}
        for name, row in rows.items():
            columns = {key: own.get(key) or row[key].take([0] * len(some)) for key in row.column_names}
            run.stored(name, {}).add(pa.table(columns))
        files = {"key": some, "error": pa.nulls(len(some), pa.string()), "content": contents}
        run.stored("files", FILE_COLUMNS).add(pa.table(files))

    # The report keeps a small copy of each photo that it shows, as it would have of real ones.
    [picture] = folder.glob("audit/store/pictures/*")
    with mock.patch.object(Run, "read_photo", return_value=picture.read_bytes()):
        audited(folder)


def main(photos: int) -> None:
    photo = encode_jpeg(draw_scene(1).image, 90)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        simulate(folder, photo, photos)
        for number in range(ADDED):  # bytes after a JPEG's end make it another file
            Location.of(folder / f"photos/new {number}/2026-03-08/a.jpg").publish(photo + bytes(1 + number))
        outcome, seconds, peak = measure(audited, folder)
        size = (folder / "audit/report.html").stat().st_size
    report = {"cpu_seconds": seconds, "peak_mib": peak, "report_mb": round(size / 1e6, 1)}
    print(json.dumps(outcome | report, indent=1))


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 100_000)
