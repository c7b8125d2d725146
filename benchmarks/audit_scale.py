"""Adding 100 photos to an audit of 100,000 in 2,000 stores, and then using its report in Chromium, if there is one.

python -m benchmarks.audit_scale [PHOTOS]

The 100,000 are simulated: links to one photo, each with a made-up content whose stored results are that photo's. A
store has two visits of 25 photos. None overlaps another of its visit, and each is matched with one of the other visit.
They are audited once before the 100 are added, which takes as long as a new plan or count threshold would.
"""

import json
import shutil
import sys
import tempfile
import time
from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from random import Random
from types import SimpleNamespace
from typing import Any
from unittest import mock

import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.measuring import measure
from densedet.audit import previews
from densedet.audit.features import FindLandmarks, landmarks_of
from densedet.jobs import audit as audit_job
from densedet.media.images import encode_jpeg
from densedet.multiview.pairs import links_between
from densedet.options.audits import AuditJob
from densedet.pipeline.driver import FILE_COLUMNS
from densedet.pipeline.links import Links, Question
from densedet.pipeline.publisher import PART_PHOTOS
from densedet.pipeline.run import Run
from densedet.pipeline.sources import FolderSource
from densedet.storage.folders import list_photos
from densedet.storage.location import Location
from densedet.storage.shards import rows_of
from densedet.training.scenes import draw_scene

ADDED, STORES_AT_ONCE = 100, 20


def audited(folder: Path) -> dict[str, Any]:
    """With the photos whose files were opened, apart from the new ones."""
    opened, plain, write_report, reporting = set(), Location.open, audit_job.write_report, []

    def timed_report(*arguments: Any) -> None:
        reporting.append(time.process_time())
        write_report(*arguments)
        reporting.append(time.process_time())

    job, started = (
        AuditJob(images=folder / "photos", out=folder / "audit", pattern="{store}/{date}/*"),
        time.monotonic(),
    )
    with (
        mock.patch.object(Location, "open", lambda place: opened.add(place.uri) or plain(place)),
        mock.patch.object(audit_job, "write_report", timed_report),
    ):
        outcome = audit_job.audit(job)
    others = [uri for uri in opened if uri.startswith(str(job.images)) and "/new " not in uri]
    return outcome.model_dump(include={"images", "facings", "gaps", "changes"}) | {
        "other_photos_read": len(others),
        "seconds": round(time.monotonic() - started, 1),
        "seconds_in_stages": round(sum(outcome.worker_seconds.values()), 1),
        "cpu_seconds_in_report_and_workbook": round(reporting[1] - reporting[0], 1),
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
    place = Location.of(folder / "photos")
    entries = [entry for entry in FolderSource(place, list_photos(place)).entries if "first" not in entry.id]
    visits = defaultdict(list, {"store 0/2026-03-01": run.contents()})
    rows = {name: pq.read_table(*folder.glob(f"audit/store/{name}-*/*")) for name in run.attempt.stages}
    [marks] = map(landmarks_of, rows_of(rows[FindLandmarks.name]))
    [match] = links_between([marks, marks], 1)
    [preview] = (folder / "audit" / previews.FOLDER).iterdir()
    unread = [name for name, kind in FindLandmarks.columns.items() if kind == pa.binary()]
    for start in range(0, len(entries), PART_PHOTOS):
        some = entries[start : start + PART_PHOTOS]
        contents = pa.array([f"{rng.randbytes(32).hex()}-{len(photo)}" for _ in some])
        own = {"key": contents, "likeness": pa.array([rng.randbytes(32).hex() for _ in some])}
        own |= dict.fromkeys(unread, pa.array([b""] * len(some)))
        for entry, content in zip(some, contents.to_pylist(), strict=True):
            visits[entry.id.rpartition("/")[0]].append(content)
            preview.with_name(previews.preview_name(run, content)).symlink_to(preview)
        for name, row in rows.items():
            columns = {key: own.get(key) or row[key].take([0] * len(some)) for key in row.column_names}
            run.stored(name, {}).add(pa.table(columns))
        stamps = [entry.stamp for entry in some]
        files = {"key": stamps, "error": pa.nulls(len(some), pa.string()), "content": contents}
        files["header"] = pa.nulls(len(some), FILE_COLUMNS["header"])
        run.stored("files", FILE_COLUMNS).add(pa.table(files))

    def matched(photos: list[Any], earlier: int, _threads: int) -> list[Any]:
        return [replace(match, first=n, second=earlier + n) for n in range(min(earlier, len(photos) - earlier))]

    with mock.patch.multiple("densedet.pipeline.links", links_within=lambda *_: [], links_between=matched):
        links = Links(Run.open(run.folder), SimpleNamespace(map=lambda function, items, _: map(function, items)))
        contents = [tuple(sorted(visits[name])) for name in sorted(visits)]
        pairs = [Question(later, earlier) for earlier, later in zip(contents[::2], contents[1::2], strict=True)]
        for start in range(0, len(pairs), STORES_AT_ONCE):
            some = pairs[start : start + STORES_AT_ONCE]
            links.answer([each for pair in some for each in (Question(pair.earlier), Question(pair.photos), pair)])
            links.save()


def browsed(report: Path, photo: str) -> dict[str, float]:
    """The seconds until each step's pictures are painted. `photo` is to be searched for."""
    if not (program := shutil.which("chromium")):
        return {}
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        page, seconds = playwright.chromium.launch(executable_path=program).new_page(offline=True), {}
        steps = {
            "opening": (lambda: page.goto(report.as_uri()), ".crops .scene"),
            "searching": (lambda: page.fill("input[type=search]", photo), ".results a"),
            "showing_the_photo": (lambda: page.click(".results a"), "dialog .scene"),
        }
        for name, (step, shown) in steps.items():
            started = time.monotonic()
            step()
            page.wait_for_selector(shown)
            page.wait_for_selector(".loading", state="detached")
            seconds[f"seconds_{name}"] = round(time.monotonic() - started, 1)
    return seconds


def main(photos: int) -> None:
    photo = encode_jpeg(draw_scene(1).image, 90)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        simulate(folder, photo, photos)
        first = measure(audited, folder)
        for number in range(ADDED):  # bytes after a JPEG's end make it another file
            Location.of(folder / f"photos/store {number * 7}/2026-03-08/new {number}.jpg").publish(
                photo + bytes(1 + number)
            )
        outcome, seconds, peak = measure(audited, folder)
        assert not outcome["images"]["duplicate"], "the made-up contents were not used"
        assert outcome["changes"]["still_empty"], "the simulated links were not used, so no visits were compared"
        outcome |= {"cpu_seconds": seconds, "peak_mib": peak}
        outcome["with_no_rows_kept"] = {"seconds": first.result["seconds"], "peak_mib": first.peak_mib}
        outcome |= {
            f"{n}_mb": round((folder / "audit" / n).stat().st_size / 1e6, 1) for n in ("report.html", "audit.xlsx")
        }
        outcome |= browsed(folder / "audit/report.html", f"/{photos - 2}.jpg")
    print(json.dumps(outcome, indent=1))


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 100_000)
