"""Faults planted in plans that are made from labels: how many are caught, and how many alarms are false.

python -m benchmarks.planograms IMAGES LABELS CATALOG WORK [--rounds N]

Each labelled photo is a store with a plan of its own. In each round every plan gets one fault, and `audit` runs with
its defaults. Then the same is done with the labels' names on the detector's boxes, and with the labels alone.
An alarm is `empty` or `wrong_product`, or for `added` a row of `unplanned`.
It is false on a facing that the fault did not touch.

    swapped   two products have changed places
    shifted   one has moved two to four places along its shelf, and the others have closed up
    removed   one is gone, and the others have closed up
    added     one stands there that the plan does not have
    emptied   one is painted out of the photo

It also gives the error of each product's share of a photo's facings, in points.
"""

import argparse
import csv
import json
from collections import Counter, defaultdict
from pathlib import Path
from random import Random
from typing import Any, NamedTuple

import numpy as np
import pyarrow.parquet as pq
from PIL import Image

from densedet.boxes import Size, areas_of, as_boxes
from densedet.formats.planogram import read_planogram
from densedet.jobs.audit import audit
from densedet.options.audits import AuditJob
from densedet.retail.assortment import Assortment
from densedet.retail.linked import ShelfPhoto
from densedet.retail.planes import shared_sides
from densedet.retail.sections import link_visit
from densedet.retail.tables import CORNERS
from densedet.retail.visits import Place
from densedet.storage.location import Location

ALARMS = ("empty", "wrong_product")
Rows = list[dict[str, Any]]


class Label(NamedTuple):
    box: tuple[float, ...]
    name: str


Shelves = list[list[Label]]


class Fault(NamedTuple):
    plan: Shelves
    planted: set[tuple[int, int]]
    """Shelves and positions in that plan. An alarm at one of them catches it."""


def shelves_of(labels: list[Label]) -> Shelves:
    """Each box follows the one whose foot is level with its own."""
    shelves: Shelves = []
    height = np.median([label.box[3] - label.box[1] for label in labels])
    for label in sorted(labels, key=lambda label: label.box[0] + label.box[2]):
        steps = [abs(shelf[-1].box[3] - label.box[3]) for shelf in shelves]
        if min(steps, default=np.inf) < 0.6 * height:
            shelves[np.argmin(steps)].append(label)
        else:
            shelves.append([label])
    shelves = [shelf for shelf in shelves if len(shelf) > 2]
    return sorted(shelves, key=lambda shelf: np.mean([label.box[3] for label in shelf]))


def plant(kind: str, shelves: Shelves, names: list[str], rng: Random) -> Fault:
    """On products that have pictures, since no other can be told from a stranger."""
    plan = [list(shelf) for shelf in shelves]
    places = [(s, p) for s, shelf in enumerate(plan) for p, label in enumerate(shelf) if label.name in names]
    for _ in range(100 * bool(places)):
        (s, p), (t, q) = rng.choice(places), rng.choice(places)
        shelf, label = plan[s], plan[s][p]
        if kind == "swapped" and label.name != plan[t][q].name:
            shelf[p], plan[t][q] = plan[t][q], label
            return Fault(plan, {(s, p), (t, q)})
        between = range(min(p, q), max(p, q) + 1)
        if kind == "shifted" and s == t and 3 <= len(between) <= 5 and label.name != shelf[q].name:
            shelf.insert(q, shelf.pop(p))
            alike = {(s, at) for at, each in enumerate(shelf) if each.name == label.name}
            # With like neighbours, the same shelf comes of a swap.
            like = len({shelf[at].name for at in between}) < len(between)
            return Fault(plan, alike | {(s, at) for at in between if like})
        if kind == "removed":
            shelf.insert(p, Label((), rng.choice([name for name in names if name not in {e.name for e in shelf}])))
            return Fault(plan, {(s, p)})
        if kind == "added":
            del shelf[p]
            return Fault(plan, {(s, -1)})
        if kind == "emptied":
            return Fault(plan, {(s, p)})
        if kind == "none":
            break
    return Fault(plan, set())


def paint_out(photo: Path, box: tuple[float, ...], target: Path) -> None:
    """With the darker tones around it, as the back of a shelf is."""
    pixels = np.array(Image.open(photo).convert("RGB"))
    x1, y1, x2, y2 = (max(round(corner), 0) for corner in box)
    tone = np.percentile(pixels[y1:y2, max(2 * x1 - x2, 0) : 2 * x2 - x1].reshape(-1, 3), 20, axis=0)
    hole = pixels[y1:y2, x1:x2]
    hole[:] = (tone + np.random.default_rng(0).normal(0, 3, (*hole.shape[:2], 1))).clip(0, 255)
    Image.fromarray(pixels).save(target, quality=92)


def write_plan(faults: dict[str, Fault], file: Path) -> Location:
    """Every other plan numbers its shelves from the bottom. The position column says where the row came from."""
    with file.open("w", newline="") as sink:
        writer = csv.writer(sink)
        writer.writerow(["store", "shelf", "position", "product"])
        for number, (photo, fault) in enumerate(faults.items()):
            for s, shelf in enumerate(fault.plan):
                level = len(fault.plan) - s if number % 2 else s + 1
                writer.writerows([Path(photo).stem, level, 100 * s + p, each.name] for p, each in enumerate(shelf))
    return Location.of(file)


def count(faults: dict[str, Fault], tables: dict[str, Rows], clean: dict[str, Rows]) -> Counter[str]:
    counts: Counter[str] = Counter()
    statuses = defaultdict(dict)
    for row in tables["compliance"]:
        statuses[row["store"]][divmod(int(row["position"]), 100)] = row["status"]
    extras, usual = (Counter(row["store"] for row in each["unplanned"]) for each in (tables, clean))
    for photo, fault in faults.items():
        own = statuses[store := Path(photo).stem]
        counts.update(status for place, status in own.items() if place not in fault.planted)
        added = any(position < 0 for _, position in fault.planted)
        counts["planted"] += bool(fault.planted)
        counts["caught"] += extras[store] > usual[store] if added else any(own[at] in ALARMS for at in fault.planted)
    return counts


def end_to_end(images: Path, catalog: Path, run: Path, plan: Location) -> dict[str, Rows]:
    options = {"catalog": catalog, "planogram": plan, "pattern": "{store}", "workers": 0}
    audit(AuditJob.model_validate({"images": images, "out": run, **options}))
    return {
        name: pq.read_table(run / f"{name}.parquet").to_pylist() for name in ("compliance", "unplanned", "products")
    }


def relabelled(run: Path, labels: dict[str, list[Label]], sizes: dict[str, Size]) -> list[ShelfPhoto]:
    """The run's photos, with each box named after the label that it lies on."""
    tables: dict[str, dict[str, Rows]] = defaultdict(lambda: defaultdict(list))
    for name in ("detections", "rows", "gap_sightings"):
        for row in pq.read_table(run / f"{name}.parquet").to_pylist():
            tables[row["image"]][name].append(row)
    photos = []
    for photo, own in labels.items():
        found, true = tables[photo]["detections"], as_boxes([label.box for label in own])
        boxes = as_boxes([[row[corner] for corner in CORNERS] for row in found])
        shared = np.multiply(*shared_sides(boxes, true))
        iou = shared / (areas_of(boxes)[:, None] + areas_of(true) - shared)
        names = [own[each.argmax()].name if each.max() > 0.4 else None for each in iou]
        shelves = [row["row"] or 0 for row in found]
        photos.append(
            shelf_photo(
                photo, sizes[photo], boxes, names, shelves, tables[photo]["rows"], tables[photo]["gap_sightings"]
            )
        )
    return photos


def shelf_photo(
    image: str, size: Size, boxes: Any, names: list[Any], row_of: list[int], rows: Rows, gaps: Rows
) -> ShelfPhoto:
    scores, classes = np.ones(len(names)), np.zeros(len(names), np.int64)
    place, shelves = Place(Path(image).stem), np.array(row_of, np.int64)
    return ShelfPhoto(
        image, image, place, size, as_boxes(boxes), scores, classes, shelves, rows, gaps, True, np.array(names, object)
    )


def in_process(photos: list[ShelfPhoto], plan: Location, classes: list[str]) -> dict[str, Rows]:
    assortment = Assortment(None, read_planogram(plan, None, classes))
    tables = [assortment([link_visit(photo.place.store, None, [photo], [])]) for photo in photos]
    return {name: [row for each in tables for row in each[name].to_pylist()] for name in assortment.columns}


def share_errors(products: Rows, labels: dict[str, list[Label]]) -> dict[str, float]:
    """Over each photo's products that are labelled or found."""
    found = defaultdict(dict)
    for row in products:
        if row["product"] and row["facings"]:
            found[row["store"]][row["product"]] = row["share"]
    errors = []
    for photo, own in labels.items():
        true, ours = Counter(label.name for label in own), found[Path(photo).stem]
        errors += [100 * abs(ours.get(name, 0) - true[name] / len(own)) for name in {*true, *ours}]
    return {"mean": round(float(np.mean(errors)), 2), "p95": round(float(np.percentile(errors, 95)), 2)}


def figures(counts: Counter[str]) -> dict[str, Any]:
    untouched = counts.total() - counts["planted"] - counts["caught"]
    shares = {"false_alarms": sum(counts[status] for status in ALARMS)} | {
        status: counts[status] for status in ("ok", "unknown", "not_seen")
    }
    caught = {"caught": f"{counts['caught']}/{counts['planted']}"} if counts["planted"] else {}
    return caught | {name: round(value / untouched, 3) for name, value in shares.items()}


def read_labels(file: Path) -> tuple[dict[str, list[Label]], dict[str, Size]]:
    """SKU-110K's eight columns. Photos with under a dozen labels make no plan."""
    labels, sizes = defaultdict(list), {}
    for photo, *box, name, width, height in csv.reader(file.read_text().splitlines()):
        labels[photo].append(Label(tuple(map(float, box)), name))
        sizes[photo] = Size(int(width), int(height))
    return {photo: own for photo, own in labels.items() if len(own) >= 12}, sizes


def main(images: Path, label_file: Path, catalog: Path, work: Path, rounds: int) -> None:
    labels, sizes = read_labels(label_file)
    shelves = {photo: shelves_of(own) for photo, own in labels.items()}
    pictured = sorted(path.name if path.is_dir() else path.stem for path in catalog.iterdir() if path.suffix != ".csv")
    classes = sorted({*pictured, *(label.name for own in labels.values() for label in own)})
    totals: dict[str, dict[str, Counter[str]]] = defaultdict(lambda: defaultdict(Counter))
    clean: dict[str, dict[str, Rows]] = {}
    trials = [(kind, n) for kind in ("swapped", "shifted", "removed", "added", "emptied") for n in range(rounds)]
    for kind, number in [("none", 0), *trials]:
        faults = {photo: plant(kind, own, pictured, Random(f"{kind}{number}{photo}")) for photo, own in shelves.items()}
        plan, folder = (
            write_plan(faults, work / "plan.csv"),
            work / (f"emptied{number}" if kind == "emptied" else "whole"),
        )
        left = dict(labels)
        (folder / "photos").mkdir(parents=True, exist_ok=True)
        for photo, fault in faults.items():
            gone = [fault.plan[s][p] for s, p in fault.planted if kind == "emptied"]
            left[photo] = [label for label in labels[photo] if label not in gone]
            if not (target := folder / "photos" / photo).exists():
                paint_out(images / photo, gone[0].box, target) if gone else target.write_bytes(
                    (images / photo).read_bytes()
                )
        results = {"end to end": end_to_end(folder / "photos", catalog, folder / "run", plan)}
        results["labelled names"] = in_process(relabelled(folder / "run", left, sizes), plan, classes)
        if kind != "emptied":  # labels have no gaps
            alone = [
                shelf_photo(photo, sizes[photo], *zip(*own, strict=True), [0] * len(own), [], [])
                for photo, own in labels.items()
            ]
            results["labels alone"] = in_process(alone, plan, classes)
        for way, tables in results.items():
            totals[way][kind] += count(faults, tables, clean.setdefault(way, tables))
    result = {way: {kind: figures(counts) for kind, counts in kinds.items()} for way, kinds in totals.items()}
    print(json.dumps(result | {"share error": share_errors(clean["end to end"]["products"], labels)}, indent=1))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    for argument in ("images", "label_file", "catalog", "work"):
        parser.add_argument(argument, type=Path)
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    arguments.work.mkdir(parents=True, exist_ok=True)
    main(**vars(arguments))
