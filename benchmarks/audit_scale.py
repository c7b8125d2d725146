"""An audit of 100,000 photos in 2,000 stores: adding a visit to 100 of the stores, or checking a new plan.

python -m benchmarks.audit_scale grow|plan [PHOTOS]

`grow` then uses the report in Chromium, if there is one. `plan` runs with one worker and with two.

The 100,000 are simulated: links to one photo, each with a made-up content whose stored results are that photo's. A
store has two visits of 25 photos. None overlaps another of its visit, and each is matched with one of the other visit.
"""

import json
import shutil
import sys
import tempfile
import time
from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from random import Random
from typing import Any
from unittest import mock

import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.measuring import measure
from densedet.auditing.compare import Compare
from densedet.auditing.link import LinkPhotos
from densedet.boxes import CORNERS
from densedet.jobs import audit as audit_job
from densedet.media.images import decode, encode_jpeg
from densedet.multiview.pairs import Link
from densedet.options.audits import AuditJob
from densedet.pipeline import previews
from densedet.pipeline.driver import FILE_COLUMNS
from densedet.pipeline.publisher import PART_PHOTOS
from densedet.pipeline.run import Run
from densedet.pipeline.sources import FolderSource
from densedet.pipeline.visit_tasks import pair_key
from densedet.storage.folders import list_photos
from densedet.storage.location import Location
from densedet.training.scenes import draw_scene

ADDED = 100
UNREAD = ("keypoints", "descriptors", "rolls", "small_copy", "embeddings")


def audited(folder: Path, options: dict[str, Any]) -> dict[str, Any]:
    """With the photos whose files were opened, apart from the new ones."""
    opened, plain, write_report, reporting = set(), Location.open, audit_job.write_report, []

    def timed_report(*arguments: Any) -> None:
        reporting.append(time.process_time())
        write_report(*arguments)
        reporting.append(time.process_time())

    job, started = (
        AuditJob(images=folder / "photos", out=folder / "audit", pattern="{store}/{date}/*", **options),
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
        "seconds_in_stages": {name: round(seconds, 1) for name, seconds in outcome.worker_seconds.items()},
        "cpu_seconds_in_report_and_workbook": round(reporting[1] - reporting[0], 1),
    }


def simulate(folder: Path, photo: bytes, photos: int, options: dict[str, Any]) -> dict[str, Any]:
    """Returns the figures of the first audit, in which all visits are new."""
    first, second = (folder / f"photos/store 0/2026-03-0{day}/first.jpg" for day in (1, 2))
    for file, ending in ((first, b""), (second, b"\0")):  # bytes after a JPEG's end make it another file
        Location.of(file).publish(photo + ending)
    audited(folder, options)
    for number in range(2, photos):
        link = folder / f"photos/store {number // 50}/2026-03-0{1 + number % 2}/{number}.jpg"
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(first)

    run, rng, place = Run.open(Location.of(folder / "audit")), Random(0), Location.of(folder / "photos")
    entries = [entry for entry in FolderSource(place, list_photos(place)).entries if "first" not in entry.id]
    stored = {path.name.partition("-")[0]: pq.read_table(path) for path in folder.glob("audit/store/*-*")}
    frames = {name: rows for name, rows in stored.items() if run.contents()[0] in rows["key"].to_pylist()}
    preview, visits = next((folder / "audit" / previews.FOLDER).iterdir()), defaultdict(list)

    def copy(name: str, keys: list[str], **own: list[Any]) -> None:
        rows, own = stored[name].take([0] * len(keys)), own | {"key": keys} | dict.fromkeys(UNREAD, [b""] * len(keys))
        run.stored(name, {}).add(pa.table({key: own.get(key) or rows[key] for key in rows.column_names}, rows.schema))

    for start in range(0, len(entries), PART_PHOTOS):
        some = entries[start : start + PART_PHOTOS]
        contents = [f"{rng.randbytes(32).hex()}-{len(photo)}" for _ in some]
        for entry, content in zip(some, contents, strict=True):
            visits[entry.id.rpartition("/")[0]].append(content)
            preview.with_name(previews.preview_name(content, unrotated=False)).symlink_to(preview)
        for name in frames:
            copy(name, contents, perceptual_hash=[rng.randbytes(128) for _ in some])
        files = run.stored("files", FILE_COLUMNS)
        files.add(
            pa.Table.from_pylist(
                [{"key": e.stamp, "content": c} for e, c in zip(some, contents, strict=True)], files.schema
            )
        )
    contents = [visits[name] for name in sorted(visits)]
    earlier = {
        b: a
        for before, after in zip(contents[::2], contents[1::2], strict=True)
        for a, b in zip(before, after, strict=True)
    }
    keys = [pair_key(a, b) for b, a in earlier.items()]
    for start in range(0, len(keys), PART_PHOTOS):
        copy("revisit", keys[start : start + PART_PHOTOS])

    def linked(_: LinkPhotos, visit: Any) -> dict[str, Any]:
        between = [Link(earlier[key], key, True) for key in visit.contents if key in earlier]
        return {"within": [], "between": between, "outcomes": []}

    with mock.patch.object(LinkPhotos, "run", linked), mock.patch.object(Compare, "run", None), suppress(TypeError):
        audited(folder, options | {"workers": 0})  # it ends once the made-up links are stored
    return measure(audited, folder, options)._asdict()


def plan(folder: Path, photo: bytes, photos: int) -> dict[str, Any]:
    """Each store's one bay is planned as the photo shows it, but for a product or two."""
    Location.of(folder / "one/photos/a/2026-03-01/a.jpg").publish(photo)
    audited(folder / "one", {})
    facings = [row for row in pq.read_table(folder / "one/audit/detections.parquet").to_pylist() if row["row"]]
    for number, row in enumerate(facings[::4]):
        Location.of(folder / f"catalog/{number}.jpg").publish(
            encode_jpeg(decode(photo).crop([row[c] for c in CORNERS]), 90)
        )
    audited(folder / "one", options := {"catalog": folder / "catalog"})
    facings = [row for row in pq.read_table(folder / "one/audit/detections.parquet").to_pylist() if row["product"]]
    facings = sorted((row for row in facings if row["row"]), key=lambda row: row["x1"])
    simulate(folder, photo, photos, options)
    figures = {}
    for workers in (1, 2):
        rows = [f"{row['row']},{place},{row['product']}\n" for place, row in enumerate(facings, 1)]
        (folder / "plan.csv").write_text("".join(["shelf,position,product\n", *rows[workers:]]))
        figures[workers] = measure(
            audited, folder, options | {"planogram": folder / "plan.csv", "workers": workers}
        ).result
    return figures | {"ratio": figures[2]["seconds"] / figures[1]["seconds"]}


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


def grow(folder: Path, photo: bytes, photos: int) -> dict[str, Any]:
    first = simulate(folder, photo, photos, {})
    for number in range(ADDED):
        store = number * 7 % max(photos // 50, 1)
        Location.of(folder / f"photos/store {store}/2026-03-08/new {number}.jpg").publish(photo + bytes(2 + number))
    outcome, seconds, peak = measure(audited, folder, {})
    assert not outcome["images"]["duplicate"], "the made-up contents were not used"
    assert first["result"]["changes"]["still_empty"], "the simulated links were not used, so no visits were compared"
    sizes = {f"{n}_mb": round((folder / "audit" / n).stat().st_size / 1e6, 1) for n in ("report.html", "audit.xlsx")}
    outcome |= {"cpu_seconds": seconds, "peak_mib": peak, "comparing_all_visits": first} | sizes
    return outcome | browsed(folder / "audit/report.html", f"/{photos - 2}.jpg")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        trial, photos = {"grow": grow, "plan": plan}[sys.argv[1]], int(sys.argv[2]) if sys.argv[2:] else 100_000
        print(json.dumps(trial(Path(name), encode_jpeg(draw_scene(1).image, 90), photos), indent=1))
