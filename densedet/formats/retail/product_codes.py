"""A product's codes: its gtin, and the chain's own. Sheets and suppliers' file names spell each in many ways."""

import re
from collections.abc import Iterator

from densedet.errors import InputError
from densedet.formats.names import folded

_SHORTEST_PART = 5
"""A shorter number in a file's name is as likely a size, or the picture's own number."""
_GS1_NAME = re.compile(r"\d{11,14}(?=$|[-_. ])|\d{8}(?=$|\.\d\d?$|_[A-Za-z]\d)")
"""A gtin, and then the face that the picture shows. Eight digits before anything else may be a date."""


def as_code(cell: str, origin: str, meaning: str = "gtin") -> str:
    """A `bare_code`. One that a spreadsheet has rounded is refused."""
    if re.fullmatch(r"\d([.,]\d+e\+?|e\+)\d+", cell, re.IGNORECASE):
        raise InputError(
            f"{origin}: a spreadsheet has rounded the {meaning} to {cell}. Format the column as text, and enter it "
            "again."
        )
    return bare_code(cell)


def bare_code(cell: str) -> str:
    """A cell without what people add so that a spreadsheet keeps it as text."""
    digits = re.fullmatch(r"""(?:'|=")?(\d+)(?:"|[.,]0+)?""", cell)
    return digits[1] if digits else cell


def code_key(code: str) -> str:
    """Equal for a gtin in any of its lengths, spaced as under a barcode or not, and for a code in any letter case."""
    key = folded(code)
    digits = re.sub("[- ]", "", key)
    return digits.lstrip("0") if digits.isdecimal() and (digits == key or len(digits) >= 8) else key


def codes_in(name: str) -> Iterator[str]:
    """The `code_key` of a picture's name, and then of each part of it that may be a code, the longest first."""
    yield code_key(name)
    words = list(re.finditer(r"[^\W_]+", name))
    parts = [name[first.start() : last.end()] for at, first in enumerate(words) for last in words[at:]]
    for part in sorted(parts + re.findall(r"\d{8,14}", name), key=len, reverse=True):
        if len(part) >= _SHORTEST_PART and re.search(r"\d", part) and len(key := code_key(part)) > 2:
            yield key


def leading_gtin(name: str) -> str | None:
    """012345001017 for a picture named 012345001017.1 or 012345001017_C1N1."""
    return gtin[0] if (gtin := _GS1_NAME.match(name)) else None
