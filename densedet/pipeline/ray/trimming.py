"""What an embedded Ray does without. These are Ray's private names, which is why its version is bounded."""

import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any
from unittest import mock

UNRECORDED = {"RAY_enable_metrics_collection": "0", "RAY_task_events_report_interval_ms": "0", "RAY_event_stats": "0"}
"""Without a dashboard, nothing would read these."""
_REGISTERING_S = 30


@contextmanager
def trimmed_ray() -> Iterator[None]:
    """Around `ray.init` or `ray.shutdown`. It keeps Ray off the network, and saves half of their time."""
    from ray._private.node import Node

    start: Callable[..., None] = Node.start_ray_processes
    kill: Callable[..., None] = Node.kill_all_processes

    def start_and_register(node: Any) -> None:
        """Ray would ask only once a second whether its node is up."""
        start(node)
        deadline = time.monotonic() + _REGISTERING_S
        while not node.get_gcs_client().get_all_node_info(timeout=_REGISTERING_S) and time.monotonic() < deadline:
            time.sleep(0.02)

    changes = {
        # Even with the dashboard and usage statistics off, the API server asks cloud metadata addresses.
        "start_api_server": mock.DEFAULT,
        "start_monitor": mock.DEFAULT,  # the autoscaler's
        "start_log_monitor": mock.DEFAULT,
        "start_ray_processes": start_and_register,
        "kill_all_processes": lambda node, **options: kill(node, **options | {"allow_graceful": False}),
    }
    with ExitStack() as stack:
        stack.enter_context(mock.patch.multiple(Node, **changes))
        # As without Ray's `default` extra, the node's agent then loads no exporter of metrics.
        stack.enter_context(mock.patch("ray._private.utils.get_dashboard_dependency_error", ImportError))
        yield
