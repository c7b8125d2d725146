"""Starting an embedded Ray that contacts nothing, or joining a cluster, and what an actor reserves there."""

import contextlib
import logging
import math
import os
import secrets
import signal
import tempfile
import threading
import time
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

import psutil

import densedet
from densedet.errors import STOP_SIGNALS, DensedetError, InputError
from densedet.options.runs import Resources
from densedet.pipeline.host import borrowing_process
from densedet.pipeline.ray.trimming import UNRECORDED, trimmed_ray
from densedet.progress import say
from densedet.threads import cores

Node = Mapping[str, float]
"""A live node's resources, by Ray's names."""
MAX_FEEDING_CORES = 16
START_TIMEOUT_S = 300
"""How long a run waits with no worker at all."""
LAUNCH_TIMEOUT_S = 1800
"""The same with an autoscaler, whose new node must boot and pull an image of several gigabytes."""
JOIN_TIMEOUT_S = 60
"""The same where a cluster has workers, but none of the kind that was asked for."""
QUIET = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_USAGE_STATS_REPORT_URL": "disabled"}
_LOOPBACK = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", "RAY_AUTH_MODE": "token"}
"""The first stops Ray from finding its address by a route probe to a public DNS server. Ray reads it on import."""
_TOKEN = secrets.token_hex(32)
"""One for the process, since Ray reads it only once."""
_IS_EMBEDDED = threading.Event()
_LONGEST_TEMP = 25
"""On Unix, Ray's socket paths below the temporary folder must fit in 107 bytes."""
_OBJECT_STORE_BYTES = 512 << 20
"""Only weights and results pass through it; Ray would otherwise set aside 30% of memory."""


def shipped_code() -> dict[str, list[str]]:
    """The runtime environment that takes this very package, bundled model included, to a cluster's nodes."""
    return {"py_modules": [str(Path(densedet.__file__).parent)], "excludes": ["__pycache__"]}


def live_nodes() -> list[Node]:
    import ray

    return [node["Resources"] for node in ray.nodes() if node["Alive"]]


@contextlib.contextmanager
def embedded(cpus: int | None, gpus: int) -> Iterator[None]:
    """A private Ray on loopback, behind a random token. None of its processes or files outlives it."""
    own = UNRECORDED | {"RAY_worker_niceness": "0", "RAY_AUTH_TOKEN": _TOKEN}
    with borrowing_process({name: os.environ.get(name, value) for name, value in own.items()} | QUIET | _LOOPBACK):
        yield from _embedded(cpus, gpus)


def _embedded(cpus: int | None, gpus: int) -> Iterator[None]:
    import ray

    if ray._private.ray_constants.ENABLE_RAY_CLUSTER:
        raise DensedetError(
            "Ray was imported before densedet could confine it to loopback. Call ray.init() yourself, or set "
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER=0 and RAY_AUTH_MODE=token before importing it."
        )
    is_too_long = os.name == "posix" and len(tempfile.gettempdir()) > _LONGEST_TEMP
    parent = "/tmp" if is_too_long else None
    others = set(psutil.Process().children(recursive=True))
    with tempfile.TemporaryDirectory(prefix="dd-", dir=parent, ignore_cleanup_errors=True) as folder:
        try:
            with _uninterrupted(), trimmed_ray():
                ray.init(
                    address="local",
                    num_cpus=cpus or cores(),
                    num_gpus=gpus,
                    include_dashboard=False,
                    object_store_memory=_OBJECT_STORE_BYTES,
                    logging_level=logging.ERROR,
                    log_to_driver=False,
                    _temp_dir=folder,
                )
            _IS_EMBEDDED.set()
            yield
        finally:
            _IS_EMBEDDED.clear()
            with _uninterrupted(), trimmed_ray():
                children = set(psutil.Process().children(recursive=True)) - others
                started = list(filter(_is_ray, children))
                ray.shutdown()
                for child in started:  # Ray's agents would linger for a minute
                    with contextlib.suppress(psutil.NoSuchProcess):
                        child.kill()


@contextlib.contextmanager
def _uninterrupted() -> Iterator[None]:
    """Put off Ctrl-C and its like until the block ends. A Ray that is half started crashes or leaves processes."""
    received: list[int] = []
    numbers = STOP_SIGNALS if threading.current_thread() is threading.main_thread() else []
    previous = {number: signal.signal(number, lambda number, _: received.append(number)) for number in numbers}
    try:
        yield
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler or signal.SIG_DFL)
        if received:
            signal.raise_signal(received[0])


def _is_ray(process: psutil.Process) -> bool:
    with contextlib.suppress(psutil.Error):
        return any(part.startswith("ray::") or f"{os.sep}ray{os.sep}" in part for part in process.cmdline())
    return False


@contextlib.contextmanager
def joined(address: str) -> Iterator[None]:
    if "://" in address:
        raise InputError(
            f"--address takes a cluster's HOST:PORT, or `auto`, on one of its nodes, not {address}. "
            "From outside the cluster use `densedet submit`."
        )
    # A submitted job has brought the package already, and Ray refuses to be given it twice.
    code = None if "RAY_JOB_CONFIG_JSON_ENV_VAR" in os.environ else shipped_code()
    with borrowing_process(QUIET):
        import ray

        try:
            ray.init(address=address, runtime_env=code, logging_level=logging.ERROR, log_to_driver=False)
        except (ConnectionError, RuntimeError, ValueError, ray.exceptions.RayError) as error:
            raise InputError(f"The Ray cluster at {address} cannot be used: {error}") from None
        try:
            yield
        finally:
            ray.shutdown()


def can_grow() -> bool:
    """Whether an autoscaler manages the cluster that has been joined."""
    from densedet.pipeline.ray import autoscaler

    return not _IS_EMBEDDED.is_set() and autoscaler.can_grow()


@dataclass(frozen=True)
class Slot:
    """What one actor reserves."""

    cpus: int
    gpus: float

    @classmethod
    def choose(cls, resources: Resources, *, grows: bool, patient: bool) -> "Slot":
        """A slot that the cluster has, or will get. Ray would wait silently and for ever for any other.

        `grows` says that it has an autoscaler. With `patient`, nodes may also be joining it by other means.
        """
        from densedet.pipeline.ray.autoscaler import will_supply

        for slot in cls._allowed(resources, nodes := live_nodes()):
            if slot.room(nodes) or (grows and will_supply(slot.shape, slot.fits_now)):
                return slot if grows else slot._enough(nodes, resources.workers or 1)
            if grows:
                say(f"The autoscaler offers no node with {slot.cpus} CPU and {slot.gpus:g} GPU.")
        if patient:
            patience_s = JOIN_TIMEOUT_S if any(node.get("CPU") for node in nodes) else START_TIMEOUT_S
            say(f"The cluster has no room for a worker. Waiting up to {patience_s} s for a node to join it.")
            deadline = time.monotonic() + patience_s
            while time.monotonic() < deadline:
                time.sleep(1)
                for slot in cls._allowed(resources, nodes := live_nodes()):
                    if slot.room(nodes):
                        return slot
        return slot._enough(nodes, resources.workers or 1)

    @classmethod
    def _allowed(cls, resources: Resources, nodes: list[Node]) -> list["Slot"]:
        """The best first."""
        on_gpu, on_cpu = (cls(resources.threads_per_worker or 1, gpus) for gpus in (resources.gpus_per_worker or 1, 0))
        if resources.device == "cpu":
            return [on_cpu]
        return [on_gpu] if resources.device == "cuda" or any(node.get("GPU") for node in nodes) else [on_gpu, on_cpu]

    def _enough(self, nodes: list[Node], wanted: int) -> "Slot":
        if wanted > (room := self.room(nodes)):
            cpus, gpus = (sum(node.get(kind, 0) for node in nodes) for kind in ("CPU", "GPU"))
            raise InputError(
                f"The cluster has {cpus:g} CPUs and {gpus:g} GPUs: room for {room} workers of {self.cpus} CPU and "
                f"{self.gpus:g} GPU, not {wanted}. Add nodes, or change --workers, --device or --gpus-per-worker."
            )
        return self

    @property
    def shape(self) -> Node:
        return {"CPU": self.cpus, "GPU": self.gpus} if self.gpus else {"CPU": self.cpus}

    def shared_by(self, actors: int) -> "Slot":
        """Ray counts in ten thousandths."""
        return Slot(self.cpus, 10_000 // actors / 10_000)

    def cores_on(self, node: Node) -> int:
        """A GPU's actor is fed by its share of its node's cores. It reserves just one, so that it fits any GPU node."""
        share = math.ceil(node["CPU"] * self.gpus / node["GPU"] - 0.01) if self.gpus else 0
        return max(self.cpus, min(share, MAX_FEEDING_CORES))

    def fits_now(self) -> bool:
        return self.room(live_nodes()) > 0

    def room(self, nodes: Iterable[Node]) -> int:
        """How many such actors the nodes hold. A fraction of a GPU cannot span two."""

        def fits(node: Node) -> int:
            by_cpu = int(node.get("CPU", 0) // self.cpus)
            return min(by_cpu, int(node.get("GPU", 0)) * math.floor(1 / self.gpus + 1e-9)) if self.gpus else by_cpu

        return sum(map(fits, nodes))
