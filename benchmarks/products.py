"""How well facings are named, and what that costs.

python -m benchmarks.products boxes|audit|random|cost IMAGES TRAIN_LABELS VAL_LABELS WORK

Labels are in SKU-110K's eight columns, with a product's name for a class. References come from the training photos,
and everything is scored on the validation photos. Photos with under a dozen labels are left out.

    boxes   top 1 on labelled boxes, with references drawn at random or chosen by `catalog`, for the products that the
            embedding learnt from and those that workflows/train_embedding.toml holds out
    audit   `catalog` and `audit` with their defaults, then again without each fifth of the products
    random  `audit` with five references of each product that are drawn at random
    cost    an audit's processor time and peak memory with no catalogue, that one, and one of 10,000 products
"""

import argparse
import csv
import json
import shutil
import tomllib
from collections import Counter, defaultdict
from collections.abc import Collection
from pathlib import Path
from random import Random
from typing import Any, NamedTuple

import numpy as np
import pyarrow.parquet as pq
from PIL import Image

import densedet
from benchmarks.measuring import run_module
from benchmarks.planograms import Label, read_labels, share_errors
from densedet.boxes import as_boxes
from densedet.evaluation.matching import overlap_of
from densedet.formats.retail.catalog import read_catalog
from densedet.media.pixels import Pixels
from densedet.recognition.embedder import CROP, Embedder, Embeddings
from densedet.recognition.gallery import Gallery
from densedet.recognition.references import load_references
from densedet.storage.location import Location

RECIPE = Path(__file__).parents[1] / "workflows" / "train_embedding.toml"
DRAWS, FOLDS, MANY_PRODUCTS = 20, 5, 10_000
Labels = dict[str, list[Label]]


class Data(NamedTuple):
    images: Path
    train: Path
    val: Path
    work: Path

    def catalog(self, references: int | None = None) -> Path:
        if not (out := self.work / f"catalog{references or ''}").exists():
            options = ["--references", references] if references else []
            run_module("densedet", "catalog", self.images, "--labels", self.train, "--out", out, "--json", *options)
        return out

    def photos(self, labels: Path | None = None) -> Path:
        """Those that the labels name: by default the validation photos."""
        (folder := self.work / (labels or self.val).stem).mkdir(exist_ok=True)
        for photo in read_labels(labels or self.val):
            if not (folder / photo).exists():
                shutil.copy2(self.images / photo, folder)
        return folder


def embedded(images: Path, labels: Labels) -> tuple[Embeddings, np.ndarray]:
    """Each box's look and name."""
    embedder, photos = Embedder(), []
    for photo, own in labels.items():
        data, (boxes, names) = (images / photo).read_bytes(), zip(*own, strict=True)
        photos.append((embedder.in_photo(Pixels(data), as_boxes(boxes)), np.array(names)))
    return tuple(map(np.concatenate, zip(*photos, strict=True)))


def on_boxes(data: Data) -> dict[str, Any]:
    embeddings, names = embedded(data.images, read_labels(data.train))
    (facings, true), products = embedded(data.images, read_labels(data.val)), np.unique(names).tolist()
    held_out, listed = np.isin(true, tomllib.loads(RECIPE.read_text())["step"][-1]["held_out"]), np.isin(true, products)
    parts = {"all": listed, "learnt": listed & ~held_out, "held out": held_out}
    result: dict[str, Any] = {"boxes": {part: int(own.sum()) for part, own in parts.items()}}
    for count in (1, 5):
        rng, right = np.random.default_rng(0), []
        for _ in range(DRAWS):
            drawn = [rng.permutation(np.flatnonzero(names == product))[:count] for product in products]
            gallery = Gallery(products, list(map(len, drawn)), embeddings[np.concatenate(drawn)])
            right.append([own[0] for own in gallery.name(facings).rivals] == true)
        chosen = load_references(read_catalog(Location.of(data.catalog(count)))).gallery
        for how, hits in {"drawn": right, "chosen": [[own[0] for own in chosen.name(facings).rivals] == true]}.items():
            result[f"{count} {how}"] = {part: round(np.array(hits)[:, own].mean(), 3) for part, own in parts.items()}
    return result


def pairs(run: Path, labels: Labels) -> list[tuple[str | None, str | None]]:
    """A label's name, and that of the detection on it at IoU 0.5: "" if unknown, and None for what has no partner."""
    rows, found = list(csv.DictReader((run / "detections.csv").read_text("utf-8-sig").splitlines())), []
    for photo, own in labels.items():
        free = list(own)
        for row in (row for row in rows if row["image"] == photo):
            box, boxes = np.array([row[key] for key in ("x1", "y1", "x2", "y2")], float), [each.box for each in free]
            overlaps = [overlap_of(box[None], 0, as_boxes(boxes), at, False) for at in range(len(free))]
            true = free.pop(int(np.argmax(overlaps))).name if max(overlaps, default=0) >= 0.5 else None
            found.append((true, row["product"]))
        found += [(label.name, None) for label in free]
    return found


def precision_and_recall(found: list[tuple[str | None, str | None]], products: Collection[str]) -> dict[str, Any]:
    """Of `pairs`. A name on a box without a label counts as wrong in the first share, though it may be right."""
    named, right = [true for true, name in found if name], sum(true == name for true, name in found)
    listed = [name for true, name in found if true in products]
    return {
        "names given": len(named),
        "right": round(right / len(named), 3),
        "right, of those on a labelled box": round(right / sum(map(bool, named)), 3),
        "found": round(1 - listed.count(None) / len(listed), 3),
        "found and rightly named": round(right / len(listed), 3),
    }


def at_random(data: Data) -> dict[str, Any]:
    """The means of a few draws."""
    labelled, figures = defaultdict(list), []
    for photo, own in read_labels(data.train).items():
        for label in own:
            labelled[label.name].append((photo, label.box))
    for draw in range(FOLDS):
        shutil.rmtree(catalog := data.work / "drawn", ignore_errors=True)
        for product, own in labelled.items():
            (catalog / product).mkdir(parents=True)
            for number, (photo, box) in enumerate(Random(draw).sample(own, min(len(own), 5))):
                Image.open(data.images / photo).crop(box).save(catalog / product / f"{number}.jpg", quality=95)
        densedet.audit(data.photos(), out=data.work / "run", catalog=catalog, pattern="{store}", workers=0)
        figures.append(precision_and_recall(pairs(data.work / "run", read_labels(data.val)), labelled))
    return {key: round(np.mean([each[key] for each in figures]), 3) for key in figures[0]}


def end_to_end(data: Data) -> dict[str, Any]:
    photos, labels, run = data.photos(), read_labels(data.val), data.work / "run"
    products = sorted(path.name for path in data.catalog().iterdir() if path.is_dir())

    def audited(catalog: Path) -> list[tuple[str | None, str | None]]:
        densedet.audit(photos, out=run, catalog=catalog, pattern="{store}", workers=0)
        return pairs(run, labels)

    whole = audited(data.catalog())
    shares = share_errors(pq.read_table(run / "products.parquet").to_pylist(), labels)
    strangers = []
    for fold in range(FOLDS):
        if not (fewer := data.work / f"fewer{fold}").exists():
            shutil.copytree(data.catalog(), fewer, ignore=shutil.ignore_patterns("*.csv", *products[fold::FOLDS]))
        strangers.append(
            [not name for true, name in audited(fewer) if true in products[fold::FOLDS] and name is not None]
        )
    return {
        **precision_and_recall(whole, products),
        "unknown once taken out": round(np.concatenate(strangers).mean(), 3),
        "the same by fold": [round(np.mean(each), 3) for each in strangers],
        "share error": shares,
        "commonest mistakes": Counter(f"{true} as {name}" for true, name in whole if name and name != true).most_common(
            8
        ),
    }


def many_products(real: Path, out: Path) -> Path:
    """A real catalogue, and pictures of coloured patches for the rest."""
    shutil.copytree(real, out, dirs_exist_ok=True)
    rng = np.random.default_rng(0)
    for number in range(MANY_PRODUCTS - sum(path.is_dir() for path in out.iterdir())):
        (folder := out / f"made-up-{number}").mkdir()
        for view, pixels in enumerate(rng.integers(0, 200, (6, 4, 3)) + rng.integers(0, 30, (5, 6, 4, 3))):
            Image.fromarray(pixels.astype(np.uint8)).resize(CROP).save(folder / f"{view}.jpg")
    return out


def cost(data: Data, other_photos: Path | None) -> dict[str, Any]:
    """Other photos get a catalogue of their own groups, since a facing that is named costs more than a stranger."""
    photos, real, run, result = other_photos or data.photos(), data.catalog(), data.work / "timed", {}
    if other_photos and not (real := data.work / "groups").exists():
        run_module("densedet", "catalog", photos, "--out", real, "--references", 5, "--json")
    for name, catalog in {"none": None, "real": real, "many": many_products(real, data.work / "many")}.items():
        if catalog:  # its pictures are embedded once, and not by each audit
            run_module("densedet", "catalog", catalog, "--json")
        shutil.rmtree(run, ignore_errors=True)
        options = ["--catalog", catalog] if catalog else []
        audit = run_module("densedet", "audit", photos, "--out", run, "--workers", 0, "--json", *options)
        result[name] = {"cpu_seconds": audit.cpu_seconds, "peak_mib": audit.peak_mib}
        result[name]["ratio"] = round(audit.cpu_seconds / result["none"]["cpu_seconds"], 2)
    return result


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("part", choices=("boxes", "audit", "random", "cost"))
    for argument in Data._fields:
        parser.add_argument(argument, type=Path)
    parser.add_argument("--photos", type=Path, help="Other photos for `cost` to audit.")
    given = parser.parse_args()
    given.work.mkdir(parents=True, exist_ok=True)
    inputs = Data(given.images, given.train, given.val, given.work)
    part = {"boxes": on_boxes, "audit": end_to_end, "random": at_random, "cost": lambda data: cost(data, given.photos)}[
        given.part
    ]
    print(json.dumps(part(inputs), indent=1))
