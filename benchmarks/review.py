"""What a review's decisions are worth, with a reviewer who is simulated from labels.

python -m benchmarks.review naming|pack-shots IMAGES TRAIN_LABELS VAL_LABELS WORK
python -m benchmarks.review sheets IMAGES WORK

    naming      100 decisions on the training photos, from no catalogue. Its catalogue then names the validation photos.
                A sheet is named after most of its crops, and each other crop that is left out is a decision too
    pack-shots  100 random corrections of wrong or unknown names in the validation photos. The catalogue has one
                picture of each product: a typical training crop, cut close and brightened, on white
    sheets      the decisions until half of the facings have a name, or 130, if each sheet is a product. To be
                judged by eye, WORK/sheets.png has every second sheet, and WORK/spread.png has 100 facings that were
                named by likeness, each beside the likest of its sheet
"""

import argparse
import io
import json
import shutil
import time
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageEnhance, ImageOps

import densedet
from benchmarks.planograms import read_labels
from benchmarks.products import Data, Labels, pairs, precision_and_recall
from densedet.boxes import as_boxes
from densedet.formats.retail.corrections import CorrectionRow
from densedet.jobs.review import Session
from densedet.recognition.embedder import CROP
from densedet.retail.corrections.facings import fitting
from densedet.review.crops import Crops
from densedet.review.snapshot import Snapshot
from densedet.storage.location import Location

DECISIONS, MOST_SHEETS = 100, 130


def label_of(labels: Labels, image: str, box: Any) -> str | None:
    own = labels.get(image, [])
    return None if (at := fitting(tuple(box), as_boxes([each.box for each in own]))) is None else own[at].name


def reviewed(photos: Path, run: Path, **options: Any) -> Session:
    shutil.rmtree(run, ignore_errors=True)
    densedet.audit(photos, out=run, workers=0, **options)
    return Session(Location.of(run))


def next_sheet(session: Session) -> dict[str, Any]:
    return next(item for item in session.workbench.state()["queue"] if item["kind"] == "sheet")


def name(session: Session, crops: list[dict[str, Any]], product: str) -> None:
    session.workbench.decide([CorrectionRow(crop["image"], "name", tuple(crop["box"]), product) for crop in crops])


def naming(data: Data) -> dict[str, Any]:
    labels, run, spent, seconds = read_labels(data.train), data.work / "named", 0, []
    session = reviewed(data.photos(data.train), run)
    while True:
        started, crops = time.monotonic(), next_sheet(session)["crops"]
        true = [label_of(labels, crop["image"], crop["box"]) for crop in crops]
        product, count = Counter(true).most_common(1)[0]
        if (spent := spent + 1 + (len(crops) - count) * bool(product)) > DECISIONS:
            break
        if product:
            name(session, [crop for crop, own in zip(crops, true, strict=True) if own == product], product)
        else:
            session.workbench.skip([crop["id"] for crop in crops])
        seconds.append(time.monotonic() - started)
    session.refresher.refresh()
    densedet.audit(data.photos(), out=data.work / "run", catalog=run / "catalog", pattern="{store}", workers=0)
    found = pairs(data.work / "run", read_labels(data.val))
    return {
        "sheets": len(seconds),
        "products": session.products,
        "slowest decision, in seconds": round(max(seconds), 2),
        "labelled facings with a name": round(np.mean([bool(own) for true, own in found if true]), 3),
        **precision_and_recall(found, {true for true, _ in found if true}),
    }


def write_pack_shots(data: Data, folder: Path) -> None:
    folder.mkdir(exist_ok=True)
    for product in (each for each in data.catalog(1).iterdir() if each.is_dir()):
        crop = Image.open(next(product.iterdir()))
        crop = crop.crop(np.multiply((0.08, 0.02, 0.92, 0.88), crop.size * 2).tolist())
        crop = ImageEnhance.Color(ImageOps.autocontrast(crop, 2).point(lambda level: 228 * (level / 255) ** 0.7))
        ImageOps.expand(crop.enhance(1.3), 30, "white").save(folder / f"{product.name}.png")


def pack_shots(data: Data) -> dict[str, Any]:
    write_pack_shots(data, shots := data.work / "pack-shots")
    session = reviewed(data.photos(), data.work / "corrected", catalog=shots, pattern="{store}")
    snapshot, labels, rng = session.workbench.snapshot, read_labels(data.val), np.random.default_rng(0)
    crops = [
        {"image": snapshot.pool.images[photo], "box": box}
        for photo, box in zip(snapshot.pool.photos, snapshot.pool.boxes.tolist(), strict=True)
    ]
    true = np.array([label_of(labels, **crop) for crop in crops], object)
    labelled, rights = true.astype(bool), []
    for _ in range(DECISIONS + 1):
        said = [each for _, each in snapshot.corrections(session.decisions.rows())]
        names = snapshot.pool.naming(said, {}, snapshot.counting).names.products
        rights.append(labelled & (true == names))
        if rights[-1].sum() == labelled.sum():
            break
        at = rng.choice(np.flatnonzero(labelled & ~rights[-1]))
        name(session, [crops[at]], true[at])
    steps, accuracy = np.diff(np.array(rights, int), axis=0), np.sum(rights, axis=1) / labelled.sum()
    return {
        "gained": int((steps > 0).sum()),
        "lost": int((steps < 0).sum()),
        "accuracy at first, at least and at last": np.round([accuracy[0], accuracy.min(), accuracy[-1]], 3).tolist(),
    }


def drawn(snapshot: Snapshot, rows: list[list[dict[str, Any] | None]]) -> Image.Image:
    picture, cutter = Image.new("RGB", (24 * CROP.width, len(rows) * CROP.height)), Crops()
    for row, crops in enumerate(rows):
        for column, crop in ((column, crop) for column, crop in enumerate(crops) if crop):
            jpeg = cutter.jpeg(snapshot, crop["image"], as_boxes([crop["box"]]), 200)
            picture.paste(Image.open(io.BytesIO(jpeg)).resize(CROP), (column * CROP.width, row * CROP.height))
    return picture


def sheets(images: Path, work: Path) -> dict[str, Any]:
    session, shown = reviewed(images, work / "sheets"), []
    while 2 * (state := session.workbench.state())["named"] < state["facings"] and len(shown) < MOST_SHEETS:
        sheet = next(item for item in state["queue"] if item["kind"] == "sheet")
        name(session, sheet["crops"], sheet["product"] or f"product {len(shown)}")
        shown.append(sheet["crops"])
    snapshot = session.workbench.snapshot
    pool, said = snapshot.pool, [each for _, each in snapshot.corrections(session.decisions.rows())]
    naming, vectors = pool.naming(said, {}, snapshot.counting), pool.queries.vectors
    names, pairs = np.array(naming.names.products, object), []
    for at in np.random.default_rng(0).permutation(np.flatnonzero(naming.is_open & names.astype(bool)))[:100]:
        own = np.flatnonzero(naming.counts & ~naming.is_open & (names == names[at]))
        pairs += [at, own[(vectors[own] @ vectors[at]).argmax()], None]
    crops = [at if at is None else {"image": pool.images[pool.photos[at]], "box": pool.boxes[at]} for at in pairs]
    drawn(snapshot, shown[::2]).save(work / "sheets.png")
    drawn(snapshot, [crops[at : at + 24] for at in range(0, len(crops), 24)]).save(work / "spread.png")
    return {
        "facings": state["facings"],
        "named": state["named"],
        "decisions": len(shown),
        "on the sheets": sum(map(len, shown)),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("part", choices=("naming", "pack-shots", "sheets"))
    parser.add_argument("paths", type=Path, nargs="+")
    given = parser.parse_args()
    given.paths[-1].mkdir(parents=True, exist_ok=True)
    labelled_part = {"naming": naming, "pack-shots": pack_shots}.get(given.part)
    print(json.dumps(labelled_part(Data(*given.paths)) if labelled_part else sheets(*given.paths), indent=1))
