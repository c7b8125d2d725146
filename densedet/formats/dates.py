"""A column of dates, however a spreadsheet spelled them."""

import re
from collections.abc import Iterable
from datetime import date, datetime, timedelta
from typing import Literal

from dateutil import parser

from densedet.errors import InputError

DateOrder = Literal["day-first", "month-first"]

_YEAR_LAST = re.compile(r"(\d{1,2})([-/.])(\d{1,2})[-/.]\d{2,4}\b")
_SERIAL = re.compile(r"[3-6]\d{4}([.,]\d+)?")
_SERIAL_ZERO = date(1899, 12, 30)


def read_dates(texts: Iterable[str], order: DateOrder | None) -> dict[str, date]:
    """Whether 01/02/2026 is in January is decided for the whole column, or asked."""
    spellings = sorted(set(texts))
    day_first = order == "day-first" if order else _is_day_first(spellings)
    return {text: _read(text, day_first=day_first and bool(_YEAR_LAST.match(text))) for text in spellings}


def _is_day_first(texts: list[str]) -> bool:
    doubtful = [
        (int(m[1]), m[2], int(m[3]), m[0]) for m in map(_YEAR_LAST.match, texts) if m and int(m[1]) != int(m[3])
    ]
    day_first = any(first > 12 or separator == "." for first, separator, _, _ in doubtful)
    if doubtful and day_first == any(second > 12 for _, _, second, _ in doubtful):
        raise InputError(
            f"The date {doubtful[0][3]} may have the day or the month first. "
            "Pass --date-order day-first or month-first, or write dates as 2026-01-31."
        )
    return day_first


def _read(text: str, *, day_first: bool) -> date:
    if _SERIAL.fullmatch(text):
        return _SERIAL_ZERO + timedelta(days=int(text[:5]))
    try:
        # The parser fills in what a text lacks, so a whole date is one that two different fillings agree on.
        first, second = (
            parser.parse(text.replace("_", "-"), default=filling, dayfirst=day_first, ignoretz=True).date()
            for filling in (datetime(2001, 1, 1), datetime(2003, 3, 3))
        )
    except (ValueError, OverflowError):
        first, second = date.min, date.max
    if first != second:
        raise InputError(f"'{text}' is not a whole date. Write it as 2026-01-31.")
    return first
