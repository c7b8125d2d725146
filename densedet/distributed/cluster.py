"""Starting an embedded Ray that contacts nothing, or joining a cluster."""

import contextlib
import logging
import os
import secrets
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from unittest import mock

import psutil

import densedet
from densedet.errors import DensedetError, InputError

QUIET = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_USAGE_STATS_REPORT_URL": "disabled"}
_LOOPBACK = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", "RAY_AUTH_MODE": "token"}
"""The first stops Ray from finding its address by a route probe to a public DNS server. Ray reads it on import."""
_LONGEST_TEMP = 25
"""Ray's socket paths below the temporary folder must fit in 107 bytes."""
_OBJECT_STORE_BYTES = 512 << 20
"""Only weights and results pass through it; Ray would otherwise set aside 30% of memory."""


def shipped_code() -> dict[str, list[str]]:
    """The runtime environment that takes this very package, bundled model included, to a cluster's nodes."""
    return {"py_modules": [str(Path(densedet.__file__).parent)], "excludes": ["__pycache__"]}


def is_connected() -> bool:
    return "ray" in sys.modules and sys.modules["ray"].is_initialized()


@contextlib.contextmanager
def embedded(cpus: int | None, gpus: int) -> Iterator[None]:
    """A private Ray on loopback, behind a random token. None of its processes or files outlives it."""
    os.environ.update(QUIET | _LOOPBACK)
    os.environ.setdefault("RAY_worker_niceness", "0")
    os.environ.setdefault("RAY_AUTH_TOKEN", secrets.token_hex(32))
    import ray
    from ray._private.node import Node

    if ray._private.ray_constants.ENABLE_RAY_CLUSTER:
        raise DensedetError(
            "Ray was imported before densedet could confine it to loopback. Call ray.init() yourself, or set "
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER=0 and RAY_AUTH_MODE=token before importing it."
        )
    parent = tempfile.gettempdir() if len(tempfile.gettempdir()) <= _LONGEST_TEMP else "/tmp"
    others = set(psutil.Process().children(recursive=True))
    with tempfile.TemporaryDirectory(prefix="dd-", dir=parent, ignore_cleanup_errors=True) as folder:
        try:
            # Even with the dashboard and usage statistics off, Ray's API server asks cloud metadata addresses.
            with mock.patch.object(Node, "start_api_server"):
                ray.init(
                    address="local",
                    num_cpus=cpus,
                    num_gpus=gpus,
                    include_dashboard=False,
                    object_store_memory=_OBJECT_STORE_BYTES,
                    logging_level=logging.ERROR,
                    log_to_driver=False,
                    _temp_dir=folder,
                )
            yield
        finally:
            started = [
                child for child in psutil.Process().children(recursive=True) if child not in others and _is_ray(child)
            ]
            ray.shutdown()
            for child in started:  # Ray's agents would linger for a minute
                with contextlib.suppress(psutil.NoSuchProcess):
                    child.kill()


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
    os.environ.update(QUIET)
    import ray

    # A submitted job has brought the package already, and Ray refuses to be given it twice.
    code = None if "RAY_JOB_CONFIG_JSON_ENV_VAR" in os.environ else shipped_code()
    try:
        ray.init(address=address, runtime_env=code, logging_level=logging.ERROR, log_to_driver=False)
    except (ConnectionError, RuntimeError, ValueError, ray.exceptions.RayError) as error:
        raise InputError(f"The Ray cluster at {address} cannot be used: {error}") from None
    try:
        yield
    finally:
        ray.shutdown()
