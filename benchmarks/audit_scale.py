"""An audit's tables, totals and report for 100,000 photos in 2,000 stores: one real result, repeated."""

import json
import tempfile
from dataclasses import replace
from pathlib import Path
from random import Random

from benchmarks.measuring import measure
from densedet.jobs.audit import AuditJob, audit
from densedet.runs.folder import Run
from densedet.runs.results import to_table
from densedet.runs.spec import Attempt, SetIdentity
from densedet.runs.tasks import Done
from densedet.storage.listing import Listing
from densedet.storage.location import Location
from tests.driving import encoded
from tests.retail.fixtures import unit

PHOTOS = 100_000


def audited(folder: Path) -> dict[str, object]:
    job = AuditJob(images=folder / "photos", out=folder / "audit", pattern="{store}/{date}/*", workers=0)
    return audit(job).model_dump(include={"images", "facings", "gaps"})


def prepare(folder: Path) -> None:
    """Link one photo under every name, and store the results that the workers would have, each with its own hashes."""

    one = folder / "one"
    Location.of(one / "photos/store/2026-03-01/a.jpg").publish(
        encoded(unit(["#" * 22] * 6 + ["#" * 9 + "..." + "#" * 10]), quality=90)
    )
    audited(one)
    small, rng = Run.open(Location.of(one / "audit")), Random(0)
    [result] = small.results()
    for number in range(PHOTOS):
        link = folder / f"photos/store {number // 50}/2026-03-0{1 + number % 2}/{number}.jpg"
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(one / "photos/store/2026-03-01/a.jpg")

    listing = Listing.of(Location.of(folder / "photos"), Location.of(folder / "audit"))
    spec, ids = small.spec.model_copy(update={"set": SetIdentity.of(listing)}), listing.ids
    with Run.drive(Location.of(folder / "audit"), spec, Attempt.now(listing.folder, "bundled")) as run:
        for shard in range(listing.shards):
            hashes = ({"sha256": rng.randbytes(32).hex(), "likeness": rng.randbytes(32).hex()} for _ in range(64))
            results = [
                replace(result, photo=replace(result.photo, id=name), survey=result.survey.model_copy(update=own))
                for name, own in zip(ids[64 * shard : 64 * (shard + 1)], hashes, strict=False)
            ]
            run.publish(shard, Done(to_table(results), {}), class_agnostic=False)


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        prepare(Path(name))
        outcome, seconds, peak = measure(audited, Path(name))
        size = Path(name, "audit/report.html").stat().st_size
    print(
        json.dumps({**outcome, "cpu_seconds": seconds, "peak_mib": peak, "report_mb": round(size / 1e6, 1)}, indent=1)
    )


if __name__ == "__main__":
    main()
