"""Where a keypoint head loses its AP: in its heatmaps, or in grouping their peaks.

python -m benchmarks.grouping MODEL SET

Each grouping runs on the model's maps and on the true ones, at the first pass's scale, under NMS. True grouping gives
each label the model's nearest peaks, and so makes no false box.
"""

import json
import sys
from collections import defaultdict

import numpy as np
import torch

from densedet import Detections, Targets, score_arrays
from densedet.boxes import Size, rescaled
from densedet.inference.file import Model
from densedet.inference.runtimes.torch_network import for_inference
from densedet.media.images import decode
from densedet.merge import Nms
from densedet.nets.decoding.peaks import find_peaks
from densedet.nets.heads import Truth
from densedet.nets.heads.keypoints import KeypointHead, Maps
from densedet.storage.location import Location
from densedet.storage.sets import PhotoSet
from tests.nets.ideal import candidates_of, keypoint_maps

CPU = torch.device("cpu")


def truly_grouped(head: KeypointHead, maps: Maps, truth: Truth) -> Detections:
    heat, extras = maps.heat[0].sigmoid().amax(-1).double().numpy(), maps.extras[0].double().numpy()
    points, scores = [], []
    for kind, wanted in enumerate(head.keypoints(truth).numpy()[:4] / head.stride):
        peaks = find_peaks(heat[kind], extras[kind], 0.1)
        nearest = np.linalg.norm(wanted[:, None] - peaks.points, axis=2).argmin(axis=1)
        points.append(peaks.points[nearest] * head.stride)
        scores.append(peaks.scores[nearest])
    boxes = np.hstack([np.min(points, axis=0), np.max(points, axis=0)])
    return Detections.of(boxes, np.mean(scores, axis=0))


@torch.inference_mode()
def main(model: Model, photos: PhotoSet) -> None:
    detector = for_inference(model.detector())
    ways = {way: model.decoding_with({"grouping": way}).card.architecture for way in ("published", "dense")}
    found, labels = defaultdict(list), []
    for sample in photos:
        view = model.card.scaling.first(sample.photo.size)
        frame = Size(*(-(-side // 32) * 32 for side in view))
        labels.append(Targets.of(rescaled(sample.photo.targets.boxes, sample.photo.size, view)))
        truth = Truth.of(labels[-1], CPU)
        own = detector(torch.from_numpy(np.array(decode(sample.data, view).crop((0, 0, *frame))))[None]).objects
        for source, maps in (("its own maps", own), ("true maps", keypoint_maps(detector.head, own, truth))):
            for way, architecture in ways.items():
                found[f"{source}, {way} grouping"].append(Nms()(candidates_of(architecture, maps, frame, 0.01)))
        found["its own maps, true grouping"].append(truly_grouped(detector.head, own[-1], truth))
    scores = {name: score_arrays(each, labels, max_detections=300) for name, each in found.items()}
    print(json.dumps({name: {"ap": round(m.ap, 3), "ap50": round(m.ap50, 3)} for name, m in scores.items()}, indent=1))


if __name__ == "__main__":
    main(Model.load(Location.of(sys.argv[1])), PhotoSet.open(Location.of(sys.argv[2]), labelled=True))
