"""CVAT's own XML, for images or for a video: one file for a whole job, task or project."""

import math
from collections import defaultdict

from densedet.errors import InputError
from densedet.formats.columns import score_among
from densedet.formats.labels.box_file import BoxFile, Collector, Source, blaming, number, size_of
from densedet.formats.labels.readers import shapes
from densedet.formats.labels.readers.splits import choose_split
from densedet.formats.labels.readers.xml_file import Element, read_xml
from densedet.formats.names import Entry
from densedet.formats.table import as_number
from densedet.storage.location import Location


def read(file: Location, source: Source) -> BoxFile:
    """Polygons, ellipses, masks and rotated boxes become the boxes around them."""
    collector, root = Collector(source, "CVAT XML"), read_xml(file, source.encoding)
    images = root.findall("image")
    subsets = list(dict.fromkeys(image.get("subset", "") for image in images))
    chosen = choose_split(subsets, source.split, file) if source.split else None
    for image in images:
        subset, name, origin = image.get("subset", ""), image.get("name", ""), f"{file}, line {image.sourceline}"
        if chosen in (None, subset):
            with blaming(origin):
                size = size_of(image.get("width"), image.get("height"))
            # A project's photos lie in a folder for each subset, and two subsets may use one name.
            names = (f"{subset}/{name}", name) if len(subsets) > 1 else (name, None)
            collector.photos.append(Entry(names[0], origin, size, alias=names[1]))
            for shape in image:
                _add(collector, file, shape, shape.get("label"))
    if root.find("track") is not None:
        _add_frames(collector, file, root)
    labels = [label for label in root.iterfind("meta/*/labels/label") if label.find("parent") is None]
    # CVAT has shown photos upright since before its labels had a type.
    upright = any(label.find("type") is not None for label in labels)
    return collector.build(
        [label.findtext("name", "").strip() for label in labels], frame="upright" if upright else None
    )


def _add_frames(collector: Collector, file: Location, root: Element) -> None:
    """A video's tracks have a shape for every frame. Its frames are named as CVAT exports them."""
    frames = defaultdict(list)
    with blaming(str(file)):
        size = size_of(root.findtext(".//original_size/width"), root.findtext(".//original_size/height"))
        for track in root.iterfind("track"):
            for shape in track:
                if shape.tag != "track" and shape.get("outside") != "1":  # a skeleton has a track for each point
                    frames[int(number(shape.get("frame"), "frame"))].append((shape, track.get("label")))
    if len({track.get("task_id") for track in root.iterfind("track")}) > 1:
        raise InputError(f"{file} has the tracks of several videos. Export it as CVAT for images.")
    for frame in sorted(frames):
        collector.photos.append(Entry(f"frame_{frame:06d}", f"{file}, frame {frame}", size))
        for shape, label in frames[frame]:
            _add(collector, file, shape, label)


def _add(collector: Collector, file: Location, shape: Element, label: str | None) -> None:
    def numbers(*names: str) -> list[float]:
        return [number(shape.get(name), name) for name in names]

    with blaming(origin := f"{file}, line {shape.sourceline}"):
        attributes = {each.get("name", ""): each.text for each in shape.iterfind("attribute")}
        degrees = number(shape.get("rotation", _rotation_among(attributes)), "rotation")
        match shape.tag:
            case "box":
                box = shapes.around_rotated(numbers("xtl", "ytl", "xbr", "ybr"), degrees)
            case "polygon":
                points = (point.split(",") for point in shape.get("points", "").split(";"))
                box = shapes.around([number(value, "a point") for value in point] for point in points)
            case "ellipse":
                x, y, *radii = numbers("cx", "cy", "rx", "ry")
                box = shapes.around_ellipse(x, y, radii, degrees)
            case "mask":
                left, top, width, height = numbers("left", "top", "width", "height")
                box = [left, top, left + width, top + height]
            case other:
                collector.left_out[f"<{other}> elements, which have no box"] += 1
                return
        collector.add(box, label, origin, score=shape.get("score") or score_among(attributes))


def _rotation_among(attributes: dict[str, str | None]) -> float:
    """Where a converter has put CVAT's rotation. A user's own attribute of that name may hold words."""
    degrees = as_number(attributes.get("rotation") or "0")
    return 0 if math.isnan(degrees) else degrees
