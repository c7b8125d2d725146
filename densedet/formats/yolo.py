"""YOLO's text files, one for each photo, and others of their kind, such as CARPK's.

A line is `class cx cy width height` in shares of the upright photo, or a class and a polygon, or a box and its
keypoints. A score and a track id may follow.
"""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from densedet.boxes import Floats, Ints, Targets
from densedet.errors import InputError
from densedet.formats.box_file import BoxFile, Source, blaming, number
from densedet.formats.classes import DEFAULT_CLASS, Category, Classes
from densedet.formats.columns import CENTRE_AND_SIZE, corners, layout_of, parse_columns, rival_layouts
from densedet.formats.text import read_text
from densedet.formats.yolo_layout import Layout

_MAX_CLASSES = 100_000
_MAX_SHARE = 1.5
"""A box may overhang its photo, but a larger number is in pixels."""
_CARPK = "x1,y1,x2,y2,skip"


@dataclass(frozen=True)
class _Lines:
    """What the lines of one length hold."""

    boxes: Floats
    scores: Floats | None
    kind: str = "box"
    unused: tuple[str, ...] = ()


def read(layout: Layout, source: Source) -> BoxFile:
    words, owners, line_numbers = [], [], []
    for place, file in enumerate(layout.files):
        for line, text in enumerate(read_text(file, source.encoding).split("\n") if file else (), 1):
            if (split := text.split()) and not split[0].startswith("#"):
                words.append(split)
                owners.append(place)
                line_numbers.append(line)

    def origin_of(box: int) -> str:
        return f"{layout.files[owners[box]]}, line {line_numbers[box]}"

    carpk = source.format == "carpk" or (not (source.format or source.columns) and _is_carpk(words))
    columns = source.columns or (_CARPK if carpk else None)
    places = parse_columns(columns, source.option("columns")) if columns else {"class": 0}
    by_length = defaultdict(list)
    for row, line_words in enumerate(words):
        by_length[len(line_words)].append(row)

    boxes, scores, groups, rivals = np.zeros((len(words), 4)), np.full(len(words), np.nan), [], {}
    for length, rows in by_length.items():
        with blaming(origin_of(rows[0])):
            if columns and length <= max(places.values()):
                raise ValueError(f"a line needs {columns}")
            wanted = [place for name, place in places.items() if name != "class"] if columns else range(1, length)
            values = _numbers([words[row] for row in rows], list(wanted), lambda n, rows=rows: origin_of(rows[n]))  # type: ignore[misc]
            lines = (
                _as_named(values, places) if columns else _as_yolo(values, by_length.keys(), layout.keypoints, source)
            )
        boxes[rows], scores[rows] = lines.boxes, np.nan if lines.scores is None else lines.scores
        groups.append(lines)
        if not columns and len(by_length) == 1 and lines.kind == "box":
            rivals = _rivals(values)

    relative = not columns or boxes.max(initial=0) <= _MAX_SHARE
    classes, labels = _classes(words, places.get("class"), ["car"] if carpk else layout.names, origin_of)
    kinds = " and ".join(dict.fromkeys(lines.kind for lines in groups))
    scored = source.scored and not np.isnan(scores).all()
    used = list(places) if columns else ["class", *filter(None, [kinds]), *["score"] * scored]
    unused = [*dict.fromkeys(name for lines in groups for name in lines.unused)]
    unused += ["score"] if not (scored or np.isnan(scores).all()) else []
    return BoxFile(
        photos=layout.photos,
        classes=classes,
        owners=np.array(owners, np.int64),
        targets=Targets.of(boxes, labels),
        scores=scores if scored else None,
        origin_of=origin_of,
        understood=source.read_as("CARPK" if carpk else "YOLO", {name: name for name in used}, unused)
        | layout.understood,
        relative=relative,
        frame="upright" if relative else None,
        rivals=rivals,
    )


def _is_carpk(words: list[list[str]]) -> bool:
    """YOLO has five numbers too, but never whole pixels before a final 1."""
    return bool(words) and all(len(w) == 5 and w[4] == "1" and w[2].isdecimal() and int(w[2]) > 1 for w in words)


def _numbers(lines: list[list[str]], places: list[int], origin_of: Callable[[int], str]) -> Floats:
    try:
        columns = list(zip(*lines, strict=True))
        return np.array([columns[place] for place in places], float).reshape(len(places), len(lines)).T
    except ValueError:
        rows = []
        for row, words in enumerate(lines):
            with blaming(origin_of(row)):
                rows.append([number(words[place].replace(",", "."), "a value") for place in places])
        return np.array(rows)


def _as_named(values: Floats, places: dict[str, int]) -> _Lines:
    columns = dict(zip((name for name in places if name != "class"), values.T, strict=True))
    layout = layout_of(places) or CENTRE_AND_SIZE
    return _Lines(corners(np.stack([columns[name] for name in layout], axis=1), layout), columns.get("score"))


def _as_yolo(values: Floats, lengths: object, keypoints: int | None, source: Source) -> _Lines:
    """`values` holds what follows the class in all lines of one length, and `lengths` are those of all lines."""
    count, alone = values.shape[1], len(lengths) == 1  # type: ignore[arg-type]
    if count < 4:
        raise ValueError("a line needs a class, a centre x and y, a width and a height (or a polygon)")
    whole_last = bool((values[:, -1] % 1 == 0).all())
    if keypoints is None and count >= 6 and alone and source.format != "yolo-polygon":
        keypoints = _keypoint_values(values, source)

    if keypoints and count >= 4 + keypoints:
        lines = replace(_with_tail(values[:, :4], values[:, 4 + keypoints :], source), unused=("keypoints",))
    elif count <= 5 or (count == 6 and whole_last and max(lengths) == 7 and source.format != "yolo-polygon"):  # type: ignore[call-overload]
        lines = _with_tail(values[:, :4], values[:, 4:], source)
    else:
        tracked = source.scored and count % 2 == 0 and whole_last and values[:, -1].min() >= 1 and count > 6
        end = count - 2 if tracked else count - count % 2
        across, down = values[:, 0:end:2], values[:, 1:end:2]
        _require_shares(values[:, :end], source)
        boxes = np.stack([across.min(axis=1), down.min(axis=1), across.max(axis=1), down.max(axis=1)], axis=1)
        return replace(_with_tail(np.zeros_like(boxes), values[:, end:], source), boxes=boxes, kind="polygon")
    return lines


def _with_tail(box: Floats, tail: Floats, source: Source) -> _Lines:
    """A score is a fraction and a track id is whole. Ultralytics writes them in that order."""
    _require_shares(box, source)
    boxes, option = corners(box, CENTRE_AND_SIZE), source.option("columns")
    if tail.shape[1] > 2:
        raise ValueError(f"{tail.shape[1]} numbers follow the keypoints, and only a score and a track id may")
    if tail.shape[1] == 0:
        return _Lines(boxes, None)
    if tail.shape[1] == 2:
        return _Lines(boxes, tail[:, 0], unused=("track id",))
    if (tail % 1 != 0).any() or (source.scored and (tail == 1).all()):
        return _Lines(boxes, tail[:, 0])
    if source.scored:
        raise ValueError(
            f"the last column holds whole numbers. If they are track ids, pass {option} class,cx,cy,width,height,skip. "
            f"If they are scores, give them between 0 and 1 and pass {option} class,cx,cy,width,height,score"
        )
    return _Lines(boxes, None, unused=("track id",))


def _require_shares(values: Floats, source: Source) -> None:
    if values.max() > _MAX_SHARE:
        raise ValueError(
            f"{values.max():g} is no share of the photo's size. Divide pixels by its width and height, or say what "
            f"the columns hold, as in {source.option('columns')} class,x1,y1,x2,y2"
        )


def _keypoint_values(values: Floats, source: Source) -> int | None:
    """How many values after the box are keypoints, where no data.yaml says so. None for polygons."""
    rest, boxes = int(values.shape[1]) - 4 - source.scored, corners(values[:, :4], CENTRE_AND_SIZE)
    if not (values[:, 2:4] > 0).all():
        return None
    shapes = [
        (count, size)
        for count in (rest, rest + source.scored)
        for size in (3, 2)
        if count >= size and count % size == 0
    ]
    for count, size in shapes:
        points = values[:, 4 : 4 + count].reshape(len(values), -1, size)
        if source.format == "yolo-pose" or (size == 3 and np.isin(points[..., 2], (0, 1, 2)).all()):
            return count
    if (boxes < -0.01).any() or (boxes > 1.01).any() or (rest <= 2 and (values[:, -1] % 1 == 0).all()):
        return None

    def inside(points: Floats) -> Floats:
        return np.asarray((np.abs(points - values[:, None, :2]) <= 0.6 * values[:, None, 2:4]).all(axis=2))

    for count, size in shapes:
        points = values[:, 4 : 4 + count].reshape(len(values), -1, size)[..., :2]
        if (inside(points) | (points == 0).all(axis=2)).mean() < 0.9:
            continue
        # The box holds the other points. A polygon's second vertex would lie among them, and a small one is convex.
        vertices = values[:, : values.shape[1] // 2 * 2].reshape(len(values), -1, 2)
        edges = np.roll(vertices, -1, axis=1) - vertices
        turns = edges[..., 0] * np.roll(edges[..., 1], -1, axis=1) - edges[..., 1] * np.roll(edges[..., 0], -1, axis=1)
        convex = ((turns >= -1e-9).all(axis=1) | (turns <= 1e-9).all(axis=1)).all()
        if convex != inside(values[:, None, 2:4]).all():
            option = source.option("format")
            raise ValueError(
                f"a line may be a polygon ({option} yolo-polygon), or a box and its keypoints ({option} yolo-pose)"
            )
        return None if convex else count
    return None


def _rivals(values: Floats) -> dict[str, Callable[[], Floats]]:
    if values.shape[1] == 5:  # Object-Detection-Metrics and others put the score before the box
        score_first = {"class,score,cx,cy,width,height": lambda: corners(values[:, 1:], CENTRE_AND_SIZE)}
        return (
            score_first
            | rival_layouts(values[:, 1:], CENTRE_AND_SIZE, "class,score,{}")
            | rival_layouts(values[:, :4], CENTRE_AND_SIZE, "class,{},score")
        )
    return rival_layouts(values, CENTRE_AND_SIZE, "class,{}") if values.shape[1] == 4 else {}


def _classes(
    words: list[list[str]], place: int | None, names: list[str], origin_of: Callable[[int], str]
) -> tuple[Classes, Ints]:
    """Numbers count from 0 in the list of names, if there is one. Some tools write the names themselves."""
    cells = [(names or [DEFAULT_CLASS])[0] if place is None else line[place] for line in words]
    numbers = {}
    for cell in dict.fromkeys(cells):
        try:
            numbers[cell] = value = float(cell.replace(",", "."))
        except ValueError:
            return Classes.of_names(cells, names)
        if not (value.is_integer() and 0 <= value < (len(names) or _MAX_CLASSES)):
            known = f"among the {len(names)} named, which count from 0" if names else "a class number"
            raise InputError(
                f"{origin_of(cells.index(cell))}: the class {cell} is not {known}. Correct the line or the names."
            )
    labels = np.array([numbers[cell] for cell in cells], np.int64)
    used = np.bincount(labels, minlength=len(names)) > 0
    categories = (Category(names[n] if names else None, str(n), bool(used[n])) for n in range(len(used)))
    return Classes(tuple(categories), bool(names), "from 0"), labels
