"""`--split` takes the photos of that split, and no others."""

import pytest

from tests.driving import encoded, refusal, write_files
from tests.formats.scoring import YOLO_LEFT, packed


def labelled(*stems):
    return {
        f"{stem}.{suffix}": data for stem in stems for suffix, data in [("jpg", encoded()), ("txt", f"0 {YOLO_LEFT}")]
    }


@pytest.mark.parametrize("other", ["train_val/b", "val_old/b", "train/val store/b", "train/val_1"])
def test_the_splits_own_folder_outranks_names_that_mention_it(tmp_path, other):
    folder = write_files(tmp_path / "x", labelled("val/a", other))
    assert list(packed(folder, folder, tmp_path / "set", "--split", "val")) == ["val/a.jpg"]


@pytest.mark.parametrize(
    ("listing", "line"),
    [("ImageSets/Main/val.txt", "s1/a"), ("ImageSets/Main/Validation.txt", "s1/a"), ("valid.txt", "data/s1/a.jpg")],
)
def test_a_list_names_photos_with_their_folders(tmp_path, listing, line):
    folder = write_files(tmp_path / "x", labelled("s1/a", "s2/a", "s1/val_1") | {listing: line})
    assert list(packed(folder, folder, tmp_path / "set", "--split", "val")) == ["s1/a.jpg"]


@pytest.mark.parametrize(("beside", "photos"), [("train", ["test_1.jpg", "train_1.jpg"]), ("notes", ["test_1.jpg"])])
def test_a_folder_above_is_a_split_if_another_lies_beside_it(tmp_path, beside, photos):
    (tmp_path / beside).mkdir()
    folder = write_files(tmp_path / "test" / "shelves", labelled("test_1", "train_1"))
    assert list(packed(folder, folder, tmp_path / "set", "--split", "test")) == photos


def test_one_splits_folder_holds_nothing_of_another(tmp_path):
    folder = write_files(tmp_path, labelled("train/test_1", "test/a")) / "train"
    assert "no boxes for test" in refusal(
        "pack", folder, "--labels", folder, "--split", "test", "--out", tmp_path / "s"
    )
