"""Workers without a network, which misbehave on demand. Actors import this module by name."""

import os
import time
from dataclasses import dataclass, field
from pathlib import Path

from densedet.boxes import Detections, Size
from densedet.runs.results import PhotoResult, to_table
from densedet.runs.tasks import Done
from densedet.storage.photos import Photo
from densedet.storage.sets import Shard, hash_names, shard_name


def shards(count, photos=3):
    def shard(index):
        ids = hash_names([f"{index}/{row}" for row in range(photos)])
        return Shard(name=shard_name(index), photos=photos, boxes=0, sha256="", ids_sha256=ids, unreadable={})

    return {index: shard(index) for index in range(count)}


@dataclass
class StandIn:
    faults: dict = field(default_factory=dict)
    """By photo id: `crash`, `hang` or `raise`."""
    meeting: tuple[Path, int] | None = None
    """No worker starts until this many have left a note of their GPU in this folder."""
    broken: bool = False

    def __call__(self, device, threads):
        if self.broken:
            raise RuntimeError("no driver")
        if self.meeting:
            folder, expected = self.meeting
            (folder / str(os.getpid())).write_text(f"{device}:{os.environ['CUDA_VISIBLE_DEVICES']}")
            while len(list(folder.iterdir())) < expected:
                time.sleep(0.05)
        return self

    def run(self, task):
        ids = [f"{task.index}/{row}" for row in task.rows]
        for fault in (self.faults.get(photo) for photo in ids if not task.given_up):
            if fault == "crash":
                os._exit(1)
            if fault == "hang":
                time.sleep(3600)
            if fault == "raise":
                raise ZeroDivisionError("bad luck")
        photos = [Photo(photo, Size(1, 1), error=task.given_up) for photo in ids]
        return Done(to_table([PhotoResult(photo, Detections.of(), None) for photo in photos]), {"nothing": 0.0})
