"""Writing one set of boxes in every format, as other tools do.

`photos` maps a photo's file name to its size and rows of x1, y1, x2, y2, class number, score.
"""

import json

from tests.driving import write_files

CLASSES = ["tea", "cola"]


def _stem(name):
    return name.rpartition(".")[0]


def as_csv(folder, photos, scored=False):
    lines = ["image_name,x1,y1,x2,y2,class,score"] if scored else []
    for name, ((width, height), rows) in photos.items():
        for *box, label, score in rows:
            lines.append(",".join(map(str, [name, *box, CLASSES[label], *([score] if scored else [width, height])])))
        lines += [] if rows or scored else [f"{name},,,,,,{width},{height}"]
    return write_files(folder, {"boxes.csv": "\n".join(lines)}) / "boxes.csv"


def as_coco(folder, photos, scored=False, image_id=lambda number: 900 - number):
    annotations = [
        {"image_id": image_id(number), "category_id": 5 + label, "bbox": [x1, y1, x2 - x1, y2 - y1]}
        | ({"score": score} if scored else {"id": 0})
        for number, (_, rows) in enumerate(photos.values())
        for x1, y1, x2, y2, label, score in rows
    ]
    images = [
        {"id": image_id(n), "file_name": name, "width": w, "height": h}
        for n, (name, ((w, h), _)) in enumerate(photos.items())
    ]
    categories = [{"id": 5 + number, "name": name} for number, name in enumerate(CLASSES)]
    document = annotations if scored else {"images": images, "annotations": annotations, "categories": categories}
    return write_files(folder, {"boxes.json": json.dumps(document)}) / "boxes.json"


def as_yolo(folder, photos, scored=False):
    files = {"classes.txt": "\n".join(CLASSES[: 1 + max(row[4] for _, rows in photos.values() for row in rows)])}
    for name, ((w, h), rows) in photos.items():
        lines = [
            [label, (x1 + x2) / 2 / w, (y1 + y2) / 2 / h, (x2 - x1) / w, (y2 - y1) / h, *[score] * scored]
            for x1, y1, x2, y2, label, score in rows
        ]
        files |= {f"{_stem(name)}.txt": "\n".join(" ".join(map(str, line)) for line in lines)} if rows else {}
    return write_files(folder / ("found" if scored else "labels"), files)


def as_yolo_config(folder, photos):
    (as_yolo(folder, photos) / "classes.txt").unlink()
    config = (
        f"path: /on/another/machine\ntrain: elsewhere\nval: ../images\nnames:\n  0: {CLASSES[0]}\n  1: {CLASSES[1]}"
    )
    return write_files(folder, {"data.yaml": config}) / "data.yaml"


def as_voc(folder, photos):
    files = {}
    for name, ((width, height), rows) in photos.items():
        objects = "".join(
            f"<object><name>{CLASSES[label]}</name><bndbox><xmin>{x1}</xmin><ymin>{y1}</ymin><xmax>{x2}</xmax>"
            f"<ymax>{y2}</ymax></bndbox></object>"
            for x1, y1, x2, y2, label, _ in rows
        )
        size = f"<size><width>{width}</width><height>{height}</height></size>"
        files[f"{_stem(name)}.xml"] = f"<annotation><filename>stale.jpg</filename>{size}{objects}</annotation>"
    return write_files(folder / "Annotations", files)


def as_carpk(folder, photos):
    lines = {name: [f"{x1} {y1} {x2} {y2} 1" for x1, y1, x2, y2, *_ in rows] for name, (_, rows) in photos.items()}
    return write_files(folder / "Annotations", {f"{_stem(name)}.txt": "\n".join(text) for name, text in lines.items()})


LABEL_WRITERS = [as_csv, as_coco, as_yolo, as_yolo_config, as_voc, as_carpk]


def split_of(writer):
    return ["--split", "val"] if writer is as_yolo_config else []
