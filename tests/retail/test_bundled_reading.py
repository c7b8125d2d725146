"""The bundled model on drawn shelves whose rows and gaps are known."""

import functools

import pytest
from PIL import Image, ImageEnhance, ImageFilter

from densedet.inference.base import in_photo
from densedet.inference.file import Model
from densedet.media.pixels import Pixels
from densedet.merge import Em
from densedet.options.audits import AuditJob
from densedet.retail.shelves.reading import read_shelves
from densedet.retail.shelves.survey import survey
from densedet.training.scenes import draw_scene
from tests.driving import encoded
from tests.retail.fixtures import FACING, LEFT, unit

pytestmark = pytest.mark.slow

MODEL = Model.load()
FULL = "#" * 16
FROM_THE_SIDE = (0.3, 0, 0, -0.33, 1, 0, -0.00083, 0)
PLAN = [FULL, "#####...########", "====########====", "##############..", "..#######.######"]


@functools.cache
def predictor():
    return MODEL.predictor()


def surveyed(image):
    proposal = predictor().propose(Pixels(encoded(image, quality=95)), Em().min_objectness)
    detections = in_photo(Em()(proposal.candidates), proposal.candidates.frame, proposal.photo)
    seen = read_shelves(proposal.picture, proposal.shelf, detections, proposal.photo, predictor().shelf_maps)
    products = detections.counted(MODEL.count_threshold()).boxes
    return survey(seen, products, proposal.photo, AuditJob.model_fields["gap_threshold"].default)[0]


@pytest.mark.parametrize("seed", range(3))
def test_known_gaps_are_found_in_the_middle_and_at_both_ends(seed):
    result = surveyed(unit(PLAN, seed))
    gaps = sorted(
        (gap.row, round((gap.box[0] - LEFT) / FACING), gap.missing_facings, gap.at_row_end) for gap in result.gaps
    )
    assert gaps == [(2, 5, 3, False), (4, 14, 2, True), (5, 0, 2, True), (5, 9, 1, False)]
    assert (result.levels, result.flags) == (5, ())
    assert [row.facings for row in result.rows] == pytest.approx([16, 13, 24, 14, 13], abs=2)
    assert [row.occupancy for row in result.rows] == pytest.approx([1, 13 / 16, 1, 14 / 16, 13 / 16], abs=0.04)


@pytest.mark.parametrize("degrees", [-5, 5])
def test_a_tilt_changes_no_row_and_no_gap_inside_one(degrees):
    result = surveyed(unit(PLAN).rotate(degrees, Image.Resampling.BICUBIC, expand=True, fillcolor=(150, 145, 135)))
    assert result.levels == 5
    assert sorted(gap.row for gap in result.gaps if not gap.at_row_end) == [2, 5]


def test_a_door_frame_is_no_gap():
    assert surveyed(unit(["########|#######"] * 4)).gaps == ()


@pytest.mark.parametrize("seed", range(3))
def test_bare_shelves_are_rows_that_are_empty(seed):
    result = surveyed(draw_scene(seed, stocked=0).image)
    assert result.levels >= 4
    assert max(row.occupancy for row in result.rows) < 0.3


@pytest.mark.parametrize(
    ("spoil", "flag"),
    [
        (lambda image: image.filter(ImageFilter.GaussianBlur(2.5)), "blur"),
        (lambda image: image.filter(ImageFilter.BoxBlur((5, 0))), "blur"),
        (lambda image: ImageEnhance.Brightness(image).enhance(0.2), "dark"),
        (lambda image: ImageEnhance.Brightness(image).enhance(3), "glare"),
        (lambda image: image.transform(image.size, Image.Transform.PERSPECTIVE, FROM_THE_SIDE), "steep angle"),
        (lambda image: Image.new("RGB", image.size, "beige"), "no shelf"),
    ],
)
def test_a_spoilt_photo_is_flagged(spoil, flag):
    assert flag in surveyed(spoil(unit(PLAN))).flags


@pytest.mark.parametrize("turns", range(4))
def test_a_turned_photo_is_flagged(turns):
    assert ("turned" in surveyed(draw_scene(0).image.rotate(90 * turns, expand=True)).flags) == bool(turns)
