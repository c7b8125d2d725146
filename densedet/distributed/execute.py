"""Working through a schedule: in this process, on an embedded Ray, or on a cluster."""

import contextlib
import sys

from densedet.distributed import cluster
from densedet.errors import IncompleteError
from densedet.inference.devices import gpu_count, pick_device
from densedet.options.runs import Resources
from densedet.runs.schedule import Schedule
from densedet.runs.tasks import WorkerFactory


def execute(factory: WorkerFactory, schedule: Schedule, resources: Resources) -> None:
    if schedule.is_over:
        return
    if resources.workers == 0:
        _in_this_process(factory, schedule, resources)
        return
    with contextlib.redirect_stdout(sys.stderr), _ray(resources):  # Ray prints its news of dead workers to stdout
        from densedet.distributed.pool import Pool

        Pool(factory, schedule, resources).run()


def _in_this_process(factory: WorkerFactory, schedule: Schedule, resources: Resources) -> None:
    worker = factory(pick_device(resources.device), resources.threads_per_worker)
    while task := schedule.take():
        try:
            schedule.succeeded(task, worker.run(task))
        except IncompleteError as error:
            schedule.abandon(task, str(error))


def _ray(resources: Resources) -> contextlib.AbstractContextManager[None]:
    if cluster.is_connected():  # the calling program's own Ray
        return contextlib.nullcontext()
    if resources.address:
        return cluster.joined(resources.address)
    gpus = gpu_count() if pick_device(resources.device) == "cuda" else 0
    threads = resources.threads_per_worker or (None if gpus else 1)
    return cluster.embedded(resources.workers and threads and resources.workers * threads, gpus)
