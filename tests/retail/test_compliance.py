import json
from dataclasses import replace
from random import Random

import numpy as np
import pytest

from densedet.multiview.geometry import TwoView
from tests.retail.planned import WIDTH, photo, plan, plan_of, statuses, tables

TOP, MIDDLE, BOTTOM = BAY = "AABBCD", "EFGHIJ", "KKKLLM"


@pytest.mark.parametrize(
    ("middle", "expected", "unplanned"),
    [
        ("EFGHIJ", "oooooo", ""),
        ("EF.HIJ", "ooeooo", ""),
        ("..GHI.", "eeoooe", ""),
        ("......", "eeeeee", ""),
        ("EFHIJ", "oowooo", ""),
        ("FGHIJ", "wooooo", ""),
        ("EFZGHIJ", "oooooo", "Z"),
        ("EGFHIJ", "owwooo", ""),
        ("FEGHIJ", "wwoooo", ""),
        ("EGHIFJ", "owoooo", "F"),
        ("FGHIJE", "wooooo", "E"),
        ("UVWXYZ", "wwwwww", ""),
        ("E?GhI?", "ouooou", ""),
        ("EzGHIJ", "owoooo", ""),
        ("??????", "uuuuuu", ""),
        ("EF_HIJ", "oouooo", ""),
        ("E_GHIJF", "oeoooo", "F"),
        ("E?GHIJF", "owoooo", "F"),
        ("EF:HI:", "ooeooe", ""),
        ("EFz.HIJ", "ooeooo", "?"),
    ],
)
def test_a_fault_marks_only_its_own_facings(tmp_path, middle, expected, unplanned):
    made = tables(plan(tmp_path, *BAY), photo(TOP, middle, BOTTOM))
    assert statuses(made) == f"oooooo {expected} oooooo"
    assert "".join(row["product"] or "?" for row in made["unplanned"]) == unplanned


def test_a_row_says_what_stands_there_and_where_the_product_went(tmp_path):
    made = tables(plan(tmp_path, *BAY), photo("AABBGD", "EFCH.J", BOTTOM))
    wrong = next(row for row in made["compliance"] if row["product"] == "G")
    assert (wrong["found"], wrong["note"], wrong["image"], wrong["x1"]) == ("C", "stands on shelf 1", "a.jpg", 221)
    empty = next(row for row in made["compliance"] if row["product"] == "I")
    assert (empty["gap"], empty["facing"], empty["x1"]) == (made["gaps"][0]["gap"], None, 320)
    assert [(gap["product"], gap["product_source"]) for gap in made["gaps"]] == [("I", "plan")]
    [bay] = made["planograms"]
    assert (bay["ok"], bay["wrong_product"], bay["empty"], bay["score"]) == (15, 2, 1, 0.8333)


def with_box(shown, box, like, named=False):
    """On the second shelf."""
    return replace(
        shown,
        boxes=np.vstack([shown.boxes, box]),
        scores=np.append(shown.scores, 0.5),
        labels=np.append(shown.labels, 0),
        row_of=np.append(shown.row_of, 2),
        products=np.append(shown.products, like if named else None),
        product_scores=np.append(shown.product_scores, 0.5),
        rivals=[*shown.rivals, [like]],
        detection=np.arange(len(shown.boxes) + 1),
        decided=np.append(shown.decided, None),
    )


@pytest.mark.parametrize(
    ("box", "named"),
    [
        pytest.param((222, 320, 268, 370), False, id="part of a facing"),
        pytest.param((222, 330, 268, 400), True, id="double"),
        pytest.param((280, 320, 315, 360), False, id="stock behind the gap"),
    ],
)
def test_a_stray_box_does_not_hide_a_hole(tmp_path, box, named):
    made = tables(plan(tmp_path, TOP, "EEEEFG", BOTTOM), with_box(photo(TOP, "EEE.FG", BOTTOM), box, "E", named))
    assert statuses(made) == "oooooo oooeoo oooooo"
    assert not made["unplanned"]


@pytest.mark.parametrize("margin", [20, 120])
def test_a_sliver_at_a_shelfs_end_does_not_hide_a_hole(tmp_path, margin):
    shown = with_box(photo(TOP, ".EEEEE", BOTTOM, margin=margin), (margin + 302, 320, margin + 320, 400), "E")
    assert statuses(tables(plan(tmp_path, TOP, "EEEEEE", BOTTOM), shown)) == "oooooo eooooo oooooo"


def test_shelves_may_be_numbered_from_the_bottom(tmp_path):
    made = tables(plan(tmp_path, BOTTOM, MIDDLE, TOP), photo(TOP, "EF.HIJ", BOTTOM))
    assert statuses(made) == "oooooo ooeooo oooooo"
    assert {row["shelf"]: row["level"] for row in made["compliance"]} == {"1": 3, "2": 2, "3": 1}


def test_two_shelves_that_changed_places_are_both_wrong(tmp_path):
    made = tables(plan(tmp_path, *BAY, "NOPQRS"), photo(MIDDLE, TOP, BOTTOM, "NOPQRS"))
    assert statuses(made) == "wwwwww wwwwww oooooo oooooo"


def test_what_the_photo_cuts_off_is_not_seen(tmp_path):
    made = tables(plan(tmp_path, *BAY), photo("GH.", "KLL", margin=0))
    assert statuses(made) == "------ --ooe- --ooo-"
    assert made["planograms"][0]["score"] == 0.8333


def test_the_other_shelves_tell_which_part_of_a_run_is_seen(tmp_path):
    made = tables(plan(tmp_path, "ABCDEFGH", "ZZZZZZZZ"), photo("DEF", "Z.Z", margin=0))
    assert statuses(made) == "---ooo-- ---oeo--"


def test_a_photo_of_other_shelves_sees_nothing(tmp_path):
    made = tables(plan(tmp_path, *BAY), photo("ZZAAYY", "X..WWW", "??????"))
    assert statuses(made) == "------ ------ ------"
    assert made["planograms"][0]["score"] is None


def test_a_photo_that_is_said_to_be_of_the_bay_is_judged_however_it_looks(tmp_path):
    made = tables(plan(tmp_path, b1=BAY, b2=["XYZ"]), photo("......", "XYZXYZ", "......", bay="B1"))
    assert statuses(made) == "eeeeee wwwwww eeeeee ---"


def test_one_photo_may_show_several_bays(tmp_path):
    bays = {"left": ["AABB", "CCCC", "DEFG"], "right": ["BBHH", "CCCC", "IJKL"], "far": ["XXYY", "CCCC", "ZZZZ"]}
    made = tables(plan(tmp_path, **bays), photo("AABBB.HH", "CCC.CCCC", "DEFGIJKL"))
    assert statuses(made) == "oooo oooe oooo oeoo oooo oooo ---- ---- ----"
    assert made["unplanned"] == []


def test_photos_that_are_not_linked_fill_in_one_bay(tmp_path):
    made = tables(plan(tmp_path, *BAY), photo(TOP, "EF?HIJ"), photo("EFGH?J", "KK.LLM", image="b.jpg"))
    assert statuses(made) == "oooooo oooooo ooeooo"


def test_linked_photos_are_one_shelf(tmp_path):
    first, second = photo("AAAAAA", "BBB.BB", margin=0), photo("AAAAAC", ".BBBBD", margin=0, image="b.jpg")
    shift = np.array([[1, 0, -3.0 * WIDTH], [0, 1, 0], [0, 0, 1]])
    points = np.array([[160.0, 10], [290, 10], [160, 400], [290, 400]])
    link = TwoView("a.jpg", "b.jpg", shift, np.stack([points, points - (3 * WIDTH, 0)], axis=1))
    made = tables(plan(tmp_path, "AAAAAAAAC", "BBBBBBBBD"), first, second, links=[link])
    assert statuses(made) == "ooooooooo oooeooooo"
    assert {row["product"]: row["facings"] for row in made["products"]} == {"A": 8, "B": 7, "C": 1, "D": 1, None: 0}


def test_a_plan_may_leave_out_shelves(tmp_path):
    text = "shelf,product,facings\n1,A,6\n3,K,3\n3,L,3"
    made = tables(plan_of(tmp_path, text), photo("AAAAAA", MIDDLE, "KKKLL."))
    assert (statuses(made), made["unplanned"]) == ("oooooo oooooe", [])


@pytest.mark.parametrize(
    ("rows", "expected"),
    [("2,E,2,1", "oooo"), ("2,E,2,2", "oooooo"), ("2,E,4,1", "oooooo"), ("2,E,2,3", "oouoouoo")],
    ids=["not planned", "facings high", "counted in the facings", "one tier short"],
)
def test_stacked_products(tmp_path, rows, expected):
    text = f"shelf,product,facings,facings high\n1,A,4,1\n{rows}\n2,F,2,1\n3,K,4,1"
    made = tables(plan_of(tmp_path, text), photo("AAAA", "^EE", "EEFF", "KKKK"))
    assert (statuses(made), made["unplanned"]) == (f"oooo {expected} oooo", [])


def test_shelves_need_no_edges(tmp_path):
    seen = photo(TOP, "EGFHIJ", BOTTOM)
    seen = replace(seen, survey=seen.survey.but(rows=()), row_of=np.zeros_like(seen.row_of))
    assert statuses(tables(plan(tmp_path, *BAY), seen)) == "oooooo owwooo oooooo"


def test_a_photo_with_nothing_in_it(tmp_path):
    assert statuses(tables(plan(tmp_path, b1=["AB"]), photo("_", bay="b1"))) == "--"


def test_a_store_has_its_own_bays_and_the_common_ones(tmp_path):
    text = "store,bay,shelf,product,facings\n,1,1,A,4\n,2,1,B,4\n7,2,1,C,3\n8,1,1,D,4"
    (tmp_path / "stores.csv").write_text("image,store_name,store_id\na.jpg,Main St,007")
    made = tables(plan_of(tmp_path, text), photo("CCC"), metadata=tmp_path / "stores.csv")
    assert [(row["bay"], row["planned"], row["ok"]) for row in made["planograms"]] == [("1", 4, 0), ("2", 3, 3)]


@pytest.mark.parametrize("seed", range(20))
def test_any_window_on_any_bay_gives_each_hole_its_product(tmp_path, seed):
    rng = Random(seed)
    letters = rng.sample("ABCDEFGHIJKLMNOPQRSTUVWXYZ", 25)
    bay = ["".join(letter * rng.randint(2, 4) for letter in letters[n::5])[:10] for n in range(5)]
    holed = ["".join("." if rng.random() < 0.1 else letter for letter in shelf) for shelf in bay]
    top, left = rng.randint(0, 2), rng.randint(0, 3)
    made = tables(plan(tmp_path, *bay), photo(*(shelf[left : left + 7] for shelf in holed[top : top + 3]), margin=0))
    expected = [
        "".join("oe"[cell == "."] if top <= y < top + 3 and left <= x < left + 7 else "-" for x, cell in enumerate(row))
        for y, row in enumerate(holed)
    ]
    assert statuses(made) == " ".join(expected)


@pytest.mark.parametrize(("heights", "expected"), [((120, 115, 80), "ooooou"), ((80, 80, 110), "ououou")])
def test_a_stack_that_is_found_as_one_box(tmp_path, heights, expected):
    places = [(name, level, x, y) for x in (0, 5, 10) for name, level, y in (("A", 1, 2), ("B", 2, 22), ("C", 2, 18))]
    drawn = {
        "Products": [{"Id": name, "Name": name, "W": 5, "H": 4 if name == "C" else 8} for name in "ABC"],
        "Fixtures": [{"Id": level, "X": 0, "Y": 20 * level - 10, "W": 15} for level in (1, 2)],
        "Positions": [dict(zip(("ProductId", "FixtureId", "X", "Y"), place, strict=True)) for place in places],
    }
    seen = photo("AAA", "BBB")
    seen.boxes[3:, 1] = seen.boxes[3:, 3] - heights
    made = tables(plan_of(tmp_path, json.dumps(drawn), "plan.json"), seen)
    assert statuses(made) == f"ooo {expected}"


def test_a_look_alike_is_neither_right_nor_wrong(tmp_path):
    seen = photo("ABCDE")
    seen.products[1:3], seen.rivals[1], seen.rivals[2] = "X", ["X", "B"], ["X", "Y"]
    assert statuses(tables(plan(tmp_path, "ABCDE"), seen)) == "ouwoo"


def test_a_rearranged_bay_is_judged_and_not_taken_for_unphotographed(tmp_path):
    made = tables(plan(tmp_path, "ABCDEF", "GHIJKL", "MNOPQR"), photo("RLFQKE", "PJDOIC", "NHBMGA"))
    [bay] = made["planograms"]
    assert (bay["not_seen"] < 4, bay["score"] < 0.3) == (True, True)


def test_a_planned_place_that_something_hides_is_not_seen(tmp_path):
    seen = photo("ABC__F", "GHIJKL")
    made = tables(
        plan(tmp_path, "ABCDEF", "GHIJKL"), replace(seen, survey=seen.survey.but(hidden=((265, 60, 375, 230),)))
    )
    assert statuses(made) == "ooo--o oooooo"
    assert {row["product"] for row in made["availability"] if row["status"] == "not_seen"} == {"D", "E"}
