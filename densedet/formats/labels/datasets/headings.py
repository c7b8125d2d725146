"""What the columns of other tools' data sets are called, as `heading` spells it, the surest first."""

from densedet.formats.columns import HEADINGS, LAYOUTS


def _of(*meanings: str) -> list[str]:
    return [spelling for meaning in meanings for spelling in HEADINGS[meaning].split()]


BYTES = ["image", "imagebytes", "img", "photo", "picture", "jpg", "jpeg", "png", "webp", "bytes", "content", "data"]
PATH = _of("image")
URI = ["uri", "imageuri", "origin", "url", "imageurl"]
ID = [*_of("image_id"), "key", "id"]
WIDTH, HEIGHT = [*_of("image_width"), "width"], [*_of("image_height"), "height"]
BOX = ["bbox", "bboxes", "boxes", "box", "boundingbox", "boundingboxes", "gtboxes", "gtbboxes", "xyxy"]
SIDES = {meaning: _of(meaning) for layout in LAYOUTS for meaning in layout}
CLASS = [*_of("class"), "categories", "classnames", "gtlabels", "name", "names"]
CLASS_ID = [*_of("class_id"), "categoryids", "classids"]
SCORE = [*_of("score"), "confidences"]
CROWD = _of("crowd")
AREA = ["area", "areas"]
OF_OBJECTS = {*BOX, *_of(*SIDES), "x", "y", *CLASS, *CLASS_ID, *SCORE, *CROWD, *AREA}
"""A list is read only if it has one of these. Others, such as masks and embeddings, can be large."""
AS_JSON = {"objects", "annotations", "json", *BOX, *CLASS, *CLASS_ID}
"""A column of text under one of these may hold JSON."""
