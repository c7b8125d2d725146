"""LabelMe: a JSON file for each photo."""

import math
import posixpath

import msgspec

from densedet.formats.labels.box_file import BoxFile, Collector, Source, blaming, size_of
from densedet.formats.labels.readers import shapes
from densedet.formats.labels.readers.json_file import JsonFile
from densedet.formats.names import Entry, path_of, stem
from densedet.storage.folders import is_photo
from densedet.storage.location import Location

_WITH_AN_AREA = ("rectangle", "polygon", "circle", "mask", "rotation", "oriented_rectangle")


class _Shape(msgspec.Struct):
    points: list[tuple[float, float]]
    label: str | int | None = None
    shape_type: str | None = "polygon"
    group_id: int | str | None = None
    score: float | None = None
    confidence: float | None = None
    difficult: bool | None = None


class _Photo(msgspec.Struct, rename="camel"):
    shapes: list[_Shape]
    image_path: str | None = None
    image_width: float | None = None
    image_height: float | None = None


def is_labelme(file: JsonFile) -> bool:
    return "shapes" in (file.parts or ())


def read(folder: Location, files: list[str], everything: list[str], source: Source) -> BoxFile:
    """Polygons with one label and one group id are the parts of one object. LabelMe shows photos upright."""
    collector = Collector(source, "LabelMe")
    beside = {file.rpartition(".")[0]: file for file in everything if is_photo(file)}
    for name in files:
        if not is_labelme(file := JsonFile(folder / name, source.encoding)):
            collector.left_out["JSON files without shapes"] += 1
            continue
        photo, own = file.decode(_Photo), name.rpartition(".")[0]
        path = posixpath.normpath(posixpath.join(posixpath.dirname(name), path_of(photo.image_path or "")))
        if not photo.image_path or (own in beside and stem(path) != stem(beside[own])):
            path = beside.get(own, own)  # renaming or copying the two files leaves `imagePath` stale
        collector.photos.append(Entry(path, str(file.place), size_of(photo.image_width, photo.image_height), alias=own))

        objects: dict[object, list[_Shape]] = {}
        for place, shape in enumerate(photo.shapes):
            kind = shape.shape_type or "polygon"
            if kind not in _WITH_AN_AREA:
                collector.left_out[f"{kind} shapes, which have no box"] += 1
            elif shape.label == "__ignore__":
                collector.left_out["shapes labelled __ignore__"] += 1
            else:
                grouped = kind == "polygon" and shape.group_id is not None
                objects.setdefault((shape.label, shape.group_id) if grouped else place, []).append(shape)
        for place, parts in enumerate(objects.values(), 1):
            with blaming(origin := f"{file.place}, shape {place}"):
                first = parts[0]
                score = first.confidence if first.score is None else first.score
                collector.add(_box(parts), first.label, origin, score=score, crowd=bool(first.difficult))
    return collector.build(frame="upright")


def _box(parts: list[_Shape]) -> list[float]:
    """A rectangle is any two opposite corners. A circle is its centre and a point on it."""
    points = [point for part in parts for point in part.points]
    if len(points) < 2:
        raise ValueError("it has fewer than two points. Correct or remove it")
    if parts[0].shape_type == "circle":
        return shapes.around_ellipse(*points[0], [math.dist(*points[:2])] * 2)
    return shapes.around(points)
