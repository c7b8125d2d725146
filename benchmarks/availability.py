"""How often `availability` is right, over stores and weeks with planted changes.

python -m benchmarks.availability IMAGES LABELS CATALOG [--stores 12] [--keep FOLDER]

The fullest labelled photos are the stores, and each week has another view of them. In each, three products are painted
out from some week on, three until some week, and three in all weeks. All of the catalogue is on the must-stock list.
The products that a photo has no label for are counted apart, since labels may be missing.
"""

import argparse
import csv
import datetime
import json
import tempfile
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
from PIL import Image

from benchmarks.views import painted_out, view
from densedet.boxes import as_boxes
from densedet.jobs.audit import audit
from densedet.options.audits import AuditJob

WEEKS, CHANGED = 5, 3
DATES = [datetime.date(2026, 3, 2) + datetime.timedelta(weeks=week) for week in range(WEEKS)]
Labels = dict[str, list[list[float]]]
"""A photo's boxes, by product."""


def plant(photo: Image.Image, labels: Labels, known: set[str], folder: Path, rng: np.random.Generator) -> dict:
    """Writes a store's weeks. Returns what became of each known product, and the weeks in which it is out."""
    truth = {name: ("stayed", range(0)) if name in labels else ("unlabelled", range(WEEKS)) for name in known}
    for number, name in enumerate(rng.permutation(sorted(known & set(labels)))[: 3 * CHANGED].tolist()):
        week = int(rng.integers(1, WEEKS))
        truth[name] = [("went", range(week, WEEKS)), ("came", range(week)), ("never", range(WEEKS))][number % 3]
    for week, date in enumerate(DATES):
        boxes = [box for name in labels if name in known and week in truth[name][1] for box in labels[name]]
        (folder / str(date)).mkdir(parents=True)
        view(painted_out(photo, as_boxes(boxes), rng), rng)[0].save(folder / str(date) / "shelf.jpg", quality=90)
    return truth


def measure(images: Path, labels: Path, catalog: Path, stores: int, work: Path) -> dict:
    boxes: dict[str, Labels] = defaultdict(lambda: defaultdict(list))
    for image, *box, name, _, _ in csv.reader(labels.read_text().splitlines()):
        boxes[image][name].append(list(map(float, box)))
    known, rng = {each.name for each in catalog.iterdir() if each.is_dir()}, np.random.default_rng(0)
    fullest = sorted(boxes, key=lambda image: -sum(map(len, boxes[image].values())))[:stores]
    truths = {
        name: plant(Image.open(images / name), boxes[name], known, work / "photos" / name, rng) for name in fullest
    }
    (listed := work / "must-stock.csv").write_text("\n".join(["product", *sorted(known)]))
    places = {"images": work / "photos", "out": work / "audit", "catalog": catalog, "must_stock": listed}
    audit(AuditJob(**places, pattern="{store}/{date}/*", workers=0))

    counts, dated = defaultdict(Counter), []
    for row in pq.read_table(work / "audit/availability.parquet").to_pylist():
        kind, weeks = truths[row["store"]][row["product"]]
        is_out = DATES.index(row["date"]) in weeks
        counts[f"{kind}, {'out' if is_out else 'in_stock'}"][row["status"]] += 1
        if is_out and row["status"] == "out":
            dated.append(row["out_since"] == DATES[weeks[0]])
    planted = [
        (kind.rpartition(" ")[2], own) for kind, own in counts.items() if kind.startswith(("went", "came", "never"))
    ]
    stocked = sum((own for kind, own in counts.items() if kind.endswith("in_stock")), Counter())
    return dict(sorted(counts.items())) | {
        "right": sum(own[truth] for truth, own in planted) / sum(own.total() for _, own in planted),
        "in_stock_called_out": stocked["out"] / stocked.total(),
        "right_date": np.mean(dated),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("images", "labels", "catalog"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--stores", type=int, default=12)
    parser.add_argument("--keep", type=Path)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        for name, figure in measure(
            given.images, given.labels, given.catalog, given.stores, given.keep or Path(folder)
        ).items():
            print(name, json.dumps(figure))


if __name__ == "__main__":
    main()
