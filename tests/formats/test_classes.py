import re
import shlex

import pytest
from hypothesis import given
from hypothesis import strategies as st

from densedet.errors import InputError
from densedet.formats.labels.classes import ClassMap, shared_classes
from tests.driving import densedet, encoded, write_files
from tests.formats.scoring import BOTH, LEFT, RIGHT, SIZE, ap, refused, score
from tests.label_formats import as_coco, as_csv, as_json, as_ultralytics, as_whole_coco, as_yolo, coco_document

FIRST_ONLY, SECOND_ONLY = ({"a.jpg": (SIZE, [(*LEFT, label, 0.9)])} for label in (0, 1))
NAMES = st.lists(st.sampled_from(["cola", "Cola", "COLA", "tea", "0", "1", "é", "e"]), min_size=2, unique=True)


def roboflow(folder, photos=BOTH, names=("tea", "cola"), parent="drinks"):
    document = coco_document(photos, classes=dict(enumerate(names, 1)))
    children = [category | {"supercategory": parent} for category in document["categories"]]
    return as_json(folder, document | {"categories": [{"id": 0, "name": parent, "supercategory": "none"}, *children]})


@given(names=NAMES, data=st.data())
def test_each_name_pairs_with_itself_in_any_order_whatever_else_looks_like_it(names, data):
    detected = data.draw(st.permutations(names))[: data.draw(st.integers(1, len(names)))]
    pairing = ClassMap.between([*detected, "juice"], names)
    assert [pairing.names[number] for number in pairing.of_detections] == [*detected, "juice"]


def test_a_model_and_a_set_pair_by_name_or_by_being_the_only_ones():
    assert ClassMap.between(["object"], ["0"]).of_detections == (0,)
    assert ClassMap.between(["Tag", "can"], ["box", "can", "tag"]).of_detections == (2, 1)
    assert ClassMap.between(["object"], ["a", "b"], agnostic=True).of_labels == (0, 0)
    assert ClassMap.between(["0", "1", "2"], ["a", "b"], class_map="0=b, 1=a, 2=a").of_detections == (1, 0, 0)
    assert shared_classes(["tea", "cola"], ["Cola", "juice"]) == {0: 1}


@pytest.mark.parametrize(
    ("detected", "class_map", "message"),
    [
        (["object"], None, "--class-agnostic"),
        (["0", "1"], None, "--class-map 0=cola,1=tea"),
        (["tea", "Cola", "COLA"], None, "Cola.*may be a class of its own .*, or mean cola"),
        (["a", "b"], "c=tea", "renames c, but the classes are a, b"),
        (["a", "b"], "a", "not a list of pairs"),
    ],
)
def test_what_cannot_be_paired_is_refused(detected, class_map, message):
    with pytest.raises(InputError, match=message):
        ClassMap.between(detected, ["cola", "tea"], class_map=class_map)


@pytest.mark.parametrize("predictions", [as_coco, as_whole_coco, as_csv, as_yolo, as_ultralytics])
@pytest.mark.parametrize("labels", [as_coco, as_yolo])
def test_every_label_cola_and_every_prediction_tea_scores_nothing(tmp_path, labels, predictions):
    if labels is as_yolo and predictions is not as_yolo:
        labels = as_coco
    assert ap(labels(tmp_path / "l", SECOND_ONLY), predictions(tmp_path / "p/val", FIRST_ONLY, True)) == 0


@pytest.mark.parametrize(
    ("labels", "predictions"), [(as_csv, as_csv), (as_coco, as_coco), (as_yolo, lambda *given: as_yolo(*given, None))]
)
def test_a_predicted_class_without_labels_is_ordinary(tmp_path, labels, predictions):
    result = score(labels(tmp_path / "l", FIRST_ONLY), predictions(tmp_path / "p/val", BOTH, True), "--verify")
    assert (result["metrics"]["ap"], result["metrics"]["mae"]) == (pytest.approx(1), 1)


@pytest.mark.parametrize("names", [("Cola", "cola"), ("cola", "cola"), ("1", "0")])
def test_categories_stay_apart_whatever_their_names(tmp_path, names):
    classes = dict(enumerate(names, 1))
    labels, swapped = as_coco(tmp_path, BOTH, classes=classes), {"a.jpg": (SIZE, [(*LEFT, 1, 0.9), (*RIGHT, 0, 0.8)])}
    assert ap(labels, labels, "--verify") == 1
    assert ap(labels, as_coco(tmp_path / "p", BOTH, True, classes=classes), "--verify") == 1
    assert ap(labels, as_coco(tmp_path / "p", swapped, True, classes=classes), "--verify") == 0


def test_spellings_in_a_table_stay_apart_with_a_warning_until_they_are_joined(tmp_path):
    labels = as_csv(tmp_path / "l", BOTH, classes={1: "Cola", 2: "cola"})
    predictions = as_csv(tmp_path / "p", BOTH, True, {1: "cola", 2: "cola"})
    assert "Cola / cola" in score(labels, predictions)["understood"]["warnings"][0]
    assert ap(labels, predictions, "--rename-classes", "Cola=cola") == 1


@pytest.mark.parametrize("names", [("tea", "cola"), ("0", "1"), ("1", "0"), ("drinks", "cola")])
def test_roboflows_parent_category_is_no_class(tmp_path, names):
    labels = roboflow(tmp_path, names=names)
    assert ap(labels, as_yolo(tmp_path / "p/val", BOTH, True, None)) == 1
    assert ap(labels, as_ultralytics(tmp_path, BOTH)) == 1
    assert ap(labels, as_coco(tmp_path / "p", BOTH, True, classes={1: "", 2: ""}), "--verify") == 1


def test_a_detector_of_one_class_fits_roboflows_only_class(tmp_path):
    labels = roboflow(tmp_path, FIRST_ONLY, ["product"], parent="object")
    assert ap(labels, as_csv(tmp_path, FIRST_ONLY, True, {1: "object"})) == 1
    assert ap(labels, as_coco(tmp_path / "p", FIRST_ONLY, True, classes={0: ""}), "--verify") == 1


def test_results_that_name_their_categories_pair_by_name(tmp_path):
    results = coco_document(BOTH, True, {0: "", 1: ""})["annotations"]
    named = [result | {"category_name": name} for result, name in zip(results, ("tea", "cola"), strict=True)]
    assert ap(roboflow(tmp_path / "l"), as_json(tmp_path, named), "--verify") == 1


def test_two_readings_of_numbers_are_shown_as_options_that_work(tmp_path):
    labels, predictions = roboflow(tmp_path / "l"), as_coco(tmp_path, BOTH, True, classes={0: "", 1: ""})
    options = re.findall(r"\((--class-map [^)]*)\)", refused(labels, predictions))
    assert [ap(labels, predictions, *shlex.split(option)) for option in options] == [0, 1]


def test_a_category_id_that_the_labels_lack_is_named(tmp_path):
    predictions = as_coco(tmp_path / "p", BOTH, True, classes={5: "", 7: ""})
    assert "lack: 7." in refused(as_coco(tmp_path, BOTH), predictions)
    assert "lack: 7." in refused(
        as_coco(tmp_path, FIRST_ONLY), as_coco(tmp_path / "p", FIRST_ONLY, True, classes={7: ""})
    )


def test_a_name_that_the_labels_do_not_list_may_be_misspelt(tmp_path):
    labels, predictions = as_coco(tmp_path, BOTH), as_csv(tmp_path, BOTH, True, {1: "tea", 2: "coke"})
    assert "--class-map coke=cola" in refused(labels, predictions)
    assert score(labels, predictions, "--class-map", "coke=cola")["understood"]["classes"] == {
        "coke": "cola",
        "tea": "tea",
    }


def test_numbers_cannot_pair_with_names_that_have_no_order(tmp_path):
    labels, predictions = as_csv(tmp_path, BOTH), as_yolo(tmp_path / "p/val", BOTH, True, None)
    assert "--class-map" in refused(labels, predictions)
    assert ap(labels, predictions, "--class-map", "0=tea,1=cola") == 1


def test_two_ids_in_a_table_are_two_classes(tmp_path):
    rows = "image,x1,y1,x2,y2,class_id,class\na.jpg,20,10,60,50,{},cola\na.jpg,120,40,180,90,{},cola"
    write_files(tmp_path, {"labels.csv": rows.format(1, 2), "swapped.csv": rows.format(2, 1)})
    assert ap(tmp_path / "labels.csv", tmp_path / "swapped.csv") == 0


@pytest.mark.slow
def test_a_set_keeps_unused_classes_and_the_bundled_model_fits_the_only_used_one(tmp_path):
    images, labels = write_files(tmp_path / "images", {"a.jpg": encoded()}), as_coco(tmp_path, SECOND_ONLY)
    assert densedet("pack", images, "--labels", labels, "--out", tmp_path / "set")["classes"] == ["tea", "cola"]
    result = densedet("eval", tmp_path / "set", "--out", tmp_path / "run", "--workers", 0)
    assert result["understood"]["classes"] == {"object": "cola"}
