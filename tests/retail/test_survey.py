"""Generated shelves with known rows and gaps, through the bundled model."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageEnhance, ImageFilter

from densedet.boxes import Detections, Size, rescaled
from densedet.inference.file import Model
from densedet.merge import Em
from densedet.retail.survey import survey
from tests.driving import encoded
from tests.merge.crowds import scattered, shelf
from tests.retail.fixtures import FACING, LEFT, unit

MODEL = Model.load()
PREDICTOR, THRESHOLD = MODEL.predictor(), MODEL.count_threshold()
FULL = "#" * 16
FROM_THE_SIDE = (0.5, 0, 0, -0.24, 1, 0, -0.0006, 0)
PLAN = [FULL, "#####...########", "====########====", "##############..", "..#######.######"]


def surveyed(image, keep=lambda boxes: slice(None)):
    proposal = PREDICTOR.propose(encoded(image, quality=95), Em().min_objectness)
    picture, candidates = proposal.picture, proposal.candidates
    found = Em()(candidates)
    return survey(
        picture,
        found[keep(rescaled(found.boxes, candidates.frame, Size(*image.size)))],
        THRESHOLD,
        Size(*image.size),
        "",
    )


def of_boxes(boxes):
    frame = Size(*(np.max(boxes, axis=0)[2:] + 40).astype(int).tolist())
    return survey(Image.new("RGB", frame, "grey"), Detections.of(boxes, [0.9] * len(boxes)), 0.5, frame, "")


def shelves_at(floors, left=0, count=10):
    return np.vstack([shelf(count, 1, 40, 70) + (left, floor - 70) * 2 for floor in floors])


@pytest.mark.parametrize("seed", range(3))
def test_known_gaps_are_found_in_the_middle_and_at_both_ends(seed):
    result = surveyed(unit(PLAN, seed))
    gaps = sorted(
        (gap.row, round((gap.box[0] - LEFT) / FACING), gap.missing_facings, gap.at_row_end) for gap in result.gaps
    )
    assert gaps == [(2, 5, 3, False), (4, 14, 2, True), (5, 0, 2, True), (5, 9, 1, False)]
    assert (result.levels, result.flags) == (5, [])
    assert [row.facings for row in result.rows] == pytest.approx([16, 13, 24, 14, 13], abs=2)
    assert [row.occupancy for row in result.rows] == pytest.approx([1, 13 / 16, 1, 14 / 16, 13 / 16], abs=0.04)


@pytest.mark.parametrize("degrees", [-5, 5])
def test_a_tilt_changes_no_row_and_no_gap_inside_one(degrees):
    result = surveyed(unit(PLAN).rotate(degrees, Image.Resampling.BICUBIC, expand=True, fillcolor=(150, 145, 135)))
    assert result.levels == 5
    assert sorted(gap.row for gap in result.gaps if not gap.at_row_end) == [2, 5]


def test_products_that_the_detector_missed_are_no_gap():
    result = surveyed(unit([FULL] * 4), keep=lambda boxes: np.abs(boxes[:, 0] - 400) > 50)
    assert (result.levels, result.gaps) == (4, ())
    assert max(row.facings for row in result.rows) < 16


def test_a_door_frame_is_no_gap():
    assert surveyed(unit(["########|#######"] * 4)).gaps == ()


def test_shelves_in_perspective_keep_their_number():
    boxes = shelves_at([100, 200, 300, 400, 500], count=20)
    boxes[:, 1::2] = 400 + (boxes[:, 1::2] - 300) * (1 + (boxes[:, :1] - 400) / 2000)
    result = of_boxes(boxes)
    assert [row.facings for row in result.rows] == [20] * 5
    assert result.rows[0].line[3] < result.rows[0].line[1] - 50
    assert result.rows[4].line[3] > result.rows[4].line[1] + 50


def test_bays_with_their_own_shelves_are_split():
    result = of_boxes(np.vstack([shelves_at([100, 200, 300, 400]), shelves_at([145, 245, 345], left=410)]))
    assert [row.bay for row in result.rows] == [1] * 4 + [2] * 3
    assert result.levels == 4


def test_two_bays_are_not_joined_across_a_third():
    outer = [100, 200, 300]
    result = of_boxes(np.vstack([shelves_at(outer), shelves_at([150, 250], left=410), shelves_at(outer, left=820)]))
    assert (sorted(row.facings for row in result.rows)[:-1], result.levels) == ([10] * 6, 3)


@pytest.mark.parametrize(("visible", "levels"), [(60, 4), (25, 3)])
def test_a_row_at_the_pictures_edge_counts_if_most_of_it_is_seen(visible, levels):
    frame = Size(400, 330 + visible)
    found = Detections.of(shelves_at([100, 200, 300, 400]).clip(0, (*frame, *frame)), [0.9] * 40)
    result = survey(Image.new("RGB", frame, "grey"), found, 0.5, frame, "")
    assert [row.occupancy for row in result.rows] == [1, 1, 1, None][:levels]


def test_cartons_above_the_shelves_are_no_row():
    boxes = np.vstack([shelves_at([200, 300, 400], count=14), shelf(3, 1, 180, 80)])
    assert of_boxes(boxes).levels == 3


@given(st.integers(0, 10**6), st.integers(0, 150), st.sampled_from([1, 60, 400]), st.sampled_from([1, 30]))
def test_any_boxes_give_a_consistent_survey(seed, count, height, lattice):
    found, rng = scattered(seed, count)
    frame = Size(400, height)
    boxes = (np.ceil(found.boxes / lattice) * lattice + (0, 0, 1, 1)) * np.tile(np.divide(frame, 450), 2)
    noise = Image.fromarray(rng.integers(0, 255, (height, 400, 3), np.uint8))
    result = survey(noise, Detections.of(boxes, found.objectness), 0.3, frame, "")
    assert (result.levels is None) == bool(result.not_assessed)
    assert sum(row.facings for row in result.rows) == np.count_nonzero(result.row_of)


def test_a_pallet_and_pegs_are_not_assessed():
    assert "pallet" in of_boxes(shelf(8, 8)).not_assessed
    hung = shelf(8, 6, 90, 130) + np.random.default_rng(0).uniform(0, 80, (48, 1)) * (0, 1, 0, 1) - (0, 0, 50, 85)
    pegs = of_boxes(hung)
    assert ("pegs" in pegs.not_assessed, pegs.levels) == (True, None)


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
