"""What surrounds or separates a date's numbers does not change their order."""

from datetime import date

import pytest
from hypothesis import given
from hypothesis import strategies as st

from densedet.errors import InputError
from densedet.formats.dates import read_dates

ORDERS = {"day-first": ("%d", "%m", "%Y"), "month-first": ("%m", "%d", "%Y"), "year-first": ("%Y", "%m", "%d")}


@given(
    day=st.dates(date(2020, 1, 1), date(2039, 12, 31)),
    order=st.sampled_from(list(ORDERS)),
    separator=st.sampled_from([*"/-._ ,\\", ""]),
    around=st.sampled_from(["{}", "%a {}", "%A, {}", "10:11:12 {}", "{} 10:11 AM", "'{}"]),
)
def test_a_date_is_read_in_the_given_order(day, order, separator, around):
    text = day.strftime((around if separator else "{}").format(separator.join(ORDERS[order])))
    assert read_dates([text], order) == {text: day}


def test_the_order_also_holds_where_a_word_gives_the_month():
    assert read_dates(["26-Mar-08"], "year-first") == {"26-Mar-08": date(2026, 3, 8)}


@pytest.mark.parametrize(
    ("texts", "cause"), [(["Sun 01/03/2026"], "--date-order"), (["03/13/2026", "13/03/2026"], "No one")]
)
def test_a_doubt_is_refused(texts, cause):
    with pytest.raises(InputError, match=cause):
        read_dates(texts, None)
