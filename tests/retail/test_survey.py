"""Rows and gaps from maps that are known to be right."""

import io

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from densedet.boxes import Detections, Size
from densedet.multiview.features import extract_features
from densedet.nets.architecture import EDGE, EMPTY, SHELF_MAPS, TURNS
from densedet.pipeline.previews import encode_preview
from densedet.retail.shelves.reading import read_shelves
from densedet.retail.shelves.survey import survey
from tests.merge.crowds import scattered

WIDE, TALL = 40, 70


def bay(plan, floors, left=20, slope=0.0):
    """Edges, gaps and products. In `plan`, `#` is a product, `.` is empty and `?` a product that was missed."""
    edges, gaps, products = [], [], []
    for places, floor in zip(plan, floors, strict=True):
        edges.append((left, left + WIDE * len(places), floor, slope))
        for place, kind in enumerate(places):
            x, y = left + WIDE * place, floor + slope * WIDE * (place + 0.5)
            {"#": products, ".": gaps, "?": []}[kind].append((x, y - TALL, x + WIDE, y))
    return edges, gaps, products


def surveyed(*bays, size=(800, 560), emptiness=6, turns=0, turns_again=0, threshold=0.5, zoom=1):
    edges, gaps, products = ([item for each in bays for item in each[part]] for part in range(3))
    y, x = (np.indices((-(-size[1] // 8), -(-size[0] // 8))) + 0.5) * 8
    logits = np.full((*x.shape, SHELF_MAPS), -8, np.float32)
    for left, right, floor, slope in edges:
        ridge = np.where((left < x) & (x < right), 4 - np.abs(y - floor - slope * (x - left)) / 1.6, -8)
        logits[..., EDGE] = np.maximum(logits[..., EDGE], ridge)
    for x1, y1, x2, y2 in gaps:
        logits[(x1 <= x) & (x < x2) & (y1 < y) & (y < y2), EMPTY] = emptiness
    logits[..., TURNS.start + turns] = 0
    boxes, photo = zoom * np.reshape(products, (-1, 4)).clip(0, size * 2), Size(*size).scaled(zoom)
    again = logits.copy()
    again[..., TURNS] = np.where(np.arange(4) == turns_again, 0, -8)
    detections = Detections.of(boxes, [0.9] * len(boxes))
    seen = read_shelves(Image.new("RGB", size, "grey"), logits, detections, photo, lambda _: again)
    return survey(seen, boxes, photo, threshold)[0]


FLOORS, FULL = [100, 200, 300, 400], "#" * 10


@pytest.mark.parametrize(("slope", "zoom"), [(0, 1), (0.12, 1), (-0.05, 4)])
def test_gaps_are_found_in_the_middle_and_at_both_ends(slope, zoom):
    result = surveyed(bay([FULL, "###...####", "########..", ".####.####"], FLOORS, slope=slope), zoom=zoom)
    gaps = [
        (gap.row, round((gap.box[0] / zoom - 20) / WIDE), gap.missing_facings, gap.at_row_end) for gap in result.gaps
    ]
    assert sorted(gaps) == [(2, 3, 3, False), (3, 8, 2, True), (4, 0, 1, True), (4, 5, 1, False)]
    assert [row.facings for row in result.rows] == [10, 7, 8, 8]
    assert [row.occupancy for row in result.rows] == pytest.approx([1, 0.7, 0.8, 0.8], abs=0.03)
    assert [(gap.box[3] - gap.box[1]) / zoom for gap in result.gaps] == pytest.approx([TALL] * 4, abs=10)


def test_a_bare_shelf_is_a_row_that_is_all_empty():
    result = surveyed(bay([FULL, "." * 10, FULL, FULL], FLOORS))
    assert (result.levels, result.rows[1].occupancy, [gap.missing_facings for gap in result.gaps]) == (4, 0, [10])


@pytest.mark.parametrize(("bare", "emptiness", "levels"), [(0, 1.5, 3), (0, 6, 4), (1, 1.5, 4)])
def test_a_bare_top_shelf_must_be_surer_than_one_between_others(bare, emptiness, levels):
    plan = ["." * 10 if level == bare else FULL for level in range(4)]
    assert surveyed(bay(plan, FLOORS), emptiness=emptiness).levels == levels


def test_a_photo_without_any_product_is_assessed():
    result = surveyed(bay(["." * 10] * 4, FLOORS))
    assert (result.not_assessed, [row.occupancy for row in result.rows]) == (None, [0] * 4)


def test_products_that_the_detector_missed_are_no_gap():
    assert surveyed(bay(["###???####"] * 4, FLOORS)).gaps == ()


def test_a_counted_product_is_no_part_of_a_gap():
    edges, _, products = bay(["####.#.###"] * 4, FLOORS)
    result = surveyed((edges, [(180, 30, 300, 100)], products))
    assert [gap.missing_facings for gap in result.gaps] == [1, 1]


def test_only_likely_gaps_count():
    doubtful = bay([FULL, "###..#####", FULL, FULL], FLOORS)
    assert surveyed(doubtful, emptiness=-0.2).rows[1].occupancy == 1
    [gap] = surveyed(doubtful, emptiness=-0.2, threshold=0.2).gaps
    assert gap.confidence < 0.5 < surveyed(doubtful).gaps[0].confidence


def test_empty_space_without_a_shelf_under_it_is_no_gap():
    edges, _, products = bay([FULL] * 4, FLOORS)
    assert surveyed((edges, [(500, 0, 700, 560)], products)).gaps == ()


def test_a_line_with_nothing_on_it_is_no_row():
    assert surveyed(bay([FULL] * 4 + ["?" * 10], [*FLOORS, 500])).levels == 4


def test_bays_with_their_own_shelves_are_split():
    result = surveyed(bay([FULL] * 4, FLOORS), bay(["#" * 9] * 3, [150, 250, 350], left=430))
    assert ([row.bay for row in result.rows], result.levels) == ([1] * 4 + [2] * 3, 4)


@pytest.mark.parametrize(("visible", "levels"), [(55, 4), (25, 3)])
def test_a_row_at_the_pictures_edge_counts_if_most_of_it_is_seen(visible, levels):
    result = surveyed(bay([FULL] * 4, FLOORS), size=(440, 330 + visible))
    assert [row.occupancy for row in result.rows] == [1, 1, 1, None][:levels]


def test_what_cannot_be_assessed_says_why():
    edges, _, products = bay([FULL] * 7, range(70, 540, 70))
    assert "pallet" in surveyed((edges[:1], [], products)).not_assessed
    assert surveyed(([], [], products)).flags == ("no shelf",)
    assert surveyed(bay([FULL] * 3, FLOORS[:3], slope=0.45)).flags == ("steep angle",)
    turned = surveyed(bay([FULL] * 4, FLOORS), turns=1)
    assert (turned.flags, turned.levels) == (("turned",), None)


def test_a_wall_that_looks_sideways_either_way_is_not_turned():
    assert surveyed(bay([FULL] * 4, FLOORS), turns=1, turns_again=3).flags == ()


def test_a_gap_above_another_ends_at_its_own_shelf():
    edges, gaps, products = bay([FULL, "###...####", "###...####", FULL], FLOORS)
    tall = [(x1, FLOORS[0] + 10, x2, FLOORS[2]) for x1, _, x2, _ in gaps]
    found = surveyed((edges, tall, products)).gaps
    assert sorted(gap.box[1::2] for gap in found) == [pytest.approx(own, abs=15) for own in ((110, 200), (200, 300))]


@given(st.integers(0, 10**6), st.integers(0, 150), st.sampled_from([1, 60, 400]), st.sampled_from([1, 5, 20]))
def test_any_maps_and_boxes_give_a_consistent_survey(seed, count, height, smoothness):
    candidates, rng = scattered(seed, count)
    frame, rows = Size(400, height), -(-height // 8)
    boxes = (candidates.boxes + np.array([0, 0, 1, 1])) * np.tile(np.divide(frame, 450), 2)
    logits = rng.normal(0, 4, (rows, 50, SHELF_MAPS)).repeat(smoothness, axis=1)[:, :50]
    logits[..., TURNS.start] = 99
    seen = read_shelves(
        Image.new("RGB", frame, "grey"), logits, Detections.of(boxes, candidates.objectness), frame, lambda _: logits
    )
    result, row_of = survey(seen, boxes, frame, 0.2)
    assert (result.levels is None) == bool(result.not_assessed)
    assert sum(row.facings for row in result.rows) == np.count_nonzero(row_of)
    assert all(0.2 <= gap.confidence <= 1 and 0 <= gap.box[0] < gap.box[2] <= 400 for gap in result.gaps)


@given(
    st.sampled_from([1, 2, 3, 5, 40, 333]), st.sampled_from([1, 2, 3, 5, 40, 333]), st.integers(0, 30), st.booleans()
)
def test_a_picture_of_any_shape_is_read_whatever_the_network_makes_of_it(width, height, count, blank):
    rng, size = np.random.default_rng(count), Size(width, height)
    picture = Image.fromarray(rng.integers(0, 1 if blank else 256, (height, width, 3), np.uint8))
    logits = rng.normal(0, 3, (-(-height // 8), -(-width // 8), SHELF_MAPS)).astype(np.float32)
    logits[::6, :, EDGE], logits[..., TURNS.start] = 9, 30
    boxes = np.sort(rng.uniform(-0.5, 1.5, (count, 2, 2)).clip(0, 1) * size, axis=1).reshape(-1, 4)
    detections = Detections.of(boxes, [0.9] * count)
    seen = read_shelves(picture, logits, detections, size, lambda _: logits)
    assert all(0 <= gap.confidence <= 1 for gap in survey(seen, boxes, size, 0)[0].gaps)
    assert (extract_features(picture, size, detections).points < size).all()
    assert Image.open(io.BytesIO(encode_preview(picture, size))).size == size
