import doctest
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import densedet
from densedet import api


def test_the_documented_examples_run(scenes, tmp_path, monkeypatch):
    shutil.copy(scenes / "images/scene-000.jpg", tmp_path / "shelf.jpg")
    monkeypatch.chdir(tmp_path)
    names = {}
    for example in re.findall(
        r"```python\n(.*?)```", (Path(__file__).parents[1] / "docs/python.md").read_text(), re.DOTALL
    ):
        exec(example, names)
    assert len(names["detections"]) > 50
    assert len(names["merged"].counted(0.3)) == 2
    assert names["metrics"].ap == pytest.approx(51 / 101)
    failed, tried = doctest.testmod(api, extraglobs={"densedet": densedet})
    assert (failed, tried > 5) == (0, True)


@pytest.mark.slow
def test_the_host_process_is_left_alone(scenes):
    program = f"""
import logging, densedet, numpy, psutil, torch
from PIL import Image

def state():
    before = psutil.Process().memory_info().rss
    numpy.ones(200 << 20, numpy.uint8)
    memory_kept = psutil.Process().memory_info().rss - before > 100 << 20
    handlers = list(logging.getLogger().handlers)
    return Image.MAX_IMAGE_PIXELS, torch.get_num_threads(), torch.get_rng_state().tolist(), handlers, memory_kept

torch.set_num_threads(3)
before = state()
for precision in ("auto", "fp32"):
    densedet.load_model(precision=precision, threads=1).predict({str(scenes / "images/scene-000.jpg")!r})
assert state() == before
"""
    subprocess.run([sys.executable, "-c", program], check=True)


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
