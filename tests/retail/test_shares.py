import pytest

from densedet.auditing import compare
from densedet.retail.changes.compare import Changes, Comparison
from densedet.retail.changes.spots import Fate
from tests.retail.planned import photo, plan, tables


def by_product(rows, *columns):
    return {row["product"]: tuple(row[column] for column in columns) for row in rows}


def test_shares_count_the_unknown_facings_and_wide_ones_take_more_width():
    seen = photo("AAB_?")
    seen.boxes[2, 2] += 48
    assert by_product(tables(None, seen)["products"], "facings", "share", "width_share") == {
        "A": (2, 0.5, 0.4),
        "B": (1, 0.25, 0.4),
        None: (1, 0.25, 0.2),
    }


def test_a_closer_photo_weighs_no_more():
    near = photo("BB", image="b.jpg")
    near.boxes[:] *= 2
    assert tables(None, photo("AA"), near)["products"][0]["width_share"] == 0.5


@pytest.mark.parametrize(
    ("shelf", "product"), [("BA..AC", "A"), ("..AAB", "A"), ("..ABB", None), ("AA..BB", None), ("?..??", None)]
)
def test_neighbours_name_a_gap_only_where_they_agree(shelf, product):
    made = tables(None, photo(shelf))
    assert [(gap["product"], gap["product_source"]) for gap in made["gaps"]] == [(product, product and "neighbours")]
    assert by_product(made["products"], "missing_facings")[product] == (2,)


def test_a_gap_counts_for_each_product_that_is_planned_in_it(tmp_path):
    made = tables(plan(tmp_path, "ABBCDE"), photo("A...DE"))
    rows = by_product(made["products"], "facings", "planned_facings", "missing_facings")
    assert (made["gaps"][0]["product"], rows["B"], rows["C"]) == ("B", (0, 2, 2), (0, 1, 1))


def test_a_product_has_gone_or_come_only_where_both_visits_looked(monkeypatch):
    def first_three(*realograms):
        then, now = (each.sections[0].facings.ids[:3].tolist() for each in realograms[:2])
        fates = [
            Fate(own, look, other)
            for ids in ((then, now), (now, then))
            for own, other, look in zip(*ids, looks, strict=True)
        ]
        return Changes([], [], Comparison((3, 3), (0, 0), (0, 0), 1, False), fates, frozenset(then))

    looks = ("same", "changed", "changed")
    monkeypatch.setattr(compare, "changes", first_three)
    before, after = photo("ABCD", image="2026-03-01/a.jpg"), photo("AbEF", image="2026-03-08/a.jpg")
    rows = [row for row in tables(None, before, after, pattern="{date}/*")["products"] if row["date"].day == 8]
    assert by_product(rows, "status", "facings_change") == {
        "A": (None, 0),
        "B": (None, -1),
        "C": ("gone", -1),
        "D": ("not_seen", 0),
        "E": ("new", 1),
        "F": (None, 0),
        None: (None, 1),
    }
