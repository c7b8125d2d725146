"""How fast the driver hands out, checks and publishes 10,000 shards, when the workers do nothing."""

import json
import tempfile
import time

from densedet.distributed.execute import execute
from densedet.distributed.resources import Resources
from densedet.runs.schedule import Schedule
from densedet.runs.tasks import Done
from densedet.storage.location import Location
from tests.distributed.stand_ins import StandIn, shards
from tests.made_up import start_run

SHARDS, WORKERS = 10_000, 4


def main() -> None:
    moments = []
    with tempfile.TemporaryDirectory() as folder, start_run(Location(folder), SHARDS, SHARDS) as run:
        with run.publisher(class_agnostic=False) as publisher:

            def publish(shard: int, done: Done) -> None:
                publisher(shard, done)
                moments.append(time.perf_counter())

            execute(StandIn(), Schedule(shards(SHARDS, photos=1), publish), Resources(workers=WORKERS, device="cpu"))
        published = len(run.finished())
    print(json.dumps({"published": published, "shards_per_second": round(SHARDS / (moments[-1] - moments[0]))}))


if __name__ == "__main__":
    main()
