"""Any data set, in any two formats and with any ids, order and names, scores as pycocotools does on the original."""

import contextlib
import io

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from tests import label_formats as formats
from tests.driving import encoded, invoke, write_files
from tests.formats.scoring import SIZE, score

CLASS_NAMES = ["cola", "Cola", "tea", "0", "1", "2", "10", "no", "café", "可乐", "a, b", "object", "Total"]
PHOTO_NAMES = ["a.jpg", "A.jpg", "1.jpg", "2.jpg", "10.jpg", "007.jpg", "b c.jpg", "é.jpg", "test_7.jpg", "sum.jpg"]
NAMING = [formats.as_csv, formats.as_whole_coco, formats.as_yolo, formats.as_voc, formats.as_cvat]
NAMING += [formats.as_label_studio, formats.as_labelme]


@st.composite
def data_sets(draw):
    """Labels, predictions and classes. Each side has at least two classes in use, and one in common."""
    names = draw(st.lists(st.sampled_from(CLASS_NAMES), min_size=2, max_size=5, unique=True))
    ids = draw(st.lists(st.integers(0, 12), min_size=len(names), max_size=len(names), unique=True))
    photos = draw(st.lists(st.sampled_from(PHOTO_NAMES), min_size=1, max_size=4, unique=True))
    rng = np.random.default_rng(draw(st.integers(0, 999)))
    truth, predicted = ({photo: (SIZE, []) for photo in photos} for _ in range(2))
    for number in range(rng.integers(2, 9)):
        photo, (x, y), (width, height) = rng.choice(photos), rng.integers(5, (140, 50)), rng.integers(15, 45, 2)
        box, label = np.array([x, y, x + width, y + height]), number if number < 2 else int(rng.integers(len(names)))
        truth[photo][1].append((*box.tolist(), label, 1))
        for copy in range(1 if number < 2 else rng.integers(3)):
            guess = label if number < 2 or (rng.random() < 0.7 and not copy) else int(rng.integers(len(names)))
            predicted[photo][1].append((*(box + rng.integers(-2, 3, 4)).tolist(), guess, rng.uniform(0.05, 0.95)))
    return truth, predicted, dict(zip(ids, names, strict=True))


def pycocotools_ap(truth, predicted, classes):
    labels = formats.coco_document(truth, classes=classes)
    for number, box in enumerate(labels["annotations"], 1):
        box |= {"id": number, "iscrowd": 0, "area": box["bbox"][2] * box["bbox"][3]}
    with contextlib.redirect_stdout(io.StringIO()):
        original = COCO()
        original.dataset = labels | {"info": {}}
        original.createIndex()
        results = original.loadRes(formats.coco_document(predicted, True, classes)["annotations"])
        evaluation = COCOeval(original, results, "bbox")
        evaluation.evaluate()
        evaluation.accumulate()
    precision = evaluation.eval["precision"][:, :, :, 0, -1]
    return pytest.approx(precision[precision >= 0].mean(), abs=1e-9)


@pytest.mark.slow
@settings(max_examples=150)
@given(data=data_sets(), labels=st.sampled_from([*NAMING, formats.as_coco]), predictions=st.sampled_from(NAMING))
def test_formats_that_name_their_classes(tmp_path_factory, data, labels, predictions):
    (truth, predicted, classes), folder = data, tmp_path_factory.mktemp("named")
    write_files(folder / "truth/images", dict.fromkeys(truth, encoded()))
    files = labels(folder / "truth", truth, classes=classes), predictions(folder / "run/val", predicted, True, classes)
    assert score(*files)["metrics"]["ap"] == pycocotools_ap(*data)


@pytest.mark.slow
@given(data=data_sets(), first_id=st.integers(0, 3))
def test_coco_results_go_by_their_ids_and_pycocotools_gets_the_same_files(tmp_path_factory, data, first_id):
    (truth, predicted, classes), folder = data, tmp_path_factory.mktemp("ids")
    files = (
        formats.as_coco(folder / side, photos, side == "run", lambda number: first_id + number, classes)
        for side, photos in (("truth", truth), ("run", predicted))
    )
    result = score(*files, "--verify")
    assert result["metrics"]["ap"] == pycocotools_ap(*data)
    assert not any("pycocotools" in note for note in result["understood"]["notes"])


def as_bare_yolo(folder, photos, scored, classes):
    return formats.as_yolo(folder, photos, scored, None)


@pytest.mark.slow
@given(
    data=data_sets(),
    labels=st.sampled_from([formats.as_coco, formats.as_yolo, formats.as_cvat]),
    predictions=st.sampled_from([as_bare_yolo, formats.as_ultralytics]),
)
def test_bare_class_numbers_follow_the_labels_order_or_show_both_readings(tmp_path_factory, data, labels, predictions):
    truth, predicted, classes = data
    classes, folder = dict(zip(sorted(classes), classes.values(), strict=True)), tmp_path_factory.mktemp("numbered")
    write_files(folder / "truth/images", dict.fromkeys(truth, encoded()))
    files = labels(folder / "truth", truth, classes=classes), predictions(folder / "run/val", predicted, True, classes)
    attempt = invoke("score", "--labels", files[0], "--predictions", files[1])
    if attempt.exit_code:
        assert labels is formats.as_coco
        assert attempt.stderr.count("--class-map") == 2
    else:
        assert score(*files)["metrics"]["ap"] == pycocotools_ap(truth, predicted, classes)
