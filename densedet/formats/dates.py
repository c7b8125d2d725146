"""Dates in a column or in files' names, however a spreadsheet, a camera or a messenger spelled them."""

import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta

from dateutil import parser

from densedet.errors import InputError
from densedet.formats.names import stem
from densedet.options.files import DateOrder

_CLOCK = re.compile(r"(?<![\d:])\d\d?:\d\d(:\d\d)?(?![\d:])")
_NUMERIC = re.compile(r"\D*(\d{4}|\d\d?) ?([\W_年년]) ?(\d\d?) ?[\W_月월] ?(\d{4}|\d\d?)(?!\d)")
"""Three numbers, as in Sun 01_03_2026, EXIF's 2026:03:01 or 2026年3月1日."""
_RUN_TOGETHER = re.compile(r"(\d\d)(\d\d)(20\d\d)(?!\d)|(\d{4})(\d\d)(\d\d)(?:\d{4}|\d{6})?(?!\d)")
_SIX_DIGITS = re.compile(r"(\d\d)(\d\d)(\d\d)(?!\d)")
_SERIAL = re.compile(r"[3-6]\d{4}([.,]\d+)?")
_WORDS = parser.parserinfo()
_SERIAL_ZERO = date(1899, 12, 30)
_EARLIEST_SHORT_YEAR = 20
"""14/03/26 is not taken to be in 2014 unless the user says so, but 26/03/08 may well be in 2026."""

_YEAR, _MONTH, _DAY = r"20[1-3]\d", "(?:0[1-9]|1[0-2])", r"(?:0[1-9]|[12]\d|3[01])"
_RANDOM = re.compile(r"[0-9a-f]{32,}|[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.IGNORECASE)
"""A hash or a UUID, whose digits may spell a date by chance."""
_YEAR_FIRST_NAME = re.compile(
    rf"(?<!\d)(?P<year>{_YEAR})([-_. ]?)(?P<month>{_MONTH})\2(?P<day>{_DAY})(?:[0-2]\d[0-5]\d(?:[0-5]\d\d*)?)?(?!\d)"
)
"""As in IMG-20260304-WA0001, PXL_20260304_101112345, IMG20260304101112 or Screenshot 2026-03-04 at 10.11.12."""
_TIME_NAME = re.compile(rf"(?<!\d)({_YEAR}{_MONTH}{_DAY})[-_T ]?([0-2]\d[0-5]\d[0-5]\d)")
"""As cameras write it. Messengers spell theirs otherwise, and it is that of sending."""
_TELEGRAM_NAME = re.compile(rf"@(?P<day>{_DAY})-(?P<month>{_MONTH})-(?P<year>{_YEAR})_")
_YEAR_LAST_NAME = re.compile(rf"(?<!\d)(?:{_DAY}([-_.]){_MONTH}\1|{_MONTH}([-_]){_DAY}\2){_YEAR}(?!\d)")
_EPOCH_NAME = re.compile(r"(?:mmexport|wx_camera_|FB_IMG_|IMG_)?(1[4-9]\d{8})\d{3}(?![^\W_])")
"""Milliseconds since 1970, as WeChat, Facebook and some Android apps name a photo."""


def read_dates(texts: Iterable[str], order: DateOrder | None) -> dict[str, date]:
    """One order holds for the whole column. Where two orders fit it and differ, the user is asked."""
    spellings = sorted(set(texts))
    readings = {way: [_read(text, way) for text in spellings] for way in ([order] if order else _orders(spellings))}
    fitting = {way: dates for way, dates in readings.items() if all(dates)} or readings
    result = {}
    for text, *dates in zip(spellings, *fitting.values(), strict=True):
        if not any(dates):
            hint = "If its year comes first, pass --date-order year-first. " * bool(_SIX_DIGITS.match(text))
            raise InputError(
                f"'{text}' is not a whole date{f', {order}' if order else ''}. {hint}Write it as 2026-01-31."
            )
        if not all(dates):
            raise InputError(f"No one --date-order fits '{text}' and the other dates. Write it as 2026-01-31.")
        if len(set(dates)) > 1:
            shown = " or ".join(f"{day} ({way})" for way, day in zip(fitting, dates, strict=True))
            raise InputError(f"The date {text} may be {shown}. Pass --date-order, or write dates as 2026-01-31.")
        result[text] = dates[0]
    return result


def dates_in_names(photos: Iterable[str], order: DateOrder | None) -> dict[str, date]:
    """Of the photos whose file's name holds one. Those with the year last are read as a column is."""
    dates, unordered = {}, {}
    for photo in photos:
        name = _RANDOM.sub(" ", stem(photo))
        if match := _TELEGRAM_NAME.search(name) or _YEAR_FIRST_NAME.search(name):
            with suppress(ValueError):
                dates[photo] = date(int(match["year"]), int(match["month"]), int(match["day"]))
        elif match := _EPOCH_NAME.match(name):
            dates[photo] = datetime.fromtimestamp(int(match[1]), UTC).date()
        elif match := _YEAR_LAST_NAME.search(name):
            unordered[photo] = match[0]
    try:
        read = read_dates(unordered.values(), None if order == "year-first" else order)
    except InputError as error:
        raise InputError(f"Some photos have a date only in their names, as {min(unordered)} has. {error}") from None
    return dates | {photo: read[text] for photo, text in unordered.items()}


def time_in_name(photo: str) -> datetime | None:
    if match := _TIME_NAME.search(_RANDOM.sub(" ", stem(photo))):
        with suppress(ValueError):
            return datetime.fromisoformat(f"{match[1]}T{match[2]}")
    return None


def _orders(texts: list[str]) -> list[DateOrder]:
    """Those that are plausible. Nobody writes the month first with full stops."""
    doubtful = [match for match in map(_numbers_in, texts) if match and len(match[1]) < 4]
    orders: list[DateOrder] = ["day-first"]
    if not any(match[2] == "." for match in doubtful):
        orders.append("month-first")
    if doubtful and all(int(match[1]) >= _EARLIEST_SHORT_YEAR for match in doubtful):
        orders.append("year-first")
    return orders


def _numbers_in(text: str) -> re.Match[str] | None:
    """A date's three numbers, with the first separator after the first. None where a word gives the month."""
    if _names_month(text):
        return None
    if together := _RUN_TOGETHER.match(text):
        text = "-".join(filter(None, together.groups()))
    return _NUMERIC.match(_CLOCK.sub("", text))


def _names_month(text: str) -> bool:
    return any(map(_WORDS.month, re.findall("[A-Za-z]+", text)))


def _read(text: str, order: DateOrder) -> date | None:
    """None if the text is no whole date in that order. A year of four digits that comes first settles the order."""
    if _SERIAL.fullmatch(text):
        return _SERIAL_ZERO + timedelta(days=int(text[:5]))
    if six := _SIX_DIGITS.match(text):
        text = "-".join(six.groups()) if order == "year-first" else ""
    if numeric := _numbers_in(text):
        first, separator, second, third = numeric.groups()
        if len(first) == 4 or separator in "年년" or order == "year-first":
            year, month, day = first, second, third
        else:
            year, month, day = (third, second, first) if order == "day-first" else (third, first, second)
        text = f"{'20' * (len(year) == 2)}{year}{month:0>2}{day:0>2}" if len(year) > 1 and len(day) < 3 else ""
    elif not _names_month(text):
        return None  # the parser would pick an order of its own
    try:
        # The parser fills in what a text lacks, so a whole date is one that two different fillings agree on.
        one, other = (
            parser.parse(text.replace("_", " "), default=filling, ignoretz=True, yearfirst=order == "year-first").date()
            for filling in (datetime(2001, 1, 1), datetime(2003, 3, 3))
        )
    except (ValueError, OverflowError):
        return None
    return one if one == other else None
