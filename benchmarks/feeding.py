"""How well the cores feed a GPU: `eval` and `audit` through Ray, with a GPU that is only declared.

python -m benchmarks.feeding PHOTOS [--photos N] [--rounds N]

The network is a stand-in that waits 1 ms without the GIL, and answers what the bundled one did for that picture. Of
PHOTOS, those of at least 7.9 megapixels that need one pass are repeated as distinct files.
"""

import argparse
import itertools
import json
import os
import shutil
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from multiprocessing import get_context
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import psutil

from densedet.inference.file import Model
from densedet.inference.predictor import Predictor
from densedet.inference.runtimes.devices import Device, Precision, Runtime, torch_runtime
from densedet.inference.runtimes.memory import keep_freed_memory
from densedet.inference.runtimes.onnx_network import OnnxNetwork
from densedet.inference.scaling import Scaling
from densedet.inference.tiles import SIDE_STEP
from densedet.jobs import registry
from densedet.media.images import decode, read_header
from densedet.media.pixels import Pixels
from densedet.pipeline.driver import Driver
from densedet.pipeline.frame_tasks import FrameTask
from densedet.pipeline.ray import cluster
from densedet.threads import cores

DISTINCT, LEAST_PIXELS, LEAST_TASK = 24, 7.9e6, 12


@dataclass
class Replay:
    """A `Network`. What it has not seen goes to `real`."""

    answers: dict[bytes, Any] = field(default_factory=dict)
    real: OnnxNetwork | None = None
    waiting, side_step = 2, SIDE_STEP

    def __call__(self, pixels: np.ndarray) -> Any:
        if (key := pixels[::97, ::97].tobytes()) not in self.answers:
            self.answers[key] = self.real(pixels)
        time.sleep(0.001)
        return self.answers[key]


@dataclass(frozen=True)
class StandIn(Model):
    network: Replay | None = None

    def runtime(self, device: Device, precision: Precision = "auto") -> Runtime:
        return torch_runtime("cuda")

    def predictor(self, runtime: Runtime | None = None, threads: int | None = None) -> Predictor:
        return Predictor(self.network, self.card.architecture, self.card.scaling)


def recorded(folder: Path, scratch: Path) -> tuple[StandIn, list[bytes]]:
    bundled = Model.load()
    network = Replay(real=OnnxNetwork(bundled.int8_graph()))
    model, photos = StandIn(bundled.card, bundled.weights, network=network), []
    for data in map(Path.read_bytes, sorted(folder.glob("*.jpg"))):
        if len(photos) < DISTINCT and np.prod(read_header(data).stored) >= LEAST_PIXELS:
            before = len(network.answers)
            model.predictor().propose(Pixels(data), 0.1)
            photos += [data] * (len(network.answers) == before + 1)
    with mock.patch("densedet.jobs.audit.open_model", return_value=model):  # it may ask for turned pictures too
        _perform("audit", written(scratch / "recording", photos, len(photos)), device="cpu", workers=0)
    network.real = None
    return model, photos


def written(folder: Path, photos: list[bytes], count: int) -> Path:
    """Each in a store of its own, so that none is linked to its twin, and each of another size."""
    for number, data in zip(range(count), itertools.cycle(photos)):
        (folder / str(number)).mkdir(parents=True)
        (folder / str(number) / "a.jpg").write_bytes(data + bytes(number))
    return folder


def _perform(name: str, photos: Path, **options: Any) -> None:
    options |= {"pattern": "{store}/*"} if name == "audit" else {}
    registry.perform(name, registry.prepare(name, {"images": photos, "out": f"{photos}-{name}", **options}))


def _decode(file: Path) -> None:
    data = file.read_bytes()
    decode(data, Scaling().first(read_header(data).upright))


def _clock() -> np.ndarray:
    """Wall seconds, and CPU seconds of this process and all below it."""
    seconds = 0.0
    for process in (me := psutil.Process(), *me.children(recursive=True)):
        with suppress(psutil.Error):
            seconds += sum(process.cpu_times()[:4])
    return np.array([time.monotonic(), seconds])


def decoding(folder: Path) -> np.ndarray:
    files = sorted(folder.rglob("*.jpg"), key=lambda file: int(file.parent.name))[: 8 * DISTINCT * cores()]
    with ProcessPoolExecutor(cores(), get_context("spawn"), keep_freed_memory) as pool:
        list(pool.map(_decode, files[: 8 * cores()]))
        start = _clock()
        list(pool.map(_decode, files, chunksize=4))
        return (_clock() - start) / len(files)


def stages(name: str, model: StandIn, folder: Path) -> np.ndarray:
    """The seconds for each photo in the per-photo stages, as `_clock` gives them, without the start and the tail."""
    photos, clocks, accept = [], [], Driver._accept

    def timed(driver: Driver, task: FrameTask, *others: Any) -> None:
        accept(driver, task, *others)
        photos.append(len(task.entries))
        clocks.append(_clock() if len(task.entries) >= LEAST_TASK else None)

    module = "densedet.jobs." + ("audit" if name == "audit" else "evaluate")
    with mock.patch(f"{module}.open_model", return_value=model), mock.patch.object(Driver, "_accept", timed):
        _perform(name, folder)
    shutil.rmtree(f"{folder}-{name}")
    # A photo counts as half done while another worker holds it, which is the mean.
    under_way = [sum(photos[at + 1 : at + cores()]) / 2 for at in range(len(photos))]
    points = [
        (done, clock) for done, clock in zip(np.cumsum(photos) + under_way, clocks, strict=True) if clock is not None
    ]
    return np.polyfit(*map(np.array, zip(*points[cores() :], strict=True)), 1)[0]


@contextmanager
def declared_gpu() -> Iterator[None]:
    path = os.pathsep.join(filter(None, [str(Path(__file__).parents[1]), os.environ.get("PYTHONPATH")]))
    with mock.patch.dict(os.environ, PYTHONPATH=path), cluster.embedded(cores(), gpus=1):
        yield


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--photos", type=int, default=500 * cores())
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        model, photos = recorded(options.folder, root := Path(scratch))
        folder, figures = written(root / "photos", photos, options.photos), {}
        for name in ("eval", "audit"):
            alone, whole = [decoding(folder)], []
            for _ in range(options.rounds):
                with declared_gpu():
                    whole.append(stages(name, model, folder))
                alone.append(decoding(folder))
            (wall, cpu), (decoding_wall, decoding_cpu) = np.median(whole, axis=0), np.median(alone, axis=0)
            figures[name] = {
                "photos_per_second": round(1 / wall, 1),
                "only_decoding_per_second": round(1 / decoding_wall, 1),
                "share_of_decoding": round(decoding_wall / wall, 3),
                "cpu_ms_beyond_decoding": round(1000 * (cpu - decoding_cpu), 1),
                "cores_busy": round(cpu / wall, 2),
            }
    print(json.dumps(figures))


if __name__ == "__main__":
    main()
