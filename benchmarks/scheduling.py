"""How fast the driver hands out 10,000 tasks and takes their answers, when the workers do nothing."""

import json
import time

from densedet.options.runs import Resources
from densedet.pipeline.workers import Workers

TASKS, WORKERS = 10_000, 4


def main() -> None:
    with Workers(Resources(workers=WORKERS, device="cpu")) as workers:
        moments = [time.perf_counter() for _ in workers.map(abs, range(TASKS), TASKS)]
    print(json.dumps({"answered": len(moments), "tasks_per_second": round(TASKS / (moments[-1] - moments[0]))}))


if __name__ == "__main__":
    main()
