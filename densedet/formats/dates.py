"""A column of dates, however a spreadsheet or a camera spelled them."""

import re
from collections.abc import Iterable
from datetime import date, datetime, timedelta
from typing import get_args

from dateutil import parser

from densedet.errors import InputError
from densedet.options.files import DateOrder

_THREE_NUMBERS = re.compile(
    r"(\d{4}|\d\d?)\s*([-/._: 年년])\s*(\d\d?)\s*[-/._: 月월]\s*(\d{4}|\d\d?)(?!\d)|(\d\d)()(\d\d)(\d\d)(?!\d)"
)
_SERIAL = re.compile(r"[3-6]\d{4}([.,]\d+)?")
_SERIAL_ZERO = date(1899, 12, 30)
_EARLIEST_SHORT_YEAR = 20
"""14/03/26 is not taken to be in 2014 unless the user says so, but 26/03/08 may well be in 2026."""


def read_dates(texts: Iterable[str], order: DateOrder | None) -> dict[str, date]:
    """One order holds for the whole column. Where two orders fit it and differ, the user is asked."""
    spellings = sorted(set(texts))
    readings = {
        way: {text: _read(text, way) for text in spellings} for way in ([order] if order else _orders(spellings))
    }
    for text in spellings:
        if not any(dates[text] for dates in readings.values()):
            raise InputError(
                f"'{text}' is not a whole date{f' in the order {order}' if order else ''}. Write it as 2026-01-31."
            )
    fitting = {way: dates for way, dates in readings.items() if all(dates.values())} or readings
    for text in spellings:
        if len({dates[text] for dates in fitting.values()}) > 1:
            shown = " or ".join(f"{dates[text]} ({way})" for way, dates in fitting.items() if dates[text])
            mend = (
                "Pass --date-order with the right one"
                if fitting is not readings or all(all(d.values()) for d in readings.values())
                else "No one --date-order fits all the dates"
            )
            raise InputError(f"The date {text} may be {shown}. {mend}, or write dates as 2026-01-31.")
    return {text: day for text, day in next(iter(fitting.values())).items() if day}


def _orders(texts: list[str]) -> list[DateOrder]:
    """Those worth trying. No country writes the month first with full stops."""
    numbers = [
        [group for group in match.groups() if group is not None] for match in map(_THREE_NUMBERS.match, texts) if match
    ]
    doubtful = [each for each in numbers if len(each[0]) < 4]
    unlikely = {"month-first"} if any(separator == "." for _, separator, *_ in doubtful) else set()
    if any(int(first) < _EARLIEST_SHORT_YEAR for first, *_ in doubtful):
        unlikely.add("year-first")
    return [way for way in get_args(DateOrder) if way not in unlikely]


def _read(text: str, order: DateOrder) -> date | None:
    """None if the text is no whole date in that order. A year of four digits that comes first settles the order."""
    if _SERIAL.fullmatch(text):
        return _SERIAL_ZERO + timedelta(days=int(text[:5]))
    if match := _THREE_NUMBERS.match(text):
        first, separator, second, third = (group for group in match.groups() if group is not None)
        order = "year-first" if len(first) == 4 or separator in ("年", "년") else order
        year, month, day = {
            "year-first": (first, second, third),
            "day-first": (third, second, first),
            "month-first": (third, first, second),
        }[order]
        try:
            return date(int(year) + 2000 * (len(year) == 2), int(month), int(day)) if len(year) > 1 else None
        except ValueError:
            return None
    try:
        # The parser fills in what a text lacks, so a whole date is one that two different fillings agree on.
        one, other = (
            parser.parse(
                text.replace("_", " "),
                default=filling,
                dayfirst=order == "day-first" and not text[:4].isdecimal(),
                ignoretz=True,
            ).date()
            for filling in (datetime(2001, 1, 1), datetime(2003, 3, 3))
        )
    except (ValueError, OverflowError):
        return None
    return one if one == other else None
