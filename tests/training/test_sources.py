"""What training makes of a user's boxes."""

import tempfile
from dataclasses import replace
from random import Random

import numpy as np
import pytest
from PIL import Image

from densedet.boxes import Targets, mostly_shared
from densedet.inference.scaling import Scaling
from densedet.training.augment import Labelled
from densedet.training.paint_out import painted_out, with_plain_gaps
from densedet.training.pictures import keep_photos
from densedet.training.shelf_labels import from_boxes
from densedet.training.sources import Examples, Source
from densedet.training.spool import Spool
from tests.driving import densedet, encoded, write_files
from tests.merge.crowds import shelf

ROW = np.array([[100 + 40 * place, 100, 140 + 40 * place, 180] for place in range(10)], float)
AS_IT_IS = Scaling(short_side=600, smallest=1, largest=1000)


def packed(folder, name, rows):
    write_files(folder, {f"photos/{n}.jpg": encoded(Image.new("RGB", (800, 600), n)) for n in ("red", "blue", "tan")})
    lines = [f"{photo}.jpg,{','.join(map(str, box))},{kind},800,600" for photo, box, kind in rows]
    write_files(folder, {f"{name}.csv": "\n".join(lines)})
    densedet("pack", folder / "photos", "--labels", folder / f"{name}.csv", "--out", folder / name)
    return folder / name


def test_gaps_come_from_a_class_or_from_another_set(tmp_path):
    rows = [("red", ROW[0], "tea"), ("red", ROW[1], "empty"), ("blue", ROW[2], "cola")]
    products, gaps = packed(tmp_path, "a", rows), packed(tmp_path, "b", [("red", ROW[3], "x"), ("tan", ROW[4], "x")])

    def read(examples):
        return {
            each.sample.photo.id: (
                each.objects and [examples.classes[label] for label in each.objects.labels],
                None if each.gaps is None else each.gaps[:, 0].tolist(),
            )
            for each in examples
        }

    assert read(Examples(Source(set=products), "empty")) == {"blue.jpg": (["cola"], []), "red.jpg": (["tea"], [140])}
    assert read(Examples(Source(set=products, gaps=gaps), agnostic=True)) == {
        "blue.jpg": (["object"], None),
        "red.jpg": (["object", "object"], [220]),
        "tan.jpg": (None, [260]),
    }


@pytest.mark.parametrize("complete", [True, False])
def test_a_product_without_a_box_is_background_only_where_the_labels_are_complete(tmp_path, complete):
    source = Source(set=packed(tmp_path, "a", [("red", box, "x") for box in np.delete(ROW, 4, 0)]), complete=complete)
    with tempfile.TemporaryFile() as file:
        [picture] = keep_photos(Examples(source), AS_IT_IS, 1, Spool(file))
    ignored = picture.targets.boxes[picture.targets.crowd]
    inside = [
        ((ignored[:, :2] <= at) & (ignored[:, 2:] >= at)).all(axis=1).any()
        for at in ((280, 140), (120, 140), (700, 500))
    ]
    assert inside == [not complete, False, False]


def test_only_the_lowest_of_a_stack_stands_on_an_edge():
    boxes = shelf(6, 3, 40, 50)
    edges = from_boxes(boxes, None, np.array([0, 0, 400, 400.0])).edges
    assert (len(edges), set(edges[..., 1].ravel())) == (5, {boxes[:, 3].max()})


def test_a_product_that_is_painted_out_becomes_a_gap():
    labels = from_boxes(ROW, None, np.array([0, 0, 600, 300.0]))
    crop = Labelled(Image.new("RGB", (600, 300), "white"), Targets.of(ROW), labels)
    painted = painted_out(Random(0), crop, [Image.new("RGB", (8, 8))])
    [gap] = painted.shelves.gaps
    hole = np.hstack([gap.min(axis=0), gap.max(axis=0)])
    assert len(painted.targets) == len(painted.shelves.products) == (~mostly_shared(ROW, hole)).sum() < 10
    np.testing.assert_allclose(painted.image.convert("L").point(lambda level: level < 245).getbbox(), hole, atol=3)

    plain = with_plain_gaps(Random(0), replace(painted, image=crop.image))
    np.testing.assert_allclose(plain.image.convert("L").point(lambda level: level < 245).getbbox(), hole, atol=3)


def test_held_out_photos_leave_every_class_to_learn_from(tmp_path):
    rows = [(f"{n}", ROW[0], f"rare-{n}" if n > 3 else "cola") for n in range(20)]
    write_files(tmp_path, {f"photos/{n}.jpg": encoded(Image.new("RGB", (800, 600), (9 * n,) * 3)) for n in range(20)})
    photos = Examples(Source(set=packed(tmp_path, "a", rows)))
    training, held = photos.held_out()
    assert (len(held), sorted(training.names() + held.names())) == (3, sorted(photos.names()))
    assert training.used_classes() == photos.at_most(17).used_classes() == set(range(17))
