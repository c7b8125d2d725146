"""CARPK: a text file for each photo, with `x1 y1 x2 y2 1` in pixels."""

from densedet.formats.labels import Labels, PhotoBuilder, blaming, number
from densedet.formats.text import read_words
from densedet.storage.location import Location


def is_carpk(folder: Location, files: list[str]) -> bool:
    """By the first file with boxes. YOLO has five numbers too, but never whole pixels before a final 1."""
    rows = next(filter(None, (read_words(folder / file) for file in files)), [])
    return bool(rows) and all(len(w) == 5 and w[4] == "1" and w[2].isdigit() and int(w[2]) > 1 for _, w in rows)


def read(folder: Location, files: list[str]) -> Labels:
    photos = []
    for name in files:
        photo = PhotoBuilder(name.rpartition(".")[0], str(folder / name))
        for line, words in read_words(folder / name):
            with blaming(f"{folder / name}, line {line}"):
                if len(words) != 5:
                    raise ValueError("a line needs x1 y1 x2 y2 and a class")
                photo.add([number(word, "a corner") for word in words[:4]], 0)
        photos.append(photo.build())
    return Labels(("car",), photos)
