"""Whether this machine, or each node of a cluster, is fit to run, and how fast."""

import sys
from contextlib import redirect_stdout
from functools import partial
from importlib.util import find_spec

from densedet.errors import DensedetError, InputError, some_of
from densedet.jobs.doctor.checks import Check, attempt
from densedet.jobs.doctor.machine import Machine, examine
from densedet.options.base import Outcome
from densedet.options.doctor import DoctorJob
from densedet.pipeline.ray import cluster
from densedet.pipeline.ray.nodes import NodeReport, inspect_nodes
from densedet.progress import say
from densedet.storage.access import check_writing
from densedet.storage.location import Location

NODE_TIMEOUT_S = 240
_WITHOUT_RAY = "Without Ray, run with --workers 0."


class Diagnosis(Outcome):
    ok: bool
    checks: list[Check]
    """Of this machine. With `--address`, those of each node follow, and their names start with its address."""
    photos_per_second: float | None
    """As in `Machine`. On a cluster, the sum over its nodes."""
    nodes: list[NodeReport]

    def failure(self) -> DensedetError | None:
        failed = [check for check in self.checks if not check.ok]
        names = some_of([check.name for check in failed])
        return InputError(f"Failed: {names}. {failed[0].detail}") if failed else None


def doctor(job: DoctorJob) -> Diagnosis:
    say("Checking, which takes about a minute.")
    checks = [attempt("writing", partial(_write, job.out), "Check the path and your access to it.")] if job.out else []
    nodes: list[NodeReport] = []
    with redirect_stdout(sys.stderr):
        if job.address:
            on_nodes = job.model_copy(update={"images": job.images and job.images.absolute()})
            with cluster.joined(job.address):
                nodes = inspect_nodes(partial(examine, on_nodes), NODE_TIMEOUT_S + job.seconds)
            machines = [node.found for node in nodes if node.found]
            checks += [check for node in nodes for check in _of_node(node, job)]
            if job.device == "cuda":
                checks.append(attempt("gpus", partial(_count_gpus, nodes), ""))
        else:
            machines = [examine(job)]
            checks = machines[0].checks + checks
            if not job.no_ray:
                checks.append(attempt("ray", partial(_start_ray, machines[0].gpus), _WITHOUT_RAY))
    rates = [machine.photos_per_second for machine in machines if machine.photos_per_second]
    return Diagnosis(
        ok=all(check.ok for check in checks), checks=checks, photos_per_second=sum(rates) or None, nodes=nodes
    )


def _write(out: Location) -> str:
    check_writing(out)
    return f"Wrote, read and removed a file at {out}."


def _start_ray(gpus: int) -> str:
    if not find_spec("ray"):
        return "Not installed, so work is done by the threads of one process (--workers 0)."
    with cluster.embedded(1, gpus):
        [node] = inspect_nodes(timeout_s=NODE_TIMEOUT_S)
    if node.error:
        raise InputError(f"Ray starts, but cannot run a task: {node.error}. {_WITHOUT_RAY}")
    return f"Ray {node.versions['ray']} starts and runs a task."


def _of_node(node: NodeReport, job: DoctorJob) -> list[Check]:
    machine: Machine | None = node.found
    checks = [attempt("node", partial(_fit, node, job), ""), *(machine.checks if machine else ())]
    return [check.model_copy(update={"name": f"{node.address} {check.name}"}) for check in checks]


def _fit(node: NodeReport, job: DoctorJob) -> str:
    if node.error:
        raise InputError(
            f"{node.hostname} could not be checked: {node.error}. Install the same densedet there as here, and see "
            "Ray's logs on it."
        )
    if node.differences:
        raise InputError(f"{node.hostname} has {'; '.join(node.differences)}. Give every node the same image.")
    if job.device != "cpu" and node.gpus > node.found.gpus:
        raise InputError(
            f"Ray counts {node.gpus:g} GPUs on {node.hostname}, where {node.found.gpus} can be used. Mend its driver, "
            "give its container the GPUs, or correct --num-gpus in its `ray start`."
        )
    return f"Ray gives {node.hostname} {node.cpus:g} CPUs, {node.gpus:g} GPUs and {node.memory_bytes / 2**30:.0f} GiB."


def _count_gpus(nodes: list[NodeReport]) -> str:
    if not (gpus := sum(node.gpus for node in nodes)):
        raise InputError("No node has a GPU now. Add one or, if the cluster grows by itself, check it during a run.")
    return f"The cluster has {gpus:g}."
