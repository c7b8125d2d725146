"""What a cluster's autoscaler would add. Ray has no public way to ask, so this reads the reports behind `ray status`.

Nodes are asked for by work that waits for them, which is withdrawn when the driver dies. `request_resources` would
outlive it, and keep the nodes running.
"""

import json
import re
import time
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import ray
from ray._private.ray_constants import DEBUG_AUTOSCALING_STATUS
from ray.autoscaler.v2.utils import is_autoscaler_v2
from ray.core.generated import autoscaler_pb2
from ray.experimental.internal_kv import internal_kv_get_gcs_client

from densedet.errors import IncompleteError

FIRST_REPORT_S, ANSWER_S = 30, 120
_REPORTS = 3
"""A node that the first autoscaler launches may show only in a later report than the demand for it."""
_FIXED_NODE = re.compile("node_[0-9a-f]+")
"""The node types that Ray makes up where it only watches a cluster."""


def can_grow() -> bool:
    """Whether an autoscaler manages the cluster."""
    if is_autoscaler_v2(fetch_from_server=True):
        return any(node.instance_id for node in _status().cluster_resource_state.node_states)
    for _ in _ticks(FIRST_REPORT_S):
        if types := _report().get("autoscaler_report", {}).get("node_type_mapping"):
            return not all(map(_FIXED_NODE.fullmatch, types.values()))
    return False


def will_supply(shape: Mapping[str, float], has_come: Callable[[], bool]) -> bool:
    """Ask for these resources on one node, and tell whether such a node has come or is on its way."""
    demand = ray.remote(num_cpus=shape["CPU"], num_gpus=shape.get("GPU", 0))(lambda: None).remote()
    try:
        for answer in _answers_v2(shape) if is_autoscaler_v2() else _answers_v1(shape):
            if has_come() or answer is not None:
                return has_come() or bool(answer)
    finally:
        ray.cancel(demand, force=True)
    # To take silence for a no would put the whole run on the head's CPUs.
    raise IncompleteError(
        f"The cluster's autoscaler gave no answer in {ANSWER_S} s. See `ray status`, and logs/monitor.* in Ray's "
        "folder on the head. To use the CPUs that the cluster has now, pass --device cpu."
    )


def _answers_v1(shape: Mapping[str, float]) -> Iterator[bool | None]:
    unmet = set()
    for _ in _ticks(ANSWER_S):
        report = _report()
        if any(_same(asked, shape) for asked, _ in report.get("load_metrics_report", {}).get("resource_demand", ())):
            unmet.add(report["time"])
            if all(report.get("autoscaler_report", {}).get("pending_resources", {}).get(name) for name in shape):
                yield True
        yield None if len(unmet) < _REPORTS else False


def _answers_v2(shape: Mapping[str, float]) -> Iterator[bool | None]:
    asked_at = None
    for _ in _ticks(ANSWER_S):
        status = _status()
        cluster, plan = status.cluster_resource_state, status.autoscaling_state
        pending = (each.request.resources_bundle for each in cluster.pending_resource_requests)
        if asked_at is None and any(_same(asked, shape) for asked in pending):
            asked_at = cluster.cluster_resource_state_version
        if asked_at is not None and plan.last_seen_cluster_resource_state_version > asked_at:
            yield not any(_same(each.resources_bundle, shape) for each in plan.infeasible_resource_requests)
        yield None


def _same(asked: Mapping[str, float], shape: Mapping[str, float]) -> bool:
    """Ray keeps four decimals of a share."""
    return all(abs(asked.get(name, 0) - shape.get(name, 0)) < 1e-3 for name in ("CPU", "GPU"))


def _report() -> dict[str, Any]:
    return dict(json.loads(internal_kv_get_gcs_client().internal_kv_get(DEBUG_AUTOSCALING_STATUS.encode()) or "{}"))


def _status() -> Any:
    reply = autoscaler_pb2.GetClusterStatusReply  # type: ignore[attr-defined]
    return reply.FromString(internal_kv_get_gcs_client().get_cluster_status())


def _ticks(seconds: float) -> Iterator[None]:
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        yield
        time.sleep(0.5)
