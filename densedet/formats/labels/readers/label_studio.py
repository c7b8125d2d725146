"""Label Studio's JSON and JSON-MIN: a list of tasks, with shapes in percent of the upright photo."""

import re
from dataclasses import replace
from typing import Any
from urllib.parse import unquote

from densedet.boxes import Size
from densedet.errors import InputError
from densedet.formats.labels.box_file import BoxFile, Collector, Source, blaming, number, size_of
from densedet.formats.labels.readers import shapes
from densedet.formats.labels.readers.json_file import JsonFile
from densedet.formats.names import Entry, name_before_upload
from densedet.formats.parse_report import ParseReport
from densedet.storage.folders import is_photo

Object = dict[str, Any]
_EARLIER = "earlier annotations of photos that have several"


def is_label_studio(file: JsonFile) -> bool:
    task = file.first_item() if file.parts is None else {}
    is_min = bool(task) and "bbox" not in task and ("annotation_id" in task or file.mentions("original_width"))
    return is_min or isinstance(task.get("data"), dict)


def read(file: JsonFile, source: Source) -> BoxFile:
    """As predictions, a file gives its tasks' `predictions` if it has any, and otherwise their annotations.

    As labels it gives their annotations, and its predictions only if it has none at all.
    """
    try:
        return _read(file.decode(list[Object], item="task"), file, source)
    except TypeError as error:  # the keys depend on the project, so they cannot be checked beforehand
        raise InputError(
            f"{file.place} is not laid out as Label Studio's tasks are ({error}). Export it again."
        ) from None


def _read(tasks: list[Object], file: JsonFile, source: Source) -> BoxFile:
    collector = Collector(source, "Label Studio JSON")
    annotated = any(task.get("annotations") or task.get("completions") for task in tasks)
    predicted = (source.scored or not annotated) and any(
        isinstance(each, dict) for task in tasks for each in task.get("predictions") or ()
    )
    if source.scored and not predicted and (count := sum(len(task.get("predictions") or ()) for task in tasks)):
        collector.left_out["predictions that it gives only by their ids, and read its annotations instead"] = count
    last_rows = {task.get("id", place): place for place, task in enumerate(tasks)}
    for place, task in enumerate(tasks):
        if last_rows[task.get("id", place)] != place and "data" not in task:  # JSON-MIN has a row for each annotation
            collector.left_out[_EARLIER] += 1
            continue
        with blaming(origin := f"{file.place}, task {place + 1}"):
            regions = _regions(task, collector, predicted=predicted) if "data" in task else _regions_of_min(task)
            if regions is None:
                collector.left_out["tasks that nobody has annotated"] += 1
                continue
            if len({region.get("to_name") for region in regions if "original_width" in region}) > 1:
                raise ValueError("it has shapes on several photos. Export a project with one photo in a task")
            sizes = (size_of(region.get("original_width"), region.get("original_height")) for region in regions)
            name, size = _photo_name(task), next(filter(None, sizes), None)
            in_storage = "/" in name and "upload/" not in name  # there, 20260301-a.jpg is the photo's own name
            collector.photos.append(Entry(name, origin, size, alias=None if in_storage else name_before_upload(name)))
            for region in regions:
                _add(collector, region, size, origin)
    boxes = replace(collector.build(frame="upright"), relative=True)
    warning = f"{file.place} has no annotations, so its predictions are the labels. Nobody has corrected them."
    return boxes.noting(ParseReport(warnings=(warning,))) if predicted and not source.scored else boxes


def _photo_name(task: Object) -> str:
    """From a URL, which may be signed, or may name a local file in its query."""
    data, paths = task["data"] if isinstance(task.get("data"), dict) else task, []
    for value in (data.get("image"), *data.values(), task.get("file_upload")):
        if isinstance(value, str):
            local = re.search(r"[?&]d=([^&]+)", value)
            paths.append(unquote(local[1] if local else value.partition("?")[0] if "://" in value else value))
    if not (name := next(filter(is_photo, paths), paths[0] if isinstance(data.get("image"), str) else None)):
        raise ValueError("its data names no photo. Export a project of images")
    return name


def _regions(task: Object, collector: Collector, *, predicted: bool) -> list[Object] | None:
    """Those of the ground truth, or else of the latest annotation. A region's shape and label may be apart."""
    versions = task.get("predictions") if predicted else task.get("annotations", task.get("completions"))
    versions = [each for each in versions or () if isinstance(each, dict) and not each.get("was_cancelled")]
    if not versions:
        return [] if predicted else None
    if len(versions) > 1:
        collector.left_out[_EARLIER] += len(versions) - 1
    chosen = max(reversed(versions), key=lambda each: (bool(each.get("ground_truth")), str(each.get("updated_at", ""))))
    regions: dict[object, Object] = {}
    for place, result in enumerate(chosen.get("result") or ()):
        if not isinstance(result, dict):
            raise ValueError("a result is not an object. Export the project again")
        region = {"score": chosen.get("score")} | result | dict(result.get("value") or {})
        key = (result.get("id", place), *(str(region.get(name)) for name in ("x", "y", "width", "height", "points")))
        regions[key] = region | regions.get(key, {})
    return list(regions.values())


def _regions_of_min(task: Object) -> list[Object] | None:
    lists = (value for value in task.values() if isinstance(value, list))
    regions = [each for value in lists for each in value if isinstance(each, dict) and "original_width" in each]
    return regions if regions or task.get("annotation_id") or task.get("annotator") else None


def _add(collector: Collector, region: Object, size: Size | None, origin: str) -> None:
    """Shapes turn in pixels, a rectangle about its top left corner."""
    width, height = size or (1, 1)

    def pixels(across: object, down: object) -> tuple[float, float]:
        return number(across, "x") * width / 100, number(down, "y") * height / 100

    if (degrees := number(region.get("rotation") or 0, "rotation")) and not size:
        raise ValueError("a rotated shape has no original_width. Export the project again")
    if "height" in region:
        (x, y), (across, down) = pixels(region.get("x"), region.get("y")), pixels(region.get("width"), region["height"])
        box = shapes.around_rotated((x, y, x + across, y + down), degrees, (x, y))
    elif "radiusX" in region:
        box = shapes.around_ellipse(
            *pixels(region.get("x"), region.get("y")), pixels(region["radiusX"], region.get("radiusY")), degrees
        )
    elif region.get("points"):
        box = shapes.around(pixels(x, y) for x, y in region["points"])
    else:
        collector.left_out[f"{region.get('type', 'other')} results, which have no box"] += 1
        return
    named = (value for key, value in region.items() if key.endswith("labels") and value)
    labels = next(named, region.get("choices") or [None])
    if len(labels) > 1:
        collector.left_out["further labels of a box that has several"] += len(labels) - 1
    shares = [corner / side for corner, side in zip(box, (width, height) * 2, strict=True)]
    collector.add(shares, labels[0], origin, score=region.get("score"))
