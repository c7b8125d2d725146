"""One suite for a disk and for S3."""

import json
import uuid

import pytest

from densedet.inference.file import BUNDLED
from densedet.storage.location import Location
from tests.driving import densedet, encoded, refusal
from tests.storage.faulty_s3 import faulty_s3

pytestmark = pytest.mark.slow

HERE = ("--workers", 0)


@pytest.fixture(scope="module")
def s3():
    with faulty_s3() as server:
        yield server.root


@pytest.fixture(scope="module", params=["disk", "s3"])
def store(request, scenes, tmp_path_factory):
    """A place with the scenes, their set, a model and a finished run."""
    root = (
        request.getfixturevalue("s3") / uuid.uuid4().hex if request.param == "s3" else tmp_path_factory.mktemp("store")
    )
    root = Location.of(root)
    for file in [*(scenes / "images").iterdir(), scenes / "labels.csv"]:
        (root / "week 1" / file.name).publish(file.read_bytes())
    (root / "model").publish(BUNDLED.read_bytes())
    pack(root)
    evaluate(root)
    return root


def pack(root):
    return densedet("pack", root / "week 1", "--labels", root / "week 1", "--out", root / "set", "--shard-size", 2)


def evaluate(root, *options, exits=0):
    return densedet(
        "eval", root / "set", "--out", root / "run", "--model", root / "model", *HERE, *options, exits=exits
    )


def parts(root):
    return [root / "run/store" / file.path for file in sorted((root / "run/store").walk()) if "detect-" in file.path]


def test_photos_model_set_and_run_can_all_lie_there(store, clean_run):
    assert evaluate(store)["metrics"] == clean_run["metrics"]
    assert densedet("status", store / "run")["state"] == "finished"
    exported = densedet("export", store / "run", "--format", "coco", "--out", store / "found.json")
    assert len(json.loads((store / "found.json").read_bytes())["annotations"]) == exported["detections"]


@pytest.mark.parametrize(
    "damage",
    [lambda data: data[: len(data) // 2], lambda data: data[:2000] + bytes(20) + data[2020:]],
    ids=["cut", "changed"],
)
def test_only_a_damaged_result_is_run_again(store, clean_run, damage):
    kept, damaged = (parts(store)[index] for index in (0, -1))
    before = kept.read_bytes()
    damaged.publish(damage(damaged.read_bytes()))
    assert "damaged" in densedet("export", store / "run", "--format", "csv", "--out", store / "x.csv", exits=3)["error"]
    assert not (store / "x.csv").exists()
    result = evaluate(store)
    assert result["metrics"] == clean_run["metrics"]
    assert 0 < result["images"]["reused"] < 6
    assert kept.read_bytes() == before


def test_a_corrupt_shard_is_named_and_the_rest_are_kept(store, clean_run):
    shard = store / "set/shard-000001.parquet"
    shard.publish(shard.read_bytes().replace(b"JFIF", b"JFIG"))
    for part in parts(store):
        part.remove()
    assert f"{shard} is missing or damaged" in evaluate(store, exits=3)["error"]
    assert densedet("status", store / "run")["shards_done"] == 2
    pack(store)
    assert evaluate(store)["metrics"] == clean_run["metrics"]


def test_other_settings_and_foreign_folders_are_refused(store):
    assert "merger.name: 'em' -> 'nms'" in evaluate(store, "--merger", "nms", exits=2)["error"]
    assert "holds something else" in refusal("eval", store / "set", "--out", store / "week 1", *HERE)
    assert "Give --labels to `pack`" in refusal("eval", store / "set", "--out", store / "x", "--labels", store)


def test_an_audit_reads_photos_where_they_lie(store, clean_run):
    assert densedet("audit", store / "week 1", "--out", store / "audit", *HERE)["facings"] == clean_run["objects"]
    assert (store / "audit/photos.csv").read_bytes().count(b'"ok"') == 6

    (store / "week 2/a.jpg").publish((store / "week 1/scene-000.jpg").read_bytes())
    (store / "week 2/b.jpg").publish(encoded())
    assert densedet("audit", store / "week 2", "--out", store / "audit", *HERE)["images"]["reused"] == 1


def test_a_photo_replaced_at_once_by_one_of_its_size_is_run_again(store):
    for padding in (b"1", b"2"):
        (store / "week 3/a.jpg").publish(encoded() + padding)
        assert densedet("audit", store / "week 3", "--out", store / "replaced", *HERE)["images"]["reused"] == 0


def test_a_file_can_be_moved(store):
    (store / "old/a").publish(b"1")
    (store / "old/a").move_to(store / "new/er/a")
    assert ((store / "old/a").exists(), (store / "new/er/a").read_bytes()) == (False, b"1")
