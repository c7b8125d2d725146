import pytest

from densedet.storage.location import Location
from densedet.storage.sets import PhotoSet
from tests.driving import densedet, encoded, refusal, write_files

JPEG = encoded()


@pytest.fixture
def packing(tmp_path):
    """Lays out photos and labels, and gives the command that packs them."""

    def command(photos, labels=None):
        write_files(tmp_path / "photos", photos if isinstance(photos, dict) else dict.fromkeys(photos, JPEG))
        write_files(tmp_path, {"labels.csv": labels or ""})
        options = ["--labels", tmp_path / "labels.csv"] if labels else []
        return ["pack", tmp_path / "photos", "--out", tmp_path / "set", *options]

    return command


def packed(command, *options):
    return {s.photo.id: s for s in PhotoSet.open(Location.of(densedet(*command, *options)["out"]))}


def test_a_tree_is_packed_byte_for_byte_without_system_files(packing):
    clutter = [".DS_Store", "a/._x.jpg", "Thumbs.db", "__MACOSX/x.jpg"]
    samples = packed(packing({"a/x.jpg": JPEG[:-2], "b/x.JPG": JPEG} | dict.fromkeys(clutter, b"junk")))
    assert {name: sample.data for name, sample in samples.items()} == {"a/x.jpg": JPEG[:-2], "b/x.JPG": JPEG}
    assert samples["a/x.jpg"].photo.targets is None


def test_the_official_archive_packs_as_it_unpacks(tmp_path):
    files = {f"images/{split}_0.jpg": JPEG for split in ("train", "val", "test")}
    files |= {
        f"annotations/annotations_{s}.csv": f"{s}_0.jpg,1,2,3,4,object,200,100\n" for s in ("train", "val", "test")
    }
    root = write_files(tmp_path / "SKU110K_fixed", files | {"LICENSE.txt": "terms"})
    for number, images in enumerate([root, root / "images"]):
        result = densedet(
            "pack", images, "--labels", root / "annotations/annotations_val.csv", "--out", tmp_path / str(number)
        )
        assert (result["photos"], result["boxes"], result["not_named_by_labels"]) == (1, 1, 2)
    assert "annotations_test.csv" in refusal("pack", root, "--labels", root / "annotations", "--out", tmp_path / "all")


@pytest.mark.parametrize("name", ["C:\\data\\week 1\\Café.JPG", "./week 1/cafe\u0301.jpg", "café.jpg", "café"])
def test_names_match_however_they_are_spelled(packing, name):
    assert list(packed(packing(["week 1/café.jpg", "other.jpg"], f"{name},1,2,3,4"))) == ["week 1/café.jpg"]


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        ("x.jpg,1,2,3,4", "line 1: 'x.jpg' fits a/x.jpg, b/x.jpg"),
        ("y.jpg,1,2,3,4\ngone.jpg,1,2,3,4", "line 2: "),
        ("c/x.jpg,1,2,3,4", "lacks c/x.jpg"),
        ("one/y.jpg,1,2,3,4\ntwo/y.jpg,1,2,3,4", "look like two photos"),
        ("y.jpg,1,2,3,4,object,400,200", "y.jpg as 400 x 200 px, but it is 200 x 100"),
        ("y.jpg,300,2,330,4", "lies outside y.jpg"),
    ],
)
def test_labels_that_do_not_fit_the_photos_write_nothing(packing, tmp_path, labels, message):
    assert message in refusal(*packing(["a/x.jpg", "b/x.jpg", "y.jpg"], labels))
    assert not (tmp_path / "set").exists()


def test_boxes_over_the_edge_are_unchanged_and_stray_ones_are_reported(packing):
    command = packing(["x.jpg"], "x.jpg,-9,0,209,109,object,200,100\nx.jpg,300,0,310,9,object,200,100")
    assert packed(command)["x.jpg"].photo.targets.boxes[0].tolist() == [-9, 0, 209, 109]
    assert densedet(*command)["health"]["boxes_outside"] == {"x.jpg": 1}


@pytest.mark.parametrize(
    ("size", "options", "box"),
    [
        (",object,100,200", [], [10, 20, 50, 40]),
        (",object,200,100", [], [60, 10, 80, 50]),
        ("", ["--label-frame", "upright"], [10, 20, 50, 40]),
        ("", ["--label-frame", "stored"], [60, 10, 80, 50]),
    ],
)
def test_labels_on_a_turned_photo_follow_their_size_or_the_option(packing, size, options, box):
    photo = packed(packing({"x.jpg": encoded(orientation=6)}, f"x.jpg,10,20,50,40{size}"), *options)["x.jpg"].photo
    assert (photo.size, photo.targets.boxes.tolist()) == ((100, 200), [box])


def test_an_undecided_frame_is_asked_for(packing):
    message = refusal(*packing({"x.jpg": encoded(orientation=3)}, "x.jpg,10,20,50,40,object,200,100"))
    assert "x.jpg" in message
    assert "--label-frame" in message


def test_an_unreadable_photo_is_named_and_keeps_its_labels(packing):
    command = packing({"bad.jpg": b"text", "good.jpg": JPEG}, "bad.jpg,1,2,3,4\ngood.jpg,1,2,3,4")
    assert list(densedet(*command)["unreadable"]) == ["bad.jpg"]
    assert len(packed(command)["bad.jpg"].photo.targets) == 1


@pytest.mark.parametrize("manifest", ["whole", "missing", "cut"])
def test_packing_again_writes_only_what_is_missing_or_damaged(packing, tmp_path, manifest):
    command = packing(["a.jpg", "b.jpg", "c.jpg"])
    densedet(*command)
    kept, damaged, lost = sorted((tmp_path / "set").glob("shard-*"))
    before = {file: file.read_bytes() for file in (tmp_path / "set").iterdir()}, kept.stat().st_ino
    damaged.write_bytes(damaged.read_bytes().replace(b"JFIF", b"JFIG"))
    lost.unlink()
    if manifest == "missing":
        (tmp_path / "set/manifest.json").unlink()
    if manifest == "cut":
        (tmp_path / "set/manifest.json").write_text('{"format_version": 1, "cla')
    densedet(*command)
    assert ({file: file.read_bytes() for file in (tmp_path / "set").iterdir()}, kept.stat().st_ino) == before


def test_other_photos_or_a_foreign_folder_are_refused(packing, tmp_path):
    densedet(*packing(["a.jpg"]))
    assert "photos: 1 -> 2" in refusal(*packing(["b.jpg"]))
    assert "holds something else" in refusal("pack", tmp_path / "photos", "--out", tmp_path / "photos")


def test_a_file_past_the_limit_fails_without_being_read(packing, tmp_path):
    command = packing(["a.jpg", "huge.jpg"])
    with (tmp_path / "photos/huge.jpg").open("wb") as file:
        file.truncate(100 << 30)
    assert "over the limit" in densedet(*command)["unreadable"]["huge.jpg"]


def test_links_are_followed_but_not_in_circles(packing, tmp_path):
    command = packing(["a/x.jpg", "b/y.jpg"])
    (tmp_path / "photos/a/to-b").symlink_to(tmp_path / "photos/b")
    (tmp_path / "photos/b/to-a").symlink_to(tmp_path / "photos/a")
    (tmp_path / "photos/more").symlink_to(write_files(tmp_path / "elsewhere", {"z.jpg": JPEG}))
    assert list(packed(command)) == ["a/x.jpg", "b/y.jpg", "more/z.jpg"]


def test_a_name_that_is_not_utf8_fails_alone(packing):
    result = densedet(*packing(["caf\udce9.jpg", "b.jpg"]))
    assert (result["photos"], list(result["unreadable"].values())) == (2, ["its name is not UTF-8; rename the file"])


def test_too_many_boxes_are_refused(packing):
    assert "over 100,000 boxes" in refusal(*packing(["a.jpg"], "a.jpg,1,2,3,4\n" * 100_001))


def test_the_health_summary(packing):
    full = [f"{20 * n},10,{20 * n + 18},90" for n in range(10)]
    boxes = {"test_0.jpg": full, "test_1.jpg": [*full, full[0], "190,10,205,90"], "test_2.jpg": full[:1]}
    photos = {"test_0.jpg": JPEG, "test_1.jpg": JPEG, "test_2.jpg": encoded(quality=50)}
    health = densedet(*packing(photos, "\n".join(f"{name},{box}" for name in boxes for box in boxes[name])))["health"]
    assert health == {
        "boxes_per_photo": [1, 10, 12],
        "overhanging_boxes": 1,
        "boxes_outside": {},
        "repeated_boxes": {"test_1.jpg": 1},
        "repeated_photos": {"test_1.jpg": "test_0.jpg"},
        "under_labelled": {"test_2.jpg": 1},
        "sku110k": {"test": [3, 2936]},
    }
