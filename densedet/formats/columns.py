"""What a column can hold, the headings that say so, and the ways in which four numbers give a box."""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial

import numpy as np

from densedet.boxes import Floats
from densedet.errors import InputError

CORNERS = ("x1", "y1", "x2", "y2")
CORNER_AND_SIZE = ("x1", "y1", "width", "height")
CENTRE_AND_SIZE = ("cx", "cy", "width", "height")
LAYOUTS = (CORNERS, CORNER_AND_SIZE, CENTRE_AND_SIZE)
SKIP = "skip"

HEADINGS = {
    "image": "imagename filename image file imagepath filepath imagefile imagefilename path photo photoname img "
    "imgname imgpath picture",
    "image_id": "imageid imgid photoid",
    "folder": "folder directory dir",
    "x1": "x1 xmin left minx xtl bboxx bboxleft bboxx1",
    "y1": "y1 ymin top miny ytl bboxy bboxtop bboxy1",
    "x2": "x2 xmax right maxx xbr bboxx2",
    "y2": "y2 ymax bottom maxy ybr bboxy2",
    "cx": "cx xcenter xcentre centerx centrex xc",
    "cy": "cy ycenter ycentre centery centrey yc",
    "width": "bboxwidth boxwidth bboxw width w",
    "height": "bboxheight boxheight bboxh height h",
    "image_width": "imagewidth imgwidth imgw",
    "image_height": "imageheight imgheight imgh",
    "class": "classname categoryname labelname class label category cls classes labels labelid predclass predlabel "
    "predictedclass predictedlabel",
    "class_id": "categoryid classid",
    "score": "score confidence conf probability prob scores confidencescore detectionscore predscore",
    "crowd": "iscrowd crowd difficult",
}
"""For each thing that a column can hold, its headings as `heading` spells them, the surest first."""
MEANINGS = {spelling: meaning for meaning, spellings in HEADINGS.items() for spelling in spellings.split()}


def heading(cell: str) -> str:
    """A column's name without case, spaces, punctuation or a unit in brackets."""
    return re.sub(r"(?<=.)[(\[].*[)\]]$|[\W_]", "", cell.casefold())


def score_among(fields: Mapping[str, object]) -> object:
    """A shape's score under any of its usual names, if it has one."""
    return next((value for key, value in fields.items() if MEANINGS.get(key.lower()) == "score"), None)


def parse_columns(text: str, option: str, count: int | None = None) -> dict[str, int]:
    """Each meaning's place, from an option such as `image,skip,x1,y1,x2,y2`. `count` is how many there must be."""
    names = [name.strip() for name in text.split(",")]
    meanings = {place: MEANINGS.get(heading(name)) for place, name in enumerate(names) if name not in (SKIP, "")}
    places = {meaning: place for place, meaning in meanings.items() if meaning}
    if len(places) < len(meanings) or layout_of(places) is None or count not in (None, len(names)):
        others = (
            "" if count else f" The other names are image, class, score, image_width, image_height, crowd and {SKIP}."
        )
        raise InputError(
            f"{option} {text} must name each column once. A box is {' or '.join(map(','.join, LAYOUTS))}.{others}"
        )
    return places


def layout_of(names: Collection[str]) -> tuple[str, ...] | None:
    return next((layout for layout in LAYOUTS if set(names) >= set(layout)), None)


def corners(numbers: Floats, names: Sequence[str]) -> Floats:
    """N x 4 corners, from N x 4 numbers whose columns are one of `LAYOUTS` in any order."""
    layout = layout_of(names) or CORNERS
    boxes = np.array(numbers if tuple(names) == layout else numbers[:, [names.index(name) for name in layout]])
    with np.errstate(invalid="ignore", over="ignore"):
        for start, size in ((boxes[:, 0], boxes[:, 2]), (boxes[:, 1], boxes[:, 3])):
            if layout == CENTRE_AND_SIZE:
                start -= size / 2
            if layout != CORNERS:
                size += start
    return boxes


def plausible_orders(numbers: Floats, taken: tuple[str, ...], line: str = "{}") -> dict[str, Callable[[], Floats]]:
    """What four unnamed numbers may mean, as in `BoxFile.orders`. `line` has the other columns."""
    orders = dict.fromkeys([taken, *LAYOUTS, ("y1", "x1", "y2", "x2")])
    return {line.format(",".join(order)): partial(corners, numbers, order) for order in orders}
