"""Running the everyday jobs once on a drawn scene, so that their loops are compiled and kept. Installing does it."""

import tempfile
from pathlib import Path

from densedet.jobs import registry
from densedet.jobs.demo import write_scenes
from densedet.media.images import decode, encode_jpeg
from densedet.storage.location import Location


def warm_up(folder: Path, *, audits: bool = True) -> None:
    images, labels, visit, boxes = (folder / name for name in ("images", "labels.csv", "visit", "boxes.csv"))
    write_scenes(Location.of(images), Location.of(labels), 1)
    scene = decode(next(images.iterdir()).read_bytes())
    for left in (0, scene.width // 4):  # two photos that overlap, to be linked
        part = scene.crop((left, 0, left + scene.width * 3 // 4, scene.height))
        Location.of(visit / "store" / f"{left}.jpg").publish(encode_jpeg(part, 92))

    here = {"device": "cpu", "workers": 0}
    jobs: dict[str, dict[str, object]] = {
        "eval": {"set": images, "labels": labels, "out": folder / "eval", **here},
        "audit": {"images": visit, "pattern": "{store}/*", "out": folder / "audit", **here},
        "predict": {"images": images, "format": "csv", "out": boxes, **here},
        "score": {"labels": labels, "predictions": boxes, "out": folder / "score"},
    }
    for name, options in jobs.items():
        if audits or name != "audit":
            registry.perform(name, registry.prepare(name, options))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        warm_up(Path(scratch))
