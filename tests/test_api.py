import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import densedet


def test_the_documented_examples_run(scenes, tmp_path, monkeypatch):
    shutil.copy(scenes / "images/scene-000.jpg", tmp_path / "shelf.jpg")
    monkeypatch.chdir(tmp_path)
    names = {}
    for example in re.findall(
        r"```python\n(.*?)```", (Path(__file__).parents[1] / "docs/python.md").read_text(), re.DOTALL
    ):
        exec(example, names)
    assert len(names["found"]) > 50
    assert len(names["merged"].counted(0.3)) == 2
    assert names["metrics"].ap == pytest.approx(51 / 101)


def test_a_photo_may_be_a_path_bytes_a_picture_or_an_array(scenes, tmp_path):
    picture, model = Image.open(scenes / "images/scene-000.jpg").crop((0, 0, 256, 256)), densedet.load_model()
    picture.save(path := tmp_path / "photo.png")
    first, *others = (model.predict(photo).boxes for photo in (path, path.read_bytes(), picture, np.array(picture)))
    assert len(first) > 3
    assert all(np.array_equal(first, other) for other in others)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([[0, 0, np.nan, 5]], [1]), "box 0"),
        (([[0, 0, 5, 5]], [7]), "between 0 and 1"),
        (([[0, 0, 5, 5]], [1, 1]), "N of everything"),
        ((np.ones((4, 5)), [1] * 5), "N x 4"),
    ],
)
def test_bad_arrays_are_refused(arguments, message):
    with pytest.raises(ValueError, match=message):
        densedet.merge_boxes(*arguments)
