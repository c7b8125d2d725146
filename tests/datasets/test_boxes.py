"""Boxes in Parquet and JSON lines: what the four numbers of a `bbox` mean, and the classes."""

import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from densedet.errors import InputError
from densedet.formats.labels.reading import read_labels
from densedet.storage.location import Location
from tests.datasets import layouts
from tests.datasets.layouts import write_parquet
from tests.driving import densedet, encoded, refusal, write_files

WRITTEN = {
    "corners": lambda boxes: boxes,
    "sizes": lambda boxes: np.hstack([boxes[:, :2], boxes[:, 2:] - boxes[:, :2]]),
    "centres": lambda boxes: np.hstack([(boxes[:, :2] + boxes[:, 2:]) / 2, boxes[:, 2:] - boxes[:, :2]]),
}


def scored(tmp_path, labels, *options, box="20,10,60,80", name="cola"):
    (tmp_path / "found.csv").write_text(f"image,x1,y1,x2,y2,class,score\na.jpg,{box},{name},0.9\n")
    return ["score", "--labels", labels, "--predictions", tmp_path / "found.csv", *options]


@given(st.sampled_from(["corners", "sizes"]), st.integers(1, 30), st.integers(0, 999), st.booleans(), st.booleans())
def test_corners_and_sizes_are_told_apart_or_refused(tmp_path_factory, layout, count, seed, has_size, has_photo):
    rng = np.random.default_rng(seed)
    starts = rng.integers(0, (160, 70), (count, 2))
    boxes = np.hstack([starts, starts + rng.integers(8, 30, (count, 2))]).astype(float)
    columns = {"file_name": ["a.jpg"], "bboxes": [WRITTEN[layout](boxes).tolist()]}
    columns |= {"width": [200], "height": [100]} if has_size else {}
    file = write_parquet(
        tmp_path_factory.getbasetemp() / "a.parquet", columns | ({"image": [encoded()]} if has_photo else {})
    )
    try:
        found, fault = read_labels(Location.of(file)).targets.boxes.tolist(), None
    except InputError as error:
        found, fault = None, str(error)
    assert found == boxes.tolist() or ("--label-columns x1,y1,x2,y2" in fault and count < 8)


@pytest.mark.parametrize("extent", [(1, 1), (160, 90)], ids=["pixels", "shares"])
def test_centres_show_at_the_photos_edge(tmp_path, extent):
    boxes = np.array(layouts.CELLS, float)
    columns = {
        "path": ["a.jpg"],
        "width": [160],
        "height": [90],
        "boxes": [(WRITTEN["centres"](boxes) / (extent * 2)).tolist()],
    }
    labels = read_labels(Location.of(write_parquet(tmp_path / "a.parquet", columns)))
    assert labels.corners(np.arange(24), labels.photos[0].size).tolist() == boxes.tolist()


@pytest.mark.parametrize(("bbox", "area"), [([20, 10, 40, 70], 2800), ([20, 10, 60, 80], 2800)])
def test_an_area_settles_it(tmp_path, bbox, area):
    file = write_parquet(tmp_path / "a.parquet", {"path": ["a.jpg"], "objects": [[{"bbox": bbox, "area": area}]]})
    assert densedet(*scored(tmp_path, file))["metrics"]["ap"] == pytest.approx(1)


def test_a_doubt_names_the_option_that_settles_it(tmp_path):
    file = write_parquet(tmp_path / "a.parquet", {"path": ["a.jpg"], "bbox": [[20, 10, 60, 80]], "label": ["cola"]})
    assert "--label-columns x1,y1,x2,y2 or --label-columns x1,y1,width,height" in refusal(*scored(tmp_path, file))
    assert densedet(*scored(tmp_path, file, "--label-columns", "x1,y1,x2,y2"))["metrics"]["ap"] == pytest.approx(1)


def test_hugging_faces_objects_that_fit_either_way_are_cocos(tmp_path):
    row = {"file_name": "a.jpg", "objects": {"bbox": [[20.0, 10, 40, 70]], "categories": [0]}}
    folder = write_files(tmp_path / "data", {"a.jpg": encoded(), "metadata.jsonl": json.dumps(row)})
    for labels in (folder, folder / "metadata.jsonl"):
        assert densedet(*scored(tmp_path, labels))["metrics"]["ap"] == pytest.approx(1)


def test_boxes_may_be_json_in_a_column_and_numbers_may_be_text(tmp_path):
    objects = json.dumps([{"bbox": ["120", "10", "40", "70"], "label": "cola", "note": float("nan")}])
    file = write_parquet(tmp_path / "a.parquet", {"path": ["a.jpg"], "annotations": [objects]})
    assert densedet(*scored(tmp_path, file, box="120,10,160,80"))["metrics"]["ap"] == pytest.approx(1)


def test_classes_have_the_names_in_the_schema(tmp_path):
    labels = read_labels(Location.of(layouts.hub(tmp_path, ["cola", "tea"])[0] / "data/train-00000-of-00002.parquet"))
    assert (labels.classes.names, set(labels.targets.labels)) == (("cola", "tea"), {1})


@pytest.mark.parametrize(
    ("objects", "message"),
    [
        ({"bbox": [[1, 2, 3]], "category": [0]}, "row 1: a box of objects.bbox is not four numbers"),
        ({"bbox": [[90, 2, 3, 4]], "category": [0, 1]}, "row 1: objects.category does not have one value for each box"),
        ({"bbox": [[90, 2, 3, 4]], "category": [-1]}, "row 1: objects.category is -1, which is no class"),
        ({"bbox": [[90, 2, 3, None]], "category": [0]}, "no number"),
        ({"polygon": [[90, 2, 3, 4]]}, "has no boxes among its columns"),
    ],
)
def test_bad_objects_are_refused_with_their_row(tmp_path, objects, message):
    file = write_files(tmp_path, {"a.jsonl": json.dumps({"file_name": "a.jpg", "objects": objects})}) / "a.jsonl"
    assert message in refusal(*scored(tmp_path, file, "--label-columns", "x1,y1,width,height" * ("bbox" in objects)))
