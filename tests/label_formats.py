"""Writing one set of boxes in every format, as other tools do.

`photos` maps a photo's file name to its size and rows of x1, y1, x2, y2, class number, score.
`classes` maps COCO's ids to names, in the order of the class numbers.
"""

import csv
import io
import json
from xml.sax.saxutils import escape, quoteattr

from tests.driving import write_files

CLASSES = {5: "tea", 6: "cola"}


def _stem(name):
    return name.rpartition(".")[0]


def as_csv(folder, photos, scored=False, classes=CLASSES):
    names, text = list(classes.values()), io.StringIO()
    lines = [["image_name", "x1", "y1", "x2", "y2", "class", "score"]] if scored else []
    for name, ((width, height), rows) in photos.items():
        lines += [[name, *box, names[label], *([score] if scored else [width, height])] for *box, label, score in rows]
        lines += [] if rows or scored else [[name, *[""] * 5, width, height]]
    csv.writer(text, lineterminator="\n").writerows(lines)
    return write_files(folder, {"boxes.csv": text.getvalue()}) / "boxes.csv"


def coco_document(photos, scored=False, classes=CLASSES, image_id=lambda number: 900 - number):
    annotations = [
        {"image_id": image_id(number), "category_id": list(classes)[label], "bbox": [x1, y1, x2 - x1, y2 - y1]}
        | ({"score": score} if scored else {"id": 0})
        for number, (_, rows) in enumerate(photos.values())
        for x1, y1, x2, y2, label, score in rows
    ]
    images = [
        {"id": image_id(n), "file_name": name, "width": w, "height": h}
        for n, (name, ((w, h), _)) in enumerate(photos.items())
    ]
    categories = [{"id": number, "name": name} for number, name in classes.items()]
    return {"images": images, "annotations": annotations, "categories": categories}


def as_json(folder, document, name="boxes.json"):
    return write_files(folder, {name: json.dumps(document)}) / name


def as_coco(folder, photos, scored=False, image_id=lambda number: 900 - number, classes=CLASSES):
    """Predictions are a bare list of results."""
    document = coco_document(photos, scored, classes, image_id)
    return as_json(folder, document["annotations"] if scored else document)


def as_whole_coco(folder, photos, scored=False, classes=CLASSES):
    """With other ids than `as_coco` gives, so that only names can pair the two."""
    return as_json(
        folder, coco_document(photos, scored, dict(zip(range(99, 0, -1), classes.values(), strict=False)), int)
    )


def as_ultralytics(folder, photos, scored=True, classes=CLASSES, file_names=True):
    results = [
        {"image_id": int(_stem(name)) if _stem(name).isdecimal() else _stem(name)}
        | ({"file_name": name} if file_names else {})
        | {"category_id": label + 1, "bbox": [x1, y1, x2 - x1, y2 - y1], "score": score}
        for name, (_, rows) in photos.items()
        for x1, y1, x2, y2, label, score in rows
    ]
    return as_json(folder, results, "predictions.json")


def as_yolo(folder, photos, scored=False, classes=CLASSES):
    """Without `classes`, the numbers have no names."""
    files = {"classes.txt": "\n".join(classes.values())} if classes else {}
    for name, ((w, h), rows) in photos.items():
        lines = [
            [label, (x1 + x2) / 2 / w, (y1 + y2) / 2 / h, (x2 - x1) / w, (y2 - y1) / h, *[score] * scored]
            for x1, y1, x2, y2, label, score in rows
        ]
        files |= {f"{_stem(name)}.txt": "\n".join(" ".join(map(str, line)) for line in lines)} if rows else {}
    (folder / ("found" if scored else "labels")).mkdir(parents=True, exist_ok=True)
    return write_files(folder / ("found" if scored else "labels"), files)


def as_yolo_config(folder, photos, classes=CLASSES):
    as_yolo(folder, photos, classes=None)
    names = "".join(f"\n  {number}: {json.dumps(name)}" for number, name in enumerate(classes.values()))
    config = f"path: /on/another/machine\ntrain: elsewhere\nval: ../images\nnames:{names}"
    return write_files(folder, {"data.yaml": config}) / "data.yaml"


def as_voc(folder, photos, scored=False, classes=CLASSES):
    names, files = list(classes.values()), {}
    for name, ((width, height), rows) in photos.items():
        objects = "".join(
            f"<object><name>{escape(names[label])}</name>{f'<score>{score}</score>' * scored}<bndbox><xmin>{x1}</xmin>"
            f"<ymin>{y1}</ymin><xmax>{x2}</xmax><ymax>{y2}</ymax></bndbox></object>"
            for x1, y1, x2, y2, label, score in rows
        )
        size = f"<size><width>{width}</width><height>{height}</height></size>"
        files[f"{_stem(name)}.xml"] = f"<annotation><filename>stale.jpg</filename>{size}{objects}</annotation>"
    return write_files(folder / "Annotations", files)


def as_cvat(folder, photos, scored=False, classes=CLASSES):
    names = list(classes.values())
    parts = ["<annotations><version>1.1</version><meta><job><labels>"]
    parts += [*(f"<label><name>{escape(name)}</name></label>" for name in names), "</labels></job></meta>"]
    for number, (name, ((width, height), rows)) in enumerate(photos.items()):
        parts.append(f'<image id="{number}" name={quoteattr(name)} width="{width}" height="{height}">')
        for x1, y1, x2, y2, label, score in rows:
            parts.append(f'<box label={quoteattr(names[label])} xtl="{x1}" ytl="{y1}" xbr="{x2}" ybr="{y2}">')
            parts.append(f'<attribute name="score">{score}</attribute>' * scored + "</box>")
        parts.append("</image>")
    return write_files(folder, {"annotations.xml": "\n".join([*parts, "</annotations>"])}) / "annotations.xml"


def as_label_studio(folder, photos, scored=False, classes=CLASSES):
    names, tasks = list(classes.values()), []
    for number, (name, ((w, h), rows)) in enumerate(photos.items()):
        results = [
            {"id": f"r{place}", "type": "rectanglelabels", "original_width": w, "original_height": h}
            | ({"score": score} if scored else {})
            | {
                "value": {"x": 100 * x1 / w, "y": 100 * y1 / h, "width": 100 * (x2 - x1) / w}
                | {"height": 100 * (y2 - y1) / h, "rotation": 0, "rectanglelabels": [names[label]]}
            }
            for place, (x1, y1, x2, y2, label, score) in enumerate(rows)
        ]
        data = {"image": f"/data/upload/3/{0xA1B2C3D4 + number + 99 * scored:x}-{name}"}
        tasks.append({"id": number, "predictions" if scored else "annotations": [{"result": results}], "data": data})
    return as_json(folder, tasks, "project-3.json")


def as_labelme(folder, photos, scored=False, classes=CLASSES):
    names, files = list(classes.values()), {}
    for name, ((width, height), rows) in photos.items():
        shapes = [
            {"label": names[label], "shape_type": "rectangle", "points": [[x2, y1], [x1, y2]], "group_id": None}
            | ({"score": score} if scored else {})
            for x1, y1, x2, y2, label, score in rows
        ]
        photo = {"shapes": shapes, "imagePath": f"..\\images\\{name}", "imageWidth": width, "imageHeight": height}
        files[f"{_stem(name)}.json"] = json.dumps(photo)
    return write_files(folder / "shapes", files)


def as_carpk(folder, photos):
    lines = {name: [f"{x1} {y1} {x2} {y2} 1" for x1, y1, x2, y2, *_ in rows] for name, (_, rows) in photos.items()}
    return write_files(folder / "Annotations", {f"{_stem(name)}.txt": "\n".join(text) for name, text in lines.items()})


LABEL_WRITERS = [as_csv, as_coco, as_yolo, as_yolo_config, as_voc, as_cvat, as_label_studio, as_labelme, as_carpk]


def split_of(writer):
    return ["--split", "val"] if writer is as_yolo_config else []
