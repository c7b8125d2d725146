"""Boxes for labelling tools, and back."""

import csv
import json
import shutil
from pathlib import Path
from urllib.parse import unquote

import numpy as np
import pillow_heif
import pyarrow.parquet as pq
import pytest
import yaml
from lxml import etree
from PIL import Image, ImageFilter

from densedet.storage.location import Location
from densedet.storage.sets import PhotoSet
from tests.driving import densedet, encoded, refusal, write_files
from tests.packs import pack_shot, shelf

OUTS = {"coco": "b.json", "csv": "b.csv", "yolo": "b", "cvat": "b.xml", "label-studio": "tasks.json"}
NAMES = ["a.jpg", "photos/a.jpg", "Süd & <Nord>/50% off #1.jpg", "turned.jpg", "wall.png"]
HERE = ("--workers", 0)


@pytest.fixture(scope="module")
def folder(scenes, tmp_path_factory):
    """Photos with awkward names, their run, and its counted boxes by photo."""
    folder = tmp_path_factory.mktemp("predict")
    crops = [Image.open(scenes / f"images/scene-00{n}.jpg").crop((0, 100, 400, 400)) for n in range(4)]
    files = [*map(encoded, crops[:3]), encoded(crops[3].rotate(90, expand=True), orientation=6), encoded(kind="PNG")]
    write_files(folder / "photos", dict(zip(NAMES, files, strict=True)))
    densedet("eval", folder / "photos", "--out", folder / "run", *HERE)
    densedet("export", folder / "run", "--format", "csv", "--counted", "--out", folder / "counted.csv")
    return folder


def boxes_in(file):
    boxes = {}
    for name, *box, _, _ in list(csv.reader(file.read_text("utf-8-sig").splitlines()))[1:]:
        boxes.setdefault(name, []).append(list(map(float, box)))
    return boxes


def read_back(folder, labels, out, *options):
    densedet("pack", folder / "photos", "--labels", labels, "--out", out, *options)
    return {sample.photo.id: sample.photo.targets.boxes for sample in PhotoSet.open(Location.of(out))}


@pytest.mark.parametrize("format", OUTS)
def test_boxes_survive_the_round_trip(folder, tmp_path, format):
    densedet("export", folder / "run", "--format", format, "--counted", "--out", tmp_path / OUTS[format])
    frame = ("--label-frame", "upright") if format == "csv" else ()
    back, counted = (
        read_back(folder, tmp_path / OUTS[format], tmp_path / "set", *frame),
        boxes_in(folder / "counted.csv"),
    )
    assert set(counted) == set(NAMES[:4])
    assert len(back.pop("wall.png", ())) == 0
    assert back.keys() == counted.keys()
    for name, boxes in counted.items():
        np.testing.assert_allclose(back[name], boxes, atol=0.02)


def test_a_corrected_label_studio_export_has_only_what_was_corrected(folder, tmp_path):
    exported = densedet("export", folder / "run", "--format", "label-studio", "--out", tmp_path / "tasks.json")
    tasks = json.loads((tmp_path / "tasks.json").read_text())
    region = tasks[1]["predictions"][0]["result"][0]
    interface = etree.parse(exported["setup"])
    assert interface.find("RectangleLabels").attrib == {"name": region["from_name"], "toName": region["to_name"]}
    assert [label.get("value") for label in interface.iter("Label")] == region["value"]["rectanglelabels"]
    tasks[1]["annotations"] = [{"result": [region]}]
    (tmp_path / "corrected.json").write_text(json.dumps(tasks))
    back = read_back(folder, tmp_path / "corrected.json", tmp_path / "set")
    assert {name: len(boxes) for name, boxes in back.items()} == {"a.jpg": 1}


@pytest.mark.slow
def test_predict_writes_what_counts_and_leaves_nothing_else(folder, tmp_path):
    result = densedet("predict", folder / "photos", "--format", "csv", "--out", tmp_path / "boxes.csv", *HERE)
    assert (tmp_path / "boxes.csv").read_bytes() == (folder / "counted.csv").read_bytes()
    assert [file.name for file in tmp_path.iterdir()] == ["boxes.csv"]
    assert {each["image"] for each in result["worth_labelling"]} == set(NAMES)
    assert result["worth_labelling"][-1]["image"] == "wall.png"


@pytest.mark.slow
def test_it_picks_the_doubtful_photo_and_a_failed_one_is_no_empty_shelf(scenes, tmp_path):
    scene = Image.open(scenes / "images/scene-000.jpg")
    blurred = encoded(scene.filter(ImageFilter.GaussianBlur(5)))
    files = {"clear.jpg": encoded(scene), "blurred.jpg": blurred, "copy.jpg": blurred, "cut.jpg": blurred[:2000]}
    command = ["predict", write_files(tmp_path / "photos", files), "--format", "yolo", "--out", tmp_path / "out", *HERE]
    result = densedet(*command, exits=3)
    assert [each["image"] for each in result["worth_labelling"]] == ["blurred.jpg", "clear.jpg"]
    assert list(result["failures"]) == ["cut.jpg"]
    assert sorted(file.stem for file in (tmp_path / "out/labels").iterdir()) == ["blurred", "clear", "copy"]

    assert "already exists" in refusal(*command)
    (tmp_path / "photos/cut.jpg").unlink()
    densedet(*command, "--overwrite", "--pick", 1)
    assert [file.name for file in (tmp_path / "out/labels").iterdir()] == ["blurred.txt"]
    assert [file.read_bytes() for file in (tmp_path / "out/images").iterdir()] == [blurred]
    assert yaml.safe_load((tmp_path / "out/data.yaml").read_text())["names"] == {0: "object"}
    assert sorted(file.name for file in tmp_path.iterdir()) == ["out", "photos"]
    assert len(list((tmp_path / "photos").iterdir())) == 3


def test_no_users_files_are_written_over(folder, tmp_path):
    write_files(tmp_path, {"set/labels/a.txt": "0 .5 .5 .1 .1", "set/data.yaml": "names: [mine]", "b.labels.json": "1"})
    yolo = ["predict", folder / "photos", "--format", "yolo", "--overwrite", "--out"]
    assert "already exists" in refusal(*yolo, tmp_path / "set")
    assert "within the other" in refusal(*yolo, folder / "photos/yolo")
    assert "b.labels.json" in refusal("predict", folder / "photos", "--format", "cvat", "--out", tmp_path / "b.xml")
    twins = write_files(tmp_path / "twins", {"a.jpg": encoded(), "a.png": encoded(kind="PNG")})
    assert "one YOLO label file" in refusal("predict", twins, "--format", "yolo", "--out", tmp_path / "new")


@pytest.mark.slow
def test_ignored_rotations_do_not_misplace_boxes_in_the_tool(folder, tmp_path):
    photos = write_files(tmp_path / "photos", {"a.jpg": encoded(Image.open(folder / "photos/a.jpg"), orientation=6)})
    command = ["predict", photos, "--ignore-exif-rotation", *HERE, "--out", tmp_path / "out", "--format"]
    assert "EXIF" in refusal(*command, "cvat")
    densedet(*command, "yolo")
    assert Image.open(tmp_path / "out/images/a.jpg").getexif()[0x0112] == 1


@pytest.mark.slow
def test_an_audit_exports_its_facings(folder, tmp_path):
    (tmp_path / "photos").mkdir()
    shutil.copy(folder / "photos/a.jpg", tmp_path / "photos")
    densedet("audit", tmp_path / "photos", "--out", tmp_path / "audit", *HERE)
    densedet("export", tmp_path / "audit", "--format", "csv", "--raw", "--counted", "--out", tmp_path / "boxes.csv")
    assert boxes_in(tmp_path / "boxes.csv") == {"a.jpg": boxes_in(folder / "counted.csv")["a.jpg"]}


def test_parquet_has_the_csvs_boxes_and_a_row_for_a_photo_without_any(folder, tmp_path):
    densedet("export", folder / "run", "--format", "parquet", "--counted", "--out", tmp_path / "b.parquet")
    table = pq.read_table(tmp_path / "b.parquet")
    assert ",".join(table.column_names) == (folder / "counted.csv").read_text("utf-8-sig").splitlines()[0]
    *rows, wall = table.to_pylist()
    assert wall == dict.fromkeys(table.column_names) | {"image_name": "wall.png"}
    for name, boxes in boxes_in(folder / "counted.csv").items():
        own = [[row[key] for key in ("x1", "y1", "x2", "y2")] for row in rows if row["image_name"] == name]
        np.testing.assert_allclose(own, boxes, atol=0.006)


@pytest.mark.slow
def test_parquet_has_the_products_that_an_audit_named_and_no_failed_photo(tmp_path):
    photo = shelf("cola " * 8, "water " * 8, "tea " * 8)[0]
    files = {"photos/a.jpg": photo[:3000], "photos/b.jpg": photo, "photos/c.png": encoded(kind="PNG")}
    write_files(tmp_path, files | {f"catalog/{name}.jpg": pack_shot(name) for name in ("cola", "water")})
    options = ("--catalog", tmp_path / "catalog", "--max-failed", 0.5, *HERE)
    densedet("audit", tmp_path / "photos", "--out", tmp_path / "audit", *options)
    densedet("export", tmp_path / "audit", "--format", "parquet", "--out", tmp_path / "b.parquet")
    named = pq.read_table(tmp_path / "audit/detections.parquet", columns=["product", "product_score"]).to_pylist()
    table = pq.read_table(tmp_path / "b.parquet")
    rows = table.select(["product", "product_score"]).to_pylist()
    assert {row["product"] for row in named} >= {"cola", "water"}
    assert rows == named + [{"product": None, "product_score": None}] * (len(rows) - len(named))
    assert table["image_name"].unique().to_pylist() == ["b.jpg", "c.png"]


def test_overwriting_a_yolo_folder_loses_nothing_that_the_user_added_or_corrected(folder, tmp_path):
    command = ["export", folder / "run", "--format", "yolo", "--out", out := tmp_path / "out", "--overwrite"]
    densedet(*command)
    added = {"labels/mine.txt": "0 .5 .5 .1 .1", "images/photos/mine.jpg": "pixels", "notes.md": "to do"}
    write_files(out, added)
    densedet(*command)
    assert {name: (out / name).read_text() for name in added} == added
    for name in ("labels/a.txt", "classes.txt"):
        written = (out / name).read_bytes()
        (out / name).write_bytes(written + b"0")
        assert name in refusal(*command)
        assert (out / name).read_bytes() == written + b"0"
        (out / name).write_bytes(written)

    other = ["predict", write_files(tmp_path / "photos", {"mine.jpg": encoded()}), *command[2:], *HERE]
    assert "labels/mine.txt" in refusal(*other)
    (out / "labels/mine.txt").rename(out / "mine.txt")
    densedet(*other)
    assert sorted(file.name for file in (out / "images").rglob("*")) == ["mine.jpg", "mine.jpg", "photos"]


def test_a_yolo_folder_has_copies_where_links_cannot_be_made(folder, tmp_path, monkeypatch):
    def refuse(*_):
        raise OSError("a required privilege is not held by the client")

    monkeypatch.setattr(Path, "symlink_to", refuse)
    command = ["export", folder / "run", "--format", "yolo", "--out", tmp_path / "out", "--overwrite"]
    for _ in range(2):
        densedet(*command)
    assert [(tmp_path / "out/images" / name).read_bytes() for name in NAMES] == [
        (folder / "photos" / name).read_bytes() for name in NAMES
    ]
    monkeypatch.undo()
    (tmp_path / "out/images").rename(tmp_path / "moved")
    (tmp_path / "out/images").symlink_to(tmp_path / "moved")
    assert "would be lost" in refusal(*command)


def test_an_interrupted_yolo_folder_is_finished_by_the_same_command(folder, tmp_path, monkeypatch):
    command = ["export", folder / "run", "--format", "yolo", "--out", tmp_path / "out"]
    with monkeypatch.context() as patch:
        patch.setattr(yaml, "safe_dump", lambda *_, **__: (tmp_path / "absent").read_text())
        refusal(*command)
    assert densedet(*command)["photos"] == len(NAMES)


def test_no_id_in_a_cvat_file_can_be_taken_for_a_frame(folder, tmp_path):
    densedet("export", folder / "run", "--format", "cvat", "--out", tmp_path / "b.xml")
    ids = {int(image.get("id")) for image in etree.parse(tmp_path / "b.xml").iter("image")}
    assert (len(ids), min(ids) > 10**8) == (len(NAMES), True)


@pytest.fixture(scope="module")
def phone(folder, tmp_path_factory):
    """A run of a JPEG, a HEIC file, and one that only its name calls a JPEG."""
    phone = tmp_path_factory.mktemp("phone")
    write_files(phone / "photos", {"IMG_1.JPG": (folder / "photos/a.jpg").read_bytes()})
    pillow_heif.from_pillow(Image.open(folder / "photos/a.jpg")).save(phone / "photos/IMG_1.HEIC")
    shutil.copy(phone / "photos/IMG_1.HEIC", phone / "photos/IMG_2.jpg")
    densedet("eval", phone / "photos", "--out", phone / "run", *HERE)
    return phone


def shown_by_label_studio(tasks):
    return [Path("/", unquote(task["data"]["image"].partition("?d=")[2])) for task in json.loads(tasks.read_text())]


@pytest.mark.parametrize("format", ["yolo", "cvat", "label-studio"])
def test_a_labelling_tool_is_given_jpeg_copies_of_heic_photos(phone, tmp_path, format):
    out = tmp_path / OUTS[format]
    copies = densedet("export", phone / "run", "--format", format, "--out", out)["copies"]
    if format == "yolo":
        files = sorted((out / "images").iterdir())
        assert {file.stem for file in files} == {file.stem for file in (out / "labels").iterdir()}
    elif format == "cvat":
        names = [image.get("name") for image in etree.parse(out).iter("image")]
        files = [Path(copies, name) if Path(copies, name).exists() else phone / "photos" / name for name in names]
    else:
        files = shown_by_label_studio(out)
    assert [file.name for file in files] == ["IMG_1.HEIC.jpg", "IMG_1.JPG", "IMG_2.jpg"]
    assert {(picture.format, picture.size) for picture in map(Image.open, files)} == {("JPEG", (400, 300))}


def test_copies_are_not_written_among_the_photos(phone):
    assert "within the other" in refusal(
        "predict", phone / "photos", "--format", "cvat", "--out", phone / "photos/b.xml"
    )


def test_label_studio_is_given_the_photos_of_a_set(scenes, clean_run, tmp_path):
    command = ["export", scenes / "run", "--format", "label-studio", "--out"]
    densedet(*command, tmp_path / "tasks.json")
    shown = [file.read_bytes() for file in shown_by_label_studio(tmp_path / "tasks.json")]
    assert shown == [file.read_bytes() for file in sorted((scenes / "images").iterdir())]
    assert densedet(*command, tmp_path / "served.json", "--image-url", "https://photos.test")["copies"] is None


@pytest.mark.parametrize("format", ["cvat", "label-studio"])
def test_overwriting_spares_a_setup_file_that_the_user_changed(phone, tmp_path, format):
    command = ["export", phone / "run", "--format", format, "--out", tmp_path / OUTS[format], "--overwrite"]
    densedet(*command)
    setup = Path(densedet(*command)["setup"])
    setup.write_text(changed := setup.read_text().replace("ectangle", "olygon"))
    assert setup.name in refusal(*command)
    assert setup.read_text() == changed


@pytest.mark.parametrize("format", ["yolo", "cvat", "label-studio"])
def test_labels_of_a_jpeg_copy_fit_its_original(phone, tmp_path, format):
    exported = densedet("export", phone / "run", "--format", format, "--out", tmp_path / OUTS[format])
    back = read_back(phone, tmp_path / OUTS[format], tmp_path / "set")
    assert list(back) == ["IMG_1.HEIC", "IMG_1.JPG", "IMG_2.jpg"]
    assert sum(map(len, back.values())) == exported["detections"]
