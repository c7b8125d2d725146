"""What each node of a cluster has installed, and whether it agrees with the driver."""

import platform
from collections.abc import Callable, Mapping
from contextlib import suppress
from importlib import metadata
from typing import Any

import densedet
from densedet.settings import Settings

_LIBRARIES = ("ray", "torch", "torchvision", "timm", "onnxruntime", "pillow", "numba", "pyarrow")


class NodeReport(Settings):
    address: str
    hostname: str
    cpus: float
    gpus: float
    """These two as Ray counts them."""
    memory_bytes: int
    versions: dict[str, str] = {}  # noqa: RUF012
    differences: list[str] = []  # noqa: RUF012
    """From the driver's versions. A run refuses a node that has any."""
    found: Any = None
    """What the caller's `check` returned there."""
    error: str | None = None
    """Why the node gave no answer."""


def versions() -> dict[str, str]:
    """What must agree for two machines to give one result: releases, without their patch level or build."""
    releases = {"python": platform.python_version()} | {name: _installed(name) for name in _LIBRARIES}
    return {"densedet": densedet.__version__} | {name: ".".join(each.split(".")[:2]) for name, each in releases.items()}


def differences(own: Mapping[str, str], expected: Mapping[str, str]) -> list[str]:
    return [f"{name} {own.get(name)}, not {each}" for name, each in expected.items() if own.get(name) != each]


def inspect_nodes(check: Callable[[], Any] = lambda: None, timeout_s: float = 45) -> list[NodeReport]:
    """Ask every live node at once, inside `cluster.joined`.

    `check` runs on each in a new process. That reserves nothing, so a busy node answers too, and sees all its GPUs.
    """
    import ray
    from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

    ask = ray.remote(num_cpus=0, max_calls=1, max_retries=0)(lambda: (versions(), check()))
    nodes = sorted((node for node in ray.nodes() if node["Alive"]), key=lambda node: node["NodeManagerAddress"])
    places = (NodeAffinitySchedulingStrategy(node["NodeID"], soft=False) for node in nodes)
    calls = [ask.options(scheduling_strategy=place).remote() for place in places]
    ray.wait(calls, num_returns=len(calls), timeout=timeout_s)
    reports = []
    for node, call in zip(nodes, calls, strict=True):
        answer: dict[str, Any]
        try:
            own, found = ray.get(call, timeout=0.1)
            answer = {"versions": own, "differences": differences(own, versions()), "found": found}
        except ray.exceptions.GetTimeoutError:
            ray.cancel(call, force=True)
            answer = {"error": f"it gave no answer in {timeout_s:g} s"}
        except ray.exceptions.RayError as error:
            answer = {"error": str(getattr(error, "cause", error))}
        resources = node["Resources"]
        reports.append(
            NodeReport(
                address=node["NodeManagerAddress"],
                hostname=node["NodeManagerHostname"],
                cpus=resources.get("CPU", 0),
                gpus=resources.get("GPU", 0),
                memory_bytes=int(resources.get("memory", 0)),
                **answer,
            )
        )
    return reports


def _installed(library: str) -> str:
    for name in (f"{library}-gpu", library):  # ONNX Runtime's GPU build is a distribution of its own
        with suppress(metadata.PackageNotFoundError):
            return metadata.version(name)
    return "missing"
