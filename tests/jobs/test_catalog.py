"""Making a catalogue, and naming an audit's facings from it."""

import shutil
from collections import Counter
from unittest import mock

import numpy as np
import pyarrow.parquet as pq
import pytest

from densedet import load_model
from densedet.formats.retail.catalog import read_catalog
from densedet.media.pixels import Pixels
from densedet.recognition.embedder import Embedder
from densedet.recognition.references import load_references
from densedet.storage.location import Location
from tests.driving import densedet, encoded, invoke, refusal, write_files
from tests.packs import pack, pack_shot, shelf, write_shelves

ROWS = ("cola cola cola cola lemonade lemonade lemonade water", "water " * 5 + "coffee coffee cola", "cola " * 8)
STOCK = {"cola": 13, "water": 6, "lemonade": 3, "coffee": 2}


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setattr("densedet.recognition.references.user_cache_path", lambda _: tmp_path / "cache")


@pytest.fixture
def photos():
    return {"a.jpg": shelf(*ROWS), "b.jpg": shelf(*reversed(ROWS), light=0.8)}


def pack_shots(folder, *names):
    return write_files(folder, {f"{name}.jpg": pack_shot(name) for name in names})


def named(catalog, *rows):
    data, facings = shelf(*rows, light=0.9)
    references = load_references(read_catalog(Location.of(catalog)))
    return references.identify(Pixels(data), np.array([box for box, _ in facings], float)).products


def detections(run):
    return pq.read_table(run / "detections.parquet").to_pylist()


def test_labelled_boxes_make_a_catalogue_that_names_another_photo(tmp_path, photos):
    images, labels = write_shelves(tmp_path, photos)
    made = densedet("catalog", images, "--labels", labels, "--out", tmp_path / "c", "--references", 5)
    assert list(made["facings"].items()) == [(name, 2 * count) for name, count in STOCK.items()]
    assert (made["references"], made["mislabelled"], made["indistinguishable"]) == (19, [], [])
    assert named(tmp_path / "c", "water tea coffee cola lemonade") == ["water", None, "coffee", "cola", "lemonade"]


def test_a_mislabelled_box_is_reported_and_left_out(tmp_path, photos):
    images, labels = write_shelves(tmp_path, photos, lambda *box: "coffee" if box == ("a.jpg", 0, "cola") else box[2])
    made = densedet("catalog", images, "--labels", labels, "--out", tmp_path / "c")
    assert made["mislabelled"] == [
        {"picture": "a.jpg at [30, 40, 110, 160]", "product": "coffee", "looks_like": "cola"}
    ]
    assert len(list((tmp_path / "c/coffee").iterdir())) == 4


def test_a_class_that_is_no_file_name_stays_inside_and_keeps_its_spelling(tmp_path, photos):
    odd = {"cola": "../Cola 1/2 l", "water": "=water"}
    images, labels = write_shelves(tmp_path, photos, lambda _, __, name: odd.get(name, name))
    densedet("catalog", images, "--labels", labels, "--out", tmp_path / "c")
    assert named(tmp_path / "c", "cola water") == ["../Cola 1/2 l", "=water"]


@pytest.mark.parametrize("boxes", ["labelled", pytest.param("detected", marks=pytest.mark.slow)])
def test_like_facings_are_grouped_most_frequent_first_and_named_by_renaming(tmp_path, photos, boxes):
    images, labels = write_shelves(tmp_path, photos, lambda *_: "object")
    made = densedet("catalog", images, "--out", tmp_path / "c", *["--labels", labels] * (boxes == "labelled"))
    assert made["facings"] == {f"group-00{rank}": 2 * count for rank, count in enumerate(STOCK.values(), 1)}
    (tmp_path / "c/group-001").rename(tmp_path / "c/Cola")
    assert named(tmp_path / "c", "cola water") == ["Cola", "group-002"]


def test_an_unreadable_photo_is_listed_and_the_rest_are_used(tmp_path, photos):
    images, labels = write_shelves(tmp_path, photos)
    (images / "b.jpg").write_bytes(photos["b.jpg"][0][:2000])
    made = densedet("catalog", images, "--labels", labels, "--out", tmp_path / "c")
    assert (list(made["failures"]), made["products"]) == (["b.jpg"], 4)


def test_a_catalogue_is_never_written_over_or_among_the_photos(tmp_path, photos):
    images, labels = write_shelves(tmp_path, photos)
    mine = pack_shots(tmp_path / "mine", "tea")
    assert "already holds" in refusal("catalog", images, "--labels", labels, "--out", mine)
    assert "among the photos" in refusal("catalog", images, "--labels", labels, "--out", images / "c")
    assert [path.name for path in mine.iterdir()] == ["tea.jpg"]


@pytest.mark.parametrize(("ground", "suffix"), [("white", "jpg"), ((0, 255, 0, 0), "png")])
def test_pack_shots_name_a_shelf(tmp_path, ground, suffix):
    shots = write_files(tmp_path / "shots", {f"{name}.{suffix}": pack_shot(name, ground) for name in STOCK})
    assert densedet("catalog", shots, "--out", tmp_path / "c")["made_from"] == "pack shots"
    assert named(tmp_path / "c", "water tea coffee cola lemonade") == ["water", None, "coffee", "cola", "lemonade"]


def test_a_check_points_out_a_picture_in_the_wrong_folder_and_twins(tmp_path):
    shown = {"cola": "cola cola water", "water": "water water", "tea": "tea", "iced tea": "tea"}
    files = {f"{name}/{at}.jpg": encoded(pack(each)) for name in shown for at, each in enumerate(shown[name].split())}
    checked = densedet("catalog", write_files(tmp_path / "c", files))
    assert checked["mislabelled"] == [{"picture": "cola/2.jpg", "product": "cola", "looks_like": "water"}]
    assert [each["products"] for each in checked["indistinguishable"]] == [["iced tea", "tea"]]
    assert "cola/2.jpg: named cola, looks like water" in invoke("catalog", tmp_path / "c").stdout


def test_a_replaced_picture_and_a_damaged_cache_are_read_again(tmp_path):
    catalog = pack_shots(tmp_path / "c", "cola", "water")
    assert named(catalog, "cola tea") == ["cola", None]
    (catalog / "cola.jpg").write_bytes(pack_shot("tea"))
    assert named(catalog, "cola tea") == [None, "cola"]
    [cache] = (tmp_path / "cache").iterdir()
    cache.write_bytes(cache.read_bytes()[:-9])
    assert named(catalog, "cola tea") == [None, "cola"]


@pytest.mark.slow
def test_another_catalogue_names_an_audit_again_without_either_network(tmp_path, photos, monkeypatch):
    images, _ = write_shelves(tmp_path, {"a.jpg": photos["a.jpg"]})
    catalog, run = pack_shots(tmp_path / "c", "cola", "water"), tmp_path / "run"
    densedet("audit", images, "--catalog", catalog, "--out", run, "--workers", 0)
    rows = detections(run)
    assert Counter(row["product"] for row in rows) == {"cola": 13, "water": 6, None: 5}
    predicted = load_model(catalog=catalog).predict(images / "a.jpg")
    assert [row["product"] for row in rows] == predicted.products.tolist()
    assert [row["product_score"] for row in rows] == pytest.approx(predicted.product_scores, abs=1e-4)

    pack_shots(catalog, "lemonade", "coffee")
    monkeypatch.delattr(Embedder, "in_photo")
    again = densedet("audit", images, "--catalog", catalog, "--out", run, "--workers", 0)
    assert again["images"]["reused"] == 1
    assert Counter(row["product"] for row in detections(run)) == STOCK


@pytest.mark.parametrize(
    ("files", "said"),
    [
        ({"tea.jpg": b"not a picture"}, "tea.jpg"),
        ({"catalog.csv": "product,gtin\ncola,7.61E+12\n"}, "catalog.csv, line 2"),
        (None, "no catalogue folder"),
    ],
)
def test_a_bad_catalogue_stops_an_audit_before_any_photo(tmp_path, photos, files, said):
    images, _ = write_shelves(tmp_path, photos)
    catalog = pack_shots(tmp_path / "c", "cola")
    write_files(catalog, files) if files else shutil.rmtree(catalog)
    assert said in refusal("audit", images, "--catalog", catalog, "--out", tmp_path / "run", "--workers", 0)
    assert not (tmp_path / "run").exists()


def test_an_interrupted_catalogue_is_finished_by_the_same_command(tmp_path, photos, monkeypatch):
    images, labels = write_shelves(tmp_path, photos)
    command = ["catalog", images, "--labels", labels, "--out", tmp_path / "c"]
    with monkeypatch.context() as patch:
        patch.setattr("densedet.jobs.catalog.write_sheet", mock.Mock(side_effect=KeyboardInterrupt))
        densedet(*command, exits=130)
    assert list((tmp_path / "c").glob("*/*.jpg"))
    assert densedet(*command)["products"] == 4
    assert "already holds something" in refusal(*command)
