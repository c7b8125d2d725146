"""Columns and keys: each is read for what it is, or named as unused, or the file is refused."""

import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from densedet.errors import InputError
from densedet.formats.labels.reading import read_labels
from densedet.options.files import Reading
from densedet.storage.location import Location
from tests.driving import invoke, write_files
from tests.formats.scoring import BOTH, SIZE, YOLO_LEFT, YOLO_RIGHT, ap, refused, score
from tests.label_formats import as_coco, as_csv, as_json, coco_document

CELLS = {
    ("image_name", "File name", "PATH"): ("a.jpg", "a.jpg"),
    ("x1", "xmin", "Left (px)"): (20, 120),
    ("y1", "y_min", "top"): (10, 40),
    ("x2", "XMax"): (60, 180),
    ("y2", "ymax"): (50, 90),
    ("class", "sku", "product", "name", "brand", "labels"): ("tea", "cola"),
    ("score", "Confidence", "conf"): (0.9, 0.4),
    ("checked by",): ("Ann", "Bo"),
}
ROW = {"a.jpg": (SIZE, [(30 * n + 5, 40 + n, 30 * n + 25, 80, 0, 0.9 - n / 100) for n in range(6)])}


@pytest.fixture
def labels(tmp_path):
    return as_coco(tmp_path / "truth", BOTH)


def table(folder, text):
    return write_files(folder, {"predicted.csv": text}) / "predicted.csv"


def yolo(folder, text):
    return write_files(folder / "runs/val/predicted", {"a.txt": text})


@given(order=st.permutations(list(CELLS)), separator=st.sampled_from(",;\t"), data=st.data())
def test_a_header_may_order_and_spell_the_columns_in_any_way(tmp_path_factory, order, separator, data):
    folder = tmp_path_factory.mktemp("columns")
    rows = [[data.draw(st.sampled_from(names)) for names in order], *zip(*map(CELLS.get, order), strict=True)]
    result = score(as_coco(folder, BOTH), table(folder, "\n".join(separator.join(map(str, row)) for row in rows)))
    assert (result["metrics"]["ap"], result["objects"]) == (pytest.approx(1), 1)
    assert result["understood"]["files"][1]["unused"] == ["checked by"]


@pytest.mark.parametrize(
    "text",
    [
        "a.jpg,20,10,60,50,0.9,0\na.jpg,120,40,180,90,0.4,1",
        "a.jpg,20,10,60,50,0.9,0.0\na.jpg,120,40,180,90,0.4,1.0",
        "a.jpg,20,10,60,50,0,0.9\na.jpg,120,40,180,90,1,0.4",
        "a.jpg,20,10,60,50,0.9,tea\na.jpg,120,40,180,90,0.4,cola",
        ",xmin,ymin,xmax,ymax,confidence,class,name,file\n0,20,10,60,50,0.9,7,tea,a.jpg\n1,120,40,180,90,0.4,3,cola,a.jpg",
        "image,left,top,width,height,label,score\na.jpg,20,10,40,40,tea,0.9\na.jpg,120,40,60,50,cola,0.4",
        "image,x_center,y_center,w,h,label,score\na.jpg,40,30,40,40,tea,0.9\na.jpg,150,65,60,50,cola,0.4",
        "image,x1,y1,x2,y2,width,height,class,score\na,20,10,60,50,40,40,tea,0.9\na,120,40,180,90,60,50,cola,0.4",
        "image_id,x1,y1,x2,y2,category_id,score\n900,20,10,60,50,5,0.9\n900,120,40,180,90,6,0.4",
    ],
)
def test_the_tables_of_other_tools(tmp_path, labels, text):
    result = score(labels, table(tmp_path, text))
    assert (result["metrics"]["ap"], result["objects"]) == (pytest.approx(1), 1)


@pytest.mark.parametrize(
    "text",
    [
        "image,x,y,w,h,class\na.jpg,40,30,40,40,tea\na.jpg,150,65,60,50,cola",
        "image,x1,y1,x2,y2,brand,sku\na.jpg,20,10,60,50,cola,tea\na.jpg,120,40,180,90,tea,cola",
    ],
)
def test_two_readings_are_shown_as_options_that_work(tmp_path, labels, text):
    options = re.findall(r"\((--prediction-columns) ([^)]*)\)", refused(labels, table(tmp_path, text)))
    assert [ap(labels, table(tmp_path, text), *option) for option in options] == [0, 1]


@pytest.mark.parametrize("text", ["a.jpg,20,10,60,50,0.5,0.9", "a.jpg,0.9,20,10,60,50"])
def test_a_table_without_a_header_that_fits_two_orders_is_refused(tmp_path, labels, text):
    assert refused(labels, table(tmp_path, text)).count("--prediction-columns") == 2


def test_a_column_that_may_be_the_class_is_never_dropped_in_silence(tmp_path):
    file = table(tmp_path, "image,x1,y1,x2,y2,Artikel\na.jpg,20,10,60,50,tea")
    result = invoke("score", "--labels", file, "--predictions", file)
    assert "Artikel was left out" in result.stderr
    assert "not used: Artikel" in result.stdout


@pytest.mark.parametrize("key", ["confidence", "conf", "Score"])
def test_coco_results_may_call_the_score_as_a_table_does(tmp_path, labels, key):
    results = [box | {key: box.pop("score")} for box in coco_document(BOTH, True)["annotations"]]
    assert score(labels, as_json(tmp_path, results), "--count-threshold", 0.85, "--verify")["objects"] == 1


def test_a_score_under_an_unknown_key_or_on_some_boxes_only_is_refused(tmp_path, labels):
    first, second = coco_document(BOTH, True)["annotations"]
    del second["score"]
    assert "annotation 2: the box has no score" in refused(labels, as_json(tmp_path, [first, second]))
    assert "`sureness`" in refused(labels, as_json(tmp_path, [second | {"sureness": 0.5}]))


def test_coco_boxes_in_shares_are_refused(tmp_path, labels):
    results = [{"image_id": 900, "category_id": 5, "bbox": [0.1, 0.1, 0.2, 0.4], "score": 0.9}]
    assert "every corner is between 0 and 1" in refused(labels, as_json(tmp_path, results))


@pytest.mark.parametrize(("factor", "exits"), [(0.2, 0), (1.5, 0), (4, 2)])
def test_predictions_of_another_scale_do_not_pass_in_silence(tmp_path, factor, exits):
    scaled = {"a.jpg": (SIZE, [(*(factor * corner for corner in row[:4]), *row[4:]) for row in ROW["a.jpg"][1]])}
    result = invoke("score", "--labels", as_coco(tmp_path, ROW), "--predictions", as_csv(tmp_path, scaled, True))
    assert result.exit_code == exits
    assert re.search("outside its photo|Check its scale", result.stderr)


def test_coco_results_that_give_centres_are_refused_with_the_option_that_reads_them(tmp_path):
    results = coco_document(ROW, True)["annotations"]
    for box in results:
        x, y, width, height = box["bbox"]
        box["bbox"] = [x + width / 2, y + height / 2, width, height]
    files = as_coco(tmp_path / "l", ROW), as_json(tmp_path, results)
    assert "--prediction-columns cx,cy,width,height, 100%" in refused(*files)
    assert ap(*files, "--prediction-columns", "cx,cy,width,height") == 1


def test_yolo_lines_with_the_score_second_are_refused_with_the_option_that_reads_them(tmp_path, labels):
    predictions, order = yolo(tmp_path, f"0 0.95 {YOLO_LEFT}\n1 0.9 {YOLO_RIGHT}"), "class,score,cx,cy,width,height"
    assert f"--prediction-columns {order}" in refused(labels, predictions)
    assert ap(labels, predictions, "--prediction-columns", order) == 1


def test_text_files_may_hold_names_and_pixels(tmp_path, labels):
    predictions = yolo(tmp_path, "tea .9 20 10 60 50\ncola .8 120 40 180 90")
    assert "--prediction-columns" in refused(labels, predictions)
    assert ap(labels, predictions, "--prediction-columns", "class,score,x1,y1,x2,y2") == 1


def test_track_ids_are_dropped_and_named(tmp_path):
    tracked = write_files(tmp_path / "data/labels", {"a.txt": f"0 {YOLO_LEFT} 1\n1 {YOLO_RIGHT} 2"})
    result = score(tracked, yolo(tmp_path, f"0 {YOLO_LEFT} 0.9 1\n1 {YOLO_RIGHT} 0.4 2"))
    assert (result["metrics"]["ap"], result["objects"]) == (pytest.approx(1), 1)
    assert [file["unused"] for file in result["understood"]["files"]] == [["track id"]] * 2
    assert "track ids, pass --prediction-columns" in refused(tracked, tracked)


@pytest.mark.parametrize(
    "line",
    [
        f"0 {YOLO_LEFT} 0.15 0.2 2 0.25 0.4 1 0 0 0",
        f"0 {YOLO_LEFT} 0.15 0.2 2 0.25 0.4 2",
        "0 0.1 0.1 0.3 0.1 0.3 0.5 0.1 0.5",
        "0 0.2 0.1 0.3 0.5 0.1 0.5",
        "0 0.1 0.1 0.2 0.3 0.3 0.1 0.3 0.5 0.1 0.5",
    ],
    ids=["pose", "pose of an even length", "oriented box", "triangle", "concave polygon"],
)
@pytest.mark.parametrize("scored", [False, True])
def test_keypoints_and_polygons_give_their_boxes(tmp_path, line, scored):
    lines = (f"0 {YOLO_LEFT}", f"{line} 0.9") if scored else (line, f"0 {YOLO_LEFT} 0.9")
    assert ap(write_files(tmp_path / "data/labels", {"a.txt": lines[0]}), yolo(tmp_path, lines[1])) == 1


def test_keypoints_without_visibility_follow_the_data_file_or_their_place_in_the_box(tmp_path):
    labels = write_files(tmp_path / "data/labels", {"a.txt": f"1 {YOLO_RIGHT} 0.7 0.5 0.8 0.8 0.8 0.5 0.7 0.8"})
    predictions = yolo(tmp_path, f"1 {YOLO_RIGHT} 0.9")
    assert ap(labels, predictions) == 1
    write_files(labels, {"a.txt": f"1 {YOLO_RIGHT} 0.1 0.1", "../data.yaml": "names: [tea, cola]\nkpt_shape: [1, 2]"})
    assert ap(labels, predictions) == 1


@given(seed=st.integers(0, 9999), lines=st.integers(1, 5), points=st.integers(3, 17), pose=st.booleans())
def test_keypoints_and_polygons_are_never_taken_for_each_other(tmp_path_factory, seed, lines, points, pose):
    rng = np.random.default_rng(seed)
    sizes = rng.uniform(0.03, 0.5, (lines, 2))
    centres, angles = rng.uniform(sizes / 2, 1 - sizes / 2), np.sort(rng.uniform(0, 2 * np.pi, (lines, points)))
    outline = centres[:, None] + np.stack([np.cos(angles), np.sin(angles)], axis=2) * sizes[:, None] / 2
    values, boxes = outline.reshape(lines, -1), np.hstack([outline.min(axis=1), outline.max(axis=1)])
    if pose:
        keypoints = np.concatenate([outline, rng.integers(0, 3, (lines, points, 1))], axis=2).reshape(lines, -1)
        values, boxes = np.hstack([centres, sizes, keypoints]), np.hstack([centres - sizes / 2, centres + sizes / 2])
    folder = yolo(tmp_path_factory.mktemp("lines"), "\n".join(" ".join(map(str, [0, *line])) for line in values))
    try:
        labels = read_labels(Location.of(folder))
    except InputError:
        labels = read_labels(Location.of(folder), Reading(label_format="yolo-pose" if pose else "yolo-polygon"))
    np.testing.assert_allclose(labels.targets.boxes, boxes, atol=1e-12)
