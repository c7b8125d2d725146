"""How well audits link photos and find changes, and what that costs.

python -m benchmarks.visits TRIAL PHOTOS [--glob 'test_*'] [--most N] [--labels CSV] [--keep FOLDER]

PHOTOS are of different shelves, such as SKU-110K's. Each figure comes from whole audits of views made from them.
The trials `machines` and `reshot` take real shots instead, whose names hold their times, as the vending machines' do.
"""

import argparse
import datetime
import json
import tempfile
from collections import Counter
from collections.abc import Iterator
from itertools import chain, islice, pairwise
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import pyarrow.csv
import pyarrow.parquet as pq
from PIL import Image, ImageOps

from benchmarks.obstacles import KINDS, obstructed
from benchmarks.views import painted_out, rearranged, three_views, view
from densedet.analytics.summary import Audited
from densedet.boxes import CORNERS, Floats, as_boxes
from densedet.formats.dates import time_in_name
from densedet.jobs import audit as audits
from densedet.media.images import encode_jpeg
from densedet.multiview.geometry import covered, warp_boxes
from densedet.options.audits import AuditJob
from densedet.storage.location import Location

PAINTED, LONG_SIDE = 8, 2000
FIRST, SECOND, PATTERN = "2026-03-01", "2026-03-08", "{store}/{date}/*"
Figures = dict[str, Any]


class Trial:
    """An audit of made-up stores and dates."""

    def __init__(self, folder: Path, sources: list[Path]) -> None:
        self.folder, self.sources, self.rng = folder, sources, np.random.default_rng(0)

    def photos(self) -> Iterator[tuple[str, Image.Image]]:
        for source in self.sources:
            photo = Image.open(source)
            photo.draft("RGB", (LONG_SIDE // 2, LONG_SIDE // 2))
            (photo := ImageOps.exif_transpose(photo).convert("RGB")).thumbnail((LONG_SIDE, LONG_SIDE))
            yield source.name, photo

    def add(self, store: str, date: str, *photos: Image.Image) -> None:
        for photo in photos:
            name = self.rng.bytes(6).hex()  # so that their order is no hint
            Location.of(self.folder / "photos" / store / date / f"{name}.jpg").publish(encode_jpeg(photo, 88))

    def audit(self, out: str = "audit", pattern: str | None = PATTERN) -> Audited:
        """On one core."""
        job = AuditJob(images=self.folder / "photos", out=self.folder / out, pattern=pattern, workers=0)
        with mock.patch("densedet.pipeline.visits.cores", return_value=1):
            return audits.audit(job.model_copy(update={"threads_per_worker": 1}))

    def rows(self, table: str, store: str) -> list[dict[str, Any]]:
        return list(pq.read_table(self.folder / f"audit/{table}.parquet", filters=[("store", "=", store)]).to_pylist())

    def false_changes(self) -> list[dict[str, Any]]:
        """Where nothing has changed."""
        wrong = [("status", "in", ("newly_empty", "refilled"))]
        return list(pq.read_table(self.folder / "audit/changes.parquet", filters=wrong).to_pylist())

    def boxes(self, table: str, store: str, *statuses: str) -> Floats:
        rows = [row for row in self.rows(table, store) if not statuses or row["status"] in statuses]
        return as_boxes([[row[corner] for corner in CORNERS] for row in rows])


def counts(trial: Trial, _: Path | None) -> Figures:
    """Three views of a photo against the photo itself."""
    for name, photo in trial.photos():
        trial.add(name, FIRST, photo)
        trial.add(f"views of {name}", FIRST, *three_views(photo, trial.rng))
    trial.audit()
    whole, views = (
        [trial.rows("visits", prefix + source.name)[0] for source in trial.sources] for prefix in ("", "views of ")
    )
    errors = np.array([row["facings"] / own["facings"] - 1 for row, own in zip(views, whole, strict=True)])
    return {
        "median_absolute_error": np.median(np.abs(errors)),
        "median_error": np.median(errors),
        "within_10_percent": np.mean(np.abs(errors) <= 0.1),
        "in_one_section": np.mean([row["sections"] == 1 for row in views]),
    }


def apart(trial: Trial, _: Path | None) -> Figures:
    """All photos in one visit. In another, the first half, each with a look-alike of the same goods."""
    for number, (_name, photo) in enumerate(trial.photos()):
        trial.add("different", FIRST, photo)
        if number < len(trial.sources) // 2:
            alike = rearranged(photo, np.linspace(0, photo.height, 6)[1:-1], trial.rng)
            trial.add("alike", FIRST, view(photo, trial.rng)[0], view(alike, trial.rng)[0])
    trial.audit()
    figures = {}
    for store in ("different", "alike"):
        photos, [visit] = trial.rows("photos", store), trial.rows("visits", store)
        lost = 1 - visit["facings"] / sum(photo["count"] for photo in photos)
        figures[store] = {"facings_lost": lost} | {key: visit[key] for key in ("photos", "sections", "doubtful_links")}
    return figures


def changes(trial: Trial, labels: Path | None) -> Figures:
    """Products are painted out of a second view: the first audit's facings, or else those of SKU-110K's `labels`."""
    for name, photo in trial.photos():
        trial.add(name, FIRST, photo)
    trial.audit()
    truths = {}
    for name, photo in trial.photos():
        boxes = _labelled(labels, name, photo) if labels else trial.boxes("detections", name)
        painted = trial.rng.permutation(len(boxes)) < PAINTED
        second, homography = view(painted_out(photo, boxes[painted], trial.rng), trial.rng)
        trial.add(name, SECOND, second)
        truths[name] = warp_boxes(boxes, homography), painted
    trial.audit()
    found, moved = [], []
    for name, (boxes, painted) in truths.items():
        found.extend(covered(boxes[painted], trial.boxes("changes", name, "newly_empty")) > 0.5)
        moved.extend(covered(boxes[~painted], trial.boxes("changes", name, "newly_empty", "refilled")) > 0.5)
    return {"painted": len(found), "newly_empty": np.mean(found), "untouched": len(moved), "changed": np.mean(moved)}


def swapped(trial: Trial, _: Path | None) -> Figures:
    """False changes in a second view, in which other facings of the photo are pasted over some."""
    for name, photo in trial.photos():
        trial.add(name, FIRST, photo)
    trial.audit()
    for name, photo in trial.photos():
        boxes, second = trial.rng.permutation(trial.boxes("detections", name)).round().astype(int), photo.copy()
        for place, source in zip(boxes[:PAINTED], boxes[::-1].tolist(), strict=False):
            second.paste(photo.crop(source).resize((place[2:] - place[:2]).clip(1).tolist()), place[:2].tolist())
        trial.add(name, SECOND, view(second, trial.rng)[0])
    trial.audit()
    return {"swapped": PAINTED * len(trial.sources), "false": len(trial.false_changes())}


def unchanged(trial: Trial, _: Path | None) -> Figures:
    """False changes in a second view: as it is, and behind each kind of obstacle in turn."""
    for number, (name, photo) in enumerate(trial.photos()):
        hidden = obstructed(view(photo, trial.rng)[0], number, trial.rng)[0]
        kind = KINDS[number % len(KINDS)].__name__.strip("_")
        for store, both in {"warped": (photo, view(photo, trial.rng)[0]), kind: (photo, hidden)}.items():
            for date, each in zip((FIRST, SECOND), both, strict=True):
                trial.add(f"{store} {name}", date, each)
        for date, each in ((FIRST, hidden), (SECOND, ImageOps.scale(photo, 0.99))):
            trial.add(f"cleared {name}", date, each)
    trial.audit()
    return {"photos": len(trial.sources), "false": Counter(row["store"].split()[0] for row in trial.false_changes())}


def machines(trial: Trial, _: Path | None) -> Figures:
    """All shots in one visit. Those within ten seconds of each other are of one machine."""
    for source in trial.sources:
        Location.of(trial.folder / "photos/store" / FIRST / source.name).publish(source.read_bytes())
    trial.audit()
    photos = {Path(row["image"]).name: row for row in trial.rows("photos", "store")}
    groups = [[photos[source.name] for source in group] for group in _bursts(trial.sources)]
    sections = [{photo["section"] for photo in group} for group in groups]
    several = [group for group in groups if len(group) > 1]
    ratios = [sum(each["counted_facings"] for each in own) / max(each["count"] for each in own) for own in several]
    shared = [section for section, count in Counter(chain(*sections)).items() if count > 1]
    return {
        "groups": len(several),
        "one_section": sum(len({photo["section"] for photo in group}) == 1 for group in several),
        "within_10_percent": sum(abs(ratio - 1) <= 0.1 for ratio in ratios),
        "joined": [
            [own[0]["image"] for own, has in zip(groups, sections, strict=True) if each in has] for each in shared
        ],
    }


def reshot(trial: Trial, _: Path | None) -> Figures:
    """False changes between each two shots in a row of one machine, filed under two dates, in both orders."""
    for one, other in (pair for group in _bursts(trial.sources) for pair in pairwise(group)):
        for shots in ((one, other), (other, one)):
            for date, shot in zip((FIRST, SECOND), shots, strict=True):
                store = " ".join(each.stem for each in shots)
                Location.of(trial.folder / "photos" / store / date / shot.name).publish(shot.read_bytes())
    trial.audit()
    compared = pq.read_table(trial.folder / "audit/stores.parquet")["compared_facings"]
    found = {"pairs": len(compared), "recognised": len(compared.drop_null())}
    return found | {"facings": sum(compared.drop_null().to_pylist()), "false": len(trial.false_changes())}


def _bursts(sources: list[Path]) -> list[list[Path]]:
    groups: list[list[Path]] = []
    for source in sorted(sources, key=lambda source: time_in_name(source.name)):
        if groups and (time_in_name(source.name) - time_in_name(groups[-1][-1].name)).total_seconds() <= 10:
            groups[-1].append(source)
        else:
            groups.append([source])
    return groups


def _labelled(labels: Path, name: str, photo: Image.Image) -> Floats:
    table = pyarrow.csv.read_csv(labels, pyarrow.csv.ReadOptions(autogenerate_column_names=True))
    own = table.filter(np.array(table["f0"]) == name)
    return as_boxes(np.column_stack(own.columns[1:5]) * photo.width / own["f6"][0].as_py())


def cost(trial: Trial, _: Path | None) -> Figures:
    """The time of features, links and changes over that of the rest: of a visit of 40, and of two such visits.

    The photos are of different shelves, or are narrow views in threes, which cost the network less and linking more.
    """
    photos = [photo for _name, photo in islice(trial.photos(), 40)]
    figures: Figures = {}
    for kind in ("whole", "views"):
        own = Trial(trial.folder / kind, [])
        for visits, date in enumerate((FIRST, SECOND), 1):
            made = ([view(photo, own.rng)[0]] if kind == "whole" else three_views(photo, own.rng) for photo in photos)
            own.add("store", date, *islice(chain.from_iterable(made), 40))
            if not figures:
                own.audit("warm")
            audited = own.audit(date)
            rest = audited.seconds - (seconds := _linking(audited) + audited.worker_seconds["features"])
            figures[f"{kind}, {visits}"] = {"added": seconds / rest, "seconds_of_the_rest": rest}
    return figures


def _linking(audited: Audited) -> float:
    """The seconds in the stages of pairs and visits."""
    return sum(audited.worker_seconds.get(stage, 0) for stage in ("link", "fuse", "compare"))


def growth(trial: Trial, _: Path | None) -> Figures:
    """The seconds in which a visit of 400 is linked, against the same photos as ten visits of 40."""
    views = (each for _name, photo in trial.photos() for each in three_views(photo, trial.rng))
    for number, each in enumerate(islice(views, 400)):
        trial.add(str(number // 40), FIRST, each)
    tens, whole = _linking(trial.audit("tens")), _linking(trial.audit("whole", pattern=None))
    return {"of_40": tens / 10, "of_400": whole, "ratio": 10 * whole / tens}


def weeks(trial: Trial, _: Path | None) -> Figures:
    """The seconds in which a store's 2nd and 53rd weekly visits are added, without the page and the workbook."""
    photos, seconds = [photo for _name, photo in trial.photos()], {}
    with mock.patch.object(audits, "write_report"):
        for week in range(1, 54):
            date = datetime.date(2026, 1, 1) + datetime.timedelta(weeks=week)
            trial.add("store", str(date), *(view(photo, trial.rng)[0] for photo in photos))
            if week in (1, 2, 52, 53):
                seconds[week] = trial.audit().seconds
    return {"photos_a_visit": len(photos), "second": seconds[2], "53rd": seconds[53], "ratio": seconds[53] / seconds[2]}


def main() -> None:
    trials = {
        each.__name__: each
        for each in (counts, apart, machines, changes, swapped, unchanged, reshot, cost, growth, weeks)
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("trial", choices=trials)
    parser.add_argument("photos", type=Path)
    parser.add_argument("--glob", default="*.jpg")
    parser.add_argument("--most", type=int)
    parser.add_argument("--labels", type=Path)
    parser.add_argument("--keep", type=Path, help="Work in this folder, to look at the audit afterwards.")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        trial = Trial(given.keep or Path(folder), sorted(given.photos.glob(given.glob))[: given.most])
        print(json.dumps(trials[given.trial](trial, given.labels), indent=1))


if __name__ == "__main__":
    main()
