"""Other ways to run densedet's own network, for `throughput`. Each prints its AP and when each photo ended.

python -m benchmarks.contenders NAME SET MODEL DEVICE CORES
"""

import io
import json
import multiprocessing
import sys
import time
from collections.abc import Iterable
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from dataclasses import replace
from typing import Any
from unittest import mock

import numpy as np
import torch
from PIL import Image, ImageOps, JpegImagePlugin
from torch.utils.data import DataLoader
from torchvision.ops import batched_nms

from benchmarks.coco import coco_labels, coco_results
from benchmarks.scorers import MAX_DETECTIONS, average_precision
from densedet import score_arrays
from densedet.boxes import Detections, Size, Targets, rescaled
from densedet.inference.loading import open_model
from densedet.inference.scaling import Scaling
from densedet.media.pixels import Pixels
from densedet.merge import Em, Nms
from densedet.nets.decoding import decode_candidates
from densedet.pipeline.ray import cluster
from densedet.storage.location import Location
from densedet.storage.sets import PhotoSet
from densedet.storage.shards import Sample

Report = dict[str, Any]


class Decoding:
    """A torch dataset. It takes only the first pass, so it does less work than densedet."""

    def __init__(self, files: list[bytes], scaling: Scaling) -> None:
        self.files, self.scaling = files, scaling

    def __len__(self) -> int:
        return len(self.files)

    def __getitem__(self, place: int) -> tuple[torch.Tensor, list[int], list[int]]:
        photo = Image.open(io.BytesIO(self.files[place]))
        ImageOps.exif_transpose(photo, in_place=True)
        view = self.scaling.first(Size(*photo.size))
        picture = (photo if photo.mode == "RGB" else photo.convert("RGB")).resize(view, Image.Resampling.BILINEAR)
        padded = np.array(picture.crop((0, 0, *(-(-side // 32) * 32 for side in view))))
        return torch.from_numpy(padded).permute(2, 0, 1).contiguous(), [*view], [*photo.size]


class Eager:
    """The network as it is trained, in single precision and PyTorch's default layout, then torchvision's NMS."""

    def __init__(self, model: str, device: str) -> None:
        opened = open_model(model)
        self.scaling, self.device, self.nms = opened.card.scaling, device, Nms()
        self.detector = opened.detector().eval().to(device, memory_format=torch.contiguous_format)
        self.detector.pyramid.backbone.maxpool = torch.nn.MaxPool2d(3, 2, 1)

    @torch.inference_mode()
    def detect(self, pixels: torch.Tensor, view: list[int], photo: list[int]) -> np.ndarray:
        """Rows of corners and a score."""
        mean, deviation = self.detector.mean[:, None, None], self.detector.deviation[:, None, None]
        batch = (pixels[None].to(self.device, non_blocking=True) - mean) / deviation
        outputs = self.detector.head(self.detector.pyramid(batch))
        predictions = {name: each[0].cpu().numpy() for name, each in self.detector.head.predictions(outputs).items()}
        candidates = decode_candidates(self.detector.architecture, predictions, Size(*view), self.nms.min_objectness)
        boxes, scores, labels = (
            torch.as_tensor(column, device=self.device)
            for column in (candidates.boxes, self.nms.scores(candidates), candidates.labels)
        )
        kept = batched_nms(boxes.float(), scores.float(), labels, self.nms.iou)[:MAX_DETECTIONS]
        corners = rescaled(boxes[kept].cpu().numpy(), Size(*view), Size(*photo)).clip(0, photo * 2)
        return np.column_stack([corners, scores[kept].cpu().numpy()])

    def __call__(self, batch: dict[str, np.ndarray]) -> dict[str, list[Any]]:
        """As a Ray Data actor."""
        detections = [self.detect(*photo).tobytes() for photo in Decoding(list(batch["image"]), self.scaling)]
        return {"id": list(batch["id"]), "detections": detections, "ended": [time.time()] * len(detections)}


def plain(photos: PhotoSet, model: str, device: str, cores: int) -> Report:
    torch.set_num_threads(cores)
    samples, eager, detections, ended = list(photos), Eager(model, device), [], []
    files = Decoding([sample.data for sample in samples], eager.scaling)
    for photo in DataLoader(files, batch_size=None, num_workers=max(cores - 1, 1), pin_memory=device == "cuda"):
        detections.append(eager.detect(*photo))
        ended.append(time.time())
    return {"ap": _coco_ap(detections, [sample.photo.targets for sample in samples]), "ended": ended}


def ray_data(photos: PhotoSet, model: str, device: str, cores: int) -> Report:
    """An actor for each core, with a spare CPU declared so that reading never waits for one."""
    with cluster.embedded(cores + 1, int(device == "cuda")):
        import ray.data

        shards = ray.data.read_parquet(
            [(photos.folder / s.name).uri for s in photos.manifest.shards], columns=["id", "image"]
        )
        batch = min(photos.manifest.shards[0].photos, 4)
        # Ray Data would read a small set as one block, and give it all to one actor.
        rows = (
            shards.repartition(target_num_rows_per_block=batch)
            .map_batches(
                Eager,
                fn_constructor_args=(model, device),
                batch_size=batch,
                compute=ray.data.ActorPoolStrategy(size=cores),
                num_cpus=1,
                num_gpus=(device == "cuda") / cores,
            )
            .take_all()
        )
    detections = {row["id"]: np.frombuffer(row["detections"]).reshape(-1, 5) for row in rows}
    truth = {sample.photo.id: sample.photo.targets for sample in photos}
    return {
        "ap": _coco_ap([detections[name] for name in truth], truth.values()),
        "ended": [row["ended"] for row in rows],
    }


def floor(photos: PhotoSet, model: str, device: str, cores: int) -> Report:
    """densedet's decoding and network alone, on bytes in memory: no reading, merging, matching, Ray or results."""
    files = [sample.data for sample in photos]
    if device == "cuda":
        _load(model, device, "auto")
        with ThreadPoolExecutor(_predictor.concurrency(cores)) as threads:
            return {"ap": None, "ended": list(threads.map(_propose, files))}
    with _processes(model, "auto", cores) as pool:
        return {"ap": None, "ended": list(pool.map(_propose, files))}


def reference(photos: PhotoSet, model: str, device: str, cores: int) -> Report:
    """The AP that speed must not cost: densedet on a CPU, with full decoding and the network in fp32."""
    samples = list(photos)
    with _processes(model, "reference", cores) as pool:
        detections, ended = zip(*pool.map(_detect, samples), strict=True)
    truth = [replace(s.photo.targets, labels=0 * s.photo.targets.labels) for s in samples]
    return {"ap": score_arrays(detections, truth, max_detections=MAX_DETECTIONS).ap, "ended": ended}


def _processes(model: str, precision: str, cores: int) -> ProcessPoolExecutor:
    return ProcessPoolExecutor(cores, multiprocessing.get_context("spawn"), _load, (model, "cpu", precision))


def _load(model: str, device: str, precision: str) -> None:
    global _predictor
    if precision == "reference":
        mock.patch.object(JpegImagePlugin.JpegImageFile, "draft", return_value=None).start()
    opened = open_model(model)
    _predictor = opened.predictor(opened.runtime(device, "auto" if precision == "auto" else "fp32"), threads=1)


def _propose(data: bytes) -> float:
    _predictor.propose(Pixels(data), Em().min_objectness)
    return time.time()


def _detect(sample: Sample) -> tuple[Detections, float]:
    detections = _predictor.detect(sample.data, Em())
    return Detections.of(detections.boxes, detections.scores), time.time()


def _coco_ap(detections: list[np.ndarray], truth: Iterable[Targets]) -> float:
    results = coco_results([Detections.of(rows[:, :4], rows[:, 4]) for rows in detections])
    return average_precision("faster-coco-eval", coco_labels(list(truth)), results)


CONTENDERS = {contender.__name__: contender for contender in (plain, ray_data, floor, reference)}

if __name__ == "__main__":
    from benchmarks import contenders  # so that other processes can import what they are sent

    name, folder, model, device, cores = sys.argv[1:]
    print(json.dumps(contenders.CONTENDERS[name](PhotoSet.open(Location.of(folder)), model, device, int(cores))))
