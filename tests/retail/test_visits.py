import contextlib
from datetime import date

import pytest
from hypothesis import given
from hypothesis import strategies as st

from densedet.errors import InputError
from densedet.formats.dates import read_dates
from densedet.formats.metadata import read_metadata
from densedet.retail.visits.places import from_pattern, places, understood_columns
from densedet.storage.location import Location
from tests.driving import write_files


@pytest.mark.parametrize(
    "spellings",
    [
        ("2026-03-01", "2026-03-14"),
        ("2026/3/1", "2026/3/14"),
        ("20260301", "20260314"),
        ("2026_03_01", "2026-03-14T09:30:00Z"),
        ("01/03/2026", "14/03/2026"),
        ("3/1/26 9:30", "3/14/26 17:00"),
        ("01.03.2026", "14.03.2026"),
        ("1 Mar 2026", "March 14, 2026"),
        ("2026:03:01 10:15:00", "2026年3月14日"),
        ("01-Mar-26", "14/03/26"),
        ("46082", "46095.5"),
    ],
)
def test_dates_read_alike_however_they_are_spelled(spellings):
    dates = read_dates(spellings, None)
    assert [dates[text] for text in spellings] == [date(2026, 3, 1), date(2026, 3, 14)]


@pytest.mark.parametrize(
    "spellings", [["01/03/2026", "02/03/2026"], ["14/03/2026", "03/14/2026"], ["260308"], ["26-03-08"]]
)
def test_an_undecided_order_is_asked_for(spellings):
    with pytest.raises(InputError, match="--date-order"):
        read_dates(spellings, None)


def test_the_order_can_be_given():
    assert read_dates(["01/03/2026"], "month-first") == {"01/03/2026": date(2026, 1, 3)}
    assert read_dates(["01_03_2026"], "day-first") == {"01_03_2026": date(2026, 3, 1)}
    assert read_dates(["260308"], "year-first") == {"260308": date(2026, 3, 8)}


@given(
    days=st.lists(st.dates(date(2020, 1, 1), date(2031, 12, 31)), min_size=1, max_size=3),
    order=st.sampled_from(
        [("day-first", "%d{0}%m{0}{1}"), ("month-first", "%m{0}%d{0}{1}"), ("year-first", "{1}{0}%m{0}%d")]
    ),
    separator=st.sampled_from("-/_"),
    year=st.sampled_from(["%Y", "%y"]),
)
def test_a_date_is_read_right_or_its_order_is_asked_for(days, order, separator, year):
    expected = {day.strftime(order[1].format(separator, year)): day for day in days}
    assert read_dates(expected, order[0]) == expected
    with contextlib.suppress(InputError):
        assert read_dates(expected, None) == expected


def read_places(folder, text):
    metadata = read_metadata(Location.of(write_files(folder, {"visits.csv": text}) / "visits.csv"), ["a.jpg", "b.jpg"])
    return places(metadata.facts, None), understood_columns(metadata)


def test_usual_headings_are_read_and_the_others_are_carried(tmp_path):
    read, understood = read_places(tmp_path, "Photo,Store No,Date of visit,Rep\na.jpg,101,2026-03-04,Ann")
    assert (read["a.jpg"].store, read["a.jpg"].date) == ("101", date(2026, 3, 4))
    assert (read["a.jpg"].others, understood.warnings) == ((("rep", "Ann"),), ())
    assert "Filiale, Tag are only copied" in read_places(tmp_path, "image,Filiale,Tag\na.jpg,1,2")[1].warnings[0]


@pytest.mark.parametrize(
    ("second", "stores"),
    [("102,Corner Mart", ["Corner Mart (101)", "Corner Mart (102)"]), ("101,Mart", ["Corner Mart"] * 2)],
)
def test_a_stores_id_outranks_its_name(tmp_path, second, stores):
    read, _ = read_places(tmp_path, f"image,Store ID,Store Name\na.jpg,101,Corner Mart\nb.jpg,{second}")
    assert [place.store for place in read.values()] == stores


@pytest.mark.parametrize("text", ["March 2026", "week 12", "12", "2026-02-30"])
def test_what_is_no_whole_date_is_named(text):
    with pytest.raises(InputError, match=text):
        read_dates([text], None)


@pytest.mark.parametrize(
    ("pattern", "path"),
    [
        ("{store}/{date}/*", "St. Mary/2026.03.01/a/b.jpg"),
        ("{store}/{date}", "St. Mary/2026.03.01/b.jpg"),
        ("*/{store}_{date}", "week 9/St. Mary_2026.03.01.JPG"),
    ],
)
def test_a_pattern_picks_fields_from_paths(pattern, path):
    assert from_pattern(pattern, [path, "stray.jpg"]) == {path: {"store": "St. Mary", "date": "2026.03.01"}}
