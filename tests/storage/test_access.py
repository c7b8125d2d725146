import pytest

from densedet.errors import InputError
from densedet.storage.access import check_reading, check_writing
from densedet.storage.location import Location
from tests.driving import write_files


def test_trying_a_folder_leaves_nothing(tmp_path):
    check_writing(Location.of(tmp_path / "new/run"))
    assert not list(tmp_path.iterdir())


def test_what_cannot_be_read_or_written_is_named(tmp_path):
    folder = Location.of(write_files(tmp_path, {"a.txt": "", "week/b.jpg": "1"}))
    assert check_reading(folder) == "week/b.jpg"
    with pytest.raises(InputError, match="absent is not a folder"):
        check_reading(folder / "absent")
    with pytest.raises(InputError, match=r"a\.txt cannot be written"):
        check_writing(folder / "a.txt/run")
