"""Faults planted in plans that are made from labels: how many are caught, and how many alarms are false.

python -m benchmarks.planograms IMAGES LABELS CATALOG WORK [--rounds N]

Each labelled photo is a store with a plan of its own. In each round every plan gets one fault, and `audit` runs with
its defaults. Then the same is done on the labelled boxes, named from the catalogue and by their labels.
An alarm is `empty` or `wrong_product`, or for `added` a new row of `unplanned`. It is false on a facing that the fault
did not touch. A fault that is not caught has `passed` if its facings are all `ok`, and not `unknown` or `not_seen`.

    swapped   two products have changed places
    shifted   one has moved two to four places along its shelf, and the others have closed up
    removed   one is gone, and the others have closed up
    added     one stands there that the plan does not have
    emptied   one is painted out of the photo

It also gives the error of each product's share of a photo's facings, in points.
"""

import argparse
import csv
import shutil
from collections import Counter, defaultdict
from pathlib import Path
from random import Random
from typing import Any, NamedTuple

import numpy as np
import pyarrow.parquet as pq
from PIL import Image

from densedet.auditing.plan import Plans
from densedet.boxes import as_boxes
from densedet.formats.retail.catalog import read_catalog
from densedet.formats.retail.planogram import read_planogram
from densedet.jobs.audit import audit
from densedet.media.pixels import Pixels
from densedet.options.audits import AuditJob
from densedet.recognition.references import References, load_references
from densedet.retail.fusion.sections import fuse
from densedet.retail.model import ShelfPhoto, Survey
from densedet.retail.planogram.compliance import STATUSES
from densedet.storage.location import Location

ALARMS = ("empty", "wrong_product")
TABLES = ("compliance", "unplanned", "products")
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


def paint_out(photo: Path, box: tuple[float, ...]) -> None:
    """With the darker tones around it, as the back of a shelf is."""
    pixels = np.array(Image.open(photo).convert("RGB"))
    x1, y1, x2, y2 = (max(round(corner), 0) for corner in box)
    tone = np.percentile(pixels[y1:y2, max(2 * x1 - x2, 0) : 2 * x2 - x1].reshape(-1, 3), 20, axis=0)
    hole = pixels[y1:y2, x1:x2]
    hole[:] = (tone + np.random.default_rng(0).normal(0, 3, (*hole.shape[:2], 1))).clip(0, 255)
    Image.fromarray(pixels).save(photo, quality=92)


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
    statuses: dict[str, dict[tuple[int, int], str]] = defaultdict(dict)
    for row in tables["compliance"]:
        statuses[row["store"]][divmod(int(row["position"]), 100)] = row["status"]
    extras, usual = (Counter(row["store"] for row in each["unplanned"]) for each in (tables, clean))
    for photo, fault in faults.items():
        own = statuses[store := Path(photo).stem]
        counts.update(status for place, status in own.items() if place not in fault.planted)
        if found := {own.get(place) for place in fault.planted}:
            caught = extras[store] > usual[store] if found == {None} else not found.isdisjoint(ALARMS)
            counts.update(planted=1, caught=int(caught), passed=int(not caught and found <= {"ok", None}))
    return counts


def end_to_end(images: Path, catalog: Path, run: Path, plan: Location) -> dict[str, Rows]:
    options = {"catalog": catalog, "planogram": plan, "pattern": "{store}", "workers": 0}
    audit(AuditJob.model_validate({"images": images, "out": run, **options}))
    return {name: pq.read_table(run / f"{name}.parquet").to_pylist() for name in TABLES}


def labelled_photo(file: Path, labels: list[Label], references: References | None) -> ShelfPhoto:
    """It has no shelf edges and no gaps. Without `references`, the names are the labels' own."""
    pixels, boxes = Pixels(file.read_bytes()), as_boxes([label.box for label in labels])
    products, rivals = [label.name for label in labels], [[label.name] for label in labels]
    if references:
        products, _, rivals = references.identify(pixels, boxes)
    zeros, ones = np.zeros(len(labels), np.int64), np.ones(len(labels))
    arrays = {"boxes": boxes, "scores": ones, "labels": zeros, "row_of": zeros, "product_scores": ones}
    return ShelfPhoto(
        content=file.stem,
        size=pixels.size,
        survey=Survey(),
        products=np.array(products, object),
        rivals=rivals,
        detection=np.arange(len(boxes)),
        decided=np.full(len(boxes), None),
        **arrays,
    )


def in_process(photos: list[ShelfPhoto], plan: Location, classes: list[str]) -> dict[str, Rows]:
    """The cells of the audit's tables that are used here. Each photo's content is its store."""
    plans, tables = Plans(read_planogram(plan, None, classes)), defaultdict(list)
    for photo in photos:
        [bay], [checked] = (
            plans.planogram.bays_of(store := photo.content),
            plans.check(fuse(None, [photo], []), store)["bays"],
        )
        statuses = [verdict.status for verdict in checked.verdicts] or ["not_seen"] * len(bay.positions)
        for position, status in zip(bay.positions, statuses, strict=True):
            tables["compliance"].append({"store": store, "position": position, "status": status})
        tables["unplanned"] += [{"store": store}] * len(checked.extras)
        for product, count in Counter(photo.products).items():
            tables["products"].append(
                {"store": store, "product": product, "facings": count, "share": count / len(photo.boxes)}
            )
    return tables


def share_errors(products: Rows, labels: dict[str, list[Label]]) -> dict[str, float]:
    """Over each photo's products that are labelled or found."""
    found: dict[str, dict[str, float]] = defaultdict(dict)
    for row in products:
        if row["product"] and row["facings"]:
            found[row["store"]][row["product"]] = row["share"]
    errors = []
    for photo, own in labels.items():
        true, ours = Counter(label.name for label in own), found[Path(photo).stem]
        errors += [100 * abs(ours.get(name, 0) - true[name] / len(own)) for name in {*true, *ours}]
    return {"mean": round(float(np.mean(errors)), 2), "p95": round(float(np.percentile(errors, 95)), 2)}


def figures(counts: Counter[str]) -> dict[str, Any]:
    """The shares are of the facings that no fault touched."""
    untouched = sum(counts[status] for status in STATUSES)
    shares = {"false_alarms": sum(counts[status] for status in ALARMS), "unknown": counts["unknown"]}
    faults = {name: counts[name] for name in ("planted", "caught", "passed")}
    return faults | {name: round(value / untouched, 3) for name, value in shares.items()}


def read_labels(file: Path) -> dict[str, list[Label]]:
    """SKU-110K's eight columns. Photos with under a dozen labels make no plan."""
    labels = defaultdict(list)
    for photo, *box, name, _, _ in csv.reader(file.read_text().splitlines()):
        labels[photo].append(Label(tuple(map(float, box)), name))
    return {photo: own for photo, own in labels.items() if len(own) >= 12}


def main(images: Path, label_file: Path, catalog: Path, work: Path, rounds: int) -> None:
    labels, references = read_labels(label_file), load_references(read_catalog(Location.of(catalog)))
    shelves, pictured = {photo: shelves_of(own) for photo, own in labels.items()}, references.gallery.names
    classes = sorted({*pictured, *(label.name for own in labels.values() for label in own)})
    on_labels = {
        way: ([labelled_photo(images / photo, own, namer) for photo, own in labels.items()], known)
        for way, namer, known in (("labelled boxes", references, pictured), ("labelled names", None, classes))
    }
    totals: dict[str, Counter[str]] = defaultdict(Counter)
    clean: dict[str, dict[str, Rows]] = {}
    trials = [(kind, n) for kind in ("swapped", "shifted", "removed", "added", "emptied") for n in range(rounds)]
    for kind, number in [("none", 0), *trials]:
        faults = {photo: plant(kind, own, pictured, Random(f"{kind}{number}{photo}")) for photo, own in shelves.items()}
        plan = write_plan(faults, work / "plan.csv")
        folder = work / (f"emptied{number}" if kind == "emptied" else "whole")
        if not (photos := folder / "photos").exists():
            photos.mkdir(parents=True)
            for photo, fault in faults.items():
                shutil.copyfile(images / photo, photos / photo)
                for s, p in fault.planted if kind == "emptied" else ():
                    paint_out(photos / photo, fault.plan[s][p].box)
        results = {"end to end": end_to_end(photos, catalog, folder / "run", plan)}
        if kind != "emptied":  # labels have no gaps
            results |= {way: in_process(own, plan, known) for way, (own, known) in on_labels.items()}
        for way, tables in results.items():
            totals[f"{way}, {kind}"] += count(faults, tables, clean.setdefault(way, tables))
    for trial, counts in sorted(totals.items()):
        print(trial, figures(counts))
    for way in ("end to end", "labelled boxes"):
        print(f"{way}, share error", share_errors(clean[way]["products"], labels))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    for argument in ("images", "label_file", "catalog", "work"):
        parser.add_argument(argument, type=Path)
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    arguments.work.mkdir(parents=True, exist_ok=True)
    main(**vars(arguments))
