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
from densedet.api import arrays, jobs, model
from densedet.errors import IncompleteError, InputError
from tests.driving import encoded, write_files


@pytest.fixture
def desk(scenes, tmp_path, monkeypatch):
    """The working directory that the manual's examples assume."""
    shutil.copy(scenes / "images/scene-000.jpg", tmp_path / "shelf.jpg")
    write_files(tmp_path, {"photos/scene-000.jpg": (tmp_path / "shelf.jpg").read_bytes()})
    lines = (scenes / "labels.csv").read_text().splitlines(keepends=True)
    (tmp_path / "labels.csv").write_text("".join(line for line in lines if not re.match("scene-00[1-9]", line)))
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.mark.slow
def test_the_documented_examples_run(desk):
    names = {}
    for example in re.findall(
        r"```python\n(.*?)```", (Path(__file__).parents[1] / "docs/python.md").read_text(), re.DOTALL
    ):
        exec(example, names)
    assert len(names["detections"]) > 50
    assert len(names["merged"].counted(0.3)) == 2
    assert names["metrics"].ap == pytest.approx(51 / 101)
    assert names["week"].counts() == {"scene-000.jpg": len(names["detections"])}
    assert names["run"].objects == names["shelves"].facings == len(names["table"]) == len(names["detections"])
    by_product = densedet.load_model(catalog="products").predict("shelf.jpg")
    audited = names["named"].to_arrow("detections")["product"].to_pylist()
    assert by_product.products.tolist() == [product or None for product in audited]
    assert len(by_product.counts()) > 3
    assert "Before" in names["trained"]._repr_html_()
    for module in (arrays, jobs, model):
        failed, tried = doctest.testmod(module, extraglobs={"densedet": densedet})
        assert (failed, tried > 2) == (0, True)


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
    picture, bundled = Image.open(scenes / "images/scene-000.jpg").crop((0, 0, 256, 256)), densedet.load_model()
    picture.save(path := tmp_path / "photo.png")
    first, *others = (bundled.predict(photo).boxes for photo in (path, path.read_bytes(), picture, np.array(picture)))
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


@pytest.fixture(scope="module")
def crop(scenes):
    return Image.open(scenes / "images/scene-000.jpg").crop((0, 100, 320, 320))


@pytest.mark.slow
def test_many_photos_keep_their_order_and_a_folders_bad_photo_fails_alone(crop, tmp_path):
    bundled, wall = densedet.load_model(), Image.new("RGB", crop.size)
    alone = bundled.predict(np.array(crop))
    listed = bundled.predict(iter([wall, crop]))
    assert listed.counts() == {"0": 0, "1": len(alone)}
    assert listed[1].plot(crop) == alone.plot() != crop
    assert listed.to_pandas().iloc[0].tolist() == ["1", *alone.boxes[0], "object", alone.scores[0]]
    assert len(alone[:2].plot().size) == len(alone[:2]) == 2

    write_files(tmp_path, {"<b>/a.png": encoded(crop, "PNG"), "cut.jpg": encoded(crop)[:900]})
    with pytest.warns(UserWarning, match="cut.jpg"):
        folder = bundled.predict(tmp_path)
    assert (folder.counts(), list(folder.failures)) == ({"<b>/a.png": len(alone)}, ["cut.jpg"])
    assert "&lt;b&gt;/a.png" in folder._repr_html_()
    assert bundled.predict([]).to_arrow().column_names == folder.to_arrow().column_names


@pytest.mark.parametrize(
    "photo", ["gone.jpg", "", b"text", None, np.zeros((9, 9, 3)), np.zeros((3, 9, 9), "uint8"), [7]]
)
def test_what_is_no_photo_is_an_input_error(photo):
    with pytest.raises(InputError):
        densedet.load_model().predict(photo)


@pytest.mark.slow
def test_a_call_raises_what_its_command_reports(crop, tmp_path):
    photos = write_files(tmp_path / "photos", {"a.jpg": encoded(crop), "cut.jpg": encoded(crop)[:900]})
    with pytest.raises(InputError, match="colour"):
        densedet.audit(photos, colour="red")
    with pytest.raises(InputError, match="gone"):
        densedet.evaluate(photos, tmp_path / "gone.csv")
    with pytest.raises(IncompleteError) as caught:
        densedet.audit(photos)
    result = caught.value.result
    assert result.to_pandas()["status"].tolist() == ["ok", "failed"]
    assert result.to_dict()["images"]["failed"] == 1
    assert result.plot("a.jpg").size == crop.size
    assert "cut.jpg" in repr(result)
    assert result._repr_html_().startswith("<iframe sandbox=")
    with pytest.raises(InputError, match="photos"):
        result.to_arrow("pictures")
