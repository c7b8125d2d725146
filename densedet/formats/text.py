"""The text of a file, as Unix, Windows or a spreadsheet saved it."""

import re

from bs4.dammit import UnicodeDammit

from densedet.storage.location import Location


def read_text(file: Location) -> str:
    """With every line ending as a newline."""
    text = UnicodeDammit(file.read_bytes(), user_encodings=["utf-8", "windows-1252"]).unicode_markup or ""
    return re.sub(r"\r+\n|\r", "\n", text)


def read_words(file: Location) -> list[tuple[int, list[str]]]:
    """Each line that is not blank or a comment, with its number, split at spaces."""
    lines = enumerate((line.split() for line in read_text(file).split("\n")), 1)
    return [(line, words) for line, words in lines if words and not words[0].startswith("#")]
