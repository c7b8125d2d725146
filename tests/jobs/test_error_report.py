"""A planted confusion, followed through every output of `score`, `eval` and `compare`."""

import csv
import itertools
import json
import re
from collections import Counter
from xml.etree import ElementTree

import numpy as np
import pyarrow.parquet as pq
import pytest
from PIL import Image, ImageDraw
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from tests.driving import densedet, encoded, invoke, refusal, write_files
from tests.merge.crowds import shelf
from tests.simulated import detect

CLASSES = ["Coke", "Coke Zero", "=1+1|<b>", "Tea"]
BOXES, SIZE = shelf(8, 3), (240, 160)
NAMES = [f"{store}/{number}.jpg" for store in ("north", "south") for number in range(6)]
TABLES = ["photos", "classes", "errors", "slices", "label_issues"]
LABELS = np.arange(len(BOXES)) % len(CLASSES)


def coco_box(photo, box, label, **more):
    x1, y1, x2, y2 = box
    return {"image_id": photo, "category_id": int(label) + 1, "bbox": [x1, y1, x2 - x1, y2 - y1], **more}


def results(seed, confused_in=()):
    rng, rows = np.random.default_rng(seed), []
    for photo, name in enumerate(NAMES):
        for label in range(len(CLASSES)):
            found = detect(BOXES[label == LABELS], rng, jitter=0.03)
            called = 1 if label == 0 and name.startswith(confused_in) else label
            rows += [
                coco_box(photo, b, called, score=s) for b, s in zip(found.boxes.tolist(), found.scores, strict=True)
            ]
    return json.dumps(rows)


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    """Cokes are red, and all else is blue."""
    picture = Image.new("RGB", SIZE, "blue")
    for box in BOXES[LABELS == 0].tolist():
        ImageDraw.Draw(picture).rectangle(box, "red")
    boxes = [coco_box(photo, *row) for photo in range(len(NAMES)) for row in zip(BOXES.tolist(), LABELS, strict=True)]
    truth = {
        "images": [{"id": n, "file_name": name, "width": SIZE[0], "height": SIZE[1]} for n, name in enumerate(NAMES)],
        "categories": [{"id": number, "name": name} for number, name in enumerate(CLASSES, 1)],
        "annotations": [
            b | {"id": n, "iscrowd": 0, "area": b["bbox"][2] * b["bbox"][3]} for n, b in enumerate(boxes, 1)
        ],
    }
    files = {
        "good": results(0),
        "equal": results(1),
        "bad": results(1, ("north", "south")),
        "south": results(0, "south"),
    }
    files = {f"{name}.json": text for name, text in (files | {"labels": json.dumps(truth)}).items()}
    return write_files(tmp_path_factory.mktemp("coke"), files | {f"images/{name}": encoded(picture) for name in NAMES})


def scoring(data, name, *options):
    return "score", "--labels", data / "labels.json", "--predictions", data / f"{name}.json", *options


def run_of(data, name, folder, *options):
    densedet(*scoring(data, name, "--out", folder, *options))
    return folder


def rows_of(file):
    return list(csv.DictReader(file.read_text().splitlines()))


@pytest.fixture(scope="module")
def bad(data):
    return run_of(data, "bad", data / "bad", "--images", data / "images")


@pytest.fixture(scope="module")
def good(data):
    return run_of(data, "good", data / "good")


def test_the_terminal_and_the_json_name_both_classes(data):
    result = densedet(*scoring(data, "bad"))
    pair = result["confusions"][0]
    assert (pair["labelled"], pair["predicted"], result["classes"]["Coke"]["ap"]) == ("Coke", "Coke Zero", 0)
    assert result["ap50_costs"]["wrong_class"] > 0.25 > 3 * result["ap50_costs"]["badly_placed"]
    assert re.search(rf"Coke +Coke Zero +{pair['boxes']}\n", invoke(*scoring(data, "bad")).stdout)


def test_ap_by_class_equals_pycocotools(data, bad):
    truth = COCO(data / "labels.json")
    oracle = COCOeval(truth, truth.loadRes(str(data / "bad.json")), "bbox")
    oracle.evaluate()
    oracle.accumulate()
    aps, rows = oracle.eval["precision"][..., 0, -1].mean(axis=1), rows_of(bad / "classes.csv")
    assert [row["class"] for row in rows] == ["Coke", "Coke Zero", "'=1+1|<b>", "Tea"]
    for key, expected in {"ap": aps.mean(axis=0), "ap50": aps[0], "ap75": aps[5]}.items():
        assert [float(row[key]) for row in rows] == pytest.approx(expected, abs=1e-12)


def test_the_tables_add_up_to_the_summary(bad):
    summary, errors = json.loads((bad / "results.json").read_text()), pq.read_table(bad / "errors.parquet").to_pylist()
    photos = rows_of(bad / "photos.csv")
    assert np.mean([abs(int(row["count_error"])) for row in photos]) == summary["metrics"]["mae"]
    for kind, count in summary["outcomes"].items():
        assert sum(int(row[kind]) for row in photos) == sum(int(r[kind]) for r in rows_of(bad / "classes.csv")) == count
        assert sum(error["kind"] == kind for error in errors) == count * (kind != "found")
    cokes = [error for error in errors if error["labelled_class"] == "Coke" and (error["iou"] or 0) >= 0.5]
    assert {(e["kind"], e["predicted_class"]) for e in cokes} == {("wrong_class", "Coke Zero"), ("missed", "Coke Zero")}
    assert {(e["label_x1"], e["label_y1"]) for e in cokes} == set(map(tuple, BOXES[LABELS == 0, :2].tolist()))


def test_eval_accounts_for_a_failed_photo_and_drops_tables_that_no_longer_hold(data, tmp_path):
    write_files(tmp_path, {"a/1.jpg": encoded(), "a/2.jpg": encoded()[:300], "l.csv": "1.jpg,0,0,9,9\n2.jpg,0,0,9,9"})
    command = "eval", tmp_path / "a", "--out", tmp_path / "run", "--workers", 0, "--max-failed", 1
    assert list(densedet(*command, "--labels", tmp_path / "l.csv")["tables"]) == TABLES
    failed = rows_of(tmp_path / "run/photos.csv")[1]
    assert (failed["status"], failed["count"], failed["missed"], bool(failed["reason"])) == ("failed", "", "1", True)
    assert list(densedet(*command)["tables"]) == ["photos"]
    assert rows_of(tmp_path / "run/photos.csv")[0]["labelled"] == ""
    assert not (tmp_path / "run/errors.parquet").exists()


def test_score_without_photos_says_how_to_give_them_and_refuses_a_wrong_folder(data, good, tmp_path):
    assert "--images" in (good / "report.html").read_text()
    write_files(tmp_path, {"other/x.jpg": encoded()})
    assert "none of the labelled" in refusal(
        *scoring(data, "good", "--images", tmp_path / "other", "--out", tmp_path / "r")
    )
    assert "--out" in refusal(*scoring(data, "good", "--images", data / "images"))


def test_the_gate_names_the_classes_and_the_slice_that_got_worse(data, good, tmp_path):
    run = run_of(data, "south", tmp_path / "run")
    result = invoke("compare", good, run)
    comparison = json.loads((run / "comparison.json").read_text())
    assert (result.exit_code, {each["name"] for each in comparison["worse_classes"]}) == (1, {"Coke", "Coke Zero"})
    assert [(each["kind"], each["value"]) for each in comparison["worse_slices"]] == [("Folder", "south")]
    assert [(each["labelled"], each["predicted"]) for each in comparison["worse_confusions"]] == [("Coke", "Coke Zero")]
    junit = ElementTree.parse(run / "junit.xml").find("*/testcase/failure").get("message")
    page = (run / "report.html").read_text().partition('class="tiles"')[0]
    for text in (result.stdout, result.stderr, junit, page, (run / "comparison.md").read_text()):
        assert ("Coke Zero" in text, "south" in text, "Tea" in text) == (True, True, False)


def test_another_detector_counts_at_its_own_threshold_and_chance_names_nothing(data, good, tmp_path):
    halved = [box | {"score": box["score"] / 2} for box in json.loads((data / "equal.json").read_text())]
    (data / "halved.json").write_text(json.dumps(halved))
    result = densedet("compare", good, run_of(data, "halved", tmp_path / "run", "--count-threshold", 0.25))
    assert result["count_thresholds"] == [0.5, 0.25]
    assert result["worse_classes"] == result["worse_slices"] == result["worse_confusions"] == []


def test_photos_of_another_size_are_named_and_those_of_another_shape_get_no_boxes(data, tmp_path):
    sizes = dict.fromkeys(NAMES, SIZE) | {NAMES[0]: (480, 320), NAMES[1]: (160, 160)}
    write_files(tmp_path, {f"images/{name}": encoded(Image.new("RGB", size)) for name, size in sizes.items()})
    result = invoke(*scoring(data, "good", "--images", tmp_path / "images", "--out", tmp_path / "run"))
    for text in (result.stderr, (tmp_path / "run/report.html").read_text()):
        assert f"{NAMES[0]} is 480 x 320 px, not 240 x 160" in text
        assert f"{NAMES[1]} is 160 x 160 px" in text
    assert len(list((tmp_path / "run/report_files/pictures").iterdir())) == len(NAMES) - 1


def test_a_slice_has_one_recall_and_one_ar_wherever_it_is_shown(data, good, tmp_path):
    [worse] = densedet("compare", good, run := run_of(data, "south", tmp_path / "run"), exits=1)["worse_slices"]
    [south] = (row for row in rows_of(run / "slices.csv") if row["value"] == "south")
    photos = [row for row in rows_of(run / "photos.csv") if row["image"].startswith("south")]
    assert float(south["ar"]) == pytest.approx(worse["recall"]["run"])
    assert float(south["recall"]) == sum(int(row["found"]) for row in photos) / (len(photos) * len(BOXES))
    assert "| Photos | AR |" in (run / "comparison.md").read_text()


def opened(browser, run, width=1366):
    page = browser.new_page(viewport={"width": width, "height": 800}, offline=True)
    page.on("pageerror", lambda error: pytest.fail(str(error)))
    page.goto((run / "report.html").as_uri())
    page.wait_for_selector(".error polygon", state="attached")
    return page


def matching(page):
    return int(page.inner_text("#matching").replace(",", ""))


@pytest.mark.slow
@pytest.mark.parametrize("width", [1366, 375])
def test_the_confusion_is_found_in_a_browser(browser, bad, width, tmp_path):
    page, errors = opened(browser, bad, width), pq.read_table(bad / "errors.parquet").to_pylist()
    assert page.evaluate("document.documentElement.scrollWidth") == width
    assert page.locator("#confusions td").all_inner_texts()[:2] == ["Coke", "Coke Zero"]
    assert matching(page) == len(errors)

    errors = [error for error in errors if "Coke" in (error["labelled_class"], error["predicted_class"])]
    page.select_option("#class", label=f"Coke ({len(errors)})")
    assert matching(page) == len(errors)
    page.select_option("#pair", index=1)
    page.select_option("#from", label="0.70")
    page.select_option("#under", label="0.90")
    assert matching(page) == sum(e["kind"] == "wrong_class" and 0.7 <= e["score"] < 0.9 for e in errors) > 9
    page.wait_for_selector(".error polygon.claim")
    page.wait_for_selector(".loading", state="detached")
    assert all("Coke\nCoke Zero" in text for text in page.locator(".error").all_inner_texts())

    page.locator(".error .scene").first.screenshot(path=tmp_path / "crop.png")
    crop = Image.open(tmp_path / "crop.png").convert("RGB")
    assert crop.getpixel((crop.width // 2, crop.height // 2)) == pytest.approx((255, 0, 0), abs=40)
    page.locator(".error").first.click()
    page.wait_for_selector("dialog polygon.chosen")
    assert page.locator("dialog polygon.found").count() == len(BOXES)
    page.keyboard.press("ArrowRight")
    page.wait_for_selector("dialog >> text=Error 2 of")


@pytest.mark.slow
def test_every_class_and_confusion_can_be_chosen_however_many_and_long(browser, tmp_path, monkeypatch):
    """The page has no room for its data, and the names differ only in their middles."""
    monkeypatch.setattr("densedet.report.scores.error_browser.ROOM", {"errors": 0, "boxes": 0})
    rng, names = np.random.default_rng(0), [f"{'x' * 150}{number}{'y' * 150}" for number in range(12)]
    labels, found = [], []
    for photo, (x1, y1, x2, y2) in itertools.product(range(300), BOXES[:3].tolist()):
        labels.append(f"{photo}.jpg,{x1},{y1},{x2},{y2},{rng.choice(names)},240,160")
        found += [f"{photo}.jpg,{x1},{y1},{x2},{y2},{rng.choice(names)},{rng.random():.2f}"] * int(rng.random() < 0.9)
    write_files(tmp_path, {"l.csv": "\n".join(labels), "p.csv": "image,x1,y1,x2,y2,class,score\n" + "\n".join(found)})
    densedet("score", "--labels", tmp_path / "l.csv", "--predictions", tmp_path / "p.csv", "--out", tmp_path / "run")
    page, errors = opened(browser, tmp_path / "run"), pq.read_table(tmp_path / "run/errors.parquet").to_pylist()
    assert page.locator(".error polygon.around").count()

    pairs = Counter((e["labelled_class"], e["predicted_class"]) for e in errors if e["kind"] == "wrong_class")
    classes = Counter(name for e in errors for name in {e["labelled_class"], e["predicted_class"]} - {None})
    assert len(pairs) > 100
    for select, counts in {"#pair": pairs, "#class": classes}.items():
        chosen = page.eval_on_selector(select, CHOOSE_EACH)
        assert sorted(count for _, count in chosen) == sorted(counts.values())
        assert all(text.endswith(f"({count})") for text, count in chosen)
        assert len({text.rpartition(" (")[0] for text, _ in chosen}) == len(counts)
        page.get_by_role("button", name="Show all").click()

    page.select_option("#under", label="0.05")
    assert matching(page) == sum(e["score"] is not None and e["score"] < 0.05 for e in errors)
    page.get_by_role("button", name="Show all").click()
    page.select_option("#from", label="No score")
    assert matching(page) == sum(e["score"] is None for e in errors) > 0
    page.get_by_role("link", name="By class").click()
    assert page.locator("#by-class").bounding_box()["y"] < 200


CHOOSE_EACH = """select => [...select.options].slice(1).map((option) => {
    select.value = option.value;
    select.dispatchEvent(new Event("change", { bubbles: true }));
    return [option.text, Number(document.getElementById("matching").textContent)];
})"""
