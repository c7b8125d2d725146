"""YOLO11n at 1,024 px, as people run it today. `throughput` starts this in an environment of its own.

python benchmarks/peers.py prepare MODELS
python benchmarks/peers.py ultralytics|openvino MODELS PHOTOS CORES

A process on each core takes its share of the folder PHOTOS. It prints when each photo ended. The network has one class
and random weights, so its NMS is idle, which favours it. Ultralytics is AGPL, and the product never imports it.
"""

import functools
import json
import multiprocessing
import os
import sys
import time
from collections.abc import Iterator
from pathlib import Path

SIDE, STRIDE, CONFIDENCE = 1024, 32, 0.25


def prepare(models: Path) -> None:
    """Write the network for both runtimes. This is not timed."""
    import openvino
    import torch
    from ultralytics.nn.tasks import DetectionModel

    network = DetectionModel("yolo11n.yaml", nc=1, verbose=False).eval()
    torch.save({"model": network, "train_args": {"task": "detect"}}, models / "yolo11n.pt")
    head = network.fuse(verbose=False).model[-1]
    head.export, head.dynamic, head.format = True, True, "openvino"
    converted = openvino.convert_model(network, example_input=torch.zeros(1, 3, SIDE, SIDE), input=[1, 3, -1, -1])
    openvino.save_model(converted, models / "yolo11n.xml")


def on_ultralytics(models: Path, photos: list[str]) -> Iterator[object]:
    import torch
    from ultralytics import YOLO

    model = YOLO(models / "yolo11n.pt")
    for photo in photos:
        yield model.predict(photo, imgsz=SIDE, conf=CONFIDENCE, device="cpu", verbose=False)
        torch.set_num_threads(1)  # its first call sets a count of its own


def on_openvino(models: Path, photos: list[str]) -> Iterator[object]:
    """Compiled for each shape, with the conversion of pixels inside the graph, in bf16 where the CPU has it."""
    import cv2
    import openvino
    from openvino.preprocess import ColorFormat, PrePostProcessor

    cv2.setNumThreads(1)
    core = openvino.Core()

    @functools.cache
    def network(height: int, width: int) -> openvino.CompiledModel:
        model = core.read_model(models / "yolo11n.xml")
        model.reshape([1, 3, height, width])
        steps = PrePostProcessor(model)
        pixels = steps.input()
        pixels.tensor().set_element_type(openvino.Type.u8).set_layout(openvino.Layout("NHWC"))
        pixels.tensor().set_color_format(ColorFormat.BGR)
        pixels.model().set_layout(openvino.Layout("NCHW"))
        pixels.preprocess().convert_element_type(openvino.Type.f32).convert_color(ColorFormat.RGB).scale(255)
        return core.compile_model(steps.build(), "CPU", {"INFERENCE_NUM_THREADS": 1, "ENABLE_CPU_PINNING": False})

    for photo in photos:
        picture = cv2.imread(photo)
        factor = SIDE / max(picture.shape[:2])
        picture = cv2.resize(picture, None, fx=factor, fy=factor)
        down, across = (-side % STRIDE for side in picture.shape[:2])
        picture = cv2.copyMakeBorder(picture, 0, down, 0, across, cv2.BORDER_CONSTANT, value=(114,) * 3)
        rows = network(*picture.shape[:2])(picture[None])[0][0].T
        rows = rows[rows[:, 4] > CONFIDENCE]
        rows[:, :2] -= rows[:, 2:4] / 2
        yield cv2.dnn.NMSBoxes(rows[:, :4], rows[:, 4], CONFIDENCE, 0.7)


PEERS = {"ultralytics": on_ultralytics, "openvino": on_openvino}


def ends(name: str, models: Path, photos: list[str]) -> list[float]:
    return [time.time() for _ in PEERS[name](models, photos)]


def main(name: str, models: str, folder: str = "", cores: str = "1") -> None:
    if name == "prepare":
        prepare(Path(models))
        print("{}")
        return
    photos, count = sorted(map(str, Path(folder).iterdir())), int(cores)
    with multiprocessing.Pool(count) as pool:
        shares = pool.starmap(ends, [(name, Path(models), photos[first::count]) for first in range(count)])
    print(json.dumps({"ap": None, "ended": [end for share in shares for end in share]}))


if __name__ == "__main__":
    # Ultralytics looks up outside hosts, sends events and installs packages, unless told not to before its import.
    os.environ.update(YOLO_OFFLINE="True", YOLO_AUTOINSTALL="False", YOLO_CONFIG_DIR=sys.argv[2], OMP_NUM_THREADS="1")
    sys.modules["openvino_telemetry"] = None  # OpenVINO then uses its own stub, even if the package is installed
    main(*sys.argv[1:])
