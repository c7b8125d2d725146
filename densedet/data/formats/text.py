"""The text of a file, in whatever encoding it was saved."""

import re

import charset_normalizer

from densedet.data.location import Location
from densedet.errors import InputError


def read_text(file: Location) -> str:
    """With every line ending as a newline."""
    decoded = charset_normalizer.from_bytes(file.read_bytes()).best()
    if decoded is None:
        raise InputError(f"{file} is not a text file. Save it as text, in UTF-8.")
    return re.sub(r"\r+\n|\r", "\n", str(decoded).lstrip("\ufeff"))


def read_words(file: Location) -> list[tuple[int, list[str]]]:
    """Each line that is not blank or a comment, with its number, split at spaces."""
    lines = enumerate((line.split() for line in read_text(file).split("\n")), 1)
    return [(line, words) for line, words in lines if words and not words[0].startswith("#")]
