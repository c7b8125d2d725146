from datetime import date

import pytest

from densedet.errors import InputError
from densedet.formats.dates import read_dates
from densedet.retail.visits import from_pattern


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
        ("46082", "46095.5"),
    ],
)
def test_dates_read_alike_however_they_are_spelled(spellings):
    dates = read_dates(spellings, None)
    assert [dates[text] for text in spellings] == [date(2026, 3, 1), date(2026, 3, 14)]


@pytest.mark.parametrize("spellings", [["01/03/2026", "02/03/2026"], ["14/03/2026", "03/14/2026"]])
def test_an_undecided_order_is_asked_for(spellings):
    with pytest.raises(InputError, match="--date-order"):
        read_dates(spellings, None)


def test_the_order_can_be_given():
    assert read_dates(["01/03/2026"], "month-first") == {"01/03/2026": date(2026, 1, 3)}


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
