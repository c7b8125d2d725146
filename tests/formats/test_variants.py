"""Ordinary variants of each format give the right result, or a refusal whose advice leads to it."""

import json
import re
import shlex

import pytest

from densedet.formats.metadata import read_metadata
from densedet.storage.location import Location
from tests.driving import densedet, encoded, refusal, write_files
from tests.formats.scoring import LEFT, RIGHT, YOLO_LEFT, YOLO_RIGHT, ap, packed, refused, score

L, R = (",".join(map(str, box)) for box in (LEFT, RIGHT))
LEFT_BBOX, RIGHT_BBOX = [20, 10, 40, 40], [120, 40, 60, 50]
YOLO = f"0 {YOLO_LEFT}\n1 {YOLO_RIGHT}"


@pytest.fixture
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda given: write_files(
        tmp_path, {name: data if isinstance(data, str | bytes) else json.dumps(data) for name, data in given.items()}
    )


def coco(*annotations, categories=({"id": 1, "name": "tea"}, {"id": 2, "name": "cola"})):
    """By default, one cola on the left."""
    boxes = [{"id": 1, "image_id": 1, "category_id": 2, "bbox": LEFT_BBOX} | each for each in annotations or [{}]]
    images = [{"id": 1, "file_name": "a.jpg", "width": 200, "height": 100}]
    return {"images": images, "annotations": boxes, "categories": categories}


def advice(message):
    """The first option that a message offers."""
    return shlex.split(re.search(r"--[a-z-]+ [\w,=-]+", message)[0])


def studio(image, value=None):
    box = {"x": 10, "y": 10, "width": 20, "height": 40} | (value or {"rectanglelabels": ["cola"]})
    result = {"original_width": 200, "original_height": 100, "value": box}
    return {"id": 1, "data": {"image": image}, "annotations": [{"result": [result]}]}


def labelme(photo, *shapes):
    return {"imagePath": photo, "shapes": [{"label": "cola", "shape_type": "rectangle"} | each for each in shapes]}


@pytest.mark.parametrize(("key", "tea", "cola"), [("class_id", 1, 2), ("name", "tea", "cola")])
def test_results_may_give_their_class_under_another_key(files, key, tea, cola):
    for value, right in [(tea, 0), (cola, 1)]:
        files({"l.json": coco(), "p.json": [{"image_id": 1, key: value, "bbox": LEFT_BBOX, "score": 0.9}]})
        assert ap("l.json", "p.json") == right


def test_results_may_name_their_photo_without_an_id(files):
    files({"l.json": coco(), "p.json": [{"file_name": "a.jpg", "label": "cola", "bbox": LEFT_BBOX, "score": 0.9}]})
    assert ap("l.json", "p.json") == 1


def test_a_predicted_parent_is_not_its_only_child(files):
    categories = [{"id": 1, "name": "drink"}, {"id": 2, "name": "cola", "supercategory": "drink"}]
    files({"l.json": coco(categories=categories), "p.json": coco({"category_id": 1, "score": 1})["annotations"]})
    assert ap("l.json", "p.json") == 0


def test_yolo_numbers_against_labels_that_count_from_1_are_in_doubt(files):
    files({"l.csv": f"a.jpg,{L},1,200,100\na.jpg,{R},2,200,100", "p/a.txt": YOLO})
    assert "--class-map 0=1,1=2" in refused("l.csv", "p")


def voc_object(box, score):
    sides = "".join(f"<{n}>{v}</{n}>" for n, v in zip(("xmin", "ymin", "xmax", "ymax"), box, strict=True))
    return f"<object><name>cola</name><prob>{score}</prob><bndbox>{sides}</bndbox></object>"


SCORED = {
    "p/a.xml": f"<annotation>{voc_object(RIGHT, 0.1)}{voc_object(LEFT, 0.9)}</annotation>",
    "p/a.json": labelme(
        "a.jpg", *({"points": [b[:2], b[2:]], "confidence": s} for b, s in [(RIGHT, 0.1), (LEFT, 0.9)])
    ),
    "p/cvat.json": coco({"bbox": RIGHT_BBOX, "attributes": {"score": 0.1}}, {"attributes": {"score": 0.9}}),
    "p/pandas.csv": f"0,1,2,3,4,5,6\na.jpg,{R},cola,0.1\na.jpg,{L},cola,0.9",
    "p/tracked.csv": f"a.jpg,{R},cola,0.1,7\na.jpg,{L},cola,0.9,8",
    "p/sized.csv": f"a.jpg,{R},cola,200,100,0.1\na.jpg,{L},cola,200,100,0.9",
    "p/joined.csv": f"\ufeffa.jpg,{R},cola,0.1\n\ufeffa.jpg,{L},cola,0.9",
    "p/named.csv": f"image,x1,y1,x2,y2,pred_class,pred_score\na.jpg,{R},cola,0.1\na.jpg,{L},cola,0.9",
}


@pytest.mark.parametrize("name", SCORED)
def test_scores_are_found_wherever_a_tool_keeps_them(files, name):
    files({"l.json": coco(), name: SCORED[name]})
    assert ap("l.json", "p") == 1


@pytest.mark.parametrize(
    ("name", "data", "cause"),
    [
        ("p.json", coco({"certainty": 93})["annotations"], "`certainty`"),
        ("p.csv", f"a.jpg,{L},93.5,1", "score 93.5"),
        ("p.csv", "a.jpg 20 10 60 50 cola 0.9", "no rows of boxes"),
        ("p.csv", "a.jpg,10,20,50,60,cola,0.9\na.jpg,10,21,50,60,cola,0.8", "y1,x1,y2,x2"),
        ("p.csv", f"image,x1,y1,x2,y2,Klasse,score\na.jpg,{L},cola,0.9", "Klasse was left out"),
        ("p.csv", f"b.jpg,{L},cola,0.9", "No name fits"),
    ],
)
def test_predictions_that_are_not_understood_are_refused(files, name, data, cause):
    files({"l.json": coco({}, {"category_id": 1, "bbox": RIGHT_BBOX}), name: data})
    assert cause in refused("l.json", name)


@pytest.mark.parametrize("line", ["cola {1} {0}", "cola {0} {1}"])
def test_the_advice_for_text_files_in_pixels_keeps_their_scores(files, line):
    files({"l.json": coco(), "p/a.txt": f"{line.format('120 40 180 90', 0.1)}\n{line.format('20 10 60 50', 0.9)}"})
    assert ap("l.json", "p", *advice(refused("l.json", "p"))) == 1


def test_the_advice_for_a_csv_from_excel_works(files):
    files({"l.csv": f"café.jpg,{L}".encode("cp1252"), "p.csv": f"café.jpg,{L}"})
    assert ap("l.csv", "p.csv", *advice(refused("l.csv", "p.csv"))) == 1


def test_a_stray_byte_shows_what_another_encoding_would_garble(files):
    files({"l.csv": f"café.jpg,{L}\na.jpg,{L}\n".encode() + b"\xa0"})
    assert re.search("line 3: .*cafÃ©", refused("l.csv", "l.csv"))


@pytest.mark.parametrize("header", ["width,height,x1,y1,w,h", "w,h,x1,y1,width,height"])
def test_of_two_sizes_the_larger_is_the_photos(files, header):
    files({"l.csv": f"image,{header}\na.jpg,200,100,20,10,40,40", "p/a.txt": f"0 {YOLO_LEFT} 0.9"})
    assert ap("l.csv", "p") == 1


def test_photos_of_one_name_stay_apart(files):
    files(
        {
            "paths.csv": f"path,filename,x1,y1,x2,y2\ns1/a.jpg,a.jpg,{L}\ns2/a.jpg,a.jpg,{R}",
            "stores.csv": f"store,image,x1,y1,x2,y2\ns1,a.jpg,{L}\ns2,a.jpg,{R}",
            "p.csv": f"s2/a.jpg,{L}\ns1/a.jpg,{R}",
        }
    )
    assert ap("paths.csv", "p.csv") == 0
    assert ap("stores.csv", "p.csv", *advice(refused("stores.csv", "p.csv"))) == 0


CONFIG = "val: images/val\nnames: [cola]"
BOX = f"0 {YOLO_LEFT}"
MIN_BOX = {"x": 10, "y": 10, "width": 20, "height": 40, "labels": ["cola"], "original_width": 200}
EXPORTS = [
    ("images/val/a.jpg", {"shelves.yaml": CONFIG, "labels/val/a.txt": BOX}),
    ("images/val/A.JPG", {"data.yaml": CONFIG, "labels/val/a.txt": BOX}),
    ("images/A.JPG", {"shelves.names": "cola", "labels/a.txt": BOX}),
    ("images/readme_1.jpg", {"classes.txt": "cola", "labels/readme_1.txt": BOX}),
    ("images/labels.jpg", {"classes.txt": "cola", "labels/labels.txt": BOX}),
    ("photos/a.jpg", {"obj.names": "cola", "obj_train_data/a.txt": BOX}),
    ("renamed.jpg", {"renamed.json": labelme("IMG_1.jpg", {"points": [LEFT[:2], LEFT[2:]]})}),
    ("shelf (1).jpg", {"tasks.json": [studio("/data/upload/1/8f2c1a9e-shelf_1.jpg")]}),
    ("a.jpg", {"tasks.json": [studio("a.jpg", {"choices": ["cola"]})]}),
    ("a.jpg", {"tasks.json": [{"id": 1, "image": "b.jpg"}, {"id": 2, "image": "a.jpg", "label": [MIN_BOX]}]}),
]


@pytest.mark.parametrize(("photo", "export"), EXPORTS)
def test_an_exports_labels_reach_their_photo(files, photo, export):
    files({f"x/{name}": data for name, data in (export | {photo: encoded()}).items()})
    assert packed("x", "x", "set") == {photo: [(*LEFT, "cola")]}


def test_an_empty_shelf_is_kept_in_folders_with_capitals(files):
    files({"x/Images/a.jpg": encoded(), "x/Images/b.jpg": encoded(), "x/Labels/a.txt": BOX})
    assert packed("x/Images", "x/Labels", "set") == {"a.jpg": [(*LEFT, "0")], "b.jpg": []}


def test_a_label_file_without_its_photo_is_named(files):
    files({"data.yaml": CONFIG, "images/val/a.jpg": encoded(), "labels/val/a.txt": BOX, "labels/val/b.txt": BOX})
    files({"p/a.txt": BOX})
    [warning] = score("data.yaml", "p")["understood"]["warnings"]
    assert warning.endswith("labels/val/b.txt.")


def test_shares_do_not_fit_a_photo_of_another_shape(files):
    files({"x/a.jpg": encoded()})
    files({"l.json": json.dumps([studio("a.jpg")]).replace('"original_width": 200', '"original_width": 50')})
    assert "50 x 100" in refusal("pack", "x", "--labels", "l.json", "--out", "set")


def test_a_frame_that_the_declared_size_overrules_is_named(files):
    files({"x/a.jpg": encoded(orientation=6), "l.json": coco()})
    result = densedet("pack", "x", "--labels", "l.json", "--label-frame", "upright", "--out", "set")
    assert "--label-frame is not applied to a.jpg" in result["understood"]["warnings"][0]


def test_score_can_ignore_a_false_rotation(files):
    files({"x/a.jpg": encoded(orientation=6), "x/a.txt": BOX, "p.csv": f"a.jpg,{L}"})
    assert (ap("x", "p.csv"), ap("x", "p.csv", "--ignore-exif-rotation")) == (0, 1)


def test_metadata_may_give_a_folders_whole_path(files):
    file = Location.of(files({"m.csv": "folder,store\nC:\\photos\\s1\\,Mart"}) / "m.csv")
    assert read_metadata(file, ["s1/a.jpg", "s2/a.jpg"]).facts == {"s1/a.jpg": {"store": "Mart"}}
